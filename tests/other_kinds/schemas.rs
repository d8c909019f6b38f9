//! `schemas/`, `schemas pull`, and the guide to them.

use crate::*;

const GUIDE: &str = "docs/other-kinds.md";

fn pull(t: &Test, directory: &RulesDir) -> Output {
    t.operule(&["schemas", "pull", "--dir", directory.path()])
}

#[test]
fn the_guide_works_as_it_is_shown() {
    let [rule, crd, scenario] = &blocks(GUIDE, "yaml")[..] else {
        unreachable!("the guide has another number of examples")
    };
    let printed = blocks(GUIDE, "text");
    let dir = RulesDir::new(&[("rules/shop.yaml", rule), ("tests/rules/shop/a.yaml", scenario)]);
    assert_has(&dir.run(&["check"]).success().stdout, &[&printed[0]]);

    PLANE.install_crd(yaml(crd));
    assert_eq!(pull(&PLANE.test(), &dir).success().stdout, printed[1]);
    assert_eq!(dir.run(&["check"]).stdout, "1 rule loaded: 0 errors, 0 warnings\n");
    dir.run(&["test", "--sandbox"]).success();

    dir.write("schemas/servicemonitors.monitoring.coreos.com.yaml", crd);
    dir.run(&["test"]).success();
    dir.edit("rules/shop.yaml", "endpoints:", "endpionts:");
    dir.edit("rules/shop.yaml", "ports:", "prots:");
    assert_has(&dir.run(&["check"]).stdout, &["`endpionts`", "`prots`", "2 errors"]);
}

const USES_MOUSE: &str = "children: {a: {apiVersion: mouse.example/v1, kind: Mouse, inline: 'spec: {tail: long}'}}";

/// No guess gives its plural or its scope.
fn mouse() -> Value {
    let mut crd = foreign_crd("Mouse");
    crd["metadata"]["name"] = "mice.mouse.example".into();
    crd["spec"]["names"]["plural"] = "mice".into();
    crd["spec"]["scope"] = "Cluster".into();
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = yaml(
        "{type: object, properties: {spec: {type: object, properties: {tail: {type: string, enum: [long, short]}}}}}",
    );
    crd
}

#[test]
fn manifests_take_plural_and_scope_from_schemas_and_ship_none_of_it() {
    let dir = directory(USES_MOUSE);
    dir.write("crds/mouse.yaml", &mouse().to_string());
    let shipped = dir.run(&["manifests", "--image", "a"]).success();
    assert_has(&shipped.stdout, &["kind: CustomResourceDefinition"]);
    assert_has(
        &shipped.stderr,
        &["crds/mouse.yaml:1: Mouse is no rule's parent", "move it to schemas/"],
    );

    dir.remove("crds/mouse.yaml");
    dir.write("schemas/mouse.yaml", &mouse().to_string());
    let output = dir.run(&["manifests", "--image", "a"]).success();
    assert_has(&output.stdout, &["- mice"]);
    assert!(!output.stdout.contains("CustomResourceDefinition"), "{}", output.stdout);
    assert!(!output.stderr.contains("Mouse"), "{}", output.stderr);
    assert_eq!(dir.run(&["crds"]).success().stdout, "");
}

#[test]
fn a_parent_in_schemas_has_its_fields_checked() {
    let dir = directory("when: spec.tial");
    dir.edit(
        RULE_FILE,
        "test.example/v1, kind: Widget",
        "mouse.example/v1, kind: Mouse",
    );
    let unchecked = dir.run(&["check", "-o", "json"]).json()["unchecked"].take();
    assert_eq!(unchecked, yaml("[{apiVersion: mouse.example/v1, kind: Mouse}]"));
    dir.write("schemas/mouse.yaml", &mouse().to_string());
    assert_has(
        &dir.run(&["check"]).stdout,
        &["Mouse has no field `spec.tial`", "1 error"],
    );
}

#[test]
fn a_bad_file_in_schemas_fails_check_and_does_not_stop_the_operator() {
    let t = PLANE.test();
    let dir = directory("conditions: {Ready: auto}");
    dir.write("schemas/editor.json", r#"{"type": "object"}"#);
    assert_has(&dir.run(&["check"]).success().stdout, &["this is no CRD"]);
    dir.write("schemas/a.yaml", "a: [");
    dir.write("schemas/b.yaml", &widget("w", "{}").to_string());
    dir.write(
        "schemas/c.yaml",
        &mouse().to_string().replace("\"schema\"", "\"shcema\""),
    );
    let parts = [
        "schemas/a.yaml",
        "not a CustomResourceDefinition",
        "not complete",
        "3 errors",
    ];
    assert_has(&dir.run(&["check"]).stdout, &parts);

    dir.write("schemas/d.yaml", &foreign_crd("Never").to_string());
    let _operator = t.run_dir(&dir, &["--install-crds"]);
    t.create(widget("w", "{}"));
    wait_ready(&t, "w");
    assert_eq!(t.find("CustomResourceDefinition", "nevers.never.example"), None);
}

#[test]
fn pull_needs_no_rights_follows_the_cluster_and_keeps_what_a_user_wrote() {
    const FILE: &str = "schemas/mice.mouse.example.yaml";
    let t = PLANE.test();
    PLANE.install_crd(mouse());
    let dir = directory(USES_MOUSE);
    let limited = without_rights(&t);
    t.eventually("OpenAPI has the kind", || pull(&limited, &dir).code == 0);
    dir.edit(RULE_FILE, "tail: long", "tail: curly");
    dir.write("examples/r/w.yaml", &widget("w", "{}").to_string());
    assert_has(
        &dir.run(&["check"]).stdout,
        &["must be one of `long`, `short`", "1 error"],
    );
    assert_has(&pull(&t, &dir).success().stdout, &[&format!("wrote      {FILE}")]);
    assert_has(&pull(&t, &dir).success().stdout, &[&format!("unchanged  {FILE}")]);

    for (own, code) in [
        (dir.read(FILE) + "# mine\n", 0),
        ("half: [".to_owned(), 1),
        (String::new(), 1),
    ] {
        dir.write(FILE, &own);
        assert_eq!(pull(&t, &dir).code, code, "{own}");
        assert_eq!(dir.read(FILE), own);
    }
    dir.remove(FILE);
    dir.write("schemas/own/mouse.json", &mouse().to_string());
    assert_has(&pull(&t, &dir).success().stdout, &["kept       schemas/own/mouse.json"]);
    assert!(!dir.file(FILE).exists());
}

#[test]
fn pull_writes_the_rest_when_the_cluster_lacks_a_kind() {
    let dir = directory(
        r#"
when: served("optional.example/v1", "Nice")
inputs: {a: {apiVersion: absent.example/v1, kind: Needed, name: a}}
children:
  pod:
    apiVersion: v1
    kind: Pod
    inline: "spec: {containers: [{name: a, image: a, resources: {limits: {cpu: 0.5}}, ports: [{containerPort: 80}]}]}""#,
    );
    dir.write("examples/r/w.yaml", &widget("w", "{}").to_string());
    let output = pull(&PLANE.test(), &dir);
    assert_eq!(output.code, 1);
    assert_has(&output.stderr, &["cannot pull absent.example/v1 Needed"]);
    assert_has(
        &output.stdout,
        &["skipped    optional.example/v1 Nice", "schemas/pods.yaml"],
    );
    dir.run(&["check"]).success();

    // What was pulled wins over what Operule was built with.
    dir.edit("schemas/pods.yaml", " image:", " picture:");
    assert_has(&dir.run(&["check"]).stdout, &["unknown field `image`"]);
}
