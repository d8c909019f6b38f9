//! A simulated node: it runs nothing, and writes the status that a kubelet would.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::{Container, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

const EXIT_CODE_ANNOTATION: &str = "sandbox.operule.dev/exit-code";
const REASON: &str = "Simulated";
const MESSAGE: &str = "Simulated by the Operule sandbox; no container runs.";

/// How a process ends on SIGTERM.
const EXIT_CODE_WHEN_DELETED: u8 = 143;
const CONCURRENT_PODS: usize = 16;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Marks new pods in all namespaces Running and Ready, and lets deleted ones go. Runs until it is dropped.
pub async fn simulate(client: Client) {
    let client = &client;
    watcher(Api::<Pod>::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .applied_objects()
        .filter_map(|event| {
            let pod = event
                .inspect_err(|error| tracing::debug!(%error, "the simulated node lost its watch"))
                .ok();
            std::future::ready(pod.and_then(|pod| next_step(&pod).map(|step| (pod, step))))
        })
        .boxed()
        .enumerate()
        .for_each_concurrent(CONCURRENT_PODS, |(serial, (pod, step))| {
            take_step(client, pod, step, serial)
        })
        .await;
}

#[derive(Clone, Copy)]
enum Step {
    Run,
    Exit(u8),
    Remove,
}

fn next_step(pod: &Pod) -> Option<Step> {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or("Pending");
    let ended = matches!(phase, "Succeeded" | "Failed");
    if pod.metadata.deletion_timestamp.is_some() {
        // A Job waits for its deleted pods to end, and a pod with a `nodeName` waits for that node to remove it.
        if !ended {
            return Some(Step::Exit(EXIT_CODE_WHEN_DELETED));
        }
        if pod.metadata.deletion_grace_period_seconds == Some(0) {
            return None;
        }
        return Some(Step::Remove);
    }
    let gated = pod
        .spec
        .as_ref()?
        .scheduling_gates
        .as_ref()
        .is_some_and(|gates| !gates.is_empty());
    if ended || gated {
        return None;
    }
    match requested_exit_code(pod) {
        Some(code) => Some(Step::Exit(code)),
        None if phase == "Pending" => Some(Step::Run),
        None => None,
    }
}

fn requested_exit_code(pod: &Pod) -> Option<u8> {
    let value = pod.annotations().get(EXIT_CODE_ANNOTATION)?;
    let code = value.parse().ok();
    if code.is_none() {
        let namespace = pod.namespace();
        let pod = pod.name_any();
        tracing::warn!(
            namespace,
            pod,
            "ignoring {EXIT_CODE_ANNOTATION}: {value:?} is not a number from 0 to 255"
        );
    }
    code
}

async fn take_step(client: &Client, pod: Pod, step: Step, serial: usize) {
    let namespace = pod.namespace().unwrap_or_default();
    let name = pod.name_any();
    let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
    let write_status = async |exit_code| {
        // The version keeps a stale event from overwriting a newer status, or that of a new pod of the same name.
        let metadata = json!({"resourceVersion": pod.resource_version()});
        let patch = Patch::Strategic(json!({"metadata": metadata, "status": status(&pod, exit_code, serial)}));
        let params = PatchParams {
            field_manager: Some("operule-simulated-node".into()),
            ..Default::default()
        };
        pods.patch_status(&name, &params, &patch).await.map(drop)
    };
    loop {
        let outcome = match step {
            Step::Run => write_status(None).await,
            Step::Exit(code) => write_status(Some(code)).await,
            Step::Remove => {
                let same_pod = Preconditions {
                    uid: pod.uid(),
                    resource_version: None,
                };
                pods.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same_pod))
                    .await
                    .map(drop)
            }
        };
        match outcome {
            Ok(()) => return,
            // The pod is gone or has changed, and the watch brings the news.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => return,
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                tracing::warn!(
                    namespace,
                    pod = name,
                    "the simulated node was refused: {}",
                    status.message
                );
                return;
            }
            Err(error) => tracing::debug!(namespace, pod = name, %error, "the simulated node will try again"),
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// The status of `pod` while it runs or, given an exit code, once it has ended.
fn status(pod: &Pod, exit_code: Option<u8>, serial: usize) -> Value {
    let now = Time(Timestamp::now());
    let before = pod.status.as_ref();
    let started = before.and_then(|status| status.start_time.as_ref()).unwrap_or(&now);
    let ip = before
        .and_then(|status| status.pod_ip.clone())
        .unwrap_or_else(|| documentation_address(serial));

    let condition = |kind: &str, holds: bool, since: &Time| {
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": REASON, "message": MESSAGE, "lastTransitionTime": since})
    };
    let container_status = |container: &Container, exit_code: Option<u8>| {
        let state = match exit_code {
            None => json!({"running": {"startedAt": started}}),
            Some(code) => json!({"terminated": {
                "exitCode": code,
                "reason": if code == 0 { "Completed" } else { "Error" },
                "message": MESSAGE,
                "startedAt": started,
                "finishedAt": now,
            }}),
        };
        json!({
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "containerID": format!("simulated://{}/{}", pod.uid().unwrap_or_default(), container.name),
            "ready": exit_code.is_none(),
            "started": exit_code.is_none(),
            "restartCount": 0,
            "state": state,
        })
    };
    let init_status = |container: &Container| {
        let running_sidecar = exit_code.is_none() && container.restart_policy.as_deref() == Some("Always");
        let exit_code = if running_sidecar { None } else { Some(0) };
        container_status(container, exit_code)
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let init_containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    json!({
        "phase": exit_code.map_or("Running", |code| if code == 0 { "Succeeded" } else { "Failed" }),
        "startTime": started,
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "conditions": [
            condition("PodScheduled", true, started),
            condition("Initialized", true, started),
            condition("ContainersReady", exit_code.is_none(), &now),
            condition("Ready", exit_code.is_none(), &now),
        ],
        "initContainerStatuses": init_containers.map(init_status).collect::<Vec<_>>(),
        "containerStatuses": containers.map(|container| container_status(container, exit_code)).collect::<Vec<_>>(),
    })
}

/// Cycles through the ranges that RFC 5737 keeps for documentation, which lead to no host.
fn documentation_address(serial: usize) -> String {
    const NETWORKS: [&str; 3] = ["192.0.2", "198.51.100", "203.0.113"];
    const HOSTS: usize = 254;
    format!("{}.{}", NETWORKS[serial / HOSTS % NETWORKS.len()], serial % HOSTS + 1)
}
