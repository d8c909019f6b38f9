//! Runs the rules of a schema over an object, where and when the API server does.

use std::{collections::HashMap, sync::Arc};

use cel::{Value as Cel, objects::OptionalValue};
use serde_json::Value;

use super::{
    message_of, one_line,
    program::{self, Outcome},
    rules, text, types,
};
use crate::{
    object::json,
    schema::{
        finding::Finding,
        lists,
        node::{self, Type},
    },
};

/// The crate has no budget, so a rule that could take more steps than this is not run.
const MOST_STEPS: usize = 10_000_000;

#[derive(Debug, Default)]
pub struct Verdicts {
    pub broken: Vec<Finding>,
    pub unchecked: Vec<Finding>,
}

/// `old` is what `value` replaces, on an update.
pub fn run_rules(value: &Value, old: Option<&Value>, schema: &Value) -> Verdicts {
    let mut walk = Walk::default();
    walk.visit(value, old, schema);
    walk.verdicts
}

#[derive(Default)]
struct Walk {
    path: Vec<String>,
    /// The values here are as they were, although a list gives them no counterparts.
    is_unchanged: bool,
    verdicts: Verdicts,
}

impl Walk {
    fn visit(&mut self, value: &Value, old: Option<&Value>, schema: &Value) {
        if value.is_null() || !schema.is_object() {
            return;
        }
        let old = old.filter(|old| !old.is_null());
        let was_unchanged = self.is_unchanged;
        self.is_unchanged |= old == Some(value);
        for rule in rules(schema) {
            self.run(rule, value, old, schema);
        }
        for (key, inner) in json::entries(value) {
            if let Some(field) = node::field(schema, key) {
                self.visit_below(key.clone(), inner, old.map(|old| &old[key]), field);
            }
        }
        let old_items = lists::by_key(old.map_or(&[], json::items), schema);
        for (index, item) in json::items(value).iter().enumerate() {
            let old_item = lists::key_of(item, schema).and_then(|key| old_items.get(&key).copied());
            self.visit_below(index.to_string(), item, old_item, &schema["items"]);
        }
        self.is_unchanged = was_unchanged;
    }

    fn visit_below(&mut self, step: String, value: &Value, old: Option<&Value>, schema: &Value) {
        self.path.push(step);
        self.visit(value, old, schema);
        self.path.pop();
    }

    fn run(&mut self, rule: &Value, value: &Value, old: Option<&Value>, schema: &Value) {
        let source = json::text(&rule["rule"]);
        let is_due = match text::is_transition(source) {
            true if source == "self == oldSelf" && self.is_unchanged => false,
            true => old.is_some() || rule["optionalOldSelf"] == true,
            // The API server forgives a value that was already there.
            false => !self.is_unchanged,
        };
        if !is_due {
            return;
        }
        let finding = |message: String| Finding::new(&self.path, message);
        let name = rule["message"].as_str().map_or_else(|| one_line(source), str::to_owned);
        match outcome(rule, value, old, schema) {
            Outcome::Holds => {}
            Outcome::Broken => self.verdicts.broken.push(finding(message_of(rule))),
            Outcome::Failed(cause) => {
                let finding = finding(format!("the rule `{name}` fails: {cause}"));
                let help = "a rule must test first, as in `!has(self.a) || self.a > 0`";
                self.verdicts.broken.push(finding.help(help));
            }
            Outcome::Unknown(cause) => {
                let finding = finding(format!("the rule `{name}` was not checked: {cause}"));
                let help = "`operule test --sandbox` has a real API server check it";
                self.verdicts.unchecked.push(finding.help(help));
            }
        }
    }
}

fn outcome(rule: &Value, value: &Value, old: Option<&Value>, schema: &Value) -> Outcome {
    let Ok(expression) = program::parse(json::text(&rule["rule"])) else {
        return Outcome::Unknown("it cannot be read".to_owned());
    };
    let inspection = types::inspect(&expression, schema);
    if let Some(doubt) = inspection.doubt {
        return Outcome::Unknown(doubt.to_owned());
    }
    let sizes = [2, inspection.longest_literal, widest(value), old.map_or(0, widest)];
    let size = sizes.into_iter().max().unwrap_or_default();
    if inspection.loops > 1 && size.saturating_pow(inspection.loops) > MOST_STEPS {
        return Outcome::Unknown("it could take too long".to_owned());
    }
    let mut old = old.map(|old| to_cel(old, schema));
    if rule["optionalOldSelf"] == true {
        old = Some(optional(old));
    }
    program::run(&expression, to_cel(value, schema), old)
}

/// The size of the largest list or map.
fn widest(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(widest).fold(items.len(), usize::max),
        Value::Object(fields) => fields.values().map(widest).fold(fields.len(), usize::max),
        _ => 0,
    }
}

fn optional(value: Option<Cel>) -> Cel {
    Cel::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}

fn to_cel(value: &Value, schema: &Value) -> Cel {
    match value {
        Value::Null => Cel::Null,
        Value::Bool(value) => Cel::Bool(*value),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) if Type::of(schema) != Type::Number => Cel::Int(whole),
            _ => Cel::Float(number.as_f64().unwrap_or_default()),
        },
        Value::Array(items) => {
            let items: Vec<Cel> = items.iter().map(|item| to_cel(item, &schema["items"])).collect();
            items.into()
        }
        Value::Object(fields) => {
            let mut map: HashMap<String, Cel> = HashMap::new();
            for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                match schema["properties"]
                    .get(key)
                    .filter(|_| text::identifier(key).is_some())
                {
                    Some(field) => map.extend(text::spellings(key).map(|name| (name, to_cel(value, field)))),
                    None => _ = map.insert(key.clone(), to_cel(value, &schema["additionalProperties"])),
                }
            }
            map.into()
        }
    }
}
