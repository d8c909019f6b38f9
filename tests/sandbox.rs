//! The sandbox, on real servers.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::{
    io::{BufRead, BufReader, Read},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::{ConfigMap, Namespace, Pod},
};
use kube::{
    Api, Client,
    api::{DeleteParams, Patch, PostParams},
};
use operule::sandbox::{CONTROLLERS, Error, Options, Sandbox, node};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

/// One sandbox for most tests, each of which has a runtime of its own.
async fn shared() -> &'static Sandbox {
    static SANDBOX: tokio::sync::OnceCell<Sandbox> = tokio::sync::OnceCell::const_new();
    let start = async || {
        // Spawned, to show that starting is `Send`.
        let sandbox = tokio::spawn(Sandbox::start(Options {
            audit: true,
            ..Options::default()
        }))
        .await
        .unwrap()
        .unwrap();
        sandbox.start_controllers(CONTROLLERS).await.unwrap();
        sandbox
    };
    SANDBOX.get_or_init(start).await
}

async fn eventually(claim: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds().await {
        assert!(Instant::now() < deadline, "never true: {claim}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn object<K: DeserializeOwned>(value: Value) -> K {
    serde_json::from_value(value).unwrap()
}

async fn client_as(sandbox: &Sandbox, user: &str, groups: &[&str], namespace: &str) -> Client {
    let kubeconfig = kube::config::Kubeconfig::read_from(sandbox.kubeconfig_as(user, groups, namespace).unwrap());
    let mut config = kube::Config::try_from(kubeconfig.unwrap()).unwrap();
    config.proxy_url = None;
    config.try_into().unwrap()
}

#[tokio::test]
async fn kubectl_works_with_the_private_kubeconfig() {
    let sandbox = shared().await;
    assert_eq!(
        sandbox.kubeconfig().metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let output = Command::new(sandbox.kubectl().unwrap())
        .env("KUBECONFIG", sandbox.kubeconfig())
        .env("KUBECACHEDIR", sandbox.kubeconfig().with_file_name("kubectl-cache"))
        .args(["get", "namespace", "default", "--output=name"])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "namespace/default\n",
        "{output:?}"
    );
}

#[tokio::test]
async fn the_token_opens_the_api_and_nothing_else_does() {
    let sandbox = shared().await;
    let authority = reqwest::Certificate::from_pem(&std::fs::read(sandbox.ca_file()).unwrap()).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([authority])
        .build()
        .unwrap();
    let request = || client.get(format!("{}/api/v1/secrets", sandbox.url()));
    assert_eq!(
        request().bearer_auth(sandbox.token()).send().await.unwrap().status(),
        200
    );
    assert_eq!(request().bearer_auth("wrong").send().await.unwrap().status(), 401);
    assert_eq!(request().send().await.unwrap().status(), 403);
}

#[tokio::test]
async fn an_impersonated_user_has_only_its_own_rights() {
    let sandbox = shared().await;
    let pods = Api::<Pod>::default_namespaced(client_as(sandbox, "no: #body", &[], "default").await);
    let error = pods.list(&Default::default()).await.unwrap_err();
    assert!(
        matches!(&error, kube::Error::Api(status) if status.code == 403),
        "{error}"
    );
    eventually("the refusal is logged", async || {
        sandbox
            .requests_by("no: #body")
            .unwrap()
            .iter()
            .map(|request| request.code)
            .eq([403])
    })
    .await;
    assert!(sandbox.kubeconfig_as("", &[], "default").is_err());
}

#[tokio::test]
async fn the_audit_log_has_each_request_once() {
    let sandbox = shared().await;
    let maps =
        Api::<ConfigMap>::default_namespaced(client_as(sandbox, "counted", &["system:masters"], "kube-public").await);
    let logged = async |count| {
        eventually("the request is logged", async || {
            sandbox.requests_by("counted").unwrap().len() >= count
        })
        .await;
    };
    let map = object(json!({"metadata": {"name": "a"}}));

    let watch = maps.watch(&Default::default(), "0").await.unwrap();
    logged(1).await;
    drop(watch);
    maps.create(
        &PostParams {
            dry_run: true,
            ..Default::default()
        },
        &map,
    )
    .await
    .unwrap();
    logged(2).await;
    maps.create(&PostParams::default(), &map).await.unwrap();
    logged(3).await;
    maps.delete("a", &DeleteParams::default().dry_run()).await.unwrap();
    logged(4).await;
    maps.get("b").await.unwrap_err();
    logged(5).await;

    let requests = sandbox.requests_by("counted").unwrap();
    let seen: Vec<_> = requests
        .iter()
        .map(|r| (r.verb.as_str(), r.name.as_str(), r.code, r.dry_run))
        .collect();
    let expected = [
        ("watch", "", 200, false),
        ("create", "a", 201, true),
        ("create", "a", 201, false),
        ("delete", "a", 200, true),
        ("get", "b", 404, false),
    ];
    assert_eq!(seen, expected);
    assert!(
        requests
            .iter()
            .all(|request| request.resource == "configmaps" && request.namespace == "kube-public")
    );
    assert_eq!(sandbox.requests_by("system:kube-controller-manager").unwrap(), []);
    assert_eq!(sandbox.requests_by("system:apiserver").unwrap(), []);
}

/// A client for a new namespace, with the simulated node running until the test ends.
async fn with_node(namespace: &str) -> Client {
    let sandbox = shared().await;
    let admin = sandbox.client().await.unwrap();
    let created = object(json!({"metadata": {"name": namespace}}));
    Api::<Namespace>::all(admin.clone())
        .create(&Default::default(), &created)
        .await
        .unwrap();
    tokio::spawn(node::simulate(admin));
    client_as(sandbox, namespace, &["system:masters"], namespace).await
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "example"}]})
}

async fn pod_in_phase(pods: &Api<Pod>, name: &str, phase: &str) -> Value {
    let read = async || json!(pods.get(name).await.unwrap());
    eventually(&format!("{name} is {phase}"), async || {
        read().await["status"]["phase"] == phase
    })
    .await;
    read().await
}

#[tokio::test]
async fn workloads_become_ready_and_their_pods_go_with_them() {
    let client = with_node("workloads").await;
    let workload = |name: &str| {
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec()});
        let spec = json!({"replicas": 3, "selector": {"matchLabels": {"app": name}}, "template": template});
        json!({"metadata": {"name": name}, "spec": spec})
    };
    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    let sets = Api::<StatefulSet>::default_namespaced(client.clone());
    deployments
        .create(&Default::default(), &object(workload("web")))
        .await
        .unwrap();
    sets.create(&Default::default(), &object(workload("db"))).await.unwrap();
    eventually("both are available", async || {
        let both = [
            json!(deployments.get("web").await.unwrap()),
            json!(sets.get("db").await.unwrap()),
        ];
        both.iter().all(|workload| workload["status"]["availableReplicas"] == 3)
    })
    .await;

    deployments.delete("web", &DeleteParams::background()).await.unwrap();
    sets.delete("db", &DeleteParams::background()).await.unwrap();
    let pods = Api::<Pod>::default_namespaced(client);
    eventually("no pod is left", async || {
        pods.list(&Default::default()).await.unwrap().items.is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_simulated_pod_says_so_changes_only_in_status_and_can_be_deleted() {
    let pods = Api::<Pod>::default_namespaced(with_node("simulated").await);
    let mut spec = pod_spec();
    spec["nodeName"] = json!("absent");
    spec["initContainers"] =
        json!([{"name": "init", "image": "example"}, {"name": "side", "image": "example", "restartPolicy": "Always"}]);
    let pod = object(json!({"metadata": {"name": "a", "labels": {"a": "b"}}, "spec": spec}));
    let created = json!(pods.create(&Default::default(), &pod).await.unwrap());

    let running = pod_in_phase(&pods, "a", "Running").await;
    for part in ["/spec", "/metadata/labels", "/metadata/annotations", "/status/message"] {
        assert_eq!(running.pointer(part), created.pointer(part), "{part}");
    }
    let status = &running["status"];
    let conditions = status["conditions"].as_array().unwrap();
    assert_eq!(
        conditions
            .iter()
            .filter(|c| c["status"] == "True" && c["reason"] == "Simulated")
            .count(),
        4
    );
    assert!(status["podIP"].as_str().unwrap().starts_with("192.0.2."));
    assert!(
        status["containerStatuses"][0]["containerID"]
            .as_str()
            .unwrap()
            .starts_with("simulated://")
    );
    assert_eq!(status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 0);
    assert!(status["initContainerStatuses"][1]["state"]["running"].is_object());

    pods.delete("a", &Default::default()).await.unwrap();
    eventually("the pod is gone", async || pods.get_opt("a").await.unwrap().is_none()).await;
}

#[tokio::test]
async fn the_exit_code_annotation_ends_pods_and_jobs() {
    let client = with_node("exits").await;
    let exit = |code: &str| json!({"annotations": {"sandbox.operule.dev/exit-code": code}});
    let jobs = Api::<Job>::default_namespaced(client.clone());
    for (name, code, condition) in [("good", "0", "Complete"), ("bad", "3", "Failed")] {
        let mut template = json!({"metadata": exit(code), "spec": pod_spec()});
        template["spec"]["restartPolicy"] = json!("Never");
        let job = json!({"metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": template}});
        jobs.create(&Default::default(), &object(job)).await.unwrap();
        eventually(condition, async || {
            let conditions = jobs
                .get(name)
                .await
                .unwrap()
                .status
                .and_then(|status| status.conditions);
            conditions
                .iter()
                .flatten()
                .any(|found| found.type_ == condition && found.status == "True")
        })
        .await;
    }

    let pods = Api::<Pod>::default_namespaced(client);
    let create = async |name: &str, code: &str| {
        let mut pod = json!({"metadata": exit(code), "spec": pod_spec()});
        pod["metadata"]["name"] = json!(name);
        pods.create(&Default::default(), &object(pod)).await.unwrap();
    };
    let annotate = async |code| {
        pods.patch("a", &Default::default(), &Patch::Merge(json!({"metadata": exit(code)})))
            .await
    };
    create("a", "not a number").await;
    pod_in_phase(&pods, "a", "Running").await;
    annotate("7").await.unwrap();
    let failed = pod_in_phase(&pods, "a", "Failed").await;
    assert_eq!(
        failed["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"],
        7
    );

    // The node sees events in order, so it has seen the change to `a` by the time `b` ends.
    annotate("0").await.unwrap();
    create("b", "0").await;
    pod_in_phase(&pods, "b", "Succeeded").await;
    assert_eq!(json!(pods.get("a").await.unwrap())["status"], failed["status"]);
}

#[tokio::test]
async fn a_server_that_dies_at_start_is_quoted() {
    let options = Options {
        admission_plugins: vec!["NoSuchPlugin".into()],
        ..Options::default()
    };
    let error = Sandbox::start(options).await.err().unwrap().to_string();
    assert!(
        error.starts_with("kube-apiserver ended while starting") && error.contains("NoSuchPlugin"),
        "{error}"
    );
}

/// Every live process, as its id, its parent's id and its command.
fn processes() -> Vec<(u32, u32, String)> {
    let output = Command::new("ps")
        .args(["-Aww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args="])
        .output();
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let (id, parent) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        (!words.next()?.starts_with('Z')).then(|| (id, parent, words.collect::<Vec<_>>().join(" ")))
    };
    String::from_utf8_lossy(&output.unwrap().stdout)
        .lines()
        .filter_map(parse)
        .collect()
}

/// This test binary, run again as the only owner of a sandbox.
struct Owner {
    child: Child,
    temp: tempfile::TempDir,
    descendants: Vec<u32>,
}

impl Owner {
    const ROLE: &str = "OPERULE_TEST_SANDBOX_OWNER";

    fn start(role: &str) -> Owner {
        let temp = tempfile::Builder::new().prefix("it's a $dir; ").tempdir().unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "owner_process", "--ignored", "--nocapture"])
            .env(Owner::ROLE, role)
            .env("TMPDIR", temp.path())
            .env("HTTPS_PROXY", "not a URL")
            .env("ETCD_NAME", "meant-for-another-etcd")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(
            lines.any(|line| line.unwrap().ends_with("sandbox is up")),
            "the owner failed"
        );

        let all = processes();
        let mut family = vec![child.id()];
        for _generation in 0..2 {
            family = all
                .iter()
                .filter(|p| family.contains(&p.0) || family.contains(&p.1))
                .map(|p| p.0)
                .collect();
        }
        for server in ["etcd --", "kube-apiserver --", "kube-controller-manager --"] {
            let is_server = |command: &str| command.contains(server) && !command.starts_with("/bin/sh");
            assert!(
                all.iter()
                    .any(|(id, _, command)| family.contains(id) && is_server(command)),
                "{server}"
            );
        }
        assert_eq!(entries(temp.path()).len(), 1);
        family.retain(|id| *id != child.id());
        Owner {
            child,
            temp,
            descendants: family,
        }
    }

    async fn leaves_nothing(mut self) -> std::process::ExitStatus {
        let status = self.child.wait().unwrap();
        eventually("no process is left", async || {
            processes().iter().all(|p| !self.descendants.contains(&p.0))
        })
        .await;
        assert_eq!(entries(self.temp.path()), [] as [PathBuf; 0]);
        status
    }
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    directory
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

#[tokio::test]
#[ignore = "the process that the clean-up tests start"]
async fn owner_process() {
    let Ok(role) = std::env::var(Owner::ROLE) else { return };
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    sandbox.start_controllers(&["namespace"]).await.unwrap();
    let mut interrupts = signal(SignalKind::interrupt()).unwrap();
    println!("sandbox is up");
    if role == "interrupt" {
        interrupts.recv().await;
        // Ctrl-C does not reach the servers, so their owner can still use them while it shuts down.
        sandbox.client().await.unwrap().apiserver_version().await.unwrap();
        std::process::exit(130);
    }
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    if role == "drop" {
        drop(sandbox);
        assert_eq!(entries(&std::env::temp_dir()), [] as [PathBuf; 0]);
        let left: Vec<_> = processes()
            .into_iter()
            .filter(|p| p.1 == std::process::id() && !p.2.starts_with("ps "))
            .collect();
        assert_eq!(left, []);
    } else {
        std::mem::forget(sandbox);
    }
}

#[tokio::test]
async fn nothing_is_left_after_a_drop() {
    assert!(Owner::start("drop").leaves_nothing().await.success());
}

#[tokio::test]
async fn nothing_is_left_after_an_exit_without_a_drop() {
    assert!(Owner::start("keep").leaves_nothing().await.success());
}

#[tokio::test]
async fn nothing_is_left_after_ctrl_c_or_a_kill() {
    for (role, signal, code) in [("interrupt", Signal::INT, Some(130)), ("keep", Signal::KILL, None)] {
        let mut owner = Owner::start(role);
        // Waiting would close it, and so let the owner exit of its own accord.
        let _input = owner.child.stdin.take();
        // To the whole group, as a terminal does.
        kill_process_group(Pid::from_child(&owner.child), signal).unwrap();
        assert_eq!(owner.leaves_nothing().await.code(), code);
    }
}

#[tokio::test]
async fn a_restart_keeps_the_address_and_the_data() {
    let sandbox = std::sync::Arc::new(Sandbox::start(Options::default()).await.unwrap());
    let maps = Api::<ConfigMap>::default_namespaced(sandbox.client().await.unwrap());
    let created = maps
        .create(&Default::default(), &object(json!({"metadata": {"name": "kept"}})))
        .await
        .unwrap();
    let restarted = sandbox.clone();
    tokio::spawn(async move { restarted.restart_api_server().await })
        .await
        .unwrap()
        .unwrap();
    assert_eq!(maps.get("kept").await.unwrap(), created);

    assert!(matches!(sandbox.requests_by("admin"), Err(Error::AuditOff)));
    let error = tokio::spawn(async move { sandbox.start_controllers(&["nonesuch"]).await })
        .await
        .unwrap()
        .unwrap_err();
    assert!(error.to_string().contains("nonesuch"), "{error}");
}
