//! `operule test`.

use super::*;

const APPLY: &str = "apply: examples/website/hello.yaml";
const FILE: &str = "tests/rules/website/rollout.yaml";

/// A rule that uses the clock, a parameter with no default, HTTP, and another namespace.
const LOAN_RULE: &str = r#"
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: loan}
parent: {apiVersion: example.com/v1, kind: Loan, schema: {spec: {note: string}, status: {stock: integer}}}
params: {lasts: {description: How long.}}
inputs: {shop: {http: "http://{{ meta.name }}.invalid/stock"}}
children:
  key: {apiVersion: v1, kind: Secret, namespace: default, inline: "stringData: {word: opensesame}"}
  farewell: {apiVersion: batch/v1, kind: Job, cleanup: {timeout: 10m}, template: loan/job.yaml.j2}
status: {stock: "{{ inputs.shop.count }}"}
deleteWhen: reached(meta.creationTimestamp | add_duration(params.lasts))
"#;

const LOAN_SCENARIOS: &str = r#"
name: times are on the scenario's clock
params: {loan: {lasts: 1h}}
steps:
  - advance: 7d
  - apply: {apiVersion: example.com/v1, kind: Loan, metadata: {name: a, namespace: shop}}
    reply: {"http://a.invalid/stock": {count: 3}}
    expect: {Loan/a: {metadata: {creationTimestamp: "2030-01-08T00:00:00Z"}, status: {stock: 3}}}
  - {advance: 59m, writes: none}
  - {advance: 1m, present: [Job/a, Secret/default/a]}
  - {advance: 9m, writes: none}
  - {advance: 1m, absent: [Loan/a, Job/a, Secret/a]}
---
name: this one leaves much behind
params: {loan: {lasts: 1h}}
steps:
  - apply: {apiVersion: example.com/v1, kind: Loan, metadata: {name: a, namespace: shop, finalizers: [example.com/hold]}}
    patch: {Namespace/default: {metadata: {labels: {touched: "true"}}}}
  - {restart: {loan: {lasts: 0s}}, present: Job/a}
---
name: and this one sees none of it
params: {loan: {lasts: 1h}}
steps:
  - apply: {apiVersion: example.com/v1, kind: Loan, metadata: {name: a, namespace: shop}}
    writes: [update Loan/a, create Secret/a, status Loan/a]
    expect: {Namespace/default: {metadata: {labels: {touched: null}}}, Loan/a: {status: {stock: null}}}
  - {delete: Namespace/shop, absent: [Loan/a, Secret/a, Namespace/shop]}
"#;

/// A rule that shows what the engine has recorded, and what its cache has of an input.
const LAMP_RULE: &str = r#"
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: lamp}
parent: {apiVersion: example.com/v1, kind: Lamp, schema: {spec: {dims: boolean}, status: {colour: string, ledger: string}}}
params: {far: {default: false}}
inputs:
  ledger: {apiVersion: v1, kind: ConfigMap, namespace: kube-system, name: operule-ledger}
  gadget: {apiVersion: test.example/v1, kind: Gadget, name: g}
patches:
  dim: {target: inputs.gadget, when: spec.dims, merge: {spec: {colour: grey}}}
children:
  note: {apiVersion: v1, kind: ConfigMap, when: params.far, namespace: kube-public, inline: "{}"}
status:
  colour: "{{ inputs.gadget.spec.colour | default('unknown') }}"
  ledger: "{{ inputs.ledger.data.lamp | default('absent') }}"
"#;

const ENGINE_SCENARIOS: &str = r#"
name: the engine keeps a ledger
steps:
  - apply: {apiVersion: example.com/v1, kind: Lamp, metadata: {name: a}, spec: {}}
    expect: {Lamp/a: {status: {ledger: {$contains: ConfigMap}}}}
---
name: a new engine gets the new parameters
steps:
  - apply: {apiVersion: example.com/v1, kind: Lamp, metadata: {name: a}, spec: {}}
  - {restart: {lamp: {far: true}}, present: ConfigMap/kube-public/a}
  - {restart: true, writes: none}
  - {restart: {lamp: {far: false}}, absent: ConfigMap/kube-public/a}
---
name: one parent's patch to an input wakes another that reads it
steps:
  - apply:
      - {apiVersion: test.example/v1, kind: Gadget, metadata: {name: g}, spec: {colour: blue}}
      - {apiVersion: example.com/v1, kind: Lamp, metadata: {name: a}, spec: {}}
      - {apiVersion: example.com/v1, kind: Lamp, metadata: {name: b}, spec: {}}
  - patch: {Lamp/a: {spec: {dims: true}}}
    expect: {Lamp/b: {status: {colour: grey}}}
---
name: the cache notices a new default, which comes with no event
steps:
  - apply:
      - {apiVersion: test.example/v1, kind: Gadget, metadata: {name: g}, spec: {}}
      - {apiVersion: example.com/v1, kind: Lamp, metadata: {name: a}, spec: {}}
    expect: {Lamp/a: {status: {colour: unknown}}}
  - apply: NEW_CRD
  - {advance: 1s, expect: {Lamp/a: {status: {colour: red}}}}
"#;

fn with_loans(scenarios: &str) -> RulesDir {
    let directory = starter();
    directory.write("rules/loan.yaml", LOAN_RULE);
    let job = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}";
    directory.write("templates/loan/job.yaml.j2", job);
    directory.write("tests/rules/loan/loans.yaml", scenarios);
    directory
}

/// Runs the starter's rule with a scenario of these steps in place of its own.
fn test_steps(directory: &RulesDir, steps: &str) -> Output {
    directory.write(FILE, &format!("name: a claim\nsteps: {steps}\n"));
    directory.run(&["test"])
}

#[test]
fn the_bundles_scenarios_pass_on_a_real_api_server() {
    assert_has(
        &operule(&["test", "--sandbox"]).success().stdout,
        &["ok    the spec cannot be changed", " 0 failed.\n"],
    );
}

#[test]
fn both_back_ends_keep_the_clock_the_replies_and_scenarios_apart() {
    let directory = with_loans(LOAN_SCENARIOS);
    directory.write("tests/rules/website/manual.yaml", &blocks("testing.md")[0].1);
    let in_memory = directory.run(&["test"]).success().stdout;
    assert_has(&in_memory, &["5 passed, 0 failed."]);
    assert_eq!(directory.run(&["test", "--sandbox"]).success().stdout, in_memory);
}

#[test]
fn rules_and_filters_choose_the_scenarios() {
    let directory = with_loans(LOAN_SCENARIOS);
    for (args, summary) in [
        (&["--rule", "loan"][..], "3 passed"),
        (&["rollout"], "1 passed"),
        (&["one"], "2 passed"),
    ] {
        assert_has(&directory.run(&[&["test"], args].concat()).success().stdout, &[summary]);
    }
    assert_eq!(directory.run(&["test", "nothing"]).code, 1);
    assert_eq!(directory.run(&["test", "--rule", "lone"]).code, 2);
}

#[test]
fn each_expectation_can_fail_and_says_where_and_why() {
    let directory = starter();
    for (step, message) in [
        (
            "expect: {Deployment/hello: {spec: {replicas: 5}}}",
            "-  replicas: 5\n    +  replicas: 2",
        ),
        ("present: Deployment/helo", "of its kind: Deployment/default/hello"),
        ("absent: Deployment/hello", "Deployment/hello exists"),
        ("same: Deployment/hello", "did not exist before"),
        ("delete: Deployment/hello, same: Deployment/hello", "was replaced"),
        ("advance: 1s, replaced: Deployment/hello", "is still the same object"),
        ("writes: none", "+- create Deployment/default/hello"),
        (
            "restart: true, writes: update Deployment/hello",
            "-- update Deployment/hello",
        ),
        ("children: {Website/hello: {web: ready}}", "is pending, not ready"),
        ("children: {Website/hello: {wob: ready}}", "did you mean `web`?"),
        ("problem: {Website/hello: broken}", "has no problem that says"),
        ("problem: {Deployment/hello: none}", "is no rule's parent"),
        (
            "patch: {Website/hello: {spec: {replicas: 1}}}, refused: replicas",
            "nothing was refused",
        ),
        (
            "patch: {Website/hello: {spec: {replicas: -1}}}, refused: image",
            "cannot write Website default/hello",
        ),
        (
            "patch: {Website/hello: {spec: {replicsa: 1}}}, writes: none",
            "this changes nothing",
        ),
        (
            "patch: {Deployment/hello: {spec: {replicsa: 1}}}, writes: none",
            "this changes nothing",
        ),
        (
            "patch: {Deployment/hello: {metadata: 3}}, writes: none",
            "cannot be changed",
        ),
        (
            "patch: {Website/hello: {metadata: {name: other}}}, writes: none",
            "cannot be changed",
        ),
        ("reply: {'http://a.invalid': {}}, writes: none", "no input ever asked"),
    ] {
        let output = test_steps(&directory, &format!("\n  - {APPLY}\n  - {{{step}}}"));
        assert_eq!(output.code, 1, "{step}");
        assert_has(
            &output.stdout,
            &["FAIL  a claim", &format!("{FILE}:4:"), message, "0 passed, 1 failed."],
        );
    }
}

#[test]
fn a_scenario_that_is_miswritten_or_asserts_nothing_is_refused() {
    let directory = starter();
    for (step, message) in [
        ("advance: 1s", "this scenario expects nothing"),
        ("", "this step is empty"),
        ("expect: {}", "`expect` is empty"),
        ("absent: []", "`absent` is empty"),
        ("absent: ", "`absent` has no value"),
        ("expect: {Deployment/hello: {}}", "says nothing about Deployment/hello"),
        ("problem: {Website/hello: ''}", "says nothing about Website/hello"),
        ("expect: {Deployment/hello: {kind: {$contains: ''}}}", "asserts nothing"),
        ("absent: Deploymnet/hello", "did you mean `Deployment`?"),
        ("absent: hello", "neither Kind/name nor"),
        ("expcet: {}", "did you mean `expect`?"),
        ("writes: [none, create Deployment/hello]", "`none` is not a write"),
        ("children: {Website/hello: {web: fine}}", "`fine`"),
        ("advance: soon, writes: none", "expected a duration"),
        ("apply: examples/none.yaml, writes: none", "there is no object in"),
        ("apply: {kind: Website}, writes: none", "has no `apiVersion`"),
        (
            "apply: {apiVersion: example.com/v2, kind: Website, metadata: {name: a}}, writes: none",
            "v1 Website`?",
        ),
        ("restart: {website: {size: 1}}, writes: none", "names no parameter"),
        ("refused: anything", "this step sends nothing"),
    ] {
        let output = test_steps(&directory, &format!("[{{{APPLY}}}, {{{step}}}]"));
        assert_eq!((output.code, output.stdout.as_str()), (1, ""), "{step}");
        assert_has(&output.stderr, &[&format!("{FILE}:2:"), message]);
    }
    assert_has(
        &test_steps(&directory, "[{writes: none}]").stderr,
        &["the first step has no action"],
    );
}

#[test]
fn a_run_with_no_scenario_fails() {
    let directory = starter();
    directory.edit(FILE, "steps:", "sandboxOnly: true\nsteps:");
    let skipped = directory.run(&["test"]);
    directory.write(FILE, "# Later.\n");
    let empty = directory.run(&["test"]);
    directory.remove(FILE);
    let none = directory.run(&["test"]);
    assert_eq!([skipped.code, empty.code, none.code], [1; 3]);
    assert_has(
        &(skipped.stdout + &empty.stderr + &none.stderr),
        &["1 skipped", "holds no", "there is no scenario"],
    );
}

#[test]
fn a_rule_that_never_settles_fails_its_scenario() {
    let directory = starter();
    directory.edit(
        "rules/website.yaml",
        "children.web.status.availableReplicas | default(0)",
        "(status.available or 0) + 1",
    );
    for args in [&["test"][..], &["test", "--sandbox"]] {
        let output = directory.run(args);
        assert_eq!(output.code, 1);
        assert_has(&output.stdout, &["never settles", "status Website/default/hello"]);
    }
}

#[test]
fn the_sandbox_runs_the_engine_with_its_ledger_and_its_cache() {
    let gadget_crd = |fields: &str| {
        let mut crd = support::widgets::crd("Gadget", true);
        let spec = support::yaml(&format!("{{type: object, properties: {{{fields}}}}}"));
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = serde_json::json!({"spec": spec});
        crd
    };
    let scenarios = ENGINE_SCENARIOS.replace(
        "NEW_CRD",
        &gadget_crd("colour: {type: string, default: red}").to_string(),
    );
    let directory = RulesDir::new(&[
        ("rules/lamp.yaml", LAMP_RULE),
        ("crds/lamp.yaml", &gadget_crd("colour: {type: string}").to_string()),
        ("tests/rules/lamp/engine.yaml", &scenarios),
    ]);
    assert_has(
        &directory.run(&["test", "--sandbox"]).success().stdout,
        &["4 passed, 0 failed."],
    );
    assert_has(
        &directory.run(&["test", "ledger"]).stdout,
        &["FAIL  the engine keeps a ledger"],
    );
}

#[test]
fn junit_reports_each_scenario_as_text_and_without_secret_data() {
    let scenario = |name: &str, word: &str| {
        let apply = "apply: {apiVersion: example.com/v1, kind: Loan, metadata: {name: a}}";
        let expect = format!("expect: {{Secret/a: {{stringData: {{word: {word}}}}}}}");
        format!("---\nname: {name}\nparams: {{loan: {{lasts: 1h}}}}\nsteps: [{{{apply}, {expect}}}]\n")
    };
    let directory = with_loans(&(scenario("right", "opensesame") + &scenario(r#""<a> & \"b\"\e""#, "wrong")));
    let output = directory.run(&["test", "--junit", "report.xml"]);
    let report = directory.read("report.xml");
    assert_eq!(output.code, 1);
    assert_has(
        &report,
        &[
            r#"<testsuites tests="3" failures="1" skipped="0""#,
            r#"<testsuite name="tests/rules/loan/loans.yaml" tests="2" failures="1""#,
            "name=\"&lt;a&gt; &amp; &quot;b&quot;\u{fffd}\"",
            r#"<failure message="Secret/a is not as expected">tests/rules/loan/loans.yaml:8:"#,
            "hidden",
        ],
    );
    assert!(!(report + &output.stdout).contains("opensesame"));
}
