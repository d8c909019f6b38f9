//! Cost, certificates that users bring, refusals and other writers.

use super::*;

#[test]
fn a_new_parent_with_three_children_and_a_key_costs_five_writes_and_no_get() {
    let (t, _operator) = start();
    let mark = t.settle();
    create(&t, BASE);
    t.settle();
    let mut written: Vec<_> = t.writes_since(mark).into_iter().map(|write| write.resource).collect();
    written.sort();
    // The parent gets its status and, because of the key, the annotation by which a restored copy is recognised.
    assert_eq!(written, ["lemmings", "lemmings", "pods", "secrets", "services"]);
    assert_eq!(t.gets_since(mark), []);
}

#[test]
fn empty_tls_mounts_a_users_secret_when_it_comes_and_only_a_new_pod_goes_without_it() {
    let (t, _operator) = start();
    create(&t, base_with("spec: {tls: {selfSigned: null}}"));
    let plain = t.get("Pod", "lemming");
    assert_tls(&plain, false);
    assert_eq!(t.find("Secret", "lemming-tls"), None);

    t.create(USERS_SECRET);
    let secured = t.wait_replaced(&plain);
    assert_tls(&secured, true);
    t.delete("Secret", "lemming-tls");
    t.settle();
    assert_eq!(t.get("Pod", "lemming"), secured);
    t.delete("Pod", "lemming");
    assert_tls(&t.wait_replaced(&secured), false);
}

#[test]
fn empty_tls_keeps_a_generated_secret_and_the_pod() {
    let (t, mut operator) = start_base();
    let mark = t.settle();
    change(&t, "spec: {tls: {selfSigned: null}}");
    t.assert_silent_since(mark);
    operator.restart();
    t.assert_silent_since(mark);
}

#[test]
fn values_that_the_server_fills_in_or_normalises_replace_nothing() {
    let (t, mut operator) = start();
    let spec = "
        spec:
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}, {name: EMPTY, value: ''}]
          resources: {limits: {cpu: 2, memory: 1024Mi}}";
    create(&t, base_with(spec));
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);

    let old = t.get("Pod", "lemming");
    change(
        &t,
        "{metadata: {labels: {seen: it}}, spec: {resources: {limits: {cpu: 2000m, memory: 1Gi}}}}",
    );
    assert_eq!(
        uid(&t.wait_match("Pod", "lemming", "metadata: {labels: {seen: it}}")),
        uid(&old)
    );
}

#[test]
fn a_refused_replacement_keeps_the_running_pod() {
    let (t, _operator) = start_base();
    let pod = t.patch_status("Pod", "lemming", "phase: Running");
    change(&t, "spec: {resources: {requests: {cpu: '2'}}}");
    wait_problem(&t, "must be less than or equal to cpu limit");
    assert_eq!(t.get("Pod", "lemming"), pod);
    change(&t, "spec: {resources: {requests: null}}");
    wait_status(&t, "Running", "Pod Details: ");
    assert_eq!(uid(&t.get("Pod", "lemming")), uid(&pod));
}

#[test]
fn a_refused_service_is_reported_until_it_is_mended() {
    let (t, _operator) = start();
    create(&t, base_with("spec: {ports: {GRIBI: {innerPort: 1, outerPort: 1}}}"));
    wait_problem(&t, "GRIBI");
    change(&t, "spec: {ports: {GRIBI: null}}");
    wait_status(&t, "Unknown", "Pod Details: ");
    change(&t, "spec: {ports: {twin: {innerPort: 1, outerPort: 5678}}}");
    wait_problem(&t, "5678");
    assert_match(&t.get("Service", "service-lemming"), "spec: {ports: [{name: gnmi}]}");
}

#[test]
fn a_strangers_service_is_reported_and_never_deleted() {
    let (t, _operator) = start();
    let stranger =
        t.create("{apiVersion: v1, kind: Service, metadata: {name: service-lemming}, spec: {ports: [{port: 80}]}}");
    create(&t, BASE);
    wait_problem(&t, "service-lemming already exists");
    change(&t, "spec: {ports: null}");
    wait_status(&t, "Unknown", "Pod Details: ");
    assert_eq!(t.get("Service", "service-lemming"), stranger);
}

#[test]
fn a_new_service_takes_no_node_ports_and_an_earlier_one_keeps_them() {
    let t = PLANE.test();
    let earlier_bundle = RulesDir::of_bundle("lemming");
    earlier_bundle.edit(
        "templates/lemming/service.yaml.j2",
        "allocateLoadBalancerNodePorts",
        "# Not yet",
    );
    let mut operator = t.run_dir(&earlier_bundle, &[]);
    create(&t, BASE);
    t.settle();
    operator.terminate();
    let earlier = children(&t);
    let node_port = earlier[2]["spec"]["ports"][0]["nodePort"].as_u64().unwrap();

    let _operator = t.run(RULE);
    t.settle();
    assert_eq!(children(&t), earlier);
    change(&t, "spec: {ports: {gnmi: {innerPort: 1}}}");
    let ports = json!([{"targetPort": 1, "nodePort": node_port}]);
    let spec = json!({"allocateLoadBalancerNodePorts": true, "ports": ports});
    t.wait_match("Service", "service-lemming", json!({"spec": spec}));

    t.delete("Service", "service-lemming");
    t.wait_replaced(&earlier[2]);
    change(&t, "spec: {ports: {gribi: {innerPort: 2, outerPort: 2}}}");
    let without = "spec: {allocateLoadBalancerNodePorts: false, ports: [{nodePort: null}, {nodePort: null}]}";
    t.wait_match("Service", "service-lemming", without);
}

#[test]
fn a_sidecar_in_first_place_does_not_decide_the_devices_flags() {
    let (t, mut operator) = start_base();
    t.settle();
    operator.terminate();
    let mut pod = t.get("Pod", "lemming");
    let sidecar = json!({"name": "proxy", "image": "proxy", "args": ["serve"]});
    pod["spec"]["containers"].as_array_mut().unwrap().insert(0, sidecar);
    t.lose(std::slice::from_ref(&pod));
    let injected = t.store_recorded(&pod);

    let mark = t.mark();
    operator.restart();
    t.assert_silent_since(mark);
    assert_eq!(t.get("Pod", "lemming"), injected);
}

#[test]
fn only_the_ports_of_the_service_are_kept_up() {
    let (t, _operator) = start_base();
    let edited = t.patch("Service", "service-lemming", "spec: {type: NodePort}");
    let node_port = edited["spec"]["ports"][0]["nodePort"].as_u64().unwrap();
    let wait_port = |port: u16| {
        let ports = json!([{"name": "gnmi", "port": port, "targetPort": 1234, "nodePort": node_port}]);
        t.wait_match(
            "Service",
            "service-lemming",
            json!({"spec": {"type": "NodePort", "ports": ports}}),
        );
    };
    change(&t, "spec: {ports: {gnmi: {outerPort: 9339}}}");
    wait_port(9339);
    for field in ["targetPort", "port"] {
        let edit = json!([{"op": "replace", "path": format!("/spec/ports/0/{field}"), "value": 1}]);
        t.json_patch("Service", "service-lemming", edit);
        wait_port(9339);
    }
    t.settle();
    change(&t, "spec: {ports: {gnmi: null, gribi: {innerPort: 1, outerPort: 1}}}");
    t.wait_match("Service", "service-lemming", "spec: {ports: [{name: gribi}]}");
}

#[test]
fn the_service_stays_current_while_the_pod_is_being_replaced() {
    let (t, _operator) = start_base();
    t.patch("Pod", "lemming", "metadata: {finalizers: [example.com/hold]}");
    change(&t, "spec: {initSleep: 2}");
    t.wait_until("Pod", "lemming", |pod| pod["metadata"]["deletionTimestamp"].is_string());
    change(&t, "spec: {ports: {gnmi: {innerPort: 1}}}");
    t.wait_match("Service", "service-lemming", "spec: {ports: [{targetPort: 1}]}");
}

#[test]
fn a_lemming_that_was_never_edited_looks_for_no_leftovers() {
    let (t, mut operator) = start();
    let mark = t.settle();
    create(&t, base_with("spec: {tls: null}"));
    t.settle();
    operator.restart();
    t.settle();
    let mut gets = t.gets_since(mark);
    gets.retain(|get| get.name.contains("lemming-tls"));
    assert_eq!(gets, []);
}
