//! The objects that a MiniCluster becomes.

use serde_json::{Value, json};

use super::cluster::{KIND, each, keys, manifest, start};
use crate::support::{assert_match, condition, name, operule, uid, yaml};

const BUILT_IN_MOUNTS: &str = "[
    {name: flux-operator-home, mountPath: /home/flux-operator}, {name: flux-view, mountPath: /mnt/flux},
    {name: demo-entrypoint, mountPath: /flux_operator/, readOnly: true}, {name: spack-software, mountPath: /opt/software},
    {name: flux-operator-pod, mountPath: /flux_operator_pod, readOnly: true}]";

/// What follows the built-in volumes or mounts.
fn users(list: &Value) -> Value {
    let built_in = yaml(BUILT_IN_MOUNTS);
    let names = each(&built_in, "name");
    let all = list.as_array().unwrap().iter().cloned();
    all.skip_while(|item| names.contains(&item["name"].as_str().unwrap()))
        .collect()
}

#[test]
fn case_01_the_base_case_is_a_config_map_a_headless_service_and_an_indexed_job() {
    let (t, _operator) = start();
    let parent = t.launch("demo", "{}");
    assert_eq!(
        t.child_names(),
        ["ConfigMap/demo-entrypoint", "Job/demo", "Service/demo"]
    );
    for child in t.children() {
        let owner = json!([{"uid": uid(&parent), "controller": true, "blockOwnerDeletion": true}]);
        assert_match(&child["metadata"]["ownerReferences"], owner);
    }
    assert_eq!(keys(&t.entrypoints("demo")), ["curve.cert", "flux-view", "wait-0"]);
    assert_match(
        &t.get("Service", "demo"),
        "spec: {clusterIP: None, ports: null, publishNotReadyAddresses: true, selector: {job-name: demo}}",
    );
    let namespace = &t.namespace;
    let job = format!(
        "
        completionMode: Indexed
        completions: 2
        parallelism: 2
        backoffLimit: 100
        activeDeadlineSeconds: 31500000
        template:
          metadata:
            name: demo
            namespace: {namespace}
            labels: {{app: flux-operator, app.kubernetes.io/name: demo, hpa-selector: demo, namespace: {namespace}}}"
    );
    assert_match(&t.get("Job", "demo")["spec"], job);
    let pod = t.pod_spec("demo");
    assert_match(
        &pod,
        "
        subdomain: demo
        setHostnameAsFQDN: false
        shareProcessNamespace: false
        automountServiceAccountToken: false
        restartPolicy: OnFailure
        initContainers:
          - name: flux-view
            image: ghcr.io/converged-computing/flux-view-ubuntu:tag-noble
            imagePullPolicy: IfNotPresent
            command: [/bin/bash, /flux_operator/flux-init.sh]
            stdin: true
            tty: true
            volumeMounts: [{name: flux-operator-home}, {name: flux-view}, {name: demo-entrypoint},
                           {name: spack-software, mountPath: /flux_operator_software}]
        containers:
          - name: demo
            image: ubuntu:noble
            imagePullPolicy: IfNotPresent
            command: [/bin/bash, /flux_operator/wait-0.sh]
            stdin: true
            tty: true
            lifecycle: {}
            securityContext: {}
        volumes:
          - {name: spack-software, emptyDir: {}}
          - {name: flux-operator-home, emptyDir: {}}
          - {name: flux-view, emptyDir: {}}
          - name: demo-entrypoint
            configMap:
              name: demo-entrypoint
              items:
                - {key: wait-0, path: wait-0.sh, mode: 511}
                - {key: flux-view, path: flux-init.sh, mode: 511}
                - {key: curve.cert, path: curve.cert, mode: null}
          - name: flux-operator-pod
            downwardAPI:
              items:
                - path: lead-completed
                  fieldRef:
                    fieldPath: metadata.annotations['minicluster.operule.dev/lead-completed']",
    );
    assert_eq!(pod["containers"][0]["volumeMounts"], yaml(BUILT_IN_MOUNTS));
    for (kind, topology) in [
        ("podAffinity", "topology.kubernetes.io/zone"),
        ("podAntiAffinity", "kubernetes.io/hostname"),
    ] {
        let selector = yaml("matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [demo]}]");
        let term = json!({"weight": 100, "podAffinityTerm": {"topologyKey": topology, "labelSelector": selector}});
        assert_eq!(
            pod["affinity"][kind],
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [term]})
        );
    }

    t.wait_pod("demo", 0);
    t.wait_pod("demo", 1);
    let status = &t.wait_condition(KIND, "demo", "{type: JobRunning, status: 'True'}")["status"];
    assert_match(
        status,
        "{size: 2, maximumSize: 2, selector: hpa-selector=demo, jobid: ''}",
    );
    let types = [
        "JobRequested",
        "JobWaitingForResources",
        "JobRunning",
        "JobMiniClusterReady",
        "JobFinished",
    ];
    for field in ["type", "reason", "message"] {
        assert_eq!(each(&status["conditions"], field), types);
    }
    assert_eq!(
        each(&status["conditions"], "status"),
        ["False", "False", "True", "True", "False"]
    );
    t.settle();
    t.assert_silent();
}

#[test]
fn case_09_services_share_a_pod_behind_the_main_service() {
    let (t, _operator) = start();
    t.launch(
        "demo",
        "
        pod: {labels: {hpa-selector: mine}, annotations: {a: b}, dnsPolicy: Default, tolerations: [{key: k}], schedulerName: s}
        containers: [{imagePullSecret: first, volumes: {own: {path: /own}}}]
        services:
          - {name: db, image: redis, ports: [6379], command: ignored, runFlux: true, imagePullSecret: second,
             volumes: {data: {path: /data, claimName: c}}}",
    );
    let pod = t.get("Pod", "demo-services");
    let labels = json!({
        "app": "flux-operator", "app.kubernetes.io/name": "demo", "namespace": t.namespace,
        "job-name": "demo", "job-index": "services", "hpa-selector": null,
    });
    assert_match(&pod["metadata"], json!({"labels": labels, "annotations": {"a": "b"}}));
    assert_match(
        &pod["spec"],
        "
        hostname: demo-services
        subdomain: demo
        restartPolicy: OnFailure
        dnsPolicy: Default
        automountServiceAccountToken: false
        schedulerName: default-scheduler
        affinity: null
        initContainers: null
        imagePullSecrets: [{name: first}, {name: second}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: c}}]
        containers:
          - {name: db, image: redis, command: null, ports: [{containerPort: 6379}], volumeMounts: [{name: data}]}",
    );
    assert!(!pod["spec"]["tolerations"].to_string().contains("\"k\""));
    assert_eq!(t.names("Service"), ["demo"]);
}

#[test]
fn case_10_sidecars_get_a_script_unless_unwrapped_and_a_service_for_their_ports() {
    let (t, _operator) = start();
    t.launch(
        "demo",
        "containers:
          - {runFlux: true, name: unused, noWrapEntrypoint: true, ports: [5000]}
          - {name: web, noWrapEntrypoint: true, ports: [80, 443], command: ignored}
          - {name: aux, ports: [9000, 9000]}",
    );
    assert_eq!(
        keys(&t.entrypoints("demo")),
        ["curve.cert", "flux-view", "start-2", "wait-0"]
    );
    assert_match(
        &t.pod_spec("demo")["containers"],
        "[{name: demo, command: [/bin/bash, /flux_operator/wait-0.sh]},
          {name: web, command: null, ports: [{containerPort: 80, protocol: TCP}, {containerPort: 443}]},
          {name: aux, command: [/bin/bash, /flux_operator/start-2.sh]}]",
    );
    assert_eq!(t.names("Service"), ["aux", "demo", "web"]);
    assert_match(
        &t.get("Service", "web")["spec"],
        "{selector: {app.kubernetes.io/name: demo}, publishNotReadyAddresses: true,
          ports: [{name: tcp-80, port: 80, targetPort: 80}, {name: tcp-443, port: 443, targetPort: 443}]}",
    );
    assert_eq!(
        t.get("Service", "aux")["spec"]["ports"],
        yaml("[{port: 9000, targetPort: 9000, protocol: TCP}]")
    );
}

#[test]
fn case_11_a_minimal_service_selects_the_lead_and_only_the_jobs_pods_are_labelled() {
    let (t, _operator) = start();
    let strangers = [
        json!({"name": "bare"}),
        json!({"name": "demo-0-x", "labels": {"hpa-selector": "demo"}}),
    ]
    .map(|metadata| {
        let spec = json!({"containers": [{"name": "a", "image": "a"}]});
        t.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
    });
    t.launch("demo", "flux: {minimalService: true}");
    let service = &t.get("Service", "demo")["spec"];
    assert_match(
        service,
        "{ports: [{port: 8050, protocol: TCP}], selector: {job-name: demo, job-index: '0'}}",
    );
    assert!(
        service["clusterIP"]
            .as_str()
            .unwrap()
            .parse::<std::net::IpAddr>()
            .is_ok()
    );
    for index in [0, 1] {
        assert!(t.wait_pod("demo", index).starts_with(&format!("demo-{index}-")));
    }
    t.settle();
    for stranger in strangers {
        assert_eq!(t.get("Pod", name(&stranger)), stranger);
    }
}

#[test]
fn case_12_every_volume_source_is_accepted_in_key_order() {
    let (t, _operator) = start();
    t.launch(
        "demo",
        "containers:
          - volumes:
              g: {path: /g}
              a: {hostPath: /h, path: /a}
              b: {configMapName: cm, path: /b, items: {k: f}}
              c: {secretName: s, path: /c, readOnly: true}
              d: {emptyDir: true, emptyDirMedium: memory, emptyDirSizeLimit: 1Gi}
              e: {claimName: pvc, path: /e}
              f: {csiDriver: x.io, path: /f}
              h: {csiDriver: x.io, csiDriverAttributes: {k: v}, secretName: s, path: /h}
              items: {emptyDir: true, emptyDirMedium: Memory, hostPath: /h, path: /i, readOnly: true}",
    );
    let pod = t.pod_spec("demo");
    let volumes = "
        - {name: a, hostPath: {path: /h, type: Directory}}
        - {name: b, configMap: {name: cm, defaultMode: 420, items: [{key: k, path: f}]}}
        - {name: c, secret: {secretName: s, defaultMode: 420}}
        - {name: d, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
        - {name: e, persistentVolumeClaim: {claimName: pvc}}
        - {name: f, csi: {driver: x.io}}
        - {name: g, emptyDir: {}}
        - {name: h, csi: {driver: x.io, volumeAttributes: {k: v}}}
        - {name: items, emptyDir: {medium: Memory}}";
    assert_eq!(users(&pod["volumes"]), yaml(volumes));
    let mounts = users(&pod["containers"][0]["volumeMounts"]);
    assert_eq!(each(&mounts, "name"), ["a", "b", "c", "d", "e", "f", "g", "h", "items"]);
    assert_eq!(
        each(&mounts, "mountPath"),
        ["/a", "/b", "/c", "/dev/shm", "/e", "/f", "/g", "/h", "/i"]
    );
    let read_only = mounts
        .as_array()
        .unwrap()
        .iter()
        .filter(|mount| mount["readOnly"] == true)
        .cloned()
        .collect();
    assert_eq!(each(&read_only, "name"), ["c"]);
}

#[test]
fn case_13_later_containers_inherit_a_mount_unless_they_have_their_own() {
    let (t, _operator) = start();
    t.launch(
        "demo",
        "containers:
          - {runFlux: true, volumes: {data: {path: /a, claimName: first}}}
          - {name: one}
          - {name: two, volumes: {data: {path: /b, claimName: last}}}
          - {name: three}",
    );
    let pod = t.pod_spec("demo");
    assert_eq!(
        users(&pod["volumes"]),
        yaml("[{name: data, persistentVolumeClaim: {claimName: last}}]")
    );
    for (index, path) in ["/a", "/a", "/b", "/a"].into_iter().enumerate() {
        assert_eq!(
            users(&pod["containers"][index]["volumeMounts"]),
            json!([{"name": "data", "mountPath": path}])
        );
    }
    assert!(!each(&pod["initContainers"][0]["volumeMounts"], "name").contains(&"data"));
}

#[test]
fn case_20_fixed_labels_win_and_node_affinity_outlasts_disable_affinity() {
    let (t, _operator) = start();
    t.launch(
        "demo",
        "{pod: {labels: {app: x, team: 'y'}, nodeAffinity: {zone: [a]}}, network: {disableAffinity: true}}",
    );
    let template = &t.get("Job", "demo")["spec"]["template"];
    assert_match(
        template,
        "{metadata: {labels: {app: flux-operator, team: 'y'}}, spec: {automountServiceAccountToken: false}}",
    );
    let affinity = "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}";
    assert_eq!(template["spec"]["affinity"], yaml(affinity));
    t.launch("plain", "network: {disableAffinity: true}");
    assert_match(&t.pod_spec("plain"), "affinity: null");
}

#[test]
fn every_other_field_reaches_the_job() {
    let (t, _operator) = start();
    let copied = "
          serviceAccountName: account
          runtimeClassName: class
          schedulerName: scheduler
          dnsPolicy: Default
          restartPolicy: Never
          automountServiceAccountToken: true
          hostIPC: true
          nodeSelector: {disk: 'no'}
          tolerations: [{key: k, operator: Equal, value: v, effect: NoSchedule}]
          securityContext: {fsGroup: 5, runAsUser: 0, sysctls: [{name: net.core.somaxconn, value: '9'}]}";
    let mut fields = yaml(
        "
        backoffLimit: 3
        deadlineSeconds: 600
        shareProcessNamespace: true
        jobLabels: {queue: '1'}
        network: {headlessName: flux-service}
        flux:
          container: {name: view, image: v, mountPath: /flux, pullAlways: true, workingDir: /v, imagePullSecret: views,
                      resources: {limits: {cpu: 1}}, securityContext: {runAsUser: 0}}
        containers:
          - runFlux: true
            pullAlways: true
            imagePullPolicy: Never
            imagePullSecret: apps
            workingDir: /w
            resources: {requests: {memory: 1024Mi}}
            securityContext: {privileged: true}
            environment: {Z: 'no', B: '', M: '{{ 7*7 }}: #', TOKEN: overridden}
            secrets: {TOKEN: {name: s, key: t}, A: {name: s, key: a}}
            lifeCycle: {postStartExec: up now, preStopExec: down}
          - {name: side, imagePullPolicy: Never, imagePullSecret: apps}",
    );
    fields["pod"] = yaml(copied);
    (fields["pod"]["annotations"], fields["pod"]["resources"]) = (json!({"note": "a: b"}), json!({"cpu": "250m"}));
    t.launch("demo", fields);
    assert_match(
        &t.get("Job", "demo"),
        "{metadata: {labels: {queue: '1'}},
          spec: {backoffLimit: 3, activeDeadlineSeconds: 600, template: {metadata: {annotations: {note: 'a: b'}}}}}",
    );
    let pod = t.pod_spec("demo");
    assert_match(&pod, copied);
    assert_match(
        &pod,
        "
        subdomain: flux-service
        shareProcessNamespace: true
        overhead: {cpu: 250m}
        imagePullSecrets: [{name: apps}, {name: views}]
        initContainers:
          - {name: view, image: v, imagePullPolicy: Always, workingDir: /v, resources: {limits: {cpu: '1'}},
             securityContext: {runAsUser: 0}, volumeMounts: [{}, {name: view, mountPath: /flux}, {}, {}]}
        containers:
          - image: ghcr.io/rse-ops/accounting:app-latest
            imagePullPolicy: Always
            workingDir: /w
            resources: {requests: {memory: 1Gi}}
            securityContext: {privileged: true}
            lifecycle: {postStart: {exec: {command: [up now]}}, preStop: {exec: {command: [down]}}}
            env:
              - {name: B, value: null}
              - {name: M, value: '{{ 7*7 }}: #'}
              - {name: Z, value: 'no'}
              - {name: A, valueFrom: {secretKeyRef: {name: s, key: a}}}
              - {name: TOKEN, valueFrom: {secretKeyRef: {name: s, key: t}}}
          - {imagePullPolicy: Never}",
    );
    assert_eq!(t.names("Service"), ["flux-service"]);
    assert_eq!(
        keys(&t.entrypoints("demo")),
        ["curve.cert", "start-1", "view", "wait-0"]
    );
    t.scale("demo", 1);
    t.wait_size("demo", 1);
    assert_eq!(t.pod_spec("demo"), pod);
    t.settle();
    t.assert_silent();

    t.launch("host", "pod: {hostPID: true}");
    assert_match(&t.pod_spec("host"), "{hostPID: true, hostIPC: null}");
}

#[test]
fn a_service_that_someone_else_owns_is_used_and_any_other_object_is_reported() {
    let (t, _operator) = start();
    let shared = "{network: {headlessName: shared}, containers: [{runFlux: true}, {name: web, ports: [80]}]}";
    let own = t.create("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 1}]}}");
    t.launch("first", shared);
    let second = t.launch("second", shared);
    assert_eq!(condition(&second, "Stalled"), &Value::Null);
    assert_match(&t.get("Service", "shared"), "spec: {selector: {job-name: first}}");
    assert_eq!(t.get("Service", "web"), own);

    let taken = t.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: demo-entrypoint}, data: {a: b}}");
    t.create(manifest("demo", "{}"));
    t.wait_stalled("demo", "demo-entrypoint");
    assert_eq!(
        (t.get("ConfigMap", "demo-entrypoint"), t.find("Job", "demo")),
        (taken, None)
    );
    t.delete("ConfigMap", "demo-entrypoint");
    t.wait_ready("demo");
}

#[test]
fn the_examples_settle_under_dev() {
    let output = operule(&["dev", "--once", "--rule", "minicluster"]).success();
    assert!((output.stdout + &output.stderr).contains("2 ready, 0 in progress, 0 with errors"));
}
