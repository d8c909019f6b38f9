//! What a log collector reads.

use regex::Regex;

use crate::*;

#[test]
fn json_logs_hold_each_text_as_it_is() {
    let t = PLANE.test();
    let dir = directory(
        r#"validate: [{test: spec.bad is undefined, message: 'say "no"'}]
children: {a: {apiVersion: v1, kind: ConfigMap, when: spec.off_duty is undefined, inline: '{}'}}"#,
    );
    let operator = t.run_dir(&dir, &["--log-format", "json", "--prune-delay", "0s"]);
    assert_serves(&t, "w");
    t.patch("Widget", "w", json!({"spec": {"off_duty": true}}));
    operator.wait_log(r#""deleted""#);
    t.create(widget("bad", "{bad: true}"));
    operator.wait_log(r#""problem""#);

    let log = operator.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let field = |message: &str, name: &str| {
        let line = lines.iter().find(|line| line["message"] == message).unwrap();
        line[name].as_str().unwrap().to_owned()
    };
    assert_eq!(field("created", "object"), format!("ConfigMap {}/w", t.namespace));
    assert!(!field("deleted", "because").starts_with('"'), "{log}");
    assert!(field("problem", "cause").ends_with(r#"say "no""#), "{log}");
}

/// `?value` is how a text comes to be quoted twice.
#[test]
fn no_log_line_has_a_field_in_its_debug_form() {
    let in_debug_form =
        Regex::new(r#"(?:info|warn|error)!\([^;"]*(?:\(|, |= |\n +)\?\w|(?:info|warn|error)!\(\?"#).unwrap();
    for entry in walkdir::WalkDir::new(repository().join("src")) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            assert!(
                !in_debug_form.is_match(&fs::read_to_string(&path).unwrap()),
                "{}",
                path.display()
            );
        }
    }
}
