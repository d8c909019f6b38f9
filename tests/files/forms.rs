//! Each kind of file in each form that editors and tools save it in.

use std::{fs, os::unix::fs::symlink};

use crate::{support::*, *};

const CRD_FILE: &str = "crds/r.yaml";
const VALUES_FILE: &str = "values.yaml";
const SCRIPT_FILE: &str = "templates/run.sh.j2";
const DATA_FILES: [&str; 4] = [RULE_FILE, CRD_FILE, VALUES_FILE, INPUT_FILE];

const BODY: &str = "params:
  greeting: {default: hello}
children:
  a:
    apiVersion: v1
    kind: ConfigMap
    template: t.yaml.j2
  b:
    apiVersion: v1
    kind: ConfigMap
    name: b
    inline: |
      data:
        city: Zürich
";
const TEMPLATE: &str = "data:
  greeting: {{ params.greeting }}
{% if spec.size %}
  size: '{{ spec.size }}'
{% endif %}
  script: {{ render('run.sh.j2') }}
  block: |
    naïve
    {{ spec.text }}
";
const INPUT: &str =
    "apiVersion: test.example/v1\nkind: Widget\nmetadata:\n  name: w\nspec:\n  text: |\n    日本語\n    😀\n";

/// Every file leaves a trace in the result.
fn clean() -> RulesDir {
    let spec =
        "properties: {spec: {type: object, properties: {text: {type: string}, size: {type: integer, default: 2}}}}";
    RulesDir::new(&[
        (RULE_FILE, &rule(BODY)),
        (TEMPLATE_FILE, TEMPLATE),
        (SCRIPT_FILE, "#!/bin/sh\necho é\n"),
        (
            CRD_FILE,
            &CRD.replace("x-kubernetes-preserve-unknown-fields: true", spec),
        ),
        (VALUES_FILE, "r:\n  greeting: grüß dich\n"),
        (INPUT_FILE, INPUT),
    ])
}

fn run(directory: &RulesDir) -> Output {
    Output::of(render(directory).args(["--values", VALUES_FILE]))
}

#[track_caller]
fn assert_clean_result(output: Output, case: &str) {
    assert_eq!((output.code, &*output.stderr), (0, ""), "{case}");
    let data: Vec<Value> = output.json()["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["data"].clone())
        .collect();
    let first = json!({"greeting": "grüß dich", "size": "2", "script": "#!/bin/sh\necho é\n", "block": "naïve\n日本語\n😀\n\n"});
    assert_eq!(data, [first, json!({"city": "Zürich"})], "{case}");
}

type Form = (&'static str, fn(&str) -> Vec<u8>);

fn assert_forms_are_clean(files: &[&str], forms: &[Form]) {
    for (file, (form, save)) in files.iter().flat_map(|file| forms.iter().map(move |form| (file, form))) {
        let directory = clean();
        fs::write(directory.file(file), save(&directory.read(file))).unwrap();
        assert_clean_result(run(&directory), &format!("{file} as {form}"));
    }
}

fn windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    assert_forms_are_clean(
        &[&DATA_FILES[..], &[TEMPLATE_FILE, SCRIPT_FILE]].concat(),
        &[
            ("it is", |text| text.into()),
            ("UTF-8 with a BOM", |text| format!("\u{feff}{text}").into()),
            ("CRLF", |text| text.replace('\n', "\r\n").into()),
            ("mixed line ends", |text| text.replacen('\n', "\r\n", 1).into()),
            ("CR", |text| text.replace('\n', "\r").into()),
            ("PowerShell's UTF-16", |text| {
                windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect()
            }),
            ("big-endian UTF-16", |text| {
                windows(text).encode_utf16().flat_map(u16::to_be_bytes).collect()
            }),
            ("UTF-16 without a BOM", |text| {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }),
        ],
    );
}

#[test]
fn comments_and_empty_documents_change_nothing() {
    assert_forms_are_clean(
        &[&DATA_FILES[..], &[TEMPLATE_FILE]].concat(),
        &[
            ("commented", |text| {
                format!("# é: [\n{}# end", text.replacen(":\n", ": # why\n", 1)).into()
            }),
            ("empty documents", |text| {
                format!("---\n---\n# nothing\n---\n{text}---\n...\n").into()
            }),
            ("a directive", |text| format!("%YAML 1.1\n---\n{text}").into()),
            ("trailing spaces", |text| text.replace(":\n", ": \t\n").into()),
        ],
    );
}

/// As Python and PowerShell write it: ASCII only, with surrogate pairs.
fn ascii_json(text: &str) -> Vec<u8> {
    let escape = |unit: u16| {
        if unit < 128 {
            char::from(unit as u8).to_string()
        } else {
            format!("\\u{unit:04x}")
        }
    };
    yaml(text)
        .to_string()
        .encode_utf16()
        .map(escape)
        .collect::<String>()
        .into()
}

#[test]
fn json_is_read_like_yaml() {
    assert_forms_are_clean(
        &DATA_FILES,
        &[
            ("one line", |text| yaml(text).to_string().into()),
            ("indented with tabs", |text| {
                format!("{:#}", yaml(text)).replace("\n  ", "\n\t").into()
            }),
            ("escaped slashes", |text| {
                yaml(text).to_string().replace('/', "\\/").into()
            }),
            ("ASCII", ascii_json),
        ],
    );
}

#[test]
fn a_list_from_kubectl_get_is_opened() {
    let t = PLANE.test();
    t.apply(INPUT);
    let directory = clean();
    for format in ["yaml", "json"] {
        let mut kubectl = scalars::kubectl(&t, &directory);
        let list = Output::of(kubectl.args(["get", "widgets", "--show-managed-fields", "-o", format]))
            .success()
            .stdout;
        assert_eq!(yaml(&list)["kind"], "List");
        directory.write(INPUT_FILE, &list);
        assert_clean_result(run(&directory), format);
    }
    let listed: Form = ("a List", |text| {
        json!({"apiVersion": "v1", "kind": "List", "items": [yaml(text)]})
            .to_string()
            .into()
    });
    assert_forms_are_clean(&[RULE_FILE, CRD_FILE], &[listed]);
}

#[test]
fn anchors_and_merges_work_in_every_file() {
    let directory = clean();
    directory.edit(
        RULE_FILE,
        "  a:\n    apiVersion: v1\n    kind: ConfigMap",
        "  a:\n    <<: &map {apiVersion: v1, kind: ConfigMap}",
    );
    directory.edit(
        RULE_FILE,
        "  b:\n    apiVersion: v1\n    kind: ConfigMap",
        "  b:\n    <<: *map",
    );
    directory.edit(
        TEMPLATE_FILE,
        "data:\n  greeting: {{ params.greeting }}",
        "metadata: {annotations: &a {greeting: {{ params.greeting }} }}\ndata:\n  <<: *a",
    );
    directory.edit(
        CRD_FILE,
        "served: true\n      storage: true",
        "served: &on true\n      storage: *on",
    );
    directory.edit(VALUES_FILE, "greeting: grüß dich", "<<: [&a {greeting: grüß dich}, *a]");
    directory.edit(INPUT_FILE, "name: w", "name: &name w\n  labels: {app: *name}");
    assert_clean_result(run(&directory), "anchors");
}

#[test]
fn standard_input_is_read_like_a_file() {
    let directory = clean();
    let saved: Vec<u8> = windows(INPUT).encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(directory.file("piped"), saved).unwrap();
    directory.write(INPUT_FILE, "");
    let mut command = render(&directory);
    command
        .args(["-", "--values", VALUES_FILE])
        .stdin(fs::File::open(directory.file("piped")).unwrap());
    assert_clean_result(Output::of(&mut command), "standard input");
}

#[test]
fn paths_may_be_symlinked_nested_and_not_ascii() {
    let (real, linked) = (clean(), RulesDir::new(&[]));
    real.write(
        "rules/équipe 1/règle.YML",
        &real.read(RULE_FILE).replace("t.yaml.j2", "模板/t 1.yaml.j2"),
    );
    real.write("templates/模板/t 1.yaml.j2", TEMPLATE);
    real.remove(RULE_FILE);
    for litter in [
        "rules/.r.yaml.swp",
        "rules/r.yaml~",
        "rules/#r.yaml#",
        "rules/._r.yaml",
        "rules/README.md",
    ] {
        real.write(litter, "[");
    }
    symlink("..", real.file("rules/équipe 1/loop")).unwrap();
    fs::create_dir(linked.file("ünï cödé")).unwrap();
    for folder in ["rules", "templates", "crds"] {
        symlink(real.file(folder), linked.file("ünï cödé").join(folder)).unwrap();
    }
    let output = Output::of(
        render(&real)
            .args(["--values", VALUES_FILE, "--dir"])
            .arg(linked.file("ünï cödé")),
    );
    assert_clean_result(output, "symlinks");
}

#[test]
fn an_ambiguous_file_is_refused_with_its_line_and_the_cause() {
    let mut unclear = Vec::new();
    for (file, old, new, line, cause) in [
        (RULE_FILE, "    name: b", "\tname: b", 15, "tab"),
        (TEMPLATE_FILE, "  script:", "\tscript:", 6, "tab"),
        (CRD_FILE, "  scope:", "\tscope:", 7, "tab"),
        (VALUES_FILE, "  greeting", "\tgreeting", 2, "tab"),
        (INPUT_FILE, "  name", "\tname", 4, "tab"),
        (RULE_FILE, "  b:", "  a:", 12, "`a` is given twice"),
        (TEMPLATE_FILE, "script:", "greeting:", 6, "`greeting` is given twice"),
        (CRD_FILE, "scope:", "group:", 7, "`group` is given twice"),
        (
            VALUES_FILE,
            "dich",
            "dich\n  greeting: hi",
            3,
            "`greeting` is given twice",
        ),
        (INPUT_FILE, "spec:", "kind:", 5, "`kind` is given twice"),
        (RULE_FILE, "inline:", "Inline:", 16, "did you mean `inline`?"),
        (TEMPLATE_FILE, "spec.text", "spec.Text", 9, "did you mean `text`?"),
        (CRD_FILE, "versions:", "Versions:", 9, "did you mean `versions`?"),
        (CRD_FILE, "default:", "Default:", 14, "did you mean `default`?"),
        (VALUES_FILE, "greeting", "Greeting", 2, "did you mean `greeting`?"),
        (VALUES_FILE, "r:", "R:", 2, "did you mean `r`?"),
        (INPUT_FILE, "text:", "Text:", 6, "did you mean `text`?"),
        (INPUT_FILE, "spec:", "Spec:", 5, "did you mean `spec`?"),
        (INPUT_FILE, "apiVersion", "apiversion", 1, "no `apiVersion`"),
        (
            RULE_FILE,
            "    name: b",
            "\u{a0}\u{a0}\u{a0}\u{a0}name: b",
            15,
            "no-break space",
        ),
        (INPUT_FILE, "kind: ", "kind:\u{a0}", 2, "no-break space"),
        (TEMPLATE_FILE, "if spec", "if\u{a0}spec", 3, "no-break space"),
        (INPUT_FILE, "apiVersion", "```yaml\napiVersion", 1, "Markdown fence"),
        (INPUT_FILE, "  name", "\u{a0}\u{a0}name", 4, "no-break space"),
    ] {
        let directory = clean();
        directory.edit(file, old, new);
        let Output { code, stdout, stderr } = run(&directory);
        let is_clear = stderr.contains(&format!("{file}:{line}:")) && stderr.contains(cause);
        if code == 0 || !stdout.is_empty() || !is_clear {
            unclear.push(format!("{new:?} in {file}:\n{stderr}"));
        }
    }
    assert!(unclear.is_empty(), "{}", unclear.join("\n"));
}

#[test]
fn a_legacy_encoding_is_refused_with_its_line() {
    let directory = clean();
    fs::write(directory.file(VALUES_FILE), b"r:\n  greeting: gr\xfc\xdf dich\n").unwrap();
    assert_eq!(
        run(&directory).stderr,
        "error: values.yaml:2: not valid UTF-8 (save the file as UTF-8)\n"
    );
}
