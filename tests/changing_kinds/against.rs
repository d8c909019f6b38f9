//! `check --against` and `manifests --against`.

use crate::*;

const EARLIER: &str = "spec:\n  size: integer | default=1\n  name: string";

fn check(version: &str, schema: &str) -> Output {
    let earlier = directory("Thing", "v1", EARLIER, "");
    directory("Thing", version, schema, "").run(&["check", "--against", earlier.path()])
}

#[test]
fn a_breaking_change_fails_with_its_remedy() {
    let cases = [
        ("v2", EARLIER.to_owned(), "alsoServes: [v1]"),
        ("v1", EARLIER.replace("size", "replicas"), "renamedFrom=size"),
        ("v1", EARLIER.replace("string", "integer"), "keep its type"),
        ("v1", format!("{EARLIER} | required=true"), "give it a default"),
        ("v1", format!("{EARLIER} | maxLength=3"), "loosen the schema again"),
        (
            "v1",
            format!("{EARLIER}\nvalidations: [{{rule: self.size > 0}}]"),
            "must now pass",
        ),
        ("v1", format!("{EARLIER}\nscope: Cluster"), "define a second kind"),
        (
            "v1",
            EARLIER
                .replace("size: integer", "n: string")
                .replace("=1", "=a renamedFrom=size"),
            "keep its type",
        ),
    ];
    for (version, schema, remedy) in cases {
        let output = check(version, &schema);
        assert_eq!(output.code, 1, "{schema}");
        assert_has(&output.stdout, &["rules/r.yaml:", remedy]);
    }
}

#[test]
fn the_markers_make_a_change_pass() {
    let schema =
        "alsoServes: [v1]\nspec:\n  replicas: integer | default=1 renamedFrom=size\n  name: string | removed=true";
    assert_has(&check("v2", schema).success().stdout, &["0 errors, 0 warnings"]);
}

#[test]
fn a_rename_carries_its_rules_along_and_breaks_nothing() {
    let validations = "validations: [{rule: self.size > 0}]";
    let earlier = format!("spec:\n  size: integer | required=true immutable=true\n{validations}");
    let renamed = earlier
        .replace("size", "replicas")
        .replace("immutable=true", "immutable=true renamedFrom=size");
    let earlier = directory("Thing", "v1", &earlier, "");
    let output = directory("Thing", "v1", &renamed, "").run(&["check", "--against", earlier.path()]);
    assert_has(&output.success().stdout, &["0 errors, 0 warnings"]);

    let moved =
        "spec: {pool: {size: integer | required=true renamedFrom=size}}\nvalidations: [{rule: self.pool.size > 0}]";
    let next = directory("Thing", "v1", moved, "");
    next.run(&["check", "--against", earlier.path()]).success();
    next.edit(RULE_FILE, "> 0", "> 1");
    let stricter = next.run(&["check", "--against", earlier.path()]);
    assert_has(&stricter.stdout, &["must now pass `self.pool.size > 1`", "1 error,"]);
}

#[test]
fn a_default_that_changes_with_a_rename_is_warned_of() {
    let output = check(
        "v1",
        "spec:\n  replicas: integer | default=2 renamedFrom=size\n  name: string",
    );
    assert_has(&output.success().stdout, &["now defaults to 2, and did to 1"]);
}

#[test]
fn manifests_keep_the_rights_of_the_earlier_rules_and_refuse_a_breaking_change() {
    let service = "children: {a: {apiVersion: v1, kind: Service, inline: 'spec: {clusterIP: None}'}}";
    let earlier = directory("Thing", "v1", EARLIER, service);
    let next = directory("Thing", "v1", EARLIER, "");
    let manifests = |flags: &[&str]| next.run(&[&["manifests", "--image", "a"], flags].concat());
    assert!(!manifests(&[]).success().stdout.contains("services"));
    assert_has(
        &manifests(&["--against", earlier.path()]).success().stdout,
        &["services"],
    );

    next.edit(RULE_FILE, "name: string", "title: string");
    let refused = manifests(&["--against", earlier.path()]);
    assert_eq!((refused.code, refused.stdout.as_str()), (1, ""));
}
