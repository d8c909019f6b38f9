//! The guide works as it is shown.

use crate::*;

#[test]
fn the_guide_works_as_it_is_shown() {
    let [before, after, scenario] = &blocks("docs/changing-a-kind.md", "yaml")[..] else {
        unreachable!("the guide has another number of examples")
    };
    let dir = RulesDir::new(&[
        ("released/rules/tenant.yaml", before),
        ("rules/tenant.yaml", after),
        ("tests/rules/tenant/upgrade.yaml", scenario),
    ]);
    dir.run(&["check", "--against", "released"]).success();
    dir.run(&["test"]).success();
    dir.run(&["test", "--sandbox"]).success();

    dir.edit("rules/tenant.yaml", " renamedFrom=size", "");
    let refused = dir.run(&["check", "--against", "released"]);
    assert_eq!(refused.code, 1);
    for line in blocks("docs/changing-a-kind.md", "text")[0].lines() {
        assert_has(&refused.stdout, &[line]);
    }
    for flags in [&["test"][..], &["test", "--sandbox"]] {
        assert_has(&dir.run(flags).stdout, &["would lose data of Tenant default/books"]);
    }
}

#[test]
fn a_kind_that_was_taken_over_can_change_once_its_crd_is_handed_over() {
    let t = PLANE.test();
    let body = "children: {data: {apiVersion: v1, kind: ConfigMap, inline: 'data: {by: first}'}}";
    let dir = directory("Heirloom", "v1", "spec: {size: string, colour: string}", body);
    let write_schema = |schema: &str| dir.write(RULE_FILE, &rule("Heirloom", "v1", schema, body));
    let mut foreign = crd_of(&dir);
    foreign["metadata"]["annotations"] = json!({});
    t.plane.install_crd(&foreign);
    t.create(parent("Heirloom", "v1", "a", "{size: large}"));
    let remarks = || t.operule(&["diff", "--dir", dir.path()]).stderr;

    write_schema("spec: {colour: string}");
    assert_has(&remarks(), &["operule crds", "would lose data of Heirloom"]);
    write_schema("spec: {size: string}");
    assert!(!remarks().contains("would lose"));

    install(&t, &dir);
    let _operator = t.run_dir(&dir, &["--install-crds"]);
    write_schema("spec: {volume: string | renamedFrom=size}");
    t.eventually("the CRD follows the rule", || {
        live_crd(&t, "Heirloom")["spec"].to_string().contains("volume")
    });
    assert_eq!(t.get("Heirloom", "a")["spec"]["size"], "large");
}
