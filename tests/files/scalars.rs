//! Plain scalars, as read by kubectl itself.

use crate::{support::*, *};

const SCALARS: &str = "0 -0 +0 00 007 08 089 0644 -0644 +0644 0o17 0O17 -0o17 0x1F 0X1f -0x1f 0x 0xg 0b101 -0b101 0B1 0b2 \
    1_000 1__0 _1 1_ +_1 0_7 0x_1 1e3 1E3 1e+3 1e-3 1e 1.e3 .5 -.5 +.5 5. 1.0 1.10 1.2.3 ._5 .5_0 .e3 1_0.5 . + +-1 --1 \
    -.nan +.nan --.inf 1e999 1e18 1e21 1e-7 -0.0 9223372036854775807 -9223372036854775808 9007199254740993.0 1:30 \
    190:20:30 2024-01-01 2024-1-1 2001-12-14t21:59:43.10-05:00 2001-12-14T21:59:43Z y Y yes yEs YES n No oN OFF TRUE \
    tRUE ~ null Null NULL nULL = << 500m 1Gi 10% 1,000 inf nan Infinity 0x1p3 1e1_0 12e03 123e456 ١٢";
const MARKED: [&str; 11] = [
    "'1'",
    "\"yes\"",
    "\"\\x41\\u00e9\\t\"",
    "!!str 1",
    "!!int '1'",
    "!!float 1",
    "!!bool yes",
    "!!binary aGk=",
    "!other 1",
    "! 1",
    "!!timestamp 2024-01-01",
];

/// kubectl, for the test's own control plane alone.
pub fn kubectl(test: &Test, scratch: &RulesDir) -> Command {
    let mut command = Command::new(test.plane.sandbox().kubectl().unwrap());
    command
        .env_clear()
        .env("HOME", scratch.path())
        .current_dir(scratch.path());
    command.arg("--kubeconfig").arg(&test.kubeconfig);
    command
}

/// `spec` as kubectl reads it, and as Operule does in an input file, in a template and in `from_yaml`.
fn readings(spec: &str) -> [Option<Value>; 4] {
    let directory = directory(ONE_CHILD, "spec: {{ spec }}", "{}");
    let ours = || Some(Output::of(&mut render(&directory))).filter(|output| output.code == 0);
    let ours = || ours().map(|output| output.json()["items"][0]["spec"].take());
    directory.write(
        INPUT_FILE,
        &format!("apiVersion: test.example/v1\nkind: Widget\nmetadata: {{name: w}}\n{spec}"),
    );
    let local = [
        "patch", "--local", "-f", INPUT_FILE, "--type", "merge", "-p", "{}", "-o", "json",
    ];
    let theirs = Some(Output::of(kubectl(&PLANE.test(), &directory).args(local))).filter(|output| output.code == 0);
    let as_input = ours();
    directory.write(INPUT_FILE, &widget("w", json!({"text": spec})).to_string());
    let [as_template, as_text] = [spec, "{{ spec.text | from_yaml }}"].map(|template| {
        directory.write(TEMPLATE_FILE, template);
        ours()
    });
    [
        theirs.map(|output| output.json()["spec"].take()),
        as_input,
        as_template,
        as_text,
    ]
}

#[test]
fn values_mean_what_they_mean_to_kubectl() {
    let scalars: Vec<&str> = SCALARS.split(' ').chain(MARKED).collect();
    let items: String = scalars.iter().map(|scalar| format!("  - {scalar}\n")).collect();
    let [theirs, ours @ ..] = readings(&format!("spec:\n  list:\n{items}")).map(Option::unwrap);
    assert_eq!(theirs["list"].as_array().unwrap().len(), scalars.len());
    for (ours, (at, scalar)) in ours
        .iter()
        .flat_map(|ours| scalars.iter().enumerate().map(move |case| (ours, case)))
    {
        assert_eq!(ours["list"][at], theirs["list"][at], "{scalar}");
    }
}

#[test]
fn keys_mean_what_they_mean_to_kubectl() {
    let keys: String = "on N 010 1.0 1.10 1e3 0x1f 2024-01-01 'yes'"
        .split(' ')
        .map(|key| format!("  {key}: 1\n"))
        .collect();
    let [theirs, ours @ ..] = readings(&format!("spec:\n{keys}")).map(Option::unwrap);
    assert!(ours.iter().all(|ours| *ours == theirs), "{theirs} {ours:?}");
}

#[test]
fn what_kubectl_cannot_send_is_refused() {
    for value in [
        ".inf",
        "-.Inf",
        ".NaN",
        "{~: 1}",
        "{[a]: 1}",
        "*nowhere",
        "!!binary '?'",
    ] {
        assert_eq!(
            readings(&format!("spec:\n  a: {value}\n")),
            [None, None, None, None],
            "{value}"
        );
    }
}

#[test]
fn kubectl_reads_our_output_as_we_meant_it() {
    let spec = json!({"texts": SCALARS.split(' ').chain(MARKED).chain([".inf", " a", "a\n b\n\n", "\u{85}"]).collect::<Vec<_>>()});
    let directory = directory(ONE_CHILD, "spec: {{ spec }}", &spec);
    directory.edit(INPUT_FILE, "\u{85}", "\\u0085");
    let printed = Output::of(
        operule_command()
            .current_dir(directory.path())
            .args(["render", "-f", INPUT_FILE]),
    );
    let [theirs, ..] = readings(&format!(
        "spec:{}",
        printed.success().stdout.split_once("\nspec:").unwrap().1
    ));
    assert_eq!(theirs, Some(spec));
}
