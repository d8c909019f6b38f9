//! A cluster that is newer or older than the schemas in the binary.

use crate::*;

fn with_child(kind: &str, body: &str) -> RulesDir {
    let head = "apiVersion: operule.dev/v1\nkind: Rule\nmetadata: {name: r}\n\
        parent: {apiVersion: a.example/v1, kind: App, schema: {spec: {pod: core/v1.PodSpec | required=true}}}";
    let rule = format!("{head}\nchildren: {{a: {{apiVersion: {kind}, inline: '{body}'}}}}\n");
    RulesDir::new(&[(RULE_FILE, &rule)])
}

#[test]
fn the_newest_kinds_and_fields_are_known() {
    for (kind, body) in [
        ("storage.k8s.io/v1, kind: VolumeAttributesClass", "driverName: a"),
        ("resource.k8s.io/v1, kind: ResourceClaimTemplate", "spec: {spec: {}}"),
        (
            "v1, kind: Pod",
            "spec: {containers: [], hostnameOverride: {{ spec.pod.hostnameOverride | optional }} }",
        ),
    ] {
        let output = with_child(kind, body).run(&["check"]).success();
        assert_eq!(output.stdout, "1 rule loaded: 0 errors, 0 warnings\n");
    }
}

#[test]
fn what_passed_with_the_schemas_of_1_33_still_passes() {
    for kind in [
        "storage.k8s.io/v1beta1, kind: VolumeAttributesClass",
        "resource.k8s.io/v1beta1, kind: ResourceClaimTemplate",
        "admissionregistration.k8s.io/v1alpha1, kind: MutatingAdmissionPolicy",
        "apps/v1, kind: Deployment",
        "batch/v1, kind: CronJob",
    ] {
        with_child(kind, "{}").run(&["check"]).success();
    }
}

#[test]
fn an_embedded_type_may_be_handed_to_a_kind_of_an_older_cluster() {
    let t = PLANE.test();
    let dir = with_child("v1, kind: Pod", "spec: {{ spec.pod }}");
    t.operule(&["schemas", "pull", "--dir", dir.path()]).success();
    dir.run(&["check"]).success();

    dir.edit(RULE_FILE, "spec: {{ spec.pod }}", "spec: {containers: [], hostnme: a}");
    assert_eq!(dir.run(&["check"]).code, 1);
}

#[test]
fn an_error_names_the_flag_that_allows_it() {
    for (kind, body, name) in [
        ("apps/v1, kind: Novelty", "{}", "Novelty"),
        ("apps/v2, kind: Deployment", "{}", "Deployment"),
        ("v1, kind: Service", "spec: {novelty: 1}", "Service.novelty"),
        (
            "v1, kind: Service, createOnly: [$.spec.types]",
            "spec: {types: [a]}",
            "Service.types",
        ),
    ] {
        let dir = with_child(kind, body);
        let refused = dir.run(&["check", "-o", "json"]);
        assert_eq!(refused.code, 1, "{name}");
        assert_has(&refused.stdout, &[&format!("`--allow-unknown {name}`")]);
        for command in [&["check"][..], &["manifests", "--image", "operule:1"]] {
            let run = |flags: &[&str]| dir.run(&[command, flags].concat());
            assert_eq!(run(&[]).code, 1, "{name}");
            assert_eq!(run(&["--allow-unknown", "Other.novelty"]).code, 1, "{name}");
            let allowed = run(&["--allow-unknown", name]).success();
            assert_has(&(allowed.stdout + &allowed.stderr), &["warning"]);
            run(&["--allow-unknown"]).success();
        }
    }
}

#[test]
fn a_field_may_be_named_by_its_path_and_a_kind_in_any_case() {
    let dir = with_child("v1, kind: Pod", "spec: {containers: [{name: a, novelty: 1}]}");
    for (name, code) in [
        ("pod.novelty", 0),
        ("Pod.containers.novelty", 0),
        ("Pod.spec.containers.novelty", 0),
        ("Pod.spec.containers.0.novelty", 0),
        ("spec.containers.0.novelty", 0),
        ("Pod.spec.novelty", 1),
        ("Pod.Novelty", 1),
        ("Service.spec.containers.novelty", 1),
        ("Pod", 1),
        ("Novelty", 1),
    ] {
        assert_eq!(dir.run(&["check", "--allow-unknown", name]).code, code, "{name}");
    }
    let dir = with_child("apps/v1, kind: Novelty", "{}");
    dir.run(&["check", "--allow-unknown", "novelty"]).success();
}

#[test]
fn other_mistakes_are_not_allowed_with_it() {
    let typo = with_child("v1, kind: Service", "spec: {novelty: 1, selecter: {}}");
    let output = typo.run(&["check", "--allow-unknown", "Service.novelty"]);
    assert_has(&output.stdout, &["did you mean `selector`?", "1 error, 1 warning"]);

    for (kind, body) in [
        ("v1, kind: Service", "spec: {ports: 1}"),
        ("a.example/v1, kind: App", "spec: {novelty: 1}"),
    ] {
        assert_eq!(
            with_child(kind, body).run(&["check", "--allow-unknown"]).code,
            1,
            "{kind}"
        );
    }
}
