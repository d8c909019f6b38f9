//! `file()`.

use std::os::unix::fs::symlink;

use crate::{support::assert_has, *};

const DASHBOARD: &str = "templates/shop/dashboard.json";

fn rule_for(expression: &str) -> String {
    let child = "apiVersion: v1\n    kind: ConfigMap\n    inline: |\n      data:\n        text: ";
    rule("r", &format!("children:\n  config:\n    {child}{{{{ {expression} }}}}"))
}

/// One line of over 90 kB, full of what a template or YAML would trip over.
fn dashboard(title: &str) -> String {
    let panel = "{{ $labels.pod }} {% if {#x ${schema.a} \u{e000}0\u{e001} é: #";
    format!("{}\n", json!({"title": title, "panels": vec![panel; 1_700]}))
}

fn shop() -> RulesDir {
    let rule = rule_for(r#"file("shop/dashboard.json")"#);
    RulesDir::new(&[(RULE_FILE, &rule), (DASHBOARD, &dashboard("one"))])
}

#[test]
fn a_file_reaches_the_child_as_it_is_and_is_part_of_the_revision() {
    assert!(dashboard("one").len() > 90_000);
    let t = PLANE.test();
    let dir = shop();
    let mut operator = t.run_dir(&dir, &["--prune-delay", "0s"]);
    t.create(widget("w", "{}"));
    let wait_for = |title| t.wait_until("ConfigMap", "w", |config| config["data"]["text"] == dashboard(title));
    wait_for("one");
    dir.write(
        DASHBOARD,
        &format!("\u{feff}{}", dashboard("two").replace('\n', "\r\n")),
    );
    wait_for("two");

    // Without the file the rule does not load, so the stored revision has to have it.
    t.settle();
    operator.kill();
    dir.remove(DASHBOARD);
    t.delete("ConfigMap", "w");
    operator.restart();
    wait_for("two");
    operator.wait_log("there is no file `shop/dashboard.json`");
}

#[test]
fn only_the_files_in_use_are_deployed_and_no_other_is_an_error() {
    let dir = shop();
    dir.write("templates/notes.txt", "unused");
    std::fs::write(dir.file("templates/logo.png"), b"\x89PNG\xff").unwrap();
    assert_has(&dir.run(&["check"]).success().stdout, &["0 errors, 0 warnings"]);
    let manifests = dir.run(&["manifests", "--image", "operule"]).success().stdout;
    assert!(manifests.contains("templates__shop__dashboard.json") && !manifests.contains("notes.txt"));
}

#[test]
fn check_refuses_what_is_not_a_text_file_within_templates() {
    let dir = shop();
    dir.write("outside.txt", "canary");
    std::fs::write(dir.file("templates/logo.png"), b"\x89PNG\xff").unwrap();
    symlink(dir.file("outside.txt"), dir.file("templates/out.txt")).unwrap();
    symlink(dir.file("rules"), dir.file("templates/folder")).unwrap();
    symlink("shop/dashboard.json", dir.file("templates/in.json")).unwrap();
    let absolute = format!("file({:?})", dir.file("outside.txt"));
    for (expression, words) in [
        ("file('shop/dashbord.json')", "did you mean `shop/dashboard.json`"),
        ("file('../outside.txt')", "there is no file"),
        (&absolute, "there is no file"),
        ("file('shop')", "there is no file"),
        ("file('out.txt')", "leads out of templates/"),
        ("file('folder/r.yaml')", "leads out of templates/"),
        ("file('logo.png')", "not valid UTF-8"),
        ("file(spec.name)", "as fixed text"),
        ("render('shop/dashboard.json')", r#"write file("shop/dashboard.json")"#),
    ] {
        dir.write(RULE_FILE, &rule_for(expression));
        let output = dir.run(&["check"]);
        assert_eq!(output.code, 1, "{expression}");
        assert_has(&output.stdout, &[words, "rules/r.yaml:11"]);
    }
    dir.write(RULE_FILE, &rule_for("file('in.json')"));
    dir.run(&["check"]).success();
}
