//! The StatefulSet and the budget: their names, their content and how they follow the workload.

use serde_json::{Value, json};

use super::{
    original::{self, assert_same_set, field, index_variable, owner},
    setup::{Profile::*, *},
};
use crate::support::{Mark, assert_match, condition, uid, yaml};

const RESTRICTED: &str = "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}";

in_both_profiles!(
    case_03_names_follow_korifis_rule,
    case_04_other_runners_workloads_are_left_alone,
    case_05_the_budget_exists_from_two_instances,
    case_06_a_settled_workload_is_silent_and_changes_are_undone,
    case_08_repeated_ports_and_variables_are_kept_once,
    copied_values_arrive_unchanged,
    labels_and_annotations_of_others_stay,
);

#[test]
fn case_01_a_worker_gets_the_statefulset_of_2023_and_no_budget() {
    let (t, _operator) = Of2023.start();
    t.patch("Namespace", &t.namespace, RESTRICTED);
    let workload = create_ready(&t, worker());

    let set = wait_pods(&t, &worker_set(&t), 1);
    let mut expected = original::set_of_2023(&workload, &worker_set(&t));
    expected["spec"]["template"]["spec"]["containers"][0]["env"]
        .as_array_mut()
        .unwrap()
        .push(index_variable());
    assert_same_set(&t, &set, expected);
    assert_eq!(
        set["metadata"]["annotations"][key("process-guid")],
        "guid_1234-version_1234"
    );
    assert_eq!(
        container(&set)["resources"]["limits"],
        yaml("{memory: 1Gi, ephemeral-storage: 2Gi}")
    );
    assert_match(&set["metadata"]["ownerReferences"], json!([owner(&workload)]));
    assert!(t.list(BUDGET).is_empty());
}

#[test]
fn case_02_the_workloads_variables_come_first_in_2023() {
    let (t, _operator) = Of2023.start();
    let secret = yaml("{name: bobs, valueFrom: {secretKeyRef: {name: your, key: uncle}}}");
    create_ready(&t, with(worker(), json!({"spec": {"env": [secret]}})));

    let set = t.get(SET, &worker_set(&t));
    let names = [
        "bobs",
        "POD_NAME",
        "CF_INSTANCE_GUID",
        "CF_INSTANCE_IP",
        "CF_INSTANCE_INTERNAL_IP",
        "CF_INSTANCE_INDEX",
    ];
    assert_eq!(env_names(&set), names);
    assert_eq!(container(&set)["env"][0], secret);
}

fn case_03_names_follow_korifis_rule(profile: Profile) {
    let rows = |namespace: &str, rows: &[(Value, &str)]| {
        let t = profile.plane().test_in(namespace);
        let _operator = profile.run(&t);
        for (index, (workload, set)) in rows.iter().enumerate() {
            let name = format!("row-{index}");
            create_ready(
                &t,
                with(
                    workload.clone(),
                    json!({"metadata": {"name": name}, "spec": {"instances": 0}}),
                ),
            );
            assert_eq!(t.get(SET, set)["metadata"]["labels"][key("appworkload-guid")], name);
        }
    };
    let ids = |app, version| {
        with(
            worker(),
            json!({"spec": {"appGUID": app, "GUID": "proc", "version": version}}),
        )
    };
    rows(
        "some-namespace",
        &[(worker(), "premium-app-guid-1234-some-namespace-34f869d015")],
    );
    rows("cf-space-5f0c2a9e-6b7d-4e31-8c42-d1a3b5c7e9f0", &[(web(), WEB_SET)]);
    rows(
        "cf",
        &[
            (ids("My_App", "1"), "my-app-cf-d656b978a0"),
            (ids("My_App", "2"), "my-app-cf-0d965a6c54"),
            (ids("my..app", "1"), "proc-d656b978a0"),
        ],
    );
}

fn case_04_other_runners_workloads_are_left_alone(profile: Profile) {
    let (t, _operator) = profile.start();
    let other = t.create(with(worker(), "spec: {runnerName: not-statefulset-runner}"));
    let empty = t.create(with(worker(), "{metadata: {name: empty}, spec: null}"));
    create_ready(&t, web());
    t.settle();

    assert_eq!(t.names(SET), [WEB_SET]);
    assert_eq!([t.get(WORKLOAD, "worker"), t.get(WORKLOAD, "empty")], [other, empty]);
}

fn case_05_the_budget_exists_from_two_instances(profile: Profile) {
    let (t, _operator) = profile.start();
    create_ready(&t, web());
    let (set, budget) = (t.get(SET, WEB_SET), t.get(BUDGET, WEB_SET));
    assert_eq!(set["spec"]["replicas"], 5);
    assert_match(&budget, original::budget(&set, profile));
    assert_eq!(budget["spec"]["selector"], set["spec"]["selector"]);

    t.patch(
        WORKLOAD,
        "web",
        "spec: {instances: 2, resources: {requests: {cpu: 1024m, memory: 10Mi}}}",
    );
    wait_ready(&t, "web");
    let changed = wait_pods(&t, WEB_SET, 2);
    assert_eq!(
        container(&changed)["resources"]["requests"],
        yaml("{cpu: 1024m, memory: 10Mi}")
    );
    assert_eq!(uid(&t.get(BUDGET, WEB_SET)), uid(&budget));

    for instances in [1, 0] {
        t.patch(WORKLOAD, "web", json!({"spec": {"instances": instances}}));
        wait_ready(&t, "web");
        let scaled = wait_pods(&t, WEB_SET, instances);
        assert_eq!(
            (uid(&scaled), &scaled["spec"]["template"]),
            (uid(&set), &changed["spec"]["template"])
        );
        t.wait_gone(BUDGET, WEB_SET);
    }
}

fn case_06_a_settled_workload_is_silent_and_changes_are_undone(profile: Profile) {
    let (t, mut operator) = profile.start();
    create_ready(&t, web());
    let set = wait_pods(&t, WEB_SET, 5);
    let settled = t.settle();
    t.assert_silent();
    operator.restart();
    t.assert_silent_since(settled);

    let scale = format!("{}/scale", t.path(SET, WEB_SET));
    t.plane
        .request(
            "PATCH",
            &scale,
            Some(("application/merge-patch+json", &yaml("spec: {replicas: 1}"))),
        )
        .unwrap();
    t.wait_match(SET, WEB_SET, "spec: {replicas: 5}");

    t.patch(BUDGET, WEB_SET, "spec: {minAvailable: 1}");
    let budget = t.wait_match(BUDGET, WEB_SET, "spec: {minAvailable: 50%}");
    t.delete(BUDGET, WEB_SET);
    t.wait_replaced(&budget);

    t.delete(SET, WEB_SET);
    let new_set = t.wait_replaced(&set);
    assert_eq!(new_set["spec"], set["spec"]);
    t.wait_match(BUDGET, WEB_SET, original::budget(&new_set, profile));
}

#[test]
fn case_07_a_new_version_replaces_the_statefulset_and_deletion_leaves_nothing() {
    let (t, _operator) = Of2023.start();
    create_ready(&t, worker());
    wait_pods(&t, &worker_set(&t), 1);

    t.patch(WORKLOAD, "worker", "spec: {version: another_version}");
    let new_set = worker_set_ending(&t, "ac39b73e50");
    t.eventually("only the new StatefulSet is left", || t.names(SET) == [&*new_set]);
    t.eventually("only its pod is left", || t.names("Pod") == [format!("{new_set}-0")]);

    t.delete(WORKLOAD, "worker");
    t.eventually("nothing is left", || {
        [WORKLOAD, SET, BUDGET, "Pod"]
            .iter()
            .all(|kind| t.list(kind).is_empty())
    });
}

fn case_08_repeated_ports_and_variables_are_kept_once(profile: Profile) {
    let (t, _operator) = profile.start();
    let repeats = "
        spec:
          ports: [8080, 8080]
          imagePullSecrets: [{name: b}, {name: a}, {name: b}]
          env: [{name: PORT, value: '1'}, {name: PORT, value: '8080'}, {name: POD_NAME, value: x}]";
    create_ready(&t, with(worker(), repeats));

    let set = t.get(SET, &worker_set(&t));
    let env = container(&set)["env"].as_array().unwrap();
    let named = |name: &str| {
        env.iter()
            .filter(|variable| variable["name"] == name)
            .cloned()
            .collect::<Value>()
    };
    assert_match(&container(&set)["ports"], "[{containerPort: 8080}]");
    assert_match(&named("PORT"), "[{value: '8080'}]");
    assert_match(&named("POD_NAME"), json!([field("POD_NAME", "metadata.name")]));
    assert_match(
        &set["spec"]["template"]["spec"]["imagePullSecrets"],
        "[{name: b}, {name: a}]",
    );
}

#[test]
fn case_10_a_rolling_deploy_keeps_the_statefulset_and_a_stop_replaces_it() {
    let (t, _operator) = Current.start();
    let stopped_at = |revision: &str| json!({"metadata": {"annotations": {key("last-stop-app-rev"): revision}}});
    create_ready(
        &t,
        with(with(worker(), "spec: {instances: 2}"), stopped_at("lastStopAppRev")),
    );
    let first = worker_set_ending(&t, "1add4ffbbe");
    let set = t.get(SET, &first);

    t.patch(WORKLOAD, "worker", "spec: {version: another_version}");
    let labelled = json!({"metadata": {"labels": {key("version"): "another_version"}}});
    let rolled = t.wait_match(SET, &first, &labelled);
    assert_eq!(
        (uid(&rolled), &rolled["spec"]["selector"]),
        (uid(&set), &set["spec"]["selector"])
    );
    assert_match(&rolled["spec"]["template"], &labelled);
    t.wait_match(BUDGET, &first, &labelled);

    // The annotation counts even when it is empty.
    for (revision, hash) in [("another_version", "ac39b73e50"), ("", "bd7215fd5f")] {
        t.patch(WORKLOAD, "worker", stopped_at(revision));
        let only = [worker_set_ending(&t, hash)];
        t.eventually("only the new objects are left", || {
            t.names(SET) == only && t.names(BUDGET) == only
        });
    }
}

#[test]
fn case_11_a_bound_workload_gets_todays_statefulset() {
    let t = Current.test_under("0a1");
    let _operator = Current.run(&t);
    t.patch("Namespace", &t.namespace, RESTRICTED);
    let workload = create_ready(&t, bound());

    let set = wait_pods(&t, BOUND_SET, 2);
    assert_same_set(&t, &set, original::set_of_today(&workload, BOUND_SET));
    assert_match(&set["metadata"]["ownerReferences"], json!([owner(&workload)]));
    assert_match(&t.get(BUDGET, BOUND_SET), original::budget(&set, Current));
    assert_match(&workload["status"], "{observedGeneration: 1, actualInstances: 0}");
    assert_match(
        condition(&workload, "Ready"),
        "{status: 'True', reason: Ready, message: Ready}",
    );
}

#[test]
fn variables_are_sorted_in_byte_order() {
    let (t, _operator) = Current.start();
    create_ready(
        &t,
        with(
            worker(),
            "spec: {env: [{name: a}, {name: _}, {name: Z}, {name: z}, {name: A}]}",
        ),
    );
    let set = t.get(SET, &worker_set(&t));
    let names = env_names(&set);
    assert_eq!((names[0], &names[5..]), ("A", &["POD_NAME", "Z", "_", "a", "z"][..]));
}

fn copied_values_arrive_unchanged(profile: Profile) {
    let (t, _operator) = profile.start();
    let words = [
        "$PORT",
        "{{ 7*7 }}",
        "{% raw %}",
        "\"'",
        "a\nb: c\n",
        "1",
        "no",
        "null",
        "",
        " # é",
    ];
    let probe = json!({"exec": {"command": words}});
    let env = json!([{"name": "A", "value": words.concat()}]);
    create_ready(
        &t,
        with(
            web(),
            json!({"spec": {"command": words, "env": env, "readinessProbe": probe}}),
        ),
    );

    let set = t.get(SET, WEB_SET);
    assert_match(
        container(&set),
        json!({"command": words, "readinessProbe": probe, "startupProbe": null}),
    );
    assert_eq!(container(&set)["env"][0], env[0]);
}

fn labels_and_annotations_of_others_stay(profile: Profile) {
    let (t, _operator) = profile.start();
    create_ready(&t, worker());
    let theirs = yaml("metadata: {labels: {cost: low}, annotations: {note: kept}}");
    t.patch(SET, &worker_set(&t), &theirs);

    t.patch(WORKLOAD, "worker", "spec: {instances: 0}");
    assert_match(&t.wait_match(SET, &worker_set(&t), "spec: {replicas: 0}"), &theirs);
}

#[test]
fn the_children_of_a_workload_that_moves_to_another_runner_stay() {
    let (t, _operator) = Current.start();
    create_ready(&t, web());
    wait_pods(&t, WEB_SET, 5);
    let settled = t.settle();

    t.patch(WORKLOAD, "web", "spec: {runnerName: other, instances: 1}");
    t.patch_status(
        "Pod",
        &format!("{WEB_SET}-0"),
        "conditions: [{type: PodScheduled, status: 'True'}]",
    );
    t.assert_silent_since(settled);
}

#[test]
fn the_2023_profile_has_no_finalizer_no_pod_watch_and_only_a_condition() {
    let (t, _operator) = Of2023.start();
    let workload = create_ready(&t, worker());
    wait_pods(&t, &worker_set(&t), 1);
    t.settle();

    assert_match(&workload, "metadata: {finalizers: null}");
    assert_eq!(
        workload["status"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["conditions"]
    );
    let requests = t.requests_since(Mark::START);
    assert!(
        !requests.iter().any(|request| request.resource == "pods"),
        "{requests:#?}"
    );
}
