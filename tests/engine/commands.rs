//! `render`, `check`, `crds`, `diff`, `explain`, and how `run` and `dev` start and stop.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{support::*, *};

const APP: &str = r#"
inputs: {source: {apiVersion: v1, kind: ConfigMap, name: source}}
children:
  secret: {apiVersion: v1, kind: Secret, inline: "stringData: {k: {{ 'canary-one' }} }"}
  pod:
    apiVersion: v1
    kind: Pod
    update: recreate
    inline: "spec: {containers: [{name: c, image: {{ spec.image }}, args: [v1]}]}"
  last: {apiVersion: v1, kind: ConfigMap, after: [pod], inline: "data: {by: {{ inputs.source.data.by | default('nobody') }} }"}"#;

const SHOP: &str = r#"apiVersion: operule.dev/v1
kind: Rule
metadata: {name: shop}
parent: {apiVersion: shop.example/v1, kind: Shop, schema: {spec: {size: integer | default=1, sale: boolean}}}
children:
  web:
    apiVersion: v1
    kind: ConfigMap
    inline: |
      data:
        size: "{{ spec.size }}"
"#;

#[test]
fn render_prints_every_child_and_takes_inputs_from_the_files() {
    let dir = directory(APP);
    dir.write(
        "in.yaml",
        &format!("{}\n---\n{}", widget("w", "image: a"), config_map("source")),
    );
    let list = operule(&[
        "render",
        "--dir",
        dir.path(),
        "-f",
        dir.file("in.yaml").to_str().unwrap(),
        "-o",
        "json",
    ])
    .json();
    assert_match(
        &list,
        "{kind: List, items: [{kind: Secret}, {kind: Pod, metadata: {name: w, namespace: default}}, {data: {by: stranger}}]}",
    );
    dir.write("in.yaml", &widget("w", "{}").to_string());
    let failed = operule(&[
        "render",
        "--dir",
        dir.path(),
        "-f",
        dir.file("in.yaml").to_str().unwrap(),
    ]);
    assert!(failed.code == 1 && failed.stdout.is_empty(), "{}", failed.stdout);
    assert!(
        failed.stderr.contains("rules/r.yaml:13") && failed.stderr.contains("`spec.image` is undefined"),
        "{}",
        failed.stderr
    );
}

#[test]
fn the_shipped_rules_pass_check_without_a_warning() {
    let findings = operule(&["check", "--dir", repository().to_str().unwrap(), "-o", "json"]);
    assert_eq!(yaml(&findings.stdout), json!({"errors": [], "warnings": []}));
}

#[test]
fn check_reports_every_mistake_in_its_place_with_or_without_examples() {
    let mistakes = r#"      imutable: true
  sale:
    apiVersion: apps/v1
    kind: Deployment
    when: spec.sale
    createOnly: [$.spec.replcas]
    inline: |
      spec:
        replicas: "{{ spec.size }}"
        template: {}
  typo: {apiVersion: v1, kind: Servce, inline: "{}"}
status: {sold: "{{ status.old | default(0) }}"}
deleteWhen: children.sale.status.readyReplcas
"#;
    let dir = RulesDir::new(&[
        ("rules/shop.yaml", &format!("{SHOP}{mistakes}")),
        ("rules/z.yaml", "when: {{ a }}"),
    ]);
    for example in ["", "{apiVersion: shop.example/v1, kind: Shop, metadata: {name: a}}"] {
        dir.write("examples/shop/a.yaml", example);
        let output = operule(&["check", "--dir", dir.path(), "-o", "json"]);
        let errors = yaml(&output.stdout)["errors"].as_array().unwrap().clone();
        let wanted = [
            (12, "did you mean `immutable`?"),
            (17, "did you mean `replicas`?"),
            (19, "missing required field `selector`"),
            (20, "expected an integer"),
            (22, "v1 Service"),
            (23, "status.sold"),
            (23, "status.old"),
            (24, "did you mean `readyReplicas`?"),
            (1, "quote the value"),
        ];
        assert_eq!((output.code, errors.len()), (1, wanted.len()), "{errors:#?}");
        for (error, (line, text)) in errors.iter().zip(wanted) {
            assert!(
                error["line"] == line && error.to_string().contains(text) && error["snippet"].is_string(),
                "{error}"
            );
        }
    }
}

#[test]
fn crds_prints_what_the_server_accepts() {
    let dir = RulesDir::new(&[("rules/shop.yaml", SHOP)]);
    let printed = yaml_documents(&operule(&["crds", "--dir", dir.path()]).success().stdout);
    assert_eq!(name(&PLANE.test().create(&printed[0])), "shops.shop.example");
}

#[test]
fn diff_shows_what_would_change_hides_secrets_and_writes_nothing() {
    let (t, dir, mut operator) = start(APP);
    t.create(widget("w", "image: a"));
    t.wait("Pod", "w");
    t.patch_status("Pod", "w", "conditions: [{type: Ready, status: 'True'}]");
    t.wait("ConfigMap", "w");
    operator.terminate();
    let (mark, diff) = (t.mark(), || {
        t.operule(&["diff", "--dir", dir.path(), "-n", &t.namespace])
    });
    assert_eq!(diff().success().stdout, "Nothing would change\n");
    dir.edit(RULE_FILE, "canary-one", "canary-two");
    dir.edit(RULE_FILE, "[v1]", "[v2]");
    dir.edit(
        RULE_FILE,
        "last: {apiVersion: v1, kind: ConfigMap, after: [pod], inline: \"data",
        "last: {apiVersion: v1, kind: ConfigMap, name: new, after: [pod], inline: \"data",
    );
    let Output { code, stdout, .. } = diff();
    let summary = "1 ConfigMap would be created, 1 ConfigMap would be deleted, 1 Pod would be recreated, 1 Secret would be updated";
    assert_eq!((code, stdout.lines().last().unwrap()), (1, summary), "{stdout}");
    assert!(
        stdout.contains("-    - v1\n+    - v2\n") && stdout.contains("(changed)"),
        "{stdout}"
    );
    assert!(!stdout.contains("canary") && !stdout.contains("Y2FuYXJ5"), "{stdout}");
    assert!(t.writes_since(mark).iter().all(|write| write.dry_run));
}

#[test]
fn diff_foresees_what_a_takeover_would_restart() {
    let (t, dir) = (PLANE.test(), directory(APP));
    for (name, extra) in [("same", ""), ("other", ", env: [{name: A, value: a}]")] {
        let parent = t.create(widget(name, "image: a"));
        let owner = format!(
            "{{apiVersion: test.example/v1, kind: Widget, name: {name}, uid: {}}}",
            uid(&parent)
        );
        let spec = format!("{{containers: [{{name: c, image: a, args: [v1]{extra}}}]}}");
        t.create_as(
            "go",
            format!(
                "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, ownerReferences: [{owner}]}}, spec: {spec}}}"
            ),
        );
    }
    let stdout = t.operule(&["diff", "--dir", dir.path(), "-n", &t.namespace]).stdout;
    assert!(
        stdout.contains("/same (adopted)") && stdout.contains("/other (recreated)"),
        "{stdout}"
    );
}

#[test]
fn explain_says_what_each_child_waits_for() {
    let (t, dir, _operator) = start(APP);
    t.create("{apiVersion: v1, kind: Secret, metadata: {name: w}}");
    t.create(widget("w", "image: a"));
    t.wait("Pod", "w");
    let output = t.operule(&["explain", "widgets/w", "--dir", dir.path()]);
    let lines: Vec<String> = output
        .stdout
        .lines()
        .map(|line| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" "))
        .collect();
    let taken = format!(
        "secret Secret w conflict Secret {}/w already exists and is not ours; to take it over, give the child an `adopt` that is true of it",
        t.namespace
    );
    let wanted = [
        &taken,
        "pod Pod w pending not ready yet",
        "last ConfigMap w waiting waiting for pod, which is pending",
    ];
    assert_eq!((output.code, &lines[1..]), (1, &wanted.map(str::to_owned)[..]));
    assert!(
        t.operule(&["explain", "widgit/w", "--dir", dir.path()])
            .stderr
            .contains("did you mean `widget`?")
    );
}

#[test]
fn run_says_why_it_cannot_start() {
    let (t, dir) = (PLANE.test(), directory("wen: true"));
    let broken = t.operule(&["run", "--dir", dir.path()]);
    assert!(
        broken.code == 1 && broken.stderr.contains("rules/r.yaml:5") && broken.stderr.contains("no rule loaded"),
        "{}",
        broken.stderr
    );
    dir.write(RULE_FILE, &rule("r", ""));
    assert_eq!(t.operule(&["run", "--dir", dir.path(), "--rule", "s"]).code, 2);
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let kubeconfig = std::fs::read_to_string(&t.kubeconfig).unwrap();
    dir.write(
        "kubeconfig",
        &kubeconfig.replace(&PLANE.sandbox().url(), &format!("https://{closed}")),
    );
    let unreachable = operule(&[
        "run",
        "--dir",
        dir.path(),
        "--kubeconfig",
        dir.file("kubeconfig").to_str().unwrap(),
    ]);
    assert_eq!(
        (unreachable.code, unreachable.stderr.lines().count()),
        (1, 1),
        "{}",
        unreachable.stderr
    );
    assert!(
        unreachable
            .stderr
            .contains(&format!("cannot reach the cluster at https://{closed}"))
    );
}

#[test]
fn dev_once_settles_the_examples_of_every_bundle() {
    let stdout = operule(&["dev", "--once", "--dir", repository().to_str().unwrap()])
        .success()
        .stdout;
    for rule in ["lemming", "virtualdc", "appworkload", "runnerinfo", "minicluster"] {
        assert!(stdout.contains(&format!("(rule {rule})")), "{stdout}");
    }
    assert!(
        stdout.contains("phase=Running") && stdout.ends_with(" 0 with errors.\n"),
        "{stdout}"
    );
}

#[test]
fn dev_applies_edited_examples_and_leaves_no_trace_after_ctrl_c() {
    let example = |name: &str| format!("{{apiVersion: shop.example/v1, kind: Shop, metadata: {{name: {name}}}}}");
    let dir = RulesDir::new(&[("rules/shop.yaml", SHOP), ("examples/shop/a.yaml", &example("first"))]);
    let mut dev = operule_command()
        .args(["dev", "--dir", dir.path()])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (sender, lines) = std::sync::mpsc::channel();
    let stdout = BufReader::new(dev.stdout.take().unwrap());
    std::thread::spawn(move || {
        stdout
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| sender.send(line).ok())
    });
    let wait_for =
        |text: &str| std::iter::from_fn(|| lines.recv_timeout(PATIENCE * 2).ok()).find(|line| line.contains(text));
    let exported = wait_for("export KUBECONFIG=");
    let first = wait_for("Shop default/first  ready");
    dir.write("examples/shop/a.yaml", &example("second"));
    let second = wait_for("Shop default/second  ready");
    kill_process(Pid::from_child(&dev), Signal::INT).unwrap();
    assert!(dev.wait().unwrap().success() && first.is_some() && second.is_some());
    assert!(
        !std::path::Path::new(exported.unwrap().split('\'').nth(1).unwrap())
            .parent()
            .unwrap()
            .exists()
    );
}

#[test]
fn check_finds_what_only_the_api_server_would_have_refused() {
    let example = "{apiVersion: shop.example/v1, kind: Shop, metadata: {name: a}, spec: {sale: true}}";
    let dir = RulesDir::new(&[("examples/shop/a.yaml", example)]);
    let with_status = SHOP.replace("{spec:", "{status: {sold: integer}, spec:");
    for (rule, list, wanted) in [
        (
            format!("{with_status}status: {{sold: '{{{{ spec.size }}}} items'}}"),
            "errors",
            "expected an integer",
        ),
        (
            format!("{SHOP}    name: '{{{{ meta.name }}}}_Web'"),
            "errors",
            "this name would be refused",
        ),
        (
            SHOP.replace("spec.size", "spec.sise").replace("ConfigMap", "ConfigMop"),
            "errors",
            "v1 ConfigMap",
        ),
        (
            format!("{SHOP}---\n{}", with_status.replace("name: shop", "name: other")),
            "errors",
            "defines Shop differently",
        ),
        (
            SHOP.replace("spec.size", "spec.sale"),
            "warnings",
            "lets it be left out",
        ),
        (
            SHOP.replace("{{ spec.size }}", "${schema.spec.size}"),
            "warnings",
            "plain text here",
        ),
        (
            SHOP.replace("kind: Shop", "kind: Shoppe"),
            "warnings",
            "but not shop.example/v1 Shop",
        ),
    ] {
        dir.write("rules/shop.yaml", &rule);
        let findings = yaml(&operule(&["check", "--dir", dir.path(), "-o", "json"]).stdout);
        assert!(findings[list].to_string().contains(wanted), "{rule}\n{findings:#}");
    }
}
