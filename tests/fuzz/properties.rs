//! What must hold for any input, beside the absence of panics, overflows and hangs.
//!
//! This is a module of the library, so that it can reach the parsers. Each file in `targets/` calls one of its
//! functions, and `cargo test` replays `seeds/` through them. Each says whether its input was accepted.
#![allow(missing_docs, clippy::unwrap_used, reason = "a panic is how a finding is reported")]

use std::sync::Arc;

use serde_json::json;

use crate::{
    diagnostic::{Colour, Diagnostic, Source},
    hooks::Hooks,
    object::{duration, quantity},
    rule,
    schema::{self, ShortSchema},
    template::{Library, Mode, STACK_BYTES, Scope, from_json},
    yaml,
};

/// Decodes `bytes` as a file is decoded, and tries them on a stack of the size that the operator has.
pub fn run(property: fn(&str) -> bool, bytes: &[u8]) -> bool {
    let Ok(text) = yaml::decode("f", bytes) else {
        return false;
    };
    let thread = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || property(&text));
    thread.unwrap().join().unwrap()
}

/// Showing an error slices its file, so that is tried too.
fn show(error: &Diagnostic) {
    assert!(!error.pretty(Colour::Off).is_empty());
    assert_ne!(error.to_json()["message"], "");
}

fn template_file(name: &str) -> Result<Arc<Source>, Diagnostic> {
    let text = match name {
        "a.yaml.j2" => "name: {{ meta.name }}\nlist: {{ spec.list | optional }}\n",
        "a.j2" => "{% macro dash(a, b) %}{{ a }}-{{ b }}{% endmacro %}echo {{ meta.name | shell_quote }}\n",
        _ => return Err(Diagnostic::new("no such template")),
    };
    Ok(Source::new(name, text))
}

/// What is read is written back the same.
pub fn yaml(text: &str) -> bool {
    let documents = match yaml::documents(&Source::new("f", text)) {
        Ok(documents) => documents,
        Err(error) => {
            show(&error);
            return false;
        }
    };
    for document in documents.into_iter().flat_map(yaml::Document::items) {
        assert!(document.place(&["spec", "0"]).position().0 >= 1);
        let written = yaml::to_string(&document.value);
        assert_eq!(yaml::from_str(&written).unwrap(), document.value);
    }
    true
}

/// In each mode. It is accepted if any renders.
pub fn template(text: &str) -> bool {
    let mut is_accepted = false;
    for mode in [Mode::Yaml, Mode::Text, Mode::Scalar, Mode::Url] {
        match render(text, mode) {
            Ok(()) => is_accepted = true,
            Err(error) => show(&error),
        }
    }
    is_accepted
}

fn render(text: &str, mode: Mode) -> Result<(), Diagnostic> {
    let mut library = Library::default();
    let id = library.add(text, Source::new("t", text).place(0..text.len()), mode, &template_file);
    if let Some(error) = library.errors.first() {
        // Only a fault of the text as written is reported as one of syntax; any other came from the rewriting.
        let is_from_rewriting = error.expression.is_some() && error.message.contains(": unexpected ");
        assert!(!is_from_rewriting, "{error}");
        return Err(error.clone());
    }
    let scope = Scope::new(Arc::new(library), Arc::default(), jiff::Timestamp::UNIX_EPOCH);
    scope.set("meta", from_json(json!({"name": "web", "labels": {"a": "b"}})));
    let list = json!([{"name": "a", "port": 80}, {"name": "é: {{ 7 }}", "port": 0.5}, {}]);
    scope.set(
        "spec",
        from_json(json!({"size": 2, "on": true, "none": null, "text": "no\n- x", "list": list})),
    );
    scope.json(id).map_err(crate::template::Error::into_diagnostic)?;
    Ok(())
}

pub fn rule(text: &str) -> bool {
    let Ok(documents) = yaml::documents(&Source::new("r", text)) else {
        return false;
    };
    let hooks = Hooks::default();
    let histories: Vec<_> = documents.iter().filter_map(rule::history_of).collect();
    let context = rule::Context {
        rules: &documents,
        histories: &histories,
        templates: &template_file,
        charts: &|_| Err(Diagnostic::new("there is no chart")),
        crds: &[],
        settings: &[],
        generators: &hooks,
    };
    for document in &documents {
        if let Err(errors) = rule::compile(document, &context, &mut Vec::new()) {
            assert!(!errors.is_empty());
            for error in errors.iter().take(5) {
                show(error);
            }
            return false;
        }
    }
    true
}

/// A short schema accepts its own defaults, its rules run without a panic, and templates see no old field.
pub fn schema(text: &str) -> bool {
    let Ok(value) = yaml::from_str(text) else { return false };
    let Ok(short) = serde_json::from_value::<ShortSchema>(value) else {
        return false;
    };
    let Ok(definition) = short.define("example.com/v1", "Worker") else {
        return false;
    };
    let root = &definition.crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let mut object = schema::sample(root);
    let before = schema::validate_structure(&object, root);
    schema::apply_defaults(&mut object, root);
    let after = schema::validate_structure(&object, root);
    assert!(after.len() <= before.len(), "{after:?}");
    schema::admit(&object, Some(&serde_json::json!({"spec": {}})), root);
    definition.history.update(&mut object);
    assert_eq!(definition.history.outdated_in(&object), []);
    true
}

/// A quantity reads back the same, and a duration is at most a century.
pub fn units(text: &str) -> bool {
    let text = text.strip_suffix('\n').unwrap_or(text);
    let quantity = quantity::parse(text);
    if let Some(value) = quantity {
        assert_eq!(quantity::parse(&value.to_string()), Some(value));
    }
    let duration = duration::parse(text);
    if let Ok(length) = duration {
        assert!(length.as_secs() <= 36_525 * 86_400);
    }
    quantity.is_some() || duration.is_ok()
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    /// A seed is refused if its name starts with `bad`, and accepted otherwise.
    fn replay(target: &str, property: fn(&str) -> bool) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fuzz/seeds")
            .join(target);
        let seeds: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
        assert!(!seeds.is_empty());
        for seed in seeds {
            let name = seed.file_name().into_string().unwrap();
            let is_accepted = super::run(property, &fs::read(seed.path()).unwrap());
            assert_eq!(is_accepted, !name.starts_with("bad"), "{target}/{name}");
        }
    }

    #[test]
    fn the_yaml_seeds_replay() {
        replay("yaml", super::yaml);
    }

    #[test]
    fn the_template_seeds_replay() {
        replay("template", super::template);
    }

    #[test]
    fn the_rule_seeds_replay() {
        replay("rule", super::rule);
    }

    #[test]
    fn the_schema_seeds_replay() {
        replay("schema", super::schema);
    }

    #[test]
    fn the_units_seeds_replay() {
        replay("units", super::units);
    }
}
