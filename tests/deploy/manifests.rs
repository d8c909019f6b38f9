//! What `operule manifests` prints and refuses.

use serde_json::{Value, json};

use super::{
    fixture::{ACCOUNT_RULE, PAGE, PLANE, notes},
    pods::{kubectl, list, text},
};
use crate::support::{Output, RulesDir, assert_has, name, operule, yaml_documents};

fn manifests(rules: &RulesDir, flags: &[&str]) -> Output {
    operule(
        &[
            &["manifests", "--image=example.com/operule:1", "--dir", rules.path()],
            flags,
        ]
        .concat(),
    )
}

fn objects(rules: &RulesDir, flags: &[&str]) -> Vec<Value> {
    yaml_documents(&manifests(rules, flags).success().stdout)
}

fn kinds(objects: &[Value]) -> String {
    Vec::from_iter(objects.iter().map(|object| text(&object["kind"]))).join(" ")
}

/// Each line is `NAMESPACE RESOURCE VERBS`, with `*` for a ClusterRole.
fn rights(objects: &[Value]) -> Vec<String> {
    let words = |value| Vec::from_iter(list(value).iter().map(text)).join(",");
    let roles = objects
        .iter()
        .filter(|object| object["metadata"]["labels"]["operule.dev/rule"].is_string());
    let rules = roles.flat_map(|role| {
        list(&role["rules"])
            .iter()
            .map(|rule| (&role["metadata"]["namespace"], rule))
    });
    rules
        .map(|(place, rule)| {
            format!(
                "{} {} {}",
                place.as_str().unwrap_or("*"),
                words(&rule["resources"]),
                words(&rule["verbs"])
            )
        })
        .collect()
}

const FAR_REACHING: &str = "\
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: far}
parent: {apiVersion: example.com/v1, kind: Policy}
params:
  pool: {default: pool}
inputs:
  nodes: {apiVersion: v1, kind: Node, selector: {a: b}}
  login: {apiVersion: v1, kind: Secret, name: login}
children:
  account: {apiVersion: v1, kind: ServiceAccount, namespace: '{{ params.pool }}', inline: '{}'}
  limits: {apiVersion: v1, kind: LimitRange, namespace: '{{ spec.to or params.pool }}', inline: '{}'}
patches:
  seen: {target: inputs.login, merge: {metadata: {labels: {seen: 'yes'}}}}
";

#[test]
fn the_output_is_stable_and_a_kustomize_resource() {
    let rules = notes();
    let printed = manifests(&rules, &[]).success();
    assert_eq!(
        (&printed.stdout, &*printed.stderr),
        (&manifests(&notes(), &[]).stdout, "")
    );
    let objects = yaml_documents(&printed.stdout);
    assert_eq!(
        kinds(&objects),
        "Namespace CustomResourceDefinition ServiceAccount Role RoleBinding ClusterRole ClusterRoleBinding ConfigMap \
         Deployment PodDisruptionBudget Service"
    );
    rules.write("operule.yaml", &printed.stdout);
    rules.write("kustomization.yaml", "resources: [operule.yaml]");
    let built = yaml_documents(&kubectl(&PLANE.test(), &["kustomize", rules.path()]).success().stdout);
    assert!(built.len() == objects.len() && objects.iter().all(|object| built.contains(object)));
}

#[test]
fn flags_leave_parts_out() {
    let rules = notes();
    rules.write(
        "install/note.yaml",
        "{apiVersion: v1, kind: LimitRange, metadata: {name: a, namespace: other}}",
    );
    let all = manifests(&rules, &[]).success();
    assert!(all.stdout.contains("kind: LimitRange") && all.stderr.contains("the namespace other must exist"));
    assert_eq!(
        kinds(&objects(
            &rules,
            &["--no-crds", "--no-install", "--no-namespace", "--watch-namespace=a"]
        )),
        "ServiceAccount Role RoleBinding Role RoleBinding ConfigMap Deployment PodDisruptionBudget Service"
    );
}

#[test]
fn a_namespace_that_holds_workloads_is_not_restricted() {
    for flags in [&["--namespace=default"][..], &["--namespace=a", "--watch-namespace=a"]] {
        assert_eq!(objects(&notes(), flags)[0]["metadata"]["labels"], Value::Null);
    }
}

#[test]
fn the_pod_leaves_its_user_to_the_image_or_the_cluster() {
    let printed = manifests(&notes(), &[]).success().stdout;
    assert!(printed.contains("runAsNonRoot: true"));
    for field in ["runAsUser", "runAsGroup", "fsGroup"] {
        assert!(!printed.contains(field), "{field}");
    }
}

#[test]
fn a_fixed_object_of_a_printed_kind_gets_a_note_or_is_left_to_the_operator() {
    let rules = notes();
    let mut fixed = super::fixture::note("first", "$(a) ${b}");
    fixed["metadata"]["namespace"] = "default".into();
    rules.write("install/note.yaml", &fixed.to_string());
    let printed = manifests(&rules, &[]).success();
    assert!(printed.stderr.contains("operule.dev/create: if-missing"));
    assert!(kinds(&yaml_documents(&printed.stdout)).ends_with(" Note"));

    fixed["metadata"]["annotations"] = json!({"operule.dev/create": "if-missing"});
    rules.write("install/note.yaml", &fixed.to_string());
    let objects = objects(&rules, &[]);
    assert!(!kinds(&objects).contains("Note"));
    let holder = objects.iter().find(|object| name(object) == "operule-install").unwrap();
    let held = yaml_documents(text(&holder["data"]["install.yaml"]));
    assert_eq!(held[0]["items"], json!([fixed]));
}

#[test]
fn a_fixed_object_that_the_operator_could_not_create_is_refused() {
    for (kind, namespace, value, complaint) in [
        ("ConfigMap", "a", "always", "the only value"),
        ("ConfigMap", "", "if-missing", "metadata.namespace"),
        ("Secret", "a", "if-missing", "in a ConfigMap"),
    ] {
        let rules = notes();
        let metadata = json!({"name": "a", "namespace": namespace, "annotations": {"operule.dev/create": value}});
        let fixed = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        rules.write("install/note.yaml", &fixed.to_string());
        let refused = manifests(&rules, &[]);
        assert_eq!((refused.code, &*refused.stdout), (1, ""));
        assert_has(&refused.stderr, &["install/note.yaml:1", complaint]);
    }
}

#[test]
fn rights_follow_what_the_rule_does() {
    let rules = RulesDir::new(&[("rules/far.yaml", FAR_REACHING)]);
    assert!(manifests(&rules, &[]).stderr.contains("the plural `policies`"));
    assert_eq!(
        rights(&objects(&rules, &[])),
        [
            "* events create,patch",
            "* limitranges create,delete,get,list,patch,watch",
            "* nodes get,list,watch",
            "* secrets get,list,patch,watch",
            "* serviceaccounts create,delete,get,list,patch,watch",
            "* policies get,list,patch,watch",
            "* policies/finalizers update",
        ]
    );
    assert_eq!(
        rights(&objects(&rules, &["--watch-namespace=team", "--set=far.pool=shared"])),
        [
            "* limitranges create,delete,get,list,patch,watch",
            "* nodes get,list,watch",
            "shared serviceaccounts create,delete,get,list,patch,watch",
            "team events create,patch",
            "team secrets get,list,patch,watch",
            "team policies get,list,patch,watch",
            "team policies/finalizers update",
        ]
    );
}

#[test]
fn only_the_chosen_rules_are_shipped_and_run() {
    let rules = notes();
    rules.write(
        "rules/two.yaml",
        &format!(
            "{ACCOUNT_RULE}---\n{}",
            ACCOUNT_RULE.replace("name: account", "name: twin")
        ),
    );
    let shipped = |rule| {
        let objects = objects(&rules, &["--rule", rule]);
        let named = |wanted| objects.iter().find(|object| name(object) == wanted).unwrap();
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        let last_argument = list(&deployment["spec"]["template"]["spec"]["containers"][0]["args"])
            .last()
            .cloned();
        json!([
            Vec::from_iter(named("operule-rules-0")["data"].as_object().unwrap().keys()),
            last_argument
        ])
    };
    let note_keys = [
        "0.part",
        "0.rules__note.yaml",
        "0.templates__note__page.yaml.j2",
        "values.yaml",
    ];
    assert_eq!(shipped("note"), json!([note_keys, "--name=operule"]));
    assert_eq!(
        shipped("twin"),
        json!([["0.part", "0.rules__two.yaml", "values.yaml"], "--rule=twin"])
    );
}

#[test]
fn a_directory_that_fails_check_is_refused() {
    for (file, content, complaint) in [
        ("rules/bad.yaml", "a: [", "rules/bad.yaml"),
        (PAGE, "date: {}", "date"),
        ("install/note.yaml", "kind: Namespace", "apiVersion"),
    ] {
        let rules = notes();
        rules.write(file, content);
        rules.write("examples/note/a.yaml", &super::fixture::note("a", "b").to_string());
        let refused = manifests(&rules, &[]);
        assert_eq!((refused.code, &*refused.stdout), (1, ""), "{file}");
        assert!(refused.stderr.contains(complaint), "{}", refused.stderr);
    }
}

#[test]
fn wrong_calls_print_nothing() {
    for flag in [
        "--name=Big",
        "--namespace=a.b",
        "--watch-namespace=",
        "--selector=a in b",
        "--rule=absent",
    ] {
        let refused = manifests(&notes(), &[flag]);
        assert_eq!((refused.code, &*refused.stdout), (2, ""), "{flag}");
    }
    let rules = RulesDir::new(&[(
        "rules/a.yaml",
        &ACCOUNT_RULE.replace("example.com/v1, kind: Note", "v1, kind: Node"),
    )]);
    rules.edit("rules/a.yaml", "inline", "namespace: a, inline");
    let refused = manifests(&rules, &["--watch-namespace=a"]);
    assert!(
        refused.code == 1 && refused.stderr.contains("would find none"),
        "{refused:?}"
    );
}

#[test]
fn the_commands_in_the_docs_are_accepted() {
    let page = std::fs::read_to_string(crate::support::repository().join("docs/deploying.md")).unwrap();
    let commands = page.lines().filter_map(|line| line.strip_prefix("operule manifests "));
    let run = |command: &str| {
        let words = command
            .split(['|', '>'])
            .next()
            .unwrap()
            .split_whitespace()
            .map(|word| word.trim_matches(['\'', '"']));
        operule(&Vec::from_iter(["manifests"].into_iter().chain(words)))
            .success()
            .stdout
    };
    let printed: Vec<String> = commands.map(run).collect();
    assert!(printed.len() > 2 && printed.iter().all(|manifests| manifests.contains("kind: Deployment")));
}
