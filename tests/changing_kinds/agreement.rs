//! What is refused offline is what a real API server refuses.

use crate::*;

/// Each `spec` gets the verdict that is given with it, from both.
#[track_caller]
fn agree(kind: &str, schema: &str, accepted: &[&str], refused: &[&str]) {
    let t = PLANE.test();
    let dir = directory(kind, "v1", schema, "");
    install(&t, &dir);
    let cases = accepted.iter().map(|spec| (spec, true));
    for (index, (spec, is_valid)) in cases.chain(refused.iter().map(|spec| (spec, false))).enumerate() {
        let object = parent(kind, "v1", &format!("p{index}"), *spec);
        let by_server = t.try_create(&object);
        assert_eq!(by_server.is_ok(), is_valid, "server, {spec}: {by_server:?}");
        dir.write("parent.json", &object.to_string());
        let offline = dir.run(&["render", "-f", "parent.json"]);
        assert_eq!(offline.code == 0, is_valid, "offline, {spec}: {}", offline.stderr);
        assert!(!offline.stderr.contains("not checked"), "{spec}: {}", offline.stderr);
    }
}

#[test]
fn rules_on_fields_and_on_spec() {
    let schema = r#"
spec:
  name: string | maxLength=20 validation="self != 'admin' && !self.startsWith('kube-')"
  word: string | maxLength=20 validation="self.matches('^\\\\w+$') && self.lowerAscii() == self"
  ratio: number | validation="self > 0.0 && self <= 1.0"
  port: >-
    intstr.IntOrString | validation="type(self) == string ? self == 'http' : self > 0"
  max-size: integer | default=3
  namespace: string
  hosts: "[]string | maxItems=10"
  labels: map[string]string
validations:
  - rule: "!has(self.hosts) || size(self.hosts) <= self.max__dash__size"
  - rule: "!has(self.hosts) || self.hosts.all(host, host != '')"
  - rule: "self.?ratio.orValue(1.0) != 0.25"
  - rule: "!has(self.labels) || self.labels.tier == 'gold'"
  - rule: "!has(self.__namespace__) || self.__namespace__ in ['a', 'b']"
"#;
    let accepted = [
        "{}",
        "{name: shop, word: a_1, ratio: 1, port: http}",
        "{ratio: 0.5, port: 80, namespace: a}",
        "{hosts: [a, b, c], labels: {tier: gold}}",
        "{hosts: [a, b, c, d], max-size: 4}",
    ];
    let refused = [
        "{name: admin}",
        "{name: kube-x}",
        "{word: é}",
        "{word: A}",
        "{ratio: 0}",
        "{ratio: 0.25}",
        "{port: 0}",
        "{port: ftp}",
        "{hosts: [a, b, c, d]}",
        "{hosts: ['']}",
        "{labels: {}}",
        "{namespace: c}",
    ];
    agree("Plain", schema, &accepted, &refused);
}

#[test]
fn list_markers() {
    let schema = r#"
types:
  Port: {name: string | required=true, protocol: string | default=TCP, number: integer}
spec:
  hosts: "[]string | uniqueItems=true"
  pairs: "[]Port | listType=set"
  ports: "[]Port | listType=map listMapKey=name,protocol"
  args: "[]string | listType=atomic"
"#;
    let accepted = [
        "{hosts: [a, b], args: [a, a]}",
        "{pairs: [{name: a, number: 1}, {name: a, number: 2}]}",
        "{ports: [{name: a}, {name: a, protocol: UDP}]}",
    ];
    let refused = [
        "{hosts: [a, a]}",
        "{pairs: [{name: a}, {name: a}]}",
        "{ports: [{name: a, number: 1}, {name: a, protocol: TCP}]}",
    ];
    agree("Listing", schema, &accepted, &refused);
}

#[test]
fn rules_hold_for_old_names() {
    let schema = r#"
spec:
  image: string | required=true renamedFrom=container.image
  replicas: integer | default=2 minimum=1 renamedFrom=count,size
  names: "[]Name | maxItems=20 renamedFrom=hosts"
  storage:
    class: string | renamedFrom=storageClass validation="self != 'slow'"
    gigabytes: integer | default=5
  history: integer | removed=true
types:
  Name: string | maxLength=63
validations:
  - rule: "!has(self.names) || size(self.names) <= self.replicas"
  - rule: "!has(self.names) || self.names.all(name, name.matches('^[a-z]+$'))"
  - rule: "!has(self.storage.class) || self.storage.gigabytes >= self.replicas"
"#;
    let accepted = [
        "{image: a}",
        "{container: {image: a}, history: 3}",
        "{image: a, hosts: [a, b]}",
        "{image: a, hosts: [a, b, c], size: 3}",
        "{image: a, names: [a, b, c], count: 3, size: 1}",
        "{image: a, storageClass: fast, size: 5}",
    ];
    let refused = [
        "{}",
        "{container: {}}",
        "{image: a, size: 0}",
        "{image: a, hosts: [a, b, c]}",
        "{image: a, hosts: [A]}",
        "{image: a, names: [a, b, c], replicas: 1, size: 3}",
        "{image: a, storageClass: slow}",
        "{image: a, storageClass: fast, size: 6}",
    ];
    agree("Rename", schema, &accepted, &refused);
}

#[test]
fn a_spec_whose_default_breaks_a_rule_on_updates_is_required() {
    let schema = "spec: {size: integer, tier: string | default=a}\nvalidations: [{rule: self.size >= oldSelf.size}]";
    agree("Growth", schema, &["{size: 1}"], &[]);
    let crd = live_crd(&PLANE.test(), "Growth");
    assert_match(
        &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
        "required: [spec]",
    );
}

#[test]
fn updates() {
    let schema = r#"
spec:
  disk:
    class: string | immutable=true renamedFrom=storageClass
    size: integer | default=1 renamedFrom=gigabytes validation="self >= oldSelf"
  zone: string | immutable=true
"#;
    let scenario = r#"
name: updates
steps:
  - apply: {apiVersion: update.example/v1, kind: Update, metadata: {name: a}, spec: {storageClass: x, gigabytes: 3}}
  - {patch: {Update/a: {spec: {storageClass: z}}}, refused: is immutable}
  - {patch: {Update/a: {spec: {disk: {class: z}}}}, refused: is immutable}
  - {patch: {Update/a: {spec: {storageClass: null}}}, refused: is immutable}
  - {patch: {Update/a: {spec: {gigabytes: 2}}}, refused: "self >= oldSelf"}
  - {patch: {Update/a: {spec: {gigabytes: null}}}, refused: "self >= oldSelf"}
  - patch: {Update/a: {spec: {storageClass: null, gigabytes: null, disk: {class: x, size: 4}, zone: a}}}
  - {patch: {Update/a: {spec: {disk: {size: 3}}}}, refused: "self >= oldSelf"}
  - {patch: {Update/a: {spec: {zone: b}}}, refused: immutable}
  - {patch: {Update/a: {spec: {zone: null}}}, refused: immutable}
"#;
    let dir = directory("Update", "v1", schema, "");
    dir.write("tests/rules/r/a.yaml", scenario);
    dir.run(&["test"]).success();
    dir.run(&["test", "--sandbox"]).success();
}

#[test]
fn a_function_that_only_a_cluster_has_is_said_not_to_be_checked() {
    let schema = r#"spec: {memory: "string | maxLength=10 validation=\"isQuantity(self)\""}"#;
    let dir = directory("Unknown", "v1", schema, "");
    let object = parent("Unknown", "v1", "a", "{memory: lots}");
    dir.write("examples/r/a.yaml", &object.to_string());
    let scenario = "{name: s, steps: [{apply: examples/r/a.yaml, present: Unknown/a}]}";
    dir.write("tests/rules/r/a.yaml", scenario);
    for command in [&["check"][..], &["render", "-f", "examples"], &["test"]] {
        let output = dir.run(command).success();
        assert_has(&(output.stdout + &output.stderr), &["was not checked", "`isQuantity`"]);
    }
    let t = PLANE.test();
    install(&t, &dir);
    assert_eq!(t.try_create(object).unwrap_err().code, 422);
}
