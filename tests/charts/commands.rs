//! `init --chart`, and the other commands on a rule with a chart.

use std::{fs, os::unix::fs::PermissionsExt};

use support::{Output, operule_command, yaml_documents};

use crate::*;

const OPTIONAL: &str = r#"{{- if .Values.ingress }}
apiVersion: {{ print "networking.k8s.io/v1" }}
kind: Ingress
metadata: {name: {{ .Release.Name }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }} }
{{- end }}
"#;

fn init(chart: &std::path::Path, more: &[&str]) -> (RulesDir, Output) {
    let dir = RulesDir::new(&[]);
    let output = dir.run(&[&["init", "--chart", chart.to_str().unwrap(), "--kind", "Shop"], more].concat());
    (dir, output)
}

fn spec_schema(dir: &RulesDir) -> Value {
    let crd = yaml_documents(&dir.run(&["crds"]).success().stdout).remove(0);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].clone()
}

#[test]
fn init_writes_a_rule_whose_scenario_passes_in_memory_and_on_a_control_plane() {
    let hooks = hooks::jobs(&[
        ("before", "pre-install", 0, ""),
        ("after", "post-install", 0, "hook-succeeded"),
    ]);
    let source = chart_directory(RULE, &[("hooks.yaml", &hooks), ("optional.yaml", OPTIONAL)]);
    let (dir, output) = init(&source.file("charts/app"), &[]);
    assert_has(
        &output.success().stdout,
        &["wrote  charts/app\n", "wrote  rules/shop.yaml"],
    );
    let kinds = "- apps/v1/Deployment\n- batch/v1/Job\n- networking.k8s.io/v1/Ingress\n- v1/Service\n";
    let rule = dir.read("rules/shop.yaml").replace("      ", "");
    assert_has(&rule, &[kinds, "# - rbac.authorization.k8s.io/v1/ClusterRole"]);
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let expected = json!({
        "image": {"type": "string"}, "service": {"type": "boolean"}, "ingress": open,
        "limits": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    });
    assert_eq!(spec_schema(&dir)["properties"], expected);
    assert_has(&dir.run(&["check"]).success().stdout, &["0 errors, 0 warnings"]);
    for args in [&["test"][..], &["test", "--sandbox"]] {
        assert_has(&dir.run(args).success().stdout, &["1 passed"]);
    }
}

#[test]
fn init_takes_an_archive_its_schema_without_defaults_and_the_values_that_it_requires() {
    let source = chart_directory(RULE, &[]);
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#", "required": ["y"],
        "definitions": {"size": {"type": "integer", "minimum": 1, "default": 2}},
        "properties": {
            "y": {"$ref": "#/definitions/size"},
            "limits": {"type": "object", "properties": {"memory": {"type": "string", "enum": ["1Gi", "2Gi"]}}},
        },
    });
    source.write("charts/app/values.schema.json", &format!("\u{feff}{schema}"));
    source.write("mine.yaml", "\u{feff}\"y\": 3\r\nlimits: {cpu: 2}\r\n");
    let mut package = std::process::Command::new(&*HELM);
    Output::of(package.current_dir(source.path()).args(["package", "charts/app"])).success();
    let archive = source.file("app-1.0.0.tgz");

    let (dir, output) = init(&archive, &[]);
    assert_has(&output.stderr, &["missing property 'y'", "--chart-values"]);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    let (dir, output) = init(
        &archive,
        &["--chart-values", source.file("mine.yaml").to_str().unwrap()],
    );
    assert_has(&output.success().stdout, &["wrote  charts/app-1.0.0.tgz"]);
    let fields = &spec_schema(&dir)["properties"];
    assert_eq!(fields["y"], json!({"type": "integer", "minimum": 1}));
    assert_eq!(fields["limits"]["properties"]["memory"]["enum"], json!(["1Gi", "2Gi"]));
    let rendered = dir.run(&["render", "-f", "examples/shop/hello.yaml"]).success().stdout;
    let limits = &yaml_documents(&rendered)[1]["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"];
    assert_eq!(*limits, json!({"cpu": 2, "memory": "1Gi"}));
}

#[test]
fn check_says_what_works_differently_than_under_helm() {
    let odd = "{{ $found := lookup \"v1\" \"Secret\" \"a\" \"b\" }}{{ if .Release.IsUpgrade }}{{ now }}{{ end }}";
    let hooks = hooks::jobs(&[("bye", "pre-delete", 0, "")]);
    let dir = chart_directory(RULE, &[("odd.yaml", odd), ("hooks.yaml", &hooks)]);
    dir.write("charts/app/crds/gadget.yaml", &crd("Gadget", false).to_string());
    dir.write("examples/r/w.yaml", &widget("w", "{}").to_string());
    let output = dir.run(&["check"]).success();
    assert_has(
        &(output.stdout + &output.stderr),
        &[
            "charts/app/templates/odd.yaml uses `lookup`, which finds nothing",
            "charts/app/crds/gadget.yaml is in the chart's crds/, which are not installed",
            "charts/app/templates/hooks.yaml has a delete or rollback hook, which does not run",
            "install, revision 1",
            "reads the clock",
        ],
    );
}

#[test]
fn helm_is_taken_from_path_and_gets_no_environment_and_no_value_as_an_argument() {
    let dir = chart_directory(RULE, &[]);
    dir.write("w.json", &widget("w", "{image: peculiar}").to_string());
    let seen = dir.file("seen.txt");
    let script = format!(
        "#!/bin/sh\n(echo \"$@\"; export -p) > {seen:?}\nexec {:?} \"$@\"\n",
        *HELM
    );
    dir.write("bin/helm", &script);
    fs::set_permissions(dir.file("bin/helm"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut render = operule_command();
    render.current_dir(dir.path()).args(["render", "-f", "w.json"]);
    render
        .env("PATH", dir.file("bin"))
        .env("KUBECONFIG", "/private")
        .env("HELM_DEBUG", "1");
    assert_has(&Output::of(&mut render).success().stdout, &["image: peculiar"]);
    let seen = fs::read_to_string(seen).unwrap();
    assert_has(&seen, &["template", "--api-versions=apps/v1/Deployment"]);
    for absent in ["peculiar", "KUBECONFIG", "HELM_DEBUG"] {
        assert!(!seen.contains(absent), "{seen}");
    }
}

#[test]
fn without_helm_only_a_rule_with_a_chart_fails_and_says_what_to_do() {
    let t = PLANE.test();
    let dir = chart_directory(RULE, &[]);
    dir.write(
        "rules/plain.yaml",
        &rule("plain", "children: {c: {apiVersion: v1, kind: Secret, inline: '{}'}}"),
    );
    let mut command = operule_command();
    command.args([
        "run",
        "--dir",
        dir.path(),
        "--namespace",
        &t.namespace,
        "--only-connect-to",
        "--kubeconfig",
    ]);
    command
        .arg(&t.kubeconfig)
        .env("PATH", "")
        .env("XDG_CACHE_HOME", dir.file("empty"));
    let mut operator = KillOnDrop(command.stderr(std::process::Stdio::null()).spawn().unwrap());
    t.create(widget("w", "{}"));
    t.wait("Secret", "w");
    wait_problem(&t, "w", "Invalid", "there is no `helm` on PATH");
    assert!(operator.0.try_wait().unwrap().is_none());
}

struct KillOnDrop(std::process::Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
