//! Label selectors.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value as Json;

use super::{Object, json};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub labels: BTreeMap<String, String>,
    expressions: Vec<Expression>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Expression {
    key: String,
    /// `None` asks only that the key exists.
    values: Option<BTreeSet<String>>,
    negated: bool,
}

impl Selector {
    /// From a LabelSelector or a plain map of labels.
    pub fn parse(value: &Json) -> Result<Self, String> {
        let map = value.as_object().ok_or("a selector must be a map")?;
        let is_field = |key: &String| key == "matchLabels" || key == "matchExpressions";
        if map.keys().any(is_field) && !map.keys().all(is_field) {
            return Err("labels beside `matchLabels` or `matchExpressions` belong inside `matchLabels`".into());
        }
        let labels = if map.keys().any(is_field) {
            &value["matchLabels"]
        } else {
            value
        };
        let expressions = &value["matchExpressions"];
        if !(labels.is_object() || labels.is_null()) || !(expressions.is_array() || expressions.is_null()) {
            return Err("`matchLabels` must be a map and `matchExpressions` a list".into());
        }
        let label = |(key, value): (&String, &Json)| Ok((label_key(key)?, label_value(value)?));
        Ok(Self {
            labels: json::entries(labels).map(label).collect::<Result<_, String>>()?,
            expressions: json::items(expressions)
                .iter()
                .map(Expression::parse)
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.labels.iter().all(|(key, value)| object.label(key) == Some(value))
            && self.expressions.iter().all(|expression| expression.matches(object))
    }

    /// The same as [`Selector::parse`], for one that the API server is to be given.
    pub fn parse_for_server(value: &Json) -> Result<Self, String> {
        let selector = Self::parse(value)?;
        let sets = || {
            selector
                .expressions
                .iter()
                .filter_map(|expression| expression.values.as_ref())
        };
        if sets().any(BTreeSet::is_empty) {
            return Err("`In` and `NotIn` need a list of `values`".into());
        }
        let mut values = selector.labels.values().chain(sets().flatten());
        if let Some(value) = values.find(|value| !is_label_value(value)) {
            return Err(format!("{value:?} is not a label's value"));
        }
        Ok(selector)
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.expressions.is_empty()
    }

    /// Selects all that any of `selectors` does, by asking only for what all of them ask for.
    pub fn covering<'a>(selectors: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut selectors = selectors.into_iter();
        let mut common = selectors.next().cloned().unwrap_or_default();
        for other in selectors {
            common.labels.retain(|key, value| other.labels.get(key) == Some(value));
            common
                .expressions
                .retain(|expression| other.expressions.contains(expression));
        }
        common
    }

    /// As the API server takes it, after the terms of `outer`, which is in that form already.
    pub fn text_within(&self, outer: &str) -> String {
        let mut terms = vec![outer.to_owned()];
        terms.extend(self.labels.iter().map(|(key, value)| format!("{key}={value}")));
        terms.extend(self.expressions.iter().map(Expression::text));
        terms.retain(|term| !term.is_empty());
        terms.join(",")
    }

    /// Labels that it matches, unless it contradicts itself.
    pub fn sample_labels(&self) -> BTreeMap<String, String> {
        let mut labels = self.labels.clone();
        for expression in self.expressions.iter().filter(|expression| !expression.negated) {
            let value = expression.values.iter().flatten().next();
            let value = value.map_or("sample", String::as_str).to_owned();
            labels.entry(expression.key.clone()).or_insert(value);
        }
        labels
    }

    /// The label keys that every match has.
    pub fn required_keys(&self) -> impl Iterator<Item = &str> {
        let tested = self
            .expressions
            .iter()
            .filter(|expression| !expression.negated)
            .map(|expression| &expression.key);
        self.labels.keys().chain(tested).map(String::as_str)
    }
}

impl Expression {
    fn parse(value: &Json) -> Result<Self, String> {
        let (has_values, negated) = match json::text(&value["operator"]) {
            "In" => (true, false),
            "NotIn" => (true, true),
            "Exists" => (false, false),
            "DoesNotExist" => (false, true),
            _ => return Err("a selector's operator is In, NotIn, Exists or DoesNotExist".into()),
        };
        let mut values = None;
        if has_values {
            let given = json::items(&value["values"]);
            values = Some(given.iter().map(label_value).collect::<Result<_, _>>()?);
        }
        let key = label_key(json::text(&value["key"]))?;
        Ok(Self { key, values, negated })
    }

    fn text(&self) -> String {
        let key = &self.key;
        let Some(values) = &self.values else {
            return if self.negated { format!("!{key}") } else { key.clone() };
        };
        let operator = if self.negated { "notin" } else { "in" };
        format!(
            "{key} {operator} ({})",
            Vec::from_iter(values.iter().cloned()).join(",")
        )
    }

    fn matches(&self, object: &Object) -> bool {
        let is_listed = |label: &str| self.values.as_ref().is_none_or(|values| values.contains(label));
        object.label(&self.key).is_some_and(is_listed) != self.negated
    }
}

/// Whether `text` may be a label's key or a finalizer's name.
pub fn is_qualified_name(text: &str) -> bool {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new("^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$").ok()
    });
    NAME.as_ref().is_some_and(|name| name.is_match(text))
}

/// Whether `text` may be a label's value.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (is_qualified_name(text) && !text.contains('/'))
}

fn label_key(key: &str) -> Result<String, String> {
    if !is_qualified_name(key) {
        return Err(format!("{key:?} is not a label key"));
    }
    Ok(key.to_owned())
}

fn label_value(value: &Json) -> Result<String, String> {
    json::scalar_text(value).ok_or_else(|| "a label's value must be text".to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn matches(selector: Json) -> bool {
        Selector::parse(&selector)
            .unwrap()
            .matches(&Object::new(json!({"metadata": {"labels": {"a": "1", "b": "x"}}})))
    }

    #[test]
    fn both_forms_select() {
        let test = |key, operator| json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["x"]}]});
        assert!(matches(json!({})) && matches(json!({"a": 1})) && matches(json!({"matchLabels": {"b": "x"}})));
        assert!(matches(test("b", "In")) && matches(test("c", "NotIn")) && matches(test("c", "DoesNotExist")));
        assert!(!matches(json!({"a": "2"})) && !matches(test("a", "In")) && !matches(test("c", "Exists")));
    }

    #[test]
    fn the_text_has_every_term_and_a_cover_only_the_shared_ones() {
        let tests = json!([
            {"key": "c", "operator": "In", "values": ["y", "x"]},
            {"key": "d", "operator": "NotIn", "values": ["x"]},
            {"key": "e", "operator": "Exists"},
            {"key": "f", "operator": "DoesNotExist"},
        ]);
        let one = Selector::parse(&json!({"matchLabels": {"a": "1", "b": ""}, "matchExpressions": tests})).unwrap();
        assert_eq!(one.text_within("z"), "z,a=1,b=,c in (x,y),d notin (x),e,!f");
        assert!(one.matches(&Object::new(json!({"metadata": {"labels": one.sample_labels()}}))));

        let other = json!({"matchLabels": {"a": "1", "b": "2"}, "matchExpressions": [tests[3]]});
        let other = Selector::parse(&other).unwrap();
        assert_eq!(Selector::covering([&one, &other]).text_within(""), "a=1,!f");
        assert!(Selector::covering([&one, &Selector::default()]).is_empty());
    }

    #[test]
    fn a_key_cannot_smuggle_selector_syntax() {
        assert!(Selector::parse(&json!({"a,b!=c": "1"})).is_err());
        assert!(Selector::parse(&json!({"matchLabels": {}, "a": "1"})).is_err());
    }
}
