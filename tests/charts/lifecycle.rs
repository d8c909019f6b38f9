//! A release from its first render to its end, and how often Helm runs for it.

use crate::*;

#[test]
fn helm_runs_twice_for_a_change_and_never_for_a_settled_parent() {
    let (t, dir, mut operator) = start(RULE, &[]);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");
    let first = t.get("Deployment", "w");
    assert_eq!(first["metadata"]["labels"]["chart"], "app-1.0.0");
    t.patch_status("Deployment", "w", "{replicas: 1}");
    t.patch("Service", "w", "metadata: {labels: {by: stranger}}");
    let mark = t.settle();
    assert_eq!(helm_runs(&operator), 2);

    operator.restart();
    t.assert_silent_since(mark);
    dir.edit(
        RULE_FILE,
        "conditions:",
        "status: {count: '{{ children.app | length }}'}\nconditions:",
    );
    t.wait_match("Widget", "w", "status: {count: 2}");
    assert_eq!(helm_runs(&operator), 0);

    t.patch("Widget", "w", "spec: {image: two, service: false}");
    t.wait_gone("Service", "w");
    t.settle();
    assert_eq!(image_of(&t.get("Deployment", "w")), "two");
    assert_eq!(helm_runs(&operator), 2);
    t.delete("Widget", "w");
    t.wait_gone("Deployment", "w");
}

#[test]
fn drift_is_repaired_also_when_it_came_while_no_operator_ran() {
    let (t, _dir, mut operator) = start(RULE, &[]);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");
    let spec = t.get("Deployment", "w")["spec"].clone();
    let container = "/spec/template/spec/containers/0";
    for change in [
        json!({"op": "replace", "path": format!("{container}/image"), "value": "other"}),
        json!({"op": "remove", "path": format!("{container}/resources/limits/cpu")}),
        json!({"op": "move", "from": format!("{container}/env/1"), "path": format!("{container}/env/0")}),
    ] {
        t.settle();
        operator.kill();
        t.json_patch("Deployment", "w", json!([change]));
        operator.restart();
        t.wait_until("Deployment", "w", |deployment| deployment["spec"] == spec);
    }
    let service = t.get("Service", "w");
    t.delete("Service", "w");
    t.wait_replaced(&service);
}

const ECHO: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data:
  values: {{ toJson .Values | quote }}
  release: "{{ .Release.Namespace }} {{ .Release.IsInstall }} {{ .Release.Revision }}"
  found: {{ lookup "v1" "Namespace" "" "default" | toJson | quote }}
"#;

#[test]
fn values_reach_helm_as_data_and_a_null_removes_a_default() {
    let (t, _dir, _operator) = start(RULE, &[("echo.yaml", ECHO)]);
    let odd = json!([
        "--post-renderer=sh",
        "a,b=c",
        "yes",
        "0644",
        "\u{85}\n---\n",
        "{{ .Values }}",
        "$(id)"
    ]);
    t.create(widget("w", json!({"odd": odd, "limits": {"cpu": null}})));
    let data = t.wait("ConfigMap", "w")["data"].clone();
    let values: Value = serde_json::from_str(data["values"].as_str().unwrap()).unwrap();
    assert_eq!(values["odd"], odd);
    assert_eq!(values["limits"], json!({"memory": "1Gi"}));
    assert_eq!(data["release"], format!("{} true 1", t.namespace));
    assert_eq!(data["found"], "{}");
}

const GADGET: &str = r#"{{- if .Capabilities.APIVersions.Has "test.example/v1/Gadget" }}
apiVersion: test.example/v1
kind: Gadget
metadata: {name: {{ .Release.Name }} }
spec: {version: {{ .Capabilities.KubeVersion.Version }} }
{{- end }}
"#;

#[test]
fn a_chart_follows_the_kinds_that_it_asks_about_and_no_others() {
    let plane = Plane::start(&[crd("Widget", true)], &[]);
    let t = plane.test();
    let dir = chart_directory(RULE, &[("gadget.yaml", GADGET)]);
    let operator = run(&t, &dir);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");

    plane.install_crd(crd("Gadget", false));
    t.eventually("a Gadget is made", || !t.names("Gadget").is_empty());
    let version = plane.request("GET", "/version", None).unwrap();
    assert_eq!(t.get("Gadget", "w")["spec"]["version"], version["gitVersion"]);
    t.settle();
    assert_eq!(helm_runs(&operator), 4);
}

const PASSWORD: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-login}
stringData: {user: admin, password: {{ .Values.password | default (randAlphaNum 20) | quote }} }
"#;

#[test]
fn a_random_password_is_refused_by_its_field_until_a_generated_one_is_passed_in() {
    let (t, dir, mut operator) = start(RULE, &[("login.yaml", PASSWORD)]);
    t.create(widget("w", "{}"));
    let message = wait_problem(&t, "w", "Invalid", "`stringData.password` of the Secret w-login");
    assert_has(&message, &["app/templates/login.yaml", "`generate` child"]);
    assert_eq!(births_and_deaths(&t, Mark::START), [""; 0]);

    let generated = "children:\n  made: {apiVersion: v1, kind: Secret, generate: [{hook: password, key: password}]}\n";
    let values = "after: [made]\n    values: {password: '{{ children.made.data.password | b64decode }}'}";
    let body = RULE
        .replace("children:\n", generated)
        .replace(r#"values: "{{ spec }}""#, values);
    dir.write(RULE_FILE, &rule("r", &body));
    wait_ready(&t, "w");
    let password = t.get("Secret", "w")["data"]["password"].clone();
    assert_eq!(t.get("Secret", "w-login")["data"]["password"], password);
    let mark = t.settle();
    operator.restart();
    t.assert_silent_since(mark);
    assert_eq!(helm_runs(&operator), 0);
}

#[test]
fn each_item_is_a_release_and_one_that_fails_keeps_the_others_objects() {
    let each = "each: spec.releases\n    name: '{{ item.key }}'\n    values: '{{ item.value }}'";
    let (t, _dir, _operator) = start(&RULE.replace(r#"values: "{{ spec }}""#, each), &[]);
    t.create(widget("w", "releases: {a: {image: first}, b: {}, c: {}}"));
    wait_ready(&t, "w");
    t.patch(
        "Widget",
        "w",
        "spec: {releases: {a: {image: second}, b: {image: ': :'}, c: null}}",
    );
    wait_problem(&t, "w", "Invalid", "YAML parse error on app/templates/app.yaml");
    t.settle();
    assert_eq!(image_of(&t.get("Deployment", "a")), "second");
    assert_eq!(t.names("Deployment"), ["a", "b", "c"]);
    t.patch("Widget", "w", "spec: {releases: {b: {image: mended}}}");
    t.wait_gone("Deployment", "c");
}

#[test]
fn a_restored_release_is_taken_back_as_it_is() {
    let (t, _dir, mut operator) = start(RULE, &[]);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");
    t.settle();
    operator.kill();
    let saved = ["Widget", "Deployment", "Service"].map(|kind| t.get(kind, "w"));
    t.lose(&saved);
    let restored = saved.map(|object| t.restore(&object));
    let mark = t.mark();
    operator.restart();
    let deployment = t.wait_until("Deployment", "w", |it| it["metadata"]["ownerReferences"].is_array());
    assert_eq!(deployment["spec"], restored[1]["spec"]);
    t.settle();
    assert_eq!(births_and_deaths(&t, mark), [""; 0]);
}

#[test]
fn a_new_chart_version_halts_at_its_canary_and_is_undone_from_the_stored_revision() {
    let policy = "rollout: {steps: [{selector: {ring: canary}}]}\nconditions:";
    let body = RULE.replace("conditions:", policy);
    let body = body.replace("ready: true", r#"ready: "'broken' not in live | to_json""#);
    let (t, dir, mut operator) = start(&body, &[]);
    for name in ["canary", "main"] {
        let mut parent = widget(name, "{}");
        parent["metadata"]["labels"] = json!({"ring": name});
        t.create(parent);
        wait_ready(&t, name);
    }
    let images = || json!(["canary", "main"].map(|name| image_of(&t.get("Deployment", name)).clone()));

    dir.edit("charts/app/values.yaml", "image: one", "image: broken");
    t.eventually("the canary has moved", || images() == json!(["broken", "one"]));
    t.settle();
    operator.restart();
    let service = t.get("Service", "main");
    t.delete("Service", "main");
    t.wait_replaced(&service);
    assert_eq!(images(), json!(["broken", "one"]));

    t.operule(&["rollout", "undo", "r"]).success();
    t.eventually("the canary is back", || images() == json!(["one", "one"]));
    dir.edit("charts/app/values.yaml", "image: broken", "image: mended");
    t.eventually("all have moved", || images() == json!(["mended", "mended"]));
}
