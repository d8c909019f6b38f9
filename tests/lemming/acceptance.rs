//! What the original operator does, case by case. Cases 3 and 4 are in `certificate.rs`.

use super::*;

#[test]
fn case_01_the_base_parent_gets_a_secret_a_pod_and_a_service() {
    let (t, _operator) = start_base();
    let [secret, pod, service] = children(&t);
    let selector = json!({"app": "lemming", "topo": t.namespace});

    assert_eq!(secret["type"], "kubernetes.io/tls");
    assert_match(&pod["metadata"]["labels"], &selector);
    assert_match(
        &pod["spec"],
        "
        restartPolicy: Always
        initContainers: [{name: init, image: 'sleep:latest', args: ['1', '1'], env: null, securityContext: null}]
        containers:
          - name: lemming
            image: lemming:latest
            command: [./test]
            env: [{name: ENV_TEST, value: FOO}]
            resources: {limits: {cpu: '1'}}
            securityContext: {privileged: true}
            ports: null",
    );
    assert_eq!(args(&pod), format!("{BASE_ARGS} {TLS_ARGS}"));
    assert_tls(&pod, true);
    assert_eq!(service["metadata"]["labels"]["name"], "lemming");
    assert_eq!(service["spec"]["selector"], selector);
    assert_match(
        &service["spec"],
        "{type: LoadBalancer, ports: [{name: gnmi, protocol: TCP, port: 5678, targetPort: 1234}]}",
    );

    let parent = t.get("Lemming", "lemming");
    for child in [secret, pod, service] {
        assert_eq!(child["metadata"]["ownerReferences"], owner_references(&parent));
    }
    assert_eq!(
        parent["status"],
        json!({"phase": "Unknown", "message": "Pod Details: "})
    );
    assert_eq!(parent["metadata"]["finalizers"], Value::Null);
}

#[test]
fn case_02_further_passes_and_a_restart_write_nothing() {
    let (t, mut operator) = start_base();
    let mark = t.settle();
    let before = children(&t);
    assert_eq!(device(&before[1])["resources"]["requests"]["cpu"], "1");

    change(&t, "metadata: {annotations: {poke: once}}");
    t.assert_silent_since(mark);
    assert_eq!(operator.terminate(), 0);
    operator.restart();
    t.assert_silent_since(mark);
    assert_eq!(children(&t), before);
}

#[test]
fn case_05_a_second_parent_gets_its_own_default_flags_and_no_tls() {
    let (t, _operator) = start_base();
    create(
        &t,
        base_with("{metadata: {name: b}, spec: {args: null, tls: null, interfaceCount: null, initSleep: null}}"),
    );
    let pod = t.get("Pod", "b");
    assert_eq!(args(&pod), "--target=b --alsologtostderr --enable_dataplane");
    assert_eq!(pod["spec"]["initContainers"][0]["args"], json!(["0", "0"]));
    assert_tls(&pod, false);
    assert_eq!(t.names("Secret"), ["lemming-tls"]);
}

fn assert_sample(sample: &Value) {
    let (t, _operator) = start();
    let parent = create(&t, sample);
    assert_eq!(parent["status"]["message"], "Pod Details: ");
    assert_match(
        &t.get("Service", &format!("service-{}", name(sample))),
        "spec: {ports: [{name: gnmi, port: 9339, targetPort: 9339}, {name: gribi, port: 9340, targetPort: 9340}]}",
    );
    let pod = t.get("Pod", name(sample));
    assert!(
        args(&pod).contains(&format!("--target={} ", name(sample))),
        "{}",
        args(&pod)
    );
    assert_tls(&pod, true);
}

#[test]
fn case_06_the_example_gets_sorted_ports_and_its_own_target() {
    assert_sample(&read_yaml("examples/lemming/router.yaml")[0]);
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn case_06_the_upstream_sample_gets_sorted_ports_and_its_own_target() {
    assert_sample(&read_yaml(upstream("lemming/examples/lemming_v1alpha1_lemming.yaml"))[0]);
}

#[test]
fn case_07_a_new_image_deletes_the_pod_once_and_waits_until_it_is_gone() {
    let (t, _operator) = start_base();
    t.patch("Pod", "lemming", "metadata: {finalizers: [example.com/hold]}");
    t.patch_status("Pod", "lemming", "phase: Running");
    wait_status(&t, "Running", "Pod Details: ");
    let mark = t.settle();
    let [secret, old, service] = children(&t);

    change(&t, "spec: {image: 'lemming:next'}");
    t.wait_until("Pod", "lemming", |pod| pod["metadata"]["deletionTimestamp"].is_string());
    wait_status(&t, "Unknown", "Pod Details: ");
    // A kubelet marks the Pod that it has stopped Failed, which must not reach KNE.
    t.patch_status("Pod", "lemming", "{phase: Failed, message: stopped}");
    wait_status(&t, "Unknown", "Pod Details: stopped");
    t.settle();
    let held = t.get("Pod", "lemming");
    assert_eq!((uid(&held), &held["spec"]), (uid(&old), &old["spec"]));

    t.patch("Pod", "lemming", "metadata: {finalizers: null}");
    assert_eq!(device(&t.wait_replaced(&old))["image"], "lemming:next");
    t.settle();
    let writes = t.writes_since(mark);
    assert_eq!(
        writes.iter().filter(|write| write.verb == "delete").count(),
        1,
        "{writes:#?}"
    );
    assert_eq!(
        [t.get("Secret", "lemming-tls"), t.get("Service", "service-lemming")],
        [secret, service]
    );
}

#[test]
fn case_08_removing_env_replaces_the_pod() {
    let (t, _operator) = start_base();
    let old = t.get("Pod", "lemming");
    change(&t, "spec: {env: null}");
    assert_eq!(device(&t.wait_replaced(&old))["env"], Value::Null);
}

#[test]
fn case_08_ignored_fields_and_labels_keep_the_pod_and_the_secret() {
    let (t, _operator) = start_base();
    let [secret, old, _] = children(&t);
    change(&t, "spec: {configFile: bar.yaml}");
    change(&t, "spec: {tls: {selfSigned: {commonName: other}}}");
    change(&t, "metadata: {labels: {role: dut}}");
    let pod = t.wait_match("Pod", "lemming", "metadata: {labels: {role: dut}}");
    assert_eq!((uid(&pod), &pod["spec"]), (uid(&old), &old["spec"]));
    t.settle();
    assert_eq!([t.get("Secret", "lemming-tls"), t.get("Pod", "lemming")], [secret, pod]);
}

#[test]
fn case_09_removing_tls_deletes_the_secret_and_restoring_it_makes_a_new_one() {
    let (t, _operator) = start_base();
    let [first_secret, first_pod, _] = children(&t);

    change(&t, "spec: {tls: null}");
    t.wait_gone("Secret", "lemming-tls");
    let plain = t.wait_replaced(&first_pod);
    assert_tls(&plain, false);
    assert_eq!(args(&plain), BASE_ARGS);

    change(&t, "spec: {tls: {selfSigned: {commonName: lemming, keySize: 2048}}}");
    assert_tls(&t.wait_replaced(&plain), true);
    assert_ne!(
        t.get("Secret", "lemming-tls")["data"]["tls.key"],
        first_secret["data"]["tls.key"]
    );
}

#[test]
fn case_10_ports_change_in_place_and_without_any_the_service_goes() {
    let t = PLANE.test();
    let _operator = t.run(&[RULE, WITH_NODE_PORTS].concat());
    create(&t, BASE);
    let [_, pod, old] = children(&t);
    let node_port = old["spec"]["ports"][0]["nodePort"].as_u64().unwrap();

    change(&t, "spec: {ports: {gribi: {innerPort: 9340, outerPort: 9340}}}");
    let service = t.wait_match(
        "Service",
        "service-lemming",
        "spec: {ports: [{name: gnmi}, {name: gribi, port: 9340}]}",
    );
    assert_eq!(uid(&service), uid(&old));
    assert_eq!(service["spec"]["clusterIP"], old["spec"]["clusterIP"]);
    assert_eq!(service["spec"]["ports"][0]["nodePort"], node_port);

    change(&t, "spec: {ports: null}");
    t.wait_gone("Service", "service-lemming");
    assert_eq!(t.get("Pod", "lemming"), pod);
}

#[test]
fn case_11_the_status_follows_the_pod() {
    let (t, _operator) = start_base();
    let pod = t.get("Pod", "lemming");
    for (status, phase, message) in [
        ("phase: Running", "Running", "Pod Details: "),
        ("{phase: Failed, message: evicted}", "Failed", "Pod Details: evicted"),
        ("{phase: Succeeded, message: null}", "Unknown", "Pod Details: "),
    ] {
        t.patch_status("Pod", "lemming", status);
        wait_status(&t, phase, message);
    }
    assert_eq!(uid(&t.get("Pod", "lemming")), uid(&pod));
}

#[test]
fn case_12_deleted_children_come_back_and_a_new_secret_keeps_the_pod() {
    let (t, _operator) = start_base();
    let [secret, pod, service] = children(&t);
    t.delete("Pod", "lemming");
    let pod = t.wait_replaced(&pod);
    t.delete("Service", "service-lemming");
    t.wait_replaced(&service);
    t.delete("Secret", "lemming-tls");
    assert_ne!(t.wait_replaced(&secret)["data"]["tls.key"], secret["data"]["tls.key"]);
    t.settle();
    assert_eq!(t.get("Pod", "lemming"), pod);
}

#[test]
fn case_13_a_users_secret_is_mounted_and_never_changed_or_deleted() {
    let (t, _operator) = start();
    let secret = t.create(USERS_SECRET);
    assert_eq!(create(&t, BASE)["status"]["message"], "Pod Details: ");
    let pod = t.get("Pod", "lemming");
    assert_tls(&pod, true);

    change(&t, "spec: {tls: null}");
    assert_tls(&t.wait_replaced(&pod), false);
    t.settle();
    assert_eq!(t.get("Secret", "lemming-tls"), secret);
}

#[test]
fn case_14_a_strangers_pod_is_reported_and_left_alone() {
    let (t, _operator) = start();
    let stranger =
        t.create("{apiVersion: v1, kind: Pod, metadata: {name: lemming}, spec: {containers: [{name: a, image: a}]}}");
    let stranger = t.patch_status("Pod", name(&stranger), "phase: Failed");
    create(&t, BASE);
    wait_problem(&t, &format!("Pod {}/lemming already exists", t.namespace));
    assert_eq!(
        create(&t, base_with("metadata: {name: b}"))["status"]["message"],
        "Pod Details: "
    );
    assert_eq!(t.get("Pod", "lemming"), stranger);

    t.delete("Pod", "lemming");
    assert_eq!(device(&t.wait_replaced(&stranger))["name"], "lemming");
    wait_status(&t, "Unknown", "Pod Details: ");
}

#[test]
fn case_14_a_missing_init_image_is_reported() {
    let (t, _operator) = start();
    create(&t, base_with("spec: {initImage: null}"));
    wait_status(&t, "Unknown", "spec.initImage is required");
    create(&t, base_with("metadata: {name: b}"));
    assert_eq!(t.names("Pod"), ["b"]);
}

#[test]
fn case_15_parent_labels_and_extra_arguments_reach_the_pod() {
    let t = PLANE.test_in("fake");
    let _operator = t.run(&["--rule", "lemming", "--set", "lemming.extraArgs=[--z, --b=1]"]);
    create(&t, base_with("metadata: {labels: {vendor: OPENCONFIG, app: x}}"));
    let pod = t.get("Pod", "lemming");
    assert_match(
        &pod["metadata"]["labels"],
        "{vendor: OPENCONFIG, app: lemming, topo: fake}",
    );
    assert_eq!(
        args(&pod),
        format!("--alsologtostderr --target=lemming --b=1 --enable_dataplane --z {TLS_ARGS}")
    );
}

#[test]
fn case_16_children_go_with_their_parent_and_none_is_created_again() {
    let (t, _operator) = start();
    for propagation in [Propagation::Background, Propagation::Foreground] {
        create(&t, BASE);
        let mark = t.settle();
        t.delete_with("Lemming", "lemming", propagation);
        t.wait_gone("Lemming", "lemming");
        CHILDREN.iter().for_each(|(kind, name)| t.wait_gone(kind, name));
        t.settle();
        let writes = t.writes_since(mark);
        assert!(
            writes.iter().all(|write| write.code != 201),
            "{propagation:?}: {writes:#?}"
        );
    }
}
