use serde_json::{Value as Json, json};

use super::*;

fn state(api_version: &str, kind: &str, status: Json) -> State {
    let live = json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "status": status});
    let live = Object::new(live);
    let plural = String::new();
    let has_conditions = kind == "Custom";
    by_kind(
        &live,
        &Resource {
            kind: live.kind(),
            plural,
            namespaced: true,
            has_status: true,
            has_conditions,
        },
        &Policy::default(),
    )
    .state
}

#[test]
fn a_deployment_is_ready_once_its_latest_spec_is_rolled_out() {
    let status =
        |seen, all| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": 1, "availableReplicas": 1});
    let states = [status(2, 1), status(1, 1), status(2, 2)].map(|status| state("apps/v1", "Deployment", status));
    assert_eq!(states, [State::Ready, State::Pending, State::Pending]);
}

#[test]
fn new_replicas_that_do_not_come_up_are_named_before_the_old_ones() {
    let status = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1, "availableReplicas": 1, "unavailableReplicas": 1});
    let found = verdict("apps/v1", "Deployment", json!({"status": status}), &Policy::default());
    assert!(found.message.starts_with("1 replicas are not available"), "{found:?}");
}

#[test]
fn conditions_must_be_true_and_current() {
    let status = |kind, seen| json!({"conditions": [{"type": kind, "status": "True", "observedGeneration": seen}]});
    assert_eq!(state("a.b/v1", "Custom", status("Ready", 2)), State::Ready);
    assert_eq!(state("a.b/v1", "Custom", status("Ready", 1)), State::Pending);
    assert_eq!(state("a.b/v1", "Custom", json!({})), State::Pending);
    assert_eq!(state("a.b/v1", "Plain", json!({})), State::Ready);
    assert_eq!(state("batch/v1", "Job", status("Failed", 2)), State::Failed);
}

fn verdict(api_version: &str, kind: &str, mut object: Json, policy: &Policy) -> Verdict {
    json::merge_patch(
        &mut object,
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "generation": 2}}),
    );
    let live = Object::new(object);
    by_kind(&live, &schema::guess(&live.kind()), policy)
}

fn custom(status: Json) -> Verdict {
    verdict("a.b/v1", "Thing", json!({"status": status}), &Policy::default())
}

fn conditions(statuses: &[(&str, &str)]) -> Json {
    let condition = |(kind, status): &(&str, &str)| json!({"type": kind, "status": status, "message": "why"});
    json!({"conditions": statuses.iter().map(condition).collect::<Json>()})
}

#[test]
fn without_ready_each_of_the_other_conditions_that_it_has_must_be_true() {
    for (statuses, state) in [
        (&[("Accepted", "True"), ("Programmed", "True")][..], State::Ready),
        (&[("Accepted", "True"), ("Programmed", "Unknown")], State::Pending),
        (&[("Available", "True"), ("Reconciled", "True")], State::Ready),
        (&[("Available", "Degraded"), ("Reconciled", "True")], State::Pending),
        (&[("Available", "True"), ("Reconciled", "False")], State::Pending),
        (&[("Available", "True"), ("Healthy", "False")], State::Pending),
        (&[("Ready", "True"), ("Available", "False")], State::Ready),
    ] {
        assert_eq!(custom(conditions(statuses)).state, state, "{statuses:?}");
    }
    let unknown = custom(conditions(&[("Other", "True")]));
    assert_eq!(unknown.state, State::Pending);
    assert!(unknown.message.contains("`ready`"), "{unknown:?}");
}

#[test]
fn a_generation_may_be_given_as_text() {
    for (observed, state) in [("1", State::Pending), ("2", State::Ready), ("7b9f", State::Ready)] {
        let mut status = conditions(&[("Available", "True")]);
        status["observedGeneration"] = observed.into();
        assert_eq!(custom(status).state, state, "{observed}");
    }
}

#[test]
fn a_route_is_ready_once_each_of_its_gateways_has_accepted_this_generation() {
    let entry = |status: &str, seen: i64| json!({"conditions": [{"type": "Accepted", "status": status, "observedGeneration": seen}]});
    for (gateways, entries, state) in [
        (1, vec![], State::Pending),
        (1, vec![entry("True", 2)], State::Ready),
        (1, vec![entry("False", 2)], State::Pending),
        (1, vec![entry("False", 1), entry("True", 2)], State::Ready),
        (2, vec![entry("True", 1), entry("True", 2)], State::Pending),
        (2, vec![entry("True", 2), entry("False", 2)], State::Pending),
    ] {
        let route = json!({"spec": {"parentRefs": vec![json!({}); gateways]}, "status": {"parents": entries}});
        let found = verdict(
            "gateway.networking.k8s.io/v1",
            "HTTPRoute",
            route.clone(),
            &Policy::default(),
        );
        assert_eq!(found.state, state, "{route}");
    }
}

#[test]
fn only_a_current_sign_of_failure_is_a_stall() {
    for (seen, is_stalled) in [(1, false), (2, true)] {
        let deadline = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
        let late = json!({"observedGeneration": seen, "conditions": [deadline]});
        let deployment = verdict("apps/v1", "Deployment", json!({"status": late}), &Policy::default());
        let mut stalled = conditions(&[("Stalled", "True")]);
        stalled["observedGeneration"] = seen.into();
        for found in [deployment, custom(late), custom(stalled)] {
            assert_eq!((found.state, found.is_stalled), (State::Pending, is_stalled));
        }
    }
}

#[test]
fn a_pod_that_has_ended_is_ready_or_stalled() {
    let pod = |status: Json| verdict("v1", "Pod", json!({"status": status}), &Policy::default());
    assert_eq!(pod(json!({"phase": "Succeeded"})).state, State::Ready);
    let container = json!({"name": "app", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
    let failed = pod(json!({"phase": "Failed", "containerStatuses": [container]}));
    assert_eq!(
        failed,
        Verdict::stalled("Pod a failed: app exited with 137 (OOMKilled)")
    );
}

#[test]
fn the_reason_of_ready_counts_only_for_a_parent_of_our_own() {
    for (is_parent, reason, is_stalled) in [
        (true, "Failed", true),
        (true, "Progressing", false),
        (false, "Failed", false),
    ] {
        let object = json!({"status": {"conditions": [{"type": "Ready", "status": "False", "reason": reason}]}});
        let policy = Policy {
            is_parent,
            ..Policy::default()
        };
        assert_eq!(verdict("a.b/v1", "Thing", object, &policy).is_stalled, is_stalled);
    }
}
