//! A directory with a chart, as `manifests` deploys it.

use std::{fs, sync::LazyLock};

use super::fixture::{PLANE, RULE, install, note, notes, wait_page};
use crate::support::{assert_has, helm::HELM, operule};

const TEMPLATE: &str = "charts/note/templates/page.yaml";
const PAGE: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {text: "{{ .Values.text }} of {{ .Files.GetBytes "noise.bin" | len }}"}
"#;

#[test]
fn a_chart_that_is_larger_than_a_config_map_reaches_a_pod_and_reloads_there() {
    LazyLock::force(&HELM);
    let t = PLANE.test();
    let rules = notes();
    let (head, _) = RULE.split_once("  page:").unwrap();
    let child = "  page: {chart: note, values: '{{ spec }}', kinds: [v1/ConfigMap]}\n";
    rules.write("rules/note.yaml", &format!("{head}{child}"));
    rules.write("charts/note/Chart.yaml", "{apiVersion: v2, name: note, version: 1.0.0}");
    rules.write(TEMPLATE, PAGE);
    let mut noise = vec![0; 1_200_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    fs::write(rules.file("charts/note/noise.bin"), noise).unwrap();

    let installed = install(&t, &rules, &[]);
    assert_eq!(
        installed.deployment["spec"]["template"]["spec"]["volumes"][1]["name"],
        "tmp"
    );
    installed.home.get("ConfigMap", "operule-rules-2");
    let _pod = installed.start();
    t.create(note("a", "one"));
    wait_page(&t, "a", "one of 1200000");
    rules.edit(TEMPLATE, " of ", " among ");
    install(&t, &rules, &[]);
    installed.sync();
    wait_page(&t, "a", "one among 1200000");
    installed.assert_never_forbidden();

    let notes_of = |path: &str| operule(&["manifests", "--image=a", "--dir", path]).success().stderr;
    assert_has(&notes_of(rules.path()), &["the image a must hold Helm"]);
    assert_eq!(notes_of(notes().path()), "");
}
