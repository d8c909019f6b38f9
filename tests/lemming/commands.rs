//! The bundle's files, and the commands on its page.

use super::*;

/// The Pod that `operule render` gives for a parent.
fn rendered_pod(parent: &Value, flags: &[&str]) -> Value {
    let scratch = RulesDir::new(&[("parent.yaml", &parent.to_string())]);
    let file = scratch.file("parent.yaml");
    let list = operule(&[&["render", "-o", "json", "-f", file.to_str().unwrap()], RULE, flags].concat()).json();
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["kind"] == "Pod")
        .unwrap()
        .clone()
}

#[test]
fn without_a_command_the_images_entry_point_runs() {
    for changes in ["spec: {command: null}", "spec: {command: ''}"] {
        assert_eq!(device(&rendered_pod(&base_with(changes), &[]))["command"], Value::Null);
    }
}

#[test]
fn only_an_exact_match_drops_a_default_flag_and_arguments_stay_text() {
    let parent = base_with("spec: {tls: null, args: [--enable_dataplane=false, '', 'no', '{{ 7*7 }}', 'a: b']}");
    assert_eq!(
        device(&rendered_pod(&parent, &[]))["args"],
        yaml(
            "[--enable_dataplane=false, '', 'no', '{{ 7*7 }}', 'a: b', --target=lemming, --alsologtostderr, --enable_dataplane]"
        )
    );
}

#[test]
fn extra_arguments_are_sorted_by_bytes_and_keep_their_duplicates() {
    let set = "lemming.extraArgs=[--enable_dataplane, --Z, '', 7, --alsologtostderr]";
    assert_eq!(
        args(&rendered_pod(&base_with("spec: {tls: null}"), &["--set", set])),
        "--alsologtostderr --target=lemming --Z --alsologtostderr --enable_dataplane --enable_dataplane 7"
    );
}

/// Runs the command on the page that starts with `operule SUBCOMMAND`.
fn run_from_the_page(subcommand: &str) -> String {
    let page = std::fs::read_to_string(repository().join("docs/lemming.md")).unwrap();
    let line = page
        .lines()
        .find(|line| line.starts_with(&format!("operule {subcommand} ")))
        .unwrap();
    let words: Vec<_> = line.split(' ').skip(1).map(|word| word.trim_matches('\'')).collect();
    let output = operule(&words).success();
    output.stdout + &output.stderr
}

#[test]
fn the_example_is_running_under_dev() {
    let shown = run_from_the_page("dev");
    assert!(shown.contains("phase=Running"), "{shown}");
}

#[test]
fn the_page_shows_how_to_set_extra_arguments() {
    let shown = run_from_the_page("render");
    assert!(shown.contains("--v=2"), "{shown}");
}

#[test]
#[ignore = "needs OPERULE_UPSTREAM"]
fn the_crd_has_the_fields_of_the_original() {
    assert_same_crd(
        &read_yaml("crds/lemming.yaml")[0],
        &read_yaml(upstream("lemming/crd.yaml"))[0],
    );
}
