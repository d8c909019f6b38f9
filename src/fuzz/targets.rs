//! What is fuzzed, and what must hold beside the absence of panics, overflows and hangs.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, LazyLock},
};

use fastrand::Rng;
use serde_json::Value as Json;

use super::fuzz;
use crate::{
    diagnostic::{Diagnostic, Source},
    directory::files,
    hooks::Generators,
    object::{duration, quantity},
    rule,
    schema::{self, ShortSchema},
    template::{FILTER_NAMES, Library, Mode, Scope, from_json},
    testing::random_json,
    yaml,
};

static SHIPPED: LazyLock<BTreeMap<String, Arc<Source>>> = LazyLock::new(|| {
    let read = |folder| files::read_folder(Path::new(env!("CARGO_MANIFEST_DIR")), Path::new(folder), |_| true);
    let files = ["rules", "templates", "examples"].into_iter().flat_map(read);
    files.map(|(name, source)| (name, source.unwrap())).collect()
});

const YAML_WORDS: &str = "[ ] { } , : :· -· ?· &a· *a <<:· !!str· !!int· !!binary· !x· | |2- >+ ' \" \\u \\x # \n \n·· \
    ---\n ...\n %YAML·1.1\n ~ 0x 0o _ .inf -.nan 1e null yes";
const JINJA_WORDS: &str = "{{ }} {{- -}} {% %} {#· #} ( ) [ ] { } , : . ·~· ·+· ·*· ** // % - ·if· ·else· ·and· not· ·in· \
    ·is· ' x x.a omit none true loop range( namespace( [::-1] .items() .format( .split( {%·raw·%} {%·endraw·%} \
    {%·if·x·%} {%·elif·x·%} {%·endif·%} {%·for·a·in·x·%} {%·endfor·%} {%·set·s·%} {%·endset·%} {%·break·%} \\ue000";
const SCHEMA_WORDS: &str = "[] map[string] string integer number boolean object Queue core/v1.Container ·|· required=true \
    default= enum= minimum= maximum= pattern= immutable=true maxItems= minItems= minLength= \" ' { } [ ] , . \\ · \n··";
const SHORT_SCHEMA: &str = r#"shortNames: [wk]
types:
  Queue: {name: 'string | required=true pattern="^[a-z-]+$"', order: 'string | enum="a,b" default=a'}
spec:
  image: string | required=true immutable=true description="The image"
  replicas: integer | default=1 minimum=0 maximum=50
  queues: map[string]Queue | default={}
  args: '[]string | maxItems=20 default=["a"]'
  tls: {on: boolean | default=true, share: number | default=0.5}
  env: "[]core/v1.EnvVar"
status: {replicas: integer, selector: string}
columns: [{name: Image, path: spec.image, wide: true}]
scale: {spec: spec.replicas, status: status.replicas, selector: status.selector}
"#;

/// Spaces part the words, and `·` is a space within one.
fn words(list: &str) -> Vec<String> {
    list.split(' ').map(|word| word.replace('·', " ")).collect()
}

fn shipped(folder: &str) -> Vec<String> {
    SHIPPED.iter().filter(|(name, _)| name.starts_with(folder)).map(|(_, source)| source.text.clone()).collect()
}

fn template(name: &str) -> Result<Arc<Source>, Diagnostic> {
    SHIPPED.get(&format!("templates/{name}")).cloned().ok_or_else(|| Diagnostic::new("no such template"))
}

/// Showing an error slices its file, so that is tried too.
fn refused(error: &Diagnostic) -> bool {
    assert!(!error.pretty(false).is_empty() && error.to_json()["message"] != "");
    false
}

#[test]
fn yaml_is_refused_or_read_and_written_back_the_same() {
    let small = ["a: &a {x: [1, 0644]}\nb: {<<: *a, ? k : 'v'}\nc: |+\n  t\n".to_owned()];
    fuzz(600, [&shipped("rules"), &shipped("examples"), &small[..]].concat(), words(YAML_WORDS), |text, _| {
        let check = |document: yaml::Document| {
            assert_eq!(yaml::from_str(&yaml::to_string(&document.value)).unwrap(), document.value);
            assert!(document.place(&["spec", "0"]).position().0 >= 1);
        };
        yaml::documents(&Source::new("f", text))
            .map(|documents| documents.into_iter().flat_map(yaml::Document::items).for_each(check))
            .map_or_else(|error| refused(&error), |()| true)
    });
}

fn renders(text: &str, rng: &mut Rng) -> bool {
    static PARENTS: LazyLock<Vec<Json>> = LazyLock::new(|| {
        let examples = SHIPPED.iter().filter(|(name, _)| name.starts_with("examples") && files::is_data(name));
        examples.flat_map(|(_, source)| yaml::documents(source).unwrap()).map(|document| document.value).collect()
    });
    let mode = [Mode::Yaml, Mode::Yaml, Mode::Text, Mode::Scalar, Mode::Url][rng.usize(..5)];
    let mut library = Library::default();
    let id = library.add(text, Source::new("t", text).place(0..text.len()), mode, &template);
    if let Some(error) = library.errors.first() {
        // Only a fault of the text as written is reported in these words; any other came from the rewriting.
        assert!(!error.message.contains("unexpected") || error.message.starts_with("template syntax"), "{error}");
        return refused(error);
    }
    let (scope, parent) = (Scope::new(Arc::new(library), Arc::default(), Default::default()), rng.choice(&*PARENTS));
    for (name, field) in [("spec", "spec"), ("meta", "metadata")] {
        scope.set(name, from_json(parent.unwrap()[field].clone()));
    }
    scope.set("x", from_json(random_json(rng, 3)));
    scope.json(id).map_or_else(|error| refused(&error.into_diagnostic()), |_| true)
}

#[test]
fn templates_are_refused_or_rendered() {
    let files = [shipped("templates"), shipped("rules")].concat();
    let lines = files.iter().flat_map(|text| text.lines()).filter(|line| line.contains("{{")).map(str::to_owned);
    let filters = FILTER_NAMES.split_whitespace().map(|name| format!("|{name}"));
    fuzz(
        600,
        lines.chain(shipped("templates")).collect(),
        words(JINJA_WORDS).into_iter().chain(filters).collect(),
        renders,
    );
}

#[test]
fn filters_take_any_input_and_arguments() {
    let values =
        words("x omit x.a.b 2 -1.5 'é.b' '%5s{:5}' '$..*' '1h' '2030-01-01T00:00:00Z' [2,'a',x] {'a':[x]} range(3)");
    let methods = "format split join replace count find strip splitlines startswith title get items";
    let calls = FILTER_NAMES.split_whitespace().map(|name| format!("|{name}"));
    let mut corpus = Vec::new();
    for call in calls.chain(methods.split(' ').map(|name| format!(".{name}"))) {
        for (input, argument) in values.iter().flat_map(|input| values.iter().map(move |other| (input, other))) {
            let arguments = ["", argument, &format!("{argument}, 2"), &format!("{argument}, {input}")];
            corpus.extend(arguments.map(|arguments| format!("k: {{{{ ({input}){call}({arguments}) }}}} # a comment")));
        }
    }
    fuzz(600, corpus, values, renders);
}

#[test]
fn rules_are_refused_or_compiled() {
    let words = [YAML_WORDS, JINJA_WORDS, "after owner each when children inputs outcome item live"].map(words);
    fuzz(60, shipped("rules"), words.concat(), |text, _| {
        let generators = &Generators::default();
        let context = rule::Context { templates: &template, crds: &[], settings: &[], generators };
        let compiles = |document: &yaml::Document| {
            rule::compile(document, &context, &mut Vec::new())
                .map_or_else(|all| all.iter().take(5).any(refused), |_| true)
        };
        yaml::documents(&Source::new("r", text)).is_ok_and(|documents| documents.iter().all(compiles))
    });
}

#[test]
fn short_schemas_are_refused_or_give_defaults_that_they_accept() {
    fuzz(600, vec![SHORT_SCHEMA.to_owned()], words(SCHEMA_WORDS), |text, _| {
        let short = yaml::from_str(text).ok().and_then(|value| serde_json::from_value::<ShortSchema>(value).ok());
        let Some(Ok(crd)) = short.map(|short| short.crd("example.com/v1", "Worker")) else { return false };
        let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let mut object = schema::sample(root);
        let faults = schema::validate(&object, root).len();
        schema::apply_defaults(&mut object, root);
        assert!(schema::validate(&object, root).len() <= faults, "{:?}", schema::validate(&object, root));
        true
    });
}

#[test]
fn quantities_are_refused_or_finite_and_read_back_the_same() {
    fuzz(600, words("100m 1.5Gi 2k 1e3 -.5 +12E-2"), words("n u m k M G T P E Ki Ei e . + - 9"), |text, _| {
        quantity::parse(text).inspect(|value| assert_eq!(quantity::parse(&value.to_string()), Some(*value))).is_some()
    });
}

#[test]
fn durations_are_refused_or_at_most_a_century() {
    fuzz(600, words("0 250ms 1.5s 1h30m 2d 7µs"), words("ns us µs ms s m h d . - 9"), |text, _| {
        duration::parse(text).inspect(|length| assert!(length.as_secs() <= 36_525 * 86_400)).is_ok()
    });
}
