//! Turning the fields and named types of a short schema into OpenAPI.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{
    field::{Field, Fields},
    finding::{Finding, below},
    history::EACH,
    kubernetes, markers,
    node::PRESERVE_UNKNOWN,
    syntax::{self, Container},
};
use crate::diagnostic::{did_you_mean, nearest};

const PLAIN_TYPES: &[&str] = &["string", "integer", "float", "number", "boolean", "object"];

/// It is no [plain type](PLAIN_TYPES), as a schema may have a type of its own by this name.
const ANY: &str = "any";
/// In a map of fields, with the type `any`, it stands for all the fields that are not listed.
pub const OTHER_FIELDS: &str = "*";

/// What other languages call them.
const FOREIGN_TYPES: &[(&str, &str)] = &[
    ("int", "integer"),
    ("int32", "integer"),
    ("int64", "integer"),
    ("bool", "boolean"),
    ("str", "string"),
    ("double", "number"),
    ("array", "[]string"),
    ("list", "[]string"),
    ("map", "map[string]string"),
];

/// Types that use each other twice double at each step, so the bytes of all expansions are counted.
const EXPANSION_BUDGET: usize = 4 << 20;
const LONGEST_TYPE_CHAIN: usize = 32;

/// Builds fields. A method that gives `None` has recorded why, there or in a type that was built before.
pub(super) struct Builder<'a> {
    types: &'a BTreeMap<String, Fields>,
    built: BTreeMap<&'a str, Option<Field>>,
    /// The named types being built, outermost first.
    open: Vec<&'a str>,
    expanded_bytes: usize,
    pub findings: Vec<Finding>,
}

impl<'a> Builder<'a> {
    /// Builds every named type, so that an unused one is checked too.
    pub(super) fn new(types: &'a BTreeMap<String, Fields>) -> Self {
        let mut builder = Self {
            types,
            built: BTreeMap::new(),
            open: vec![],
            expanded_bytes: 0,
            findings: vec![],
        };
        for (name, fields) in types {
            let finding = |message| Finding::new(&["types", name], message);
            if PLAIN_TYPES.contains(&name.as_str()) {
                builder
                    .findings
                    .push(finding(format!("`{name}` is a built-in type")).help("choose another name"));
            } else if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-') {
                builder
                    .findings
                    .push(finding(format!("`{name}` cannot name a type")).help("use letters and digits"));
            }
            builder.named(name, fields);
        }
        builder
    }

    fn fail(&mut self, finding: Finding) -> Option<Field> {
        self.findings.push(finding);
        None
    }

    pub(super) fn field(&mut self, source: &Value, path: &[String]) -> Option<Field> {
        let help = match source {
            Value::String(text) => return self.text(text, path),
            Value::Object(fields) if !fields.is_empty() => return self.object(fields, path),
            Value::Object(_) => "write `object` for a map of anything",
            Value::Array(_) => {
                "write a list in quotes, as `\"[]string\"`; name a map of fields under `types` to list it"
            }
            Value::Null => "write a type such as `string`",
            Value::Bool(_) | Value::Number(_) => "a default follows the type, as in `integer | default=2`",
        };
        self.fail(Finding::new(path, "expected a type or a map of fields").help(help))
    }

    fn object(&mut self, fields: &Map<String, Value>, path: &[String]) -> Option<Field> {
        let mut properties = Map::new();
        let mut required = Vec::new();
        let mut holds_immutable = false;
        let mut notes = Vec::new();
        let mut has_mistakes = false;
        // A field with a mistake does not stop the others from being checked.
        let is_open = fields.get(OTHER_FIELDS).is_some_and(|other| other == ANY);
        for (name, source) in fields.iter().filter(|(name, _)| !is_open || *name != OTHER_FIELDS) {
            let Some(field) = self.field(source, &below(path, name)) else {
                has_mistakes = true;
                continue;
            };
            notes.extend(field.notes_under(name));
            if field.is_removed() {
                continue;
            }
            if field.required {
                required.push(name);
            }
            holds_immutable |= field.holds_immutable;
            properties.insert(name.clone(), field.schema);
        }
        if has_mistakes {
            return None;
        }
        let mut schema = json!({"type": "object"});
        if !required.is_empty() {
            schema["required"] = json!(required);
        } else if properties.values().any(|field| field.get("default").is_some()) {
            schema["default"] = json!({});
        }
        schema["properties"] = properties.into();
        if is_open {
            schema[PRESERVE_UNKNOWN] = true.into();
        }
        Some(Field {
            schema,
            required: !required.is_empty(),
            holds_immutable,
            notes,
        })
    }

    fn text(&mut self, text: &str, path: &[String]) -> Option<Field> {
        let parsed = match syntax::parse(text) {
            Ok(parsed) => parsed,
            Err(finding) => return self.fail(finding.at(path)),
        };
        let mut field = self.resolve(parsed.type_name, path)?;
        if !parsed.containers.is_empty()
            && let Some(finding) = check_containable(parsed.type_name, &field)
        {
            return self.fail(finding.at(path));
        }
        for container in parsed.containers.iter().rev() {
            let notes = field.notes_under(EACH);
            let schema = match container {
                Container::List => json!({"type": "array", "items": field.schema}),
                Container::Map => json!({"type": "object", "additionalProperties": field.schema}),
            };
            field = Field { notes, ..schema.into() };
        }
        let findings = markers::apply(&parsed.markers, &mut field, path);
        if findings.is_empty() {
            return Some(field);
        }
        self.findings
            .extend(findings.into_iter().map(|finding| finding.at(path)));
        None
    }

    fn resolve(&mut self, name: &str, path: &[String]) -> Option<Field> {
        let field = match (name, self.types.get_key_value(name)) {
            ("string" | "integer" | "number" | "boolean", _) => return Some(json!({"type": name}).into()),
            ("float", _) => return Some(json!({"type": "number"}).into()),
            ("object", _) => return Some(json!({"type": "object", PRESERVE_UNKNOWN: true}).into()),
            (ANY, None) => return Some(json!({PRESERVE_UNKNOWN: true}).into()),
            _ if self.expanded_bytes > EXPANSION_BUDGET => return None,
            (_, Some(_)) if self.open.contains(&name) => {
                let cycle: Vec<_> = self
                    .open
                    .iter()
                    .copied()
                    .skip_while(|open| *open != name)
                    .chain([name])
                    .collect();
                let finding = Finding::new(path, format!("type `{name}` contains itself: {}", cycle.join(" -> ")));
                return self.fail(finding.help("a CRD cannot be recursive; use `object` where it would repeat"));
            }
            (_, Some(_)) if self.open.len() >= LONGEST_TYPE_CHAIN => {
                return self.fail(Finding::new(
                    path,
                    format!("types nest more than {LONGEST_TYPE_CHAIN} deep"),
                ));
            }
            (_, Some((name, fields))) => self.named(name, fields)?,
            (_, None) => match kubernetes::embedded(name) {
                Some(schema) => schema.into(),
                None => return self.fail(self.unknown_type(name).at(path)),
            },
        };
        self.expanded_bytes += field.size();
        if self.expanded_bytes > EXPANSION_BUDGET {
            return self.fail(too_large().at(path));
        }
        Some(field)
    }

    fn named(&mut self, name: &'a str, fields: &Fields) -> Option<Field> {
        if let Some(built) = self.built.get(name) {
            return built.clone();
        }
        let path = ["types".to_owned(), name.to_owned()];
        self.open.push(name);
        let built = match self.field(&fields.0, &path) {
            Some(field) if is_too_deep(&field.schema) => self.fail(too_large().at(&path)),
            built => built,
        };
        self.open.pop();
        self.built.insert(name, built.clone());
        built
    }

    fn unknown_type(&self, name: &str) -> Finding {
        let finding = Finding::unplaced(format!("unknown type `{name}`"));
        match self.type_meant_by(name) {
            Some(meant) => finding.help(did_you_mean(meant)),
            None => finding.help(
                "use `string`, `integer`, `number`, `boolean`, `object`, a name under `types`, or a Kubernetes type \
                 such as `core/v1.EnvVar`",
            ),
        }
    }

    fn type_meant_by(&self, name: &str) -> Option<&str> {
        if let Some((_, ours)) = FOREIGN_TYPES.iter().find(|(foreign, _)| *foreign == name) {
            return Some(ours);
        }
        let own = PLAIN_TYPES.iter().copied().chain(self.types.keys().map(String::as_str));
        if let Some(meant) = nearest(name, own) {
            return Some(meant);
        }
        let without_group = |name: &str| name.rsplit('.').next().unwrap_or(name).to_lowercase();
        let kubernetes = kubernetes::type_names();
        let namesake = kubernetes
            .iter()
            .copied()
            .find(|known| without_group(known) == without_group(name));
        namesake.or_else(|| nearest(name, kubernetes))
    }
}

fn check_containable(type_name: &str, field: &Field) -> Option<Finding> {
    let (marker, help) = if field.holds_immutable {
        ("immutable=true", "mark the whole list or map immutable instead")
    } else if field.holds_renamed() {
        (
            "renamedFrom",
            "keep both fields in the items, and let the templates read both",
        )
    } else if field.is_removed() {
        ("removed=true", "mark the list or map itself")
    } else {
        return None;
    };
    let message = format!("`{type_name}` has `{marker}` in it, so it cannot be in a list or map");
    Some(Finding::unplaced(message).help(help))
}

pub(super) fn too_large() -> Finding {
    Finding::unplaced("the schema is too large or too deep for a CRD").help("use `object` for its largest parts")
}

/// JSON readers stop at 128 levels, and the CRD around the schema takes some.
pub(super) fn is_too_deep(schema: &Value) -> bool {
    fn exceeds(value: &Value, levels: usize) -> bool {
        let Some(levels) = levels.checked_sub(1) else {
            return true;
        };
        match value {
            Value::Array(items) => items.iter().any(|item| exceeds(item, levels)),
            Value::Object(fields) => fields.values().any(|field| exceeds(field, levels)),
            _ => false,
        }
    }
    exceeds(schema, 100)
}
