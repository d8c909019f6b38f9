use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::engine::revision::testing::{load, rule};

const RULE: &str = r#"when: spec.size > 10
params:
  tier: {default: small}
  zones: {default: [a]}
validate:
  - {test: spec.size < 100, message: too large}
children:
  key:
    apiVersion: v1
    kind: Secret
    inline: |
      stringData:
        user: admin
        tier: {{ params.tier }}
    keep: always
    generate:
      - hook: password
        length: 32
  web:
    apiVersion: apps/v1
    kind: Deployment
    template: web.yaml.j2
    createOnly:
      - $.spec.replicas
status:
  limit: 1000"#;

const TEMPLATE: &str = "{# The web server. #}
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: web
          args: [serve, --quiet]
          env:
            {% for zone in params.zones %}
            - {name: ZONE, value: {{ zone }} }
            {% endfor %}
            - name: MODE
              value: fast
          image: web:1.25
";

const CRD: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.test.example}
spec:
  group: test.example
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              properties:
                note: {type: string}
                size:
                  type: integer
                  default: 250
";

const VALUES: &str = "r:\n  zones:\n    - east\n    - west\n  tier: production\n";
const NAMES: [&str; 4] = ["rules/r.yaml", "templates/web.yaml.j2", "crds/r.yaml", "values.yaml"];

fn whole() -> [String; 4] {
    [rule("r", RULE), TEMPLATE.to_owned(), CRD.to_owned(), VALUES.to_owned()]
}

fn revision(texts: &[String; 4]) -> Option<Revision> {
    let files: Vec<(&str, &str)> = NAMES.into_iter().zip(texts.iter().map(String::as_str)).collect();
    load(&files).pop()
}

fn edited(old: &str, new: &str) -> [String; 4] {
    assert_eq!(whole().concat().matches(old).count(), 1, "{old}");
    whole().map(|text| text.replace(old, new))
}

fn loss_by(old: &str, new: &str) -> Option<String> {
    let new = revision(&edited(old, new)).unwrap_or_else(|| panic!("{new:?} for {old:?} does not load"));
    takes_away(&revision(&whole()).unwrap(), &new).map(|loss| loss.to_string())
}

/// Edits that only add, or change a value.
const HARMLESS: [(&str, &str); 13] = [
    ("size > 10", "size > 1"),
    ("user: admin", "user: root"),
    ("user: admin", "user: admin\n        host: db"),
    ("length: 32", "length: 3"),
    (
        "children:",
        "children:\n  more: {apiVersion: v1, kind: ConfigMap, inline: '{}'}",
    ),
    ("validate:", "validate:\n  - {test: spec.size, message: no size}"),
    ("replicas: 2", "replicas: {{ spec.size }}"),
    ("--quiet]", "--loud, --fast]"),
    ("{# The web server. #}\nspec:", "spec:\n  paused: true"),
    ("web:1.25", "web:1.2"),
    ("default: 250", "default: 25"),
    ("note: {type: string}", "note: {type: string, default: a}"),
    ("- west", "- north\n    - south"),
];

#[test]
fn adding_and_changing_values_takes_nothing_away() {
    for (old, new) in HARMLESS {
        assert_eq!(loss_by(old, new), None, "{new:?} for {old:?}");
    }
}

#[test]
fn what_is_taken_from_the_middle_of_a_file_is_named() {
    for (old, new, named) in [
        ("when: spec.size > 10\n", "", "`when` of the rule"),
        (
            "validate:\n  - {test: spec.size < 100, message: too large}\n",
            "",
            "`validate` of the rule",
        ),
        ("  key:", "  other:", "`children.key` of the rule"),
        (
            "        user: admin\n",
            "",
            "`children.key.inline.stringData.user` of the rule",
        ),
        (
            "user: admin",
            "user:",
            "`children.key.inline.stringData.user` of the rule",
        ),
        ("    keep: always\n", "", "`children.key.keep` of the rule"),
        (
            "        length: 32\n",
            "",
            "`children.key.generate.0.length` of the rule",
        ),
        (
            "$.spec.replicas",
            "$.spec.paused",
            "`children.web.createOnly` of the rule",
        ),
        ("  replicas: 2\n", "", "web.yaml.j2, at `spec.replicas`"),
        (
            "  replicas: 2\n",
            "  # replicas: 2\n",
            "web.yaml.j2, at `spec.replicas`",
        ),
        (", --quiet", "", "at `spec.template.spec.containers.args`"),
        (
            "            - name: MODE\n              value: fast\n",
            "",
            "at `spec.template.spec.containers.env`",
        ),
        (
            "                note: {type: string}\n",
            "",
            "properties.note` of the CRD widgets.test.example",
        ),
        (
            "default: 250",
            "minimum: 1",
            "size.default` of the CRD widgets.test.example",
        ),
        ("    - east\n", "", "the parameter `zones`"),
        ("  zones:\n    - east\n    - west\n", "", "the parameter `zones`"),
    ] {
        let loss = loss_by(old, new).unwrap_or_default();
        assert!(loss.ends_with(named), "{new:?} for {old:?}: {loss:?}");
    }
}

/// False if the cut files do not load, or load as what runs.
fn is_held(running: &Revision, mut texts: [String; 4], file: usize, length: usize) -> bool {
    texts[file].truncate(length);
    let Some(cut) = revision(&texts) else { return false };
    if cut.is_same(running) {
        return false;
    }
    assert!(
        takes_away(running, &cut).is_some(),
        "{} would run at once as:\n{}",
        NAMES[file],
        texts[file]
    );
    true
}

#[test]
fn a_cut_after_any_line_or_within_its_last_value_takes_something_away() {
    let running = revision(&whole()).unwrap();
    for (file, text) in whole().iter().enumerate() {
        let cuts = text.match_indices('\n').flat_map(|(end, _)| [end - 1, end + 1]);
        let held = cuts.filter(|length| is_held(&running, whole(), file, *length)).count();
        assert!(held > 2, "only {held} prefixes of {} load", NAMES[file]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_prefix_of_any_running_version_takes_something_away(
        edits in prop::sample::subsequence(HARMLESS.to_vec(), 0..6),
        last_line in "(#[a-z ]{0,5})?\n{0,2}",
        file in 0..NAMES.len(),
        cut_off in prop_oneof![1..10_usize, 1..600_usize],
    ) {
        let mut texts = whole();
        for (old, new) in edits {
            texts = texts.map(|text| text.replace(old, new));
        }
        texts[file] = format!("{} {last_line}", texts[file].trim_end());
        let running = revision(&texts).unwrap();
        let length = texts[file].len().saturating_sub(cut_off);
        is_held(&running, texts, file, length);
    }
}

#[test]
fn an_edited_file_that_is_cut_within_its_last_value_takes_something_away() {
    assert_eq!(
        loss_by("tier: production\n", "tier: stag").unwrap(),
        "the end of values.yaml"
    );
}
