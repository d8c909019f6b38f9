//! `init`, `schema` and `completions`.

use std::{collections::BTreeMap, fs, path::Path};

use super::*;

/// The text of each file under `root/folder`, by its path from `root`.
fn files(root: &Path, folder: &str) -> BTreeMap<String, String> {
    let paths = walkdir::WalkDir::new(root.join(folder))
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path());
    let name = |path: &Path| path.strip_prefix(root).unwrap().display().to_string();
    paths
        .filter(|path| path.is_file())
        .map(|path| (name(&path), fs::read_to_string(&path).unwrap()))
        .collect()
}

#[test]
fn the_starter_is_clean_and_points_editors_to_the_schemas() {
    let directory = starter();
    assert_has(
        &directory.run(&["check"]).success().stdout,
        &["1 rule loaded: 0 errors, 0 warnings"],
    );
    let pairs = [
        ("rules/website.yaml", &["schema"][..]),
        ("tests/rules/website/rollout.yaml", &["schema", "scenario"]),
    ];
    for (file, command) in pairs {
        let text = directory.read(file);
        let link = text
            .lines()
            .next()
            .unwrap()
            .strip_prefix("# yaml-language-server: $schema=")
            .unwrap();
        let linked = fs::read_to_string(directory.file(file).parent().unwrap().join(link)).unwrap();
        assert_eq!(linked, operule(command).success().stdout);
    }
}

#[test]
fn the_schemas_describe_every_field() {
    fn assert_described(schema: &serde_json::Value) -> usize {
        let fields = schema["properties"].as_object().into_iter().flatten();
        let below = [&schema["items"], &schema["additionalProperties"]]
            .into_iter()
            .filter(|below| below.is_object());
        let in_fields = fields.map(|(name, field)| {
            assert!(field["description"].is_string(), "`{name}` has no description");
            1 + assert_described(field)
        });
        in_fields.chain(below.map(assert_described)).sum()
    }
    assert!(assert_described(&operule(&["schema"]).json()) > 50);
    assert!(assert_described(&operule(&["schema", "scenario"]).json()) > 20);
}

#[test]
fn each_bundle_is_written_as_it_is_shipped_and_its_scenarios_pass_in_memory() {
    let bundles = fs::read_dir(repository().join("rules"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let bundles: Vec<String> = bundles
        .map(|path| path.file_stem().unwrap().display().to_string())
        .collect();
    assert!(bundles.len() >= 4);
    for bundle in bundles {
        let directory = RulesDir::new(&[]);
        directory
            .run(&["init", "--bundle", &bundle, "--dir", "new/folder"])
            .success();
        let folders = ["rules", "templates", "crds", "examples", "install", "tests/rules"];
        let parts = folders
            .iter()
            .flat_map(|folder| [format!("{folder}/{bundle}"), format!("{folder}/{bundle}.yaml")]);
        let shipped: BTreeMap<_, _> = parts.flat_map(|part| files(repository(), &part)).collect();
        assert_eq!(files(&directory.file("new/folder"), ""), shipped);
        directory.run(&["test", "--dir", "new/folder"]).success();
    }
}

#[test]
fn init_overwrites_nothing_and_then_writes_nothing() {
    let directory = starter();
    directory.write(".operule/rule.schema.json", "{}");
    directory.remove("examples/website/hello.yaml");
    assert_has(
        &directory.run(&["init"]).success().stdout,
        &["kept   rules/", "wrote  examples/"],
    );
    assert_eq!(directory.read(".operule/rule.schema.json"), "{}");

    directory.write("rules/website.yaml", "mine");
    directory.remove("examples/website/hello.yaml");
    std::os::unix::fs::symlink("elsewhere.yaml", directory.file("examples/website/hello.yaml")).unwrap();
    directory.remove("tests/rules/website/rollout.yaml");
    let before = files(&directory.file(""), "");
    let output = directory.run(&["init"]);
    assert_eq!((output.code, files(&directory.file(""), "")), (1, before));
    assert_has(&output.stderr, &["would overwrite", "rules/website.yaml", "hello.yaml"]);
}

#[test]
fn an_unknown_bundle_is_a_wrong_call_that_lists_the_known_ones() {
    let directory = RulesDir::new(&[]);
    let output = directory.run(&["init", "--bundle", "../rules"]);
    assert_eq!((output.code, files(&directory.file(""), "").len()), (2, 0));
    assert_has(&output.stderr, &["lemming", "virtualdc"]);
}

#[test]
fn bash_completes_commands_and_bundles() {
    let script = operule(&["completions", "bash"]).success().stdout;
    let complete = |words: &str, last: &str, before: &str| {
        let call = format!(
            "{script}\nCOMP_WORDS=({words} {last}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _operule operule {last} {before}; echo \"${{COMPREPLY[*]}}\""
        );
        let directory = RulesDir::new(&[("call.sh", &call)]);
        Output::of(std::process::Command::new("bash").arg(directory.file("call.sh")))
            .success()
            .stdout
    };
    assert_eq!(complete("operule", "ren", "operule"), "render\n");
    assert_eq!(complete("operule init --bundle", "lem", "--bundle"), "lemming\n");
    for shell in ["zsh", "fish"] {
        assert_has(&operule(&["completions", shell]).success().stdout, &["junit"]);
    }
}
