//! `childDefaults`.

use crate::{support::assert_match, *};

const RULE: &str = r#"
conditions: {Ready: auto}
childDefaults:
  adopt: live.data.by | default("") == "stranger"
  labels: {team: "{{ spec.team }}", tier: usual}
  annotations: {note: shared}
children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    ready: true
    inline: |
      metadata: {labels: {tier: own}, annotations: {note: null}}
      spec:
        selector: {matchLabels: {app: w}}
        template:
          metadata: {labels: {app: w}}
          spec: {containers: [{name: main, image: main}]}
  taken: {apiVersion: v1, kind: ConfigMap, name: taken, inline: "data: {a: b}"}
  used: {apiVersion: v1, kind: ConfigMap, name: used, foreign: use, inline: "data: {a: b}"}
  refused: {apiVersion: v1, kind: ConfigMap, name: refused, adopt: false, inline: "data: {a: b}"}"#;

#[test]
fn defaults_hold_where_a_child_says_nothing_and_never_reach_a_pod_template() {
    let (t, dir, mut operator) = start(RULE);
    let [taken, used, refused] = ["taken", "used", "refused"].map(|name| t.create(config_map(name)));
    t.create(widget("w", "{team: 7}"));

    let metadata = "{labels: {team: '7', tier: usual}, annotations: {note: shared}}";
    let adopted = t.wait_match("ConfigMap", "taken", format!("metadata: {metadata}"));
    assert_eq!(support::uid(&adopted), support::uid(&taken));
    let web = t.get("Deployment", "w");
    assert_match(&web, "metadata: {labels: {team: '7', tier: own}}");
    assert_eq!(web["metadata"]["annotations"].get("note"), None);
    let ready = t.wait_condition("Widget", "w", "{type: Ready, reason: Conflict}");
    support::assert_has(
        &ready.to_string(),
        &["refused already exists and is not ours", "`adopt`"],
    );
    assert_untouched(&t, &used);
    assert_untouched(&t, &refused);

    dir.edit(RULE_FILE, r#"team: "{{ spec.team }}""#, "group: b");
    let changed = t.wait_match("Deployment", "w", "metadata: {labels: {group: b}}");
    assert_eq!(changed["metadata"]["labels"].get("team"), None);
    assert_eq!(changed["spec"]["template"]["metadata"]["labels"], json!({"app": "w"}));
    assert_eq!(changed["spec"], web["spec"]);
    t.delete("ConfigMap", "refused");
    t.wait_condition("Widget", "w", "{type: Ready, status: 'True'}");
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);
}
