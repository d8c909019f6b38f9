//! Secret data reaches no log, Event, status, metric, diff or explanation, whoever quotes it.

use std::{fs::File, net::TcpListener, process::Child};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{support::*, *};

/// Each child but the first three fails with a message that would quote its item.
const LEAKY: &str = r#"
inputs:
  given: {apiVersion: v1, kind: Secret, name: given}
  polled: {http: "http://api.example/?key={{ inputs.given.data.awkward | b64decode }}"}
let:
  values: "{{ (inputs.given.data.values() | list + [children.own.data.password, children.own.data['tls.key']]) | map('b64decode') }}"
children:
  own:
    apiVersion: v1
    kind: Secret
    generate: [{hook: password, key: password, length: 20}, {hook: self-signed-tls, commonName: a}]
    inline: "data: {{ inputs.given.data }}"
  copy: {apiVersion: v1, kind: ConfigMap, inline: "data: {% for v in values %}\n\n  old{{ loop.index }}: {{ v }}{% endfor %}"}
  pod: {apiVersion: v1, kind: Pod, inline: "spec: {containers: [{name: c, image: i, args: {{ values + ['old'] }} }]}"}
  secret: &each
    apiVersion: v1
    kind: Secret
    each: range(values | length)
    name: "n{{ item }}"
    inline: "metadata: {labels: {a: {{ values[item] }}! }}"
  label: {<<: *each, kind: ConfigMap}
  typed: {<<: *each, kind: Service, inline: "spec: {ports: [{port: {{ values[item] }} }]}"}
  quoted: {<<: *each, kind: Pod, inline: "spec: {containers: [{name: c, image: i}], os: {name: {{ values[item] }} }, dnsConfig: {nameservers: {{ [values[item]] * 4 }} } }"}
  named: {<<: *each, kind: Endpoints, name: "{{ values[item] }}/"}
  failing: {<<: *each, kind: ServiceAccount, inline: "{{ fail('not ' ~ values[item]) }}"}
  twice: {<<: *each, kind: LimitRange, inline: "{{ values[item] }}: 1\n{{ values[item] }}: 2"}
  parsed: {<<: *each, kind: PodTemplate, inline: "a: {{ (values[item] | from_yaml) + 1 }}"}
  number: {<<: *each, kind: ResourceQuota, inline: "a: {{ (values[item] | int) / 0 + [] }}"}
  known: {<<: *each, kind: PersistentVolumeClaim, inline: "{{ {'spec': values[item]} | known_fields('v1', 'Pod') }}"}
  waiting: {apiVersion: v1, kind: ConfigMap, name: waiting, inline: "data: {{ inputs.polled }}"}
status: {outcome: "{{ outcome }}"}
conditions: {Ready: [{status: false, message: "{{ problem }}"}]}"#;

const GIVEN: [(&str, &str); 4] = [
    ("plain", "canary-plain"),
    ("awkward", "canary <&> 'é\" /\\\t\u{1}\u{a0}"),
    ("lines", "first-canary\n  second-canary\n"),
    ("yaml", "{canary-key: 1, canary-key: 2}"),
];

struct Traced(Child);

impl Drop for Traced {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn traced(test: &Test, directory: &RulesDir, route: &str, args: &[&str]) -> Command {
    let mut command = operule_command();
    command
        .env("RUST_LOG", "trace")
        .args(args)
        .args(["--dir", directory.path(), "-n", &test.namespace]);
    command
        .args(["--connect-to", route, "--kubeconfig"])
        .arg(&test.kubeconfig);
    command
}

/// The `--connect-to` of a server that hangs up on every request.
fn rude_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let route = format!("api.example={}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    route
}

#[test]
fn no_secret_value_is_published() {
    let (t, directory, route) = (PLANE.test(), directory(LEAKY, "", "{}"), rude_server());
    let given: Value = GIVEN.into_iter().collect();
    t.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "given"}, "stringData": given}));
    let parent = t.create(widget("w", "{}"));
    let command = |args: &[&str]| traced(&t, &directory, &route, args);
    let finished = |args: &[&str]| {
        let Output { stdout, stderr, .. } = Output::of(&mut command(args));
        stdout + &stderr
    };
    let mut published = vec![("the first diff", "would be created", finished(&["diff"]))];
    let log = File::create(directory.file("log")).unwrap();
    let operator = Traced(
        command(&["run", "--only-connect-to", "--listen", "127.0.0.1:0"])
            .stderr(log)
            .spawn()
            .unwrap(),
    );
    t.wait_match(
        "Widget",
        "w",
        "status: {outcome: {copy: {state: ready}, label: {state: failed}, known: {state: invalid}}}",
    );
    // The refusal to change a Pod quotes the old and the new spec.
    directory.edit(RULE_FILE, "['old']", "['new']");
    let status = t.wait_match("Widget", "w", "status: {outcome: {pod: {state: failed}}}");
    t.wait_event(&parent, "pod updates may not change");
    published.extend([
        ("the metrics", "operule_passes", metrics(&directory.read("log"))),
        ("the status", "[redacted]", status.to_string()),
        ("the Events", "[redacted]", Value::from(t.events(&parent)).to_string()),
    ]);
    drop(operator);
    directory.edit(RULE_FILE, "old{{", "new{{");
    published.extend([
        ("the log", "[redacted]", directory.read("log")),
        ("the diff", "new1: ", finished(&["diff"])),
        ("the explanation", "[redacted]", finished(&["explain", "widget/w"])),
    ]);

    let own = t.get("Secret", "w");
    let mut needles = vec!["canary".to_owned()];
    for (key, stored) in own["data"].as_object().unwrap() {
        let text = String::from_utf8(BASE64_STANDARD.decode(stored.as_str().unwrap()).unwrap()).unwrap();
        needles.push(stored.as_str().unwrap().to_owned());
        if key == "password" || key == "tls.key" {
            needles.extend(
                text.lines()
                    .filter(|line| line.len() >= 20 && !line.starts_with("-----"))
                    .map(str::to_owned),
            );
        }
    }
    let mut leaks = Vec::new();
    for (place, proof, text) in &published {
        assert!(text.contains(proof), "{place} should have {proof:?}:\n{text}");
        let leaking = text
            .lines()
            .filter(|line| needles.iter().any(|needle| line.contains(needle)));
        leaks.extend(leaking.map(|line| format!("{place}: {line}")));
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}
