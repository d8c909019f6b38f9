//! Changes that do not load.

use crate::*;

#[test]
fn each_mistake_is_named_with_its_line_and_its_remedy() {
    let cases: &[(&str, &[&str])] = &[
        (
            "spec:\n  a: string | renamedFrom=b\n  b: string | renamedFrom=a",
            &["r.yaml:9", "in a circle", "choose a new one"],
        ),
        (
            "spec:\n  a: string\n  b: string | renamedFrom=a",
            &["r.yaml:10", "is still a field", "delete its line"],
        ),
        (
            "spec:\n  a: integer\n  b: string | renamedFrom=a",
            &["r.yaml:10", "is an integer", "a rename keeps the type"],
        ),
        (
            "spec:\n  a: string | validation=\"self ==\"",
            &["r.yaml:9", "is not CEL", "write an expression"],
        ),
        (
            "spec: {size: integer}\nvalidations:\n  - rule: self.sise > 0",
            &["r.yaml:10", "no such field", "`size`"],
        ),
        (
            "spec:\n  a: '[]string | listType=map'",
            &["r.yaml:9", "go together", "listMapKey=name"],
        ),
        (
            "spec: {a: 'string | validation=\"self in [1, true]\"'}",
            &["r.yaml:8", "several types"],
        ),
        ("alsoServes: [v1]", &["r.yaml:8", "is served already"]),
        ("categories: [Big One]", &["r.yaml:8", "a category"]),
    ];
    for (schema, parts) in cases {
        let output = directory("Thing", "v1", schema, "").run(&["check"]);
        assert_eq!(output.code, 1, "{schema}");
        assert_has(&output.stdout, parts);
    }
}

const READER: &str = "
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: reader}
parent: {apiVersion: v1, kind: ServiceAccount}
inputs:
  shelf: {apiVersion: shelf.example/v1, kind: Shelf, name: a}
children:
  data:
    apiVersion: v1
    kind: ConfigMap
    when: inputs.shelf.spec.width is defined
    inline: 'data: {a: b}'
";

const SHELF: &str = "spec:\n  width: integer | renamedFrom=size\n  depth: integer | removed=true";

#[test]
fn no_template_may_read_an_old_or_removed_field() {
    for (field, message) in [("size", "is now `spec.width`"), ("depth", "was removed")] {
        let own = directory("Shelf", "v1", SHELF, &format!("when: spec.{field} is defined"));
        let other = directory("Shelf", "v1", SHELF, "");
        other.write("rules/reader.yaml", &READER.replace("width", field));
        for dir in [own, other] {
            let output = dir.run(&["check"]);
            assert_eq!(output.code, 1);
            assert_has(&output.stdout, &[message]);
        }
    }
}

#[test]
fn a_rule_that_reads_a_renamed_field_deletes_nothing_while_the_rule_of_that_kind_is_broken() {
    let t = PLANE.test();
    let dir = directory("Shelf", "v1", SHELF, "");
    dir.write("rules/reader.yaml", READER);
    let bystander =
        "{apiVersion: operule.dev/v1, kind: Rule, metadata: {name: z}, parent: {apiVersion: v1, kind: Pod}}";
    dir.write("rules/z.yaml", bystander);
    let good = dir.read(RULE_FILE);
    install(&t, &dir);
    t.create(parent("Shelf", "v1", "a", "{size: 1}"));
    t.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: s}}");
    let mut operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    let data = t.wait("ConfigMap", "s");

    for broken in [good.replace("depth: integer", "depth: intger"), good.clone() + "\t["] {
        dir.write(RULE_FILE, &broken);
        t.settle();
        operator.restart();
        t.settle();
        assert_eq!(uid(&t.get("ConfigMap", "s")), uid(&data));
    }
    dir.write(RULE_FILE, &good);
    t.patch("Shelf", "a", "spec: {size: null}");
    t.wait_gone("ConfigMap", "s");
}

#[test]
fn a_rule_that_is_deployed_alone_takes_along_the_renames_that_it_reads() {
    let dir = directory("Shelf", "v1", SHELF, "");
    dir.write("rules/reader.yaml", READER);
    let manifests = dir
        .run(&["manifests", "--image", "a", "--rule", "reader"])
        .success()
        .stdout;
    assert_has(&manifests, &["renamedFrom=size", "--rule"]);
}
