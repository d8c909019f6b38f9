//! A pass that is skipped for a status update would have changed nothing.

use std::cell::Cell;

use futures::executor::block_on;
use jiff::Timestamp;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::TestRunner};
use serde_json::{Value as Json, json};

use crate::{
    cluster::{
        change::{Outline, StatusUpdate},
        encoded::Encoded,
        memory::InMemory,
    },
    engine::revision::testing::{load, rule},
    object::{Kind, Object, json},
    pass::{self, Job, Options, Report},
    sync::Memory,
    testing,
};

const KINDS: [(&str, &str); 5] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
    ("v1", "Pod"),
    ("test.example/v1", "Gadget"),
];

/// Ways to get at the object `X`.
const READINGS: [&str; 11] = [
    "1",
    "X is defined",
    "X.status.phase | default('')",
    "X.status.note is defined",
    "X.status.get('replicas', 0)",
    "X['sta' ~ 'tus'].note | default('')",
    "X.status | default({}) | length",
    "X.status | default({}) | to_json",
    "[X] | map(attribute='status.replicas', default=0) | list",
    "X | condition('Ready') | default({})",
    "X.metadata.resourceVersion | default('')",
];

fn status_patch() -> impl Strategy<Value = Json> {
    let condition =
        |kind: &str, status: &str, message: &str| json!([{"type": kind, "status": status, "message": message}]);
    let counts = [
        "replicas",
        "updatedReplicas",
        "availableReplicas",
        "readyReplicas",
        "observedGeneration",
    ];
    let counts = counts
        .into_iter()
        .flat_map(|field| [json!({field: 1}), json!({field: null})]);
    let others = [
        json!({"note": "a"}),
        json!({"note": "b"}),
        json!({"note": null}),
        json!({"phase": "Running"}),
        json!({"phase": "Failed"}),
        json!({"message": "why"}),
        json!({"conditions": condition("Ready", "True", "")}),
        json!({"conditions": condition("Ready", "True", "still")}),
        json!({"conditions": condition("Ready", "False", "not yet")}),
        json!({"conditions": condition("Complete", "True", "")}),
    ];
    select(Vec::from_iter(counts.chain(others)))
}

/// The status in `old`, if `new` differs in nothing else.
fn replaced_status<'t>(old: &'t str, new: &str) -> Option<&'t str> {
    let before = Outline::of(&Encoded::new(old)?)?;
    let after = Outline::of(&Encoded::new(new)?)?;
    before
        .differs_only_in_status_from(&after)
        .then(|| before.status_in(old).unwrap())
}

fn findings(report: &Report) -> String {
    let children = report.children.iter().map(|child| (child.state, &child.message));
    format!("{:?} {:?}", Vec::from_iter(children), report.problems)
}

/// Returns how many of the updates would be skipped.
fn try_updates((api_version, kind): (&str, &str), readings: [&str; 2], patches: &[Json]) -> usize {
    let body = json!({
        "let": {"first": "{{ children.first }}"},
        "status": {"seen": format!("{{{{ {} }}}}", readings[0].replace('X', "first"))},
        "children": {"first": {
            "apiVersion": api_version, "kind": kind, "inline": "spec: {replicas: 1}",
            "failed": format!("({}) | to_json | length > 20", readings[1].replace('X', "live")),
        }},
        "conditions": {"Ready": "auto"},
    });
    let lines = json::entries(&body).map(|(field, value)| format!("{field}: {value}\n"));
    let revisions = load(&[("rules/r.yaml", &rule("r", &lines.collect::<String>()))]);
    let cluster = InMemory::new([], Timestamp::UNIX_EPOCH);
    let parent = json!({"apiVersion": "test.example/v1", "kind": "Widget", "metadata": {"name": "w"}});
    let parent = cluster.insert(parent).key();
    let job = Job {
        rule: &revisions[0].rule,
        options: &Options::default(),
        cluster: &cluster,
    };
    let mut memory = Memory::default();
    let mut settle = || block_on(pass::settle(job, &parent, cluster.get(&parent), &mut memory)).unwrap();

    let kind = Kind::new(api_version, kind);
    let key = kind.key(&parent.namespace, "w");
    let mut last = settle().last.report.unwrap();
    let mut skipped = 0;
    let mut judged = None;
    for (number, patch) in patches.iter().enumerate() {
        let old = cluster.get(&key).unwrap().to_json();
        let mut new = old.clone();
        let version = (1000 + number).to_string();
        json::merge_patch(
            &mut new,
            &json!({"status": patch, "metadata": {"resourceVersion": version}}),
        );
        let texts = [old.to_string(), new.to_string()];
        cluster.state().objects.insert(key.clone(), Object::new(new));
        let new = &Encoded::new(&texts[1]).unwrap();
        let update = replaced_status(&texts[0], &texts[1]).map(|old_status| StatusUpdate { old_status, new });
        let touched = update
            .filter(|it| !it.may_change_readiness(&kind, &mut judged))
            .and_then(|it| it.touched());
        let is_skipped = touched.is_some_and(|touched| !touched.overlaps(&last.depends_on));

        let settled = settle();
        let report = settled.last.report.unwrap();
        if is_skipped {
            assert!(settled.writes.is_empty(), "{:?}", settled.writes);
            assert_eq!(findings(&report), findings(&last));
            skipped += 1;
        } else {
            last = report;
        }
    }
    skipped
}

#[test]
fn a_skipped_pass_would_have_written_nothing_and_found_the_same() {
    let reading = || select(&READINGS[..]);
    let cases = (select(&KINDS[..]), [reading(), reading()], vec(status_patch(), 12));
    let skipped = Cell::new(0);
    let run = TestRunner::new(testing::config(150)).run(&cases, |(kind, readings, patches)| {
        skipped.set(skipped.get() + try_updates(kind, readings, &patches));
        Ok(())
    });
    run.unwrap();
    assert!(skipped.get() > 300, "only {} were skipped", skipped.get());
}

#[test]
fn any_change_beside_the_status_is_no_status_update() {
    let old = json!({
        "metadata": {"resourceVersion": "1", "managedFields": [{"manager": "a"}, {"manager": "b", "subresource": "status"}]},
        "spec": {"a": 1}, "status": {"a": 1},
    });
    let is_status_update = |patch: Json| {
        let mut new = old.clone();
        json::merge_patch(&mut new, &patch);
        replaced_status(&old.to_string(), &new.to_string()).is_some()
    };
    let managers = |entries: Json| json!({"metadata": {"resourceVersion": "2", "managedFields": entries}});
    assert!(is_status_update(managers(
        json!([{"manager": "c", "subresource": "status"}, {"manager": "a"}])
    )));
    for patch in [
        managers(json!([{"manager": "c"}])),
        managers(json!([{"manager": "a"}, {"manager": "c", "subresource": "scale"}])),
        managers(json!([{"manager": "a"}, {"manager": r#""subresource":"status""#}])),
        managers(Json::Null),
        json!({"metadata": {"ownerReferences": []}}),
        json!({"spec": {"a": 2}}),
        json!({"data": {}}),
        json!({"status": null}),
    ] {
        assert!(!is_status_update(patch.clone()), "{patch}");
    }
}
