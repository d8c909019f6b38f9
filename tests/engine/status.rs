//! Status and conditions.

use crate::{support::*, *};

const READY: &str = r#"
status: {observedGeneration: "{{ meta.generation }}", map: "{{ spec.map }}", risky: "{{ spec.risky }}"}
conditions:
  Ready:
    - {when: spec.up, status: true, reason: Up, message: "{{ spec.up }}"}
    - {status: false}"#;

#[test]
fn our_fields_are_owned_whole_and_other_writers_keep_theirs() {
    let (t, dir, _operator) = start(READY);
    t.create(widget("w", "{map: {a: 1, b: 2}, risky: 1, up: one}"));
    let before = t.wait_match("Widget", "w", "status: {map: {a: 1, b: 2}, risky: 1}");
    let ready = condition(&before, "Ready").clone();
    t.patch_status(
        "Widget",
        "w",
        json!({"theirs": 1, "conditions": [{"type": "Theirs"}, ready]}),
    );
    t.patch("Widget", "w", "spec: {map: {b: null}, risky: null, up: two}");
    let after = t.wait_match(
        "Widget",
        "w",
        "status: {map: {a: 1, b: null}, risky: 1, theirs: 1, conditions: [{type: Theirs}, {message: two}]}",
    );
    assert_match(
        condition(&after, "Ready"),
        json!({"status": "True", "observedGeneration": 2, "lastTransitionTime": ready["lastTransitionTime"]}),
    );
    dir.edit(RULE_FILE, r#" map: "{{ spec.map }}","#, "");
    t.wait_match("Widget", "w", "status: {map: null, risky: 1, theirs: 1}");
}

#[test]
fn a_field_that_left_the_rule_goes_from_a_parent_that_was_created_empty() {
    let (t, dir, _operator) = start("status: {a: 1, b: 2}");
    t.create("{apiVersion: test.example/v1, kind: Widget, metadata: {name: w}}");
    t.wait_match("Widget", "w", "status: {a: 1, b: 2}");
    dir.edit(RULE_FILE, ", b: 2", "");
    t.wait_match("Widget", "w", "status: {a: 1, b: null}");
}

fn of_kind(kind: &str, text: impl ToString) -> String {
    text.to_string().replace("Widget", kind)
}

#[test]
fn a_kind_may_come_late_gain_a_status_subresource_and_be_installed_again() {
    let t = PLANE.test();
    let dir = RulesDir::new(&[(RULE_FILE, &of_kind("Late", rule("r", READY)))]);
    let operator = t.spawn(&["--dir", dir.path(), "--namespace", &t.namespace]);
    operator.wait_log("is not installed");
    PLANE.install_crd(crd("Late", false));
    let parent = of_kind("Late", widget("w", "{map: 1, risky: 1}"));
    t.create(&parent);
    t.wait_match(
        "Late",
        "w",
        "{metadata: {generation: 2}, status: {observedGeneration: 2}}",
    );
    t.assert_silent_since(t.settle());
    t.apply(crd("Late", true));
    let path = format!("{}/status", t.path("Late", "w"));
    t.eventually("the subresource is served", || {
        PLANE.request("GET", &path, None).is_ok()
    });
    t.patch("Late", "w", "spec: {map: 2}");
    t.wait_match(
        "Late",
        "w",
        "{metadata: {generation: 3}, status: {observedGeneration: 3, map: 2}}",
    );
    t.delete("CustomResourceDefinition", "lates.test.example");
    t.wait_gone("CustomResourceDefinition", "lates.test.example");
    PLANE.install_crd(crd("Late", true));
    t.eventually("the kind is served again", || t.try_create(&parent).is_ok());
    t.wait_match("Late", "w", "status: {observedGeneration: 1}");
}

#[test]
fn a_field_that_the_schema_drops_is_reported_and_not_written_for_ever() {
    let mut strict = crd("Strict", false);
    let fields = "{spec: {type: object}, status: {type: object, properties: {observedGeneration: {type: integer}}}}";
    strict["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": yaml(fields)});
    PLANE.install_crd(strict);
    let t = PLANE.test();
    let body = "status: {observedGeneration: '{{ meta.generation }}', lost: 1}";
    let dir = RulesDir::new(&[(RULE_FILE, &of_kind("Strict", rule("r", body)))]);
    let _operator = t.run_dir(&dir, &[]);
    t.wait_event(&t.create(of_kind("Strict", widget("w", "{}"))), "status.lost");
    t.assert_silent_since(t.settle());
    assert_match(&t.get("Strict", "w"), "metadata: {generation: 2}");
}

const WEBSITE: &str = r#"
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: website}
parent:
  apiVersion: example.com/v1
  kind: Website
  schema:
    spec:
      image: string | required=true
      replicas: integer | default=2 minimum=0
      env: "[]core/v1.EnvVar"
    status:
      available: integer
children:
  web:
    apiVersion: apps/v1
    kind: Deployment
    inline: |
      spec:
        replicas: {{ spec.replicas }}
        selector: {matchLabels: {app: {{ meta.name }} }}
        template:
          metadata: {labels: {app: {{ meta.name }} }}
          spec:
            containers:
              - name: web
                image: {{ spec.image }}
                env: {{ spec.env | optional }}
status:
  available: "{{ children.web.status.availableReplicas | default(0) }}"
"#;

#[test]
fn a_short_schema_gives_a_crd_and_a_ready_condition_and_loses_no_field() {
    let (t, dir) = (PLANE.test(), RulesDir::new(&[(RULE_FILE, WEBSITE)]));
    let operator = t.run_dir(&dir, &["--install-crds"]);
    t.create("{apiVersion: example.com/v1, kind: Website, metadata: {name: w}, spec: {image: a}}");
    t.wait_condition(
        "Website",
        "w",
        "{type: Ready, status: 'False', message: 'waiting for web: the rollout has not started'}",
    );
    t.patch_status(
        "Deployment",
        "w",
        "{observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}",
    );
    t.wait_match(
        "Website",
        "w",
        "status: {available: 2, observedGeneration: 1, conditions: [{type: Ready, status: 'True'}]}",
    );
    dir.edit(
        RULE_FILE,
        "      available: integer",
        "      available: integer\n      added: string",
    );
    let crd = t.wait_until("CustomResourceDefinition", "websites.example.com", |crd| {
        crd["spec"].to_string().contains("\"added\"")
    });
    dir.edit(RULE_FILE, "available: integer", "available: boolean");
    operator.wait_log("that would lose data of Website");
    assert_eq!(
        t.get("CustomResourceDefinition", "websites.example.com")["spec"],
        crd["spec"]
    );
}

#[test]
fn a_field_that_leaves_an_installed_crd_goes() {
    let (t, dir, mut plain) = (PLANE.test(), directory(""), crd("Gadget", false));
    // With no empty map, as a child that is created by POST has none.
    plain["spec"]["versions"][0]
        .as_object_mut()
        .unwrap()
        .remove("subresources");
    let mut named = plain.clone();
    named["spec"]["names"]["shortNames"] = json!(["gd"]);
    dir.write("crds/r.json", &named.to_string());
    let operator = t.run_dir(&dir, &["--install-crds"]);
    t.wait_match(
        "CustomResourceDefinition",
        "gadgets.test.example",
        "spec: {names: {shortNames: [gd]}}",
    );
    dir.write("crds/r.json", &plain.to_string());
    operator.wait_log_count("CRD installed", 2);
    assert_match(
        &t.get("CustomResourceDefinition", "gadgets.test.example"),
        "spec: {names: {shortNames: null}}",
    );
}

#[test]
fn a_crd_that_someone_else_installed_is_left_alone() {
    let (t, dir) = (PLANE.test(), directory(""));
    dir.write("crds/r.json", &crd("Widget", false).to_string());
    t.run_dir(&dir, &["--install-crds"]).wait_log("CRD left as it is");
    assert_match(
        &t.get("CustomResourceDefinition", "widgets.test.example"),
        "spec: {versions: [{subresources: {status: {}}}]}",
    );
}
