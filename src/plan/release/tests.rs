use serde_json::json;

use super::*;
use crate::{object::Object, plan::record::Record};

/// Each object as `KIND NAME`, and then its hook's events, weight and delete policy.
fn manifest(objects: &[&str]) -> Manifest {
    let document = |line: &&str| {
        let words: Vec<&str> = line.split(' ').collect();
        let annotations = ["helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"];
        let annotations: Json = annotations.into_iter().zip(words[2..].iter().copied()).collect();
        let api_version = if words[0] == "Job" { "batch/v1" } else { "v1" };
        let metadata = json!({"name": words[1], "annotations": annotations});
        format!(
            "---\n{}\n",
            json!({"apiVersion": api_version, "kind": words[0], "metadata": metadata})
        )
    };
    Manifest::parse(&objects.iter().map(document).collect::<String>()).unwrap()
}

/// The names in each stage, as `OBJECTS | HOOKS`.
fn stages(mut progress: Progress, manifest: &Manifest) -> Vec<String> {
    let mut stages = Vec::new();
    loop {
        let Schedule { objects, hooks, .. } = progress.schedule(manifest);
        let names =
            |list: Vec<usize>| Vec::from_iter(list.iter().map(|at| manifest.objects[*at].object.name())).join(" ");
        stages.push(format!("{} | {}", names(objects), names(hooks)));
        if progress.stage == Stage::Done {
            return stages;
        }
        progress.advance(manifest);
    }
}

const OBJECTS: [&str; 7] = [
    "Service web",
    "Secret first pre-install 0",
    "Secret later pre-upgrade 0",
    "Job a pre-install,pre-upgrade 10",
    "Job b pre-install 2",
    "ServiceAccount b pre-install,post-upgrade 2 hook-succeeded",
    "Job test test 0",
];

#[test]
fn hooks_go_by_weight_name_and_kind_and_only_those_of_the_event() {
    let manifest = manifest(&OBJECTS);
    let stages = |found| stages(Progress::first(&manifest, found, false), &manifest);
    assert_eq!(stages(Found::Nothing), ["web | first b b a", "first web | "]);
    assert_eq!(
        stages(Found::Different),
        ["first web | later a", "first later web | b", "first later web | "]
    );
    assert_eq!(stages(Found::Same), ["first later web | "]);
}

#[test]
fn only_a_new_render_is_a_change_and_an_unfinished_install_stays_one() {
    let first = manifest(&OBJECTS);
    let second = manifest(&OBJECTS[1..]);
    let begun = Progress::first(&first, Found::Nothing, false);
    assert_eq!(begun.clone().toward(&first), begun);
    let mut again = begun.toward(&second);
    assert_eq!((again.event, again.number), (Event::Install, 2));
    again.advance(&second);
    let back = again.toward(&first);
    assert_eq!(
        (back.event, back.number, back.stage),
        (Event::Upgrade, 3, Stage::Before)
    );
}

#[test]
fn a_change_after_the_objects_are_installed_repeats_only_the_later_hooks() {
    let first = manifest(&["Job a pre-install 0", "Job b post-install 0"]);
    let second = manifest(&["Service web", "Job a pre-install 0", "Job b post-install 0"]);
    let mut progress = Progress::first(&first, Found::Nothing, false);
    progress.advance(&first);
    assert_eq!(stages(progress.toward(&second), &second), ["web | b", "web | "]);
}

#[test]
fn what_the_server_defaults_or_rewrites_is_no_difference() {
    let render =
        json!({"metadata": {"labels": {"a": "b"}}, "spec": {"cpu": "1000m", "off": false, "list": [{"a": 1}]}});
    let live = |cpu: &str, list: Json| json!({"spec": {"cpu": cpu, "list": list, "added": true}});
    assert!(is_as_rendered(&render, &live("1", json!([{"a": 1, "b": 2}]))));
    assert!(!is_as_rendered(&render, &live("2", json!([{"a": 1}]))));
    assert!(!is_as_rendered(&render, &live("1", json!([{"a": 1}, {"a": 2}]))));
}

#[test]
fn a_record_keeps_its_stored_form_and_still_recognises_its_objects() {
    let pinned: Json = serde_json::from_str(include_str!("../../../tests/fixtures/pinned/record.json")).unwrap();
    let record: Record = serde_json::from_value(pinned["record"].clone()).unwrap();
    assert_eq!(json!(record), pinned["record"]);

    let settled = record.releases.into_values().next().unwrap().settled.unwrap();
    let left = json!({"metadata": {"uid": "uid-b"}});
    let mut existing = [pinned["object"].clone(), left].map(Object::new);
    let recognised = settled.recognise("fedcba9876543210", &existing);
    assert_eq!(recognised, Some((vec![&existing[0]], vec![&existing[1]])));
    assert_eq!(settled.recognise("other inputs", &existing), None);
    let mut edited = pinned["object"].clone();
    edited["data"]["size"] = "4".into();
    existing[0] = Object::new(edited);
    assert_eq!(settled.recognise("fedcba9876543210", &existing), None);
}
