//! Taking over the children that the original operator made.

use super::*;

/// The field manager of an operator built with kubebuilder.
const ORIGINAL: &str = "manager";

/// Creates the base parent and its running children as the original does, with these arguments before those for TLS.
fn create_as_the_original(t: &Test, args: &str) -> [Value; 3] {
    let parent = t.create(BASE);
    let selector = json!({"app": "lemming", "topo": t.namespace});
    let args: Vec<_> = args.split(' ').chain(TLS_ARGS.split(' ')).collect();
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "lemming", "labels": selector},
        "spec": {
            "initContainers": [{"name": "init", "image": "sleep:latest", "args": ["1", "1"], "resources": {}}],
            "containers": [{
                "name": "lemming",
                "image": "lemming:latest",
                "command": ["./test"],
                "args": args,
                "env": parent["spec"]["env"],
                "resources": parent["spec"]["resources"],
                "securityContext": {"privileged": true},
                "volumeMounts": [{"name": "tls", "mountPath": "/certs", "readOnly": true}],
            }],
            "volumes": [{"name": "tls", "secret": {"secretName": "lemming-tls"}}],
        },
    });
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "service-lemming", "labels": {"name": "lemming"}},
        "spec": {
            "type": "LoadBalancer",
            "selector": selector,
            "ports": [{"name": "gnmi", "protocol": "TCP", "port": 5678, "targetPort": 1234}],
        },
    });
    for mut child in [yaml(USERS_SECRET), pod, service] {
        child["metadata"]["ownerReferences"] = owner_references(&parent);
        t.create_as(ORIGINAL, child);
    }
    let binding = json!({"metadata": {"name": "lemming"}, "target": {"name": "node-1"}});
    t.plane
        .request(
            "POST",
            &(t.path("Pod", "lemming") + "/binding"),
            Some(("application/json", &binding)),
        )
        .unwrap();
    t.patch_status("Pod", "lemming", "phase: Running");
    t.patch_status("Lemming", "lemming", "{phase: Running, message: 'Pod Details: '}");
    children(t)
}

/// Starts the operator, and asserts that it marks the children and changes nothing else, now or after a restart.
fn take_over(t: &Test, before: &[Value; 3]) -> Operator {
    let mut operator = t.run(RULE);
    for (kind, name) in CHILDREN {
        t.wait_until(kind, name, |child| {
            child["metadata"]["labels"]["operule.dev/parent"].is_string()
        });
    }
    let mark = t.settle();
    for (before, after) in before.iter().zip(children(t)) {
        for part in [
            "/metadata/uid",
            "/metadata/deletionTimestamp",
            "/metadata/ownerReferences",
            "/spec",
            "/data",
        ] {
            assert_eq!(
                after.pointer(part),
                before.pointer(part),
                "{part} of {}\n{}",
                before["kind"],
                t.logs()
            );
        }
    }
    assert!(
        t.writes_since(Mark::START)
            .iter()
            .all(|write| write.resource != "lemmings"),
        "the status was rewritten"
    );
    operator.restart();
    t.assert_silent_since(mark);
    operator
}

/// Waits for the Pod's deletion, ends it as its kubelet would, and gives the new Pod.
fn finish_replacement(t: &Test, old: &Value) -> Value {
    t.wait_until("Pod", "lemming", |pod| pod["metadata"]["deletionTimestamp"].is_string());
    t.plane
        .request("DELETE", &(t.path("Pod", "lemming") + "?gracePeriodSeconds=0"), None)
        .unwrap();
    t.wait_replaced(old)
}

#[test]
fn children_are_adopted_in_place_and_then_follow_their_parent() {
    let t = PLANE.test();
    let before = create_as_the_original(&t, BASE_ARGS);
    let _operator = take_over(&t, &before);

    change(&t, "spec: {env: null}");
    assert_eq!(device(&finish_replacement(&t, &before[1]))["env"], Value::Null);
    change(
        &t,
        "spec: {ports: {gnmi: null, gribi: {innerPort: 9340, outerPort: 9340}}}",
    );
    let service = t.wait_match(
        "Service",
        "service-lemming",
        "spec: {type: LoadBalancer, ports: [{name: gribi}]}",
    );
    assert_eq!(uid(&service), uid(&before[2]));
    change(&t, "spec: {tls: null}");
    t.wait_gone("Secret", "lemming-tls");
}

#[test]
fn the_stray_empty_argument_lasts_as_long_as_its_pod() {
    let t = PLANE.test();
    let before = create_as_the_original(&t, "--alsologtostderr --target=lemming  --enable_dataplane");
    assert_eq!(device(&before[1])["args"][2], "");
    let _operator = take_over(&t, &before);

    change(&t, "spec: {env: null}");
    let pod = finish_replacement(&t, &before[1]);
    assert_eq!(device(&pod)["env"], Value::Null);
    assert_eq!(args(&pod), format!("{BASE_ARGS} {TLS_ARGS}"));
}

#[test]
fn a_default_flag_that_the_original_dropped_stays_off_as_long_as_its_pod() {
    let t = PLANE.test();
    let before = create_as_the_original(&t, "--alsologtostderr --target=lemming ");
    let diff = t.operule(&["diff", "--rule", "lemming", "-n", &t.namespace]).stdout;
    assert!(
        diff.contains("1 Pod would be adopted") && !diff.contains("restart"),
        "{diff}"
    );
    let _operator = take_over(&t, &before);

    change(&t, "spec: {args: null}");
    assert_eq!(
        args(&finish_replacement(&t, &before[1])),
        format!("--target=lemming --alsologtostderr --enable_dataplane {TLS_ARGS}")
    );
}

#[test]
fn a_dropped_flag_is_told_from_an_extra_argument_of_the_same_name() {
    let t = PLANE.test();
    let [_, before, _] = create_as_the_original(&t, BASE_ARGS);
    let _operator = t.run(&[RULE, &["--set", "lemming.extraArgs=[--enable_dataplane]"]].concat());
    let adopted = t.wait_until("Pod", "lemming", |pod| pod["metadata"]["annotations"].is_object());
    assert_eq!((uid(&adopted), &adopted["spec"]), (uid(&before), &before["spec"]));
}

#[test]
fn the_service_and_the_secret_go_if_they_left_the_spec_while_no_operator_ran() {
    let t = PLANE.test();
    let before = create_as_the_original(&t, BASE_ARGS);
    change(&t, "spec: {ports: null, tls: null}");
    let diff = t.operule(&["diff", "--rule", "lemming", "-n", &t.namespace]).stdout;
    assert_has(&diff, &["1 Secret would be deleted", "1 Service would be deleted"]);

    let _operator = t.run(RULE);
    t.wait_gone("Service", "service-lemming");
    t.wait_gone("Secret", "lemming-tls");
    assert_tls(&finish_replacement(&t, &before[1]), false);
    t.assert_silent_since(t.settle());
}

#[test]
fn a_service_and_a_secret_that_the_lemming_does_not_own_stay() {
    let t = PLANE.test();
    create_as_the_original(&t, BASE_ARGS);
    let disowned = [("Secret", "lemming-tls"), ("Service", "service-lemming")]
        .map(|(kind, name)| t.patch(kind, name, "metadata: {ownerReferences: null}"));
    change(&t, "spec: {ports: null, tls: null}");

    let _operator = t.run(RULE);
    t.wait_until("Pod", "lemming", |pod| pod["metadata"]["deletionTimestamp"].is_string());
    t.settle();
    for object in &disowned {
        assert_eq!(t.current(object), *object);
    }
}

#[test]
fn a_generated_secret_is_adopted_under_empty_tls() {
    let t = PLANE.test();
    let before = create_as_the_original(&t, BASE_ARGS);
    change(&t, "spec: {tls: {selfSigned: null}}");
    take_over(&t, &before).kill();
}

#[test]
fn a_pod_that_is_out_of_date_at_the_takeover_is_replaced() {
    let t = PLANE.test();
    let before = create_as_the_original(&t, BASE_ARGS);
    change(&t, "spec: {env: null}");
    let _operator = t.run(RULE);
    assert_eq!(device(&finish_replacement(&t, &before[1]))["env"], Value::Null);
}

#[test]
fn the_token_volume_that_admission_adds_replaces_no_pod() {
    let options = Options {
        admission_plugins: vec!["ServiceAccount".into()],
        ..Options::default()
    };
    let t = Plane::start_with(
        options,
        &bundle_crds("lemming", &["lemming/crd.yaml"]),
        &["garbagecollector"],
    )
    .test();
    t.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}");
    let before = create_as_the_original(&t, BASE_ARGS);
    assert_eq!(before[1]["spec"]["volumes"].as_array().unwrap().len(), 2);
    let mut operator = take_over(&t, &before);

    change(&t, "spec: {tls: null}");
    let pod = finish_replacement(&t, &before[1]);
    assert_match(&pod["spec"], "volumes: [{secret: null}]");
    t.wait_gone("Secret", "lemming-tls");
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);
}
