//! JSONPaths, and moving the parts that they match between two versions of an object.

use std::collections::HashSet;

use jsonpath_rust::{
    parser::{model::JpQuery, parse_json_path},
    query::js_path_process,
};
use serde_json::Value as Json;

use super::json;

#[derive(Debug, Clone)]
pub struct JsonPath(JpQuery);

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        // The parser recurses and backtracks on brackets.
        let is_modest = text.len() <= 1024 && text.matches(['(', '?']).count() <= 8;
        // Each union and descent multiplies the matches of the steps before it.
        let is_modest = is_modest && text.matches("..").count() <= 2 && text.matches(',').count() <= 12;
        let query = is_modest.then(|| parse_json_path(text).ok()).flatten();
        query.map(Self).ok_or_else(|| "not a JSONPath; write it like $.spec.replicas or $.data['a.b']".to_owned())
    }

    pub fn query<'a>(&self, root: &'a Json) -> Vec<&'a Json> {
        js_path_process(&self.0, root).unwrap_or_default().into_iter().map(|found| found.val).collect()
    }
}

/// One step into an object.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Key(String),
    /// A list item. Its `name`, where it has one, finds it again in a list of another order.
    Item {
        index: usize,
        name: Option<String>,
    },
}

impl Step {
    pub fn item(index: usize, item: &Json) -> Self {
        Self::Item { index, name: item["name"].as_str().map(str::to_owned) }
    }

    fn position(&self, list: &[Json]) -> Option<usize> {
        match self {
            Self::Key(_) => None,
            Self::Item { index, name: None } => Some(*index).filter(|index| *index < list.len()),
            Self::Item { index, name: Some(name) } => {
                let is_named = |at: &usize| list.get(*at).is_some_and(|item| item["name"] == **name);
                std::iter::once(*index).chain(0..list.len()).find(is_named)
            }
        }
    }

    fn get<'a>(&self, value: &'a Json) -> Option<&'a Json> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Item { .. } => value.get(self.position(json::items(value))?),
        }
    }

    fn get_mut<'a>(&self, value: &'a mut Json) -> Option<&'a mut Json> {
        match self {
            Self::Key(key) => value.get_mut(key),
            Self::Item { .. } => value.get_mut(self.position(json::items(value))?),
        }
    }
}

pub type Location = Vec<Step>;

/// Where `paths` match in `root`, in document order. A match inside another is left out.
pub fn locate(paths: &[JsonPath], root: &Json) -> Vec<Location> {
    fn walk(value: &Json, matched: &HashSet<*const Json>, here: &mut Location, found: &mut Vec<Location>) {
        if matched.contains(&std::ptr::from_ref(value)) {
            return found.push(here.clone());
        }
        let keys = json::entries(value).map(|(key, value)| (Step::Key(key.clone()), value));
        let items = json::items(value).iter().enumerate().map(|(index, item)| (Step::item(index, item), item));
        for (step, value) in keys.chain(items) {
            here.push(step);
            walk(value, matched, here, found);
            here.pop();
        }
    }
    let matched: HashSet<_> = paths.iter().flat_map(|path| path.query(root)).map(std::ptr::from_ref).collect();
    let mut found = Vec::new();
    if !matched.is_empty() {
        walk(root, &matched, &mut Vec::new(), &mut found);
    }
    found
}

/// As the API server writes it: `spec.containers[0].image`.
pub fn describe(location: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Key(key) => format!(".{key}"),
        Step::Item { index, .. } => format!("[{index}]"),
    };
    location.iter().map(step).collect::<String>().trim_start_matches('.').to_owned()
}

/// The location in `root` of a field as the API server names it.
pub fn find(root: &Json, field: &str) -> Option<Location> {
    let (mut value, mut location) = (root, Vec::new());
    for part in field.split(['.', '[']) {
        let step = match part.strip_suffix(']').and_then(|index| index.parse().ok()) {
            Some(index) => Step::item(index, value.get(index)?),
            None => Step::Key(part.to_owned()),
        };
        value = step.get(value)?;
        location.push(step);
    }
    Some(location)
}

/// As a JSON Pointer (RFC 6901).
pub fn pointer(location: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
        Step::Item { index, .. } => format!("/{index}"),
    };
    location.iter().map(step).collect()
}

pub fn get<'a>(root: &'a Json, location: &[Step]) -> Option<&'a Json> {
    location.iter().try_fold(root, |value, step| step.get(value))
}

/// Sets a value, making maps on the way. Below a list item that is not there, nothing is set.
fn set(root: &mut Json, location: &[Step], value: Json) {
    let Some((step, rest)) = location.split_first() else { return *root = value };
    let passes_a_list = rest.iter().rev().skip(1).any(|step| matches!(step, Step::Item { .. }));
    match (step.get_mut(root), step) {
        (Some(next), _) => set(next, rest, value),
        (None, Step::Key(key)) if !passes_a_list => set(json::slot(root, &[key]), rest, value),
        (None, Step::Item { .. }) if rest.is_empty() => {
            *root = json::items(root).iter().cloned().chain([value]).collect()
        }
        (None, _) => {}
    }
}

fn remove(root: &mut Json, location: &[Step]) {
    let Some((last, parents)) = location.split_last() else { return };
    match (parents.iter().try_fold(root, |value, step| step.get_mut(value)), last) {
        (Some(Json::Object(map)), Step::Key(key)) => drop(map.remove(key)),
        (Some(Json::Array(items)), _) => drop(last.position(items).map(|at| items.remove(at))),
        _ => {}
    }
}

/// Removes what `paths` match.
pub fn cut(paths: &[JsonPath], root: &mut Json) {
    locate(paths, root).iter().rev().for_each(|location| remove(root, location));
}

/// Makes `target` equal to `source` wherever `paths` match in either.
pub fn overlay(paths: &[JsonPath], source: &Json, target: &mut Json) {
    for location in locate(paths, target).iter().rev().filter(|location| get(source, location).is_none()) {
        remove(target, location);
    }
    for location in locate(paths, source) {
        if let Some(value) = get(source, &location) {
            set(target, &location, value.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(texts: &[&str]) -> Vec<JsonPath> {
        texts.iter().map(|text| JsonPath::parse(text).unwrap()).collect()
    }

    #[test]
    fn an_overlay_sets_adds_and_removes_only_what_matches() {
        let source =
            json!({"a": {"x.y": 2}, "c": [{"name": "q", "image": "2"}, {"name": "new", "image": "2"}], "d": 2});
        let mut target = json!({"b": 1, "c": [{"name": "p"}, {"name": "q", "image": "1"}], "d": 1});
        overlay(&paths(&["$.a['x.y']", "$.b", "$.c[*].image"]), &source, &mut target);
        assert_eq!(target, json!({"a": {"x.y": 2}, "c": [{"name": "p"}, {"name": "q", "image": "2"}], "d": 1}));
    }

    #[test]
    fn a_cut_removes_several_items_of_one_list() {
        let mut value = json!({"a": [1, 5, 2, 6]});
        cut(&paths(&["$.a[?@ > 4]"]), &mut value);
        assert_eq!(value, json!({"a": [1, 2]}));
    }

    #[test]
    fn kubectl_paths_get_a_hint() {
        assert!(JsonPath::parse(".spec.replicas").unwrap_err().contains("$.spec.replicas"));
    }
}
