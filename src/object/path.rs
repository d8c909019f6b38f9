//! JSONPaths, and moving the parts that they match between two versions of an object.
//!
//! The matches are gathered into one tree, so each map and list is visited once, however many of its parts match.

use std::collections::{HashMap, HashSet};

use jsonpath_rust::{
    parser::{
        model::{JpQuery, Segment, Selector},
        parse_json_path,
    },
    query::js_path_process,
};
use serde_json::Value as Json;

use super::json;

#[derive(Debug, Clone)]
pub struct JsonPath {
    query: JpQuery,
    is_redirected: bool,
}

impl JsonPath {
    pub fn parse(text: &str) -> Result<Self, String> {
        let hint = || "not a JSONPath; write it like $.spec.replicas or $.data['a.b']".to_owned();
        // The parser recurses and backtracks on brackets.
        let is_too_long = text.len() > 1024 || text.matches(['(', '?']).count() > 8;
        // Each union and descent multiplies the matches of the steps before it.
        let is_too_wide = text.matches("..").count() > 2 || text.matches(',').count() > 12;
        if is_too_long || is_too_wide {
            return Err(hint());
        }
        let query = parse_json_path(text).map_err(|_| hint())?;
        Ok(Self {
            query,
            is_redirected: false,
        })
    }

    /// Makes a path into a Secret's `stringData` lead into `data`, where those keys are kept.
    pub fn redirect_string_data(&mut self) {
        let selectors = match self.query.segments.first_mut() {
            Some(Segment::Selector(selector)) => std::slice::from_mut(selector),
            Some(Segment::Selectors(selectors)) => selectors.as_mut_slice(),
            _ => return,
        };
        for selector in selectors {
            if let Selector::Name(name) = selector
                && name.trim_matches(['\'', '"']) == "stringData"
            {
                *name = "data".to_owned();
                self.is_redirected = true;
            }
        }
    }

    /// Whether it was written for `stringData`.
    pub fn is_redirected(&self) -> bool {
        self.is_redirected
    }

    pub fn query<'a>(&self, root: &'a Json) -> Vec<&'a Json> {
        js_path_process(&self.query, root)
            .unwrap_or_default()
            .into_iter()
            .map(|found| found.val)
            .collect()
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
        Self::Item {
            index,
            name: item["name"].as_str().map(str::to_owned),
        }
    }

    fn get<'a>(&self, value: &'a Json) -> Option<&'a Json> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Item { index, name: None } => value.get(index),
            Self::Item {
                index,
                name: Some(name),
            } => {
                let mut candidates = value.get(index).into_iter().chain(json::items(value));
                candidates.find(|item| item["name"] == **name)
            }
        }
    }
}

/// Finds many items of one list as [`Step::Item`] finds one.
struct ItemFinder {
    first_by_name: HashMap<String, usize>,
}

impl ItemFinder {
    fn new(list: &[Json]) -> Self {
        let mut finder = Self {
            first_by_name: HashMap::new(),
        };
        for (index, item) in list.iter().enumerate() {
            finder.note(index, item);
        }
        finder
    }

    fn note(&mut self, index: usize, item: &Json) {
        if let Some(name) = item["name"].as_str() {
            self.first_by_name.entry(name.to_owned()).or_insert(index);
        }
    }

    /// The position in `list` of `item`, which stands at `index` in another version of that list.
    fn position(&self, list: &[Json], index: usize, item: &Json) -> Option<usize> {
        let Some(name) = item["name"].as_str() else {
            return (index < list.len()).then_some(index);
        };
        if list.get(index).is_some_and(|there| there["name"] == name) {
            return Some(index);
        }
        self.first_by_name.get(name).copied()
    }
}

pub type Location = Vec<Step>;

/// The parts of a value that some paths match. A match inside another is left out.
enum Matches {
    Whole,
    /// Ordered by key.
    InMap(Vec<(String, Matches)>),
    /// Ordered by index.
    InList(Vec<(usize, Matches)>),
}

impl Matches {
    fn find(paths: &[JsonPath], root: &Json) -> Option<Self> {
        let matched: HashSet<_> = paths
            .iter()
            .flat_map(|path| path.query(root))
            .map(std::ptr::from_ref)
            .collect();
        if matched.is_empty() {
            return None;
        }
        Self::within(root, &matched)
    }

    fn within(value: &Json, matched: &HashSet<*const Json>) -> Option<Self> {
        if matched.contains(&std::ptr::from_ref(value)) {
            return Some(Self::Whole);
        }
        if let Json::Array(list) = value {
            let items = list.iter().enumerate();
            let found: Vec<_> = items
                .filter_map(|(index, item)| Some((index, Self::within(item, matched)?)))
                .collect();
            return (!found.is_empty()).then_some(Self::InList(found));
        }
        let mut found = Vec::new();
        for (key, value) in json::entries(value) {
            found.extend(Self::within(value, matched).map(|below| (key.clone(), below)));
        }
        found.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        (!found.is_empty()).then_some(Self::InMap(found))
    }

    fn add_locations(&self, value: &Json, here: &mut Location, found: &mut Vec<Location>) {
        match self {
            Self::Whole => found.push(here.clone()),
            Self::InMap(fields) => {
                for (key, below) in fields {
                    here.push(Step::Key(key.clone()));
                    below.add_locations(&value[key], here, found);
                    here.pop();
                }
            }
            Self::InList(items) => {
                for (index, below) in items {
                    here.push(Step::item(*index, &value[index]));
                    below.add_locations(&value[index], here, found);
                    here.pop();
                }
            }
        }
    }

    /// Removes from `target`, in which these were found, the matches that `source` does not have.
    fn remove_missing(&self, source: Option<&Json>, target: &mut Json) {
        match (self, target) {
            (Self::InMap(fields), Json::Object(map)) => {
                for (key, below) in fields {
                    let source = source.and_then(|source| source.get(key));
                    if source.is_none() && matches!(below, Self::Whole) {
                        map.remove(key);
                    } else if let Some(value) = map.get_mut(key) {
                        below.remove_missing(source, value);
                    }
                }
            }
            (Self::InList(items), Json::Array(list)) => {
                let sources = source.map_or(&[][..], json::items);
                let finder = ItemFinder::new(sources);
                let mut stays = vec![true; list.len()];
                for (index, below) in items {
                    let item = &mut list[*index];
                    let source = finder
                        .position(sources, *index, item)
                        .map(|position| &sources[position]);
                    stays[*index] = source.is_some() || !matches!(below, Self::Whole);
                    below.remove_missing(source, item);
                }
                let mut stays = stays.into_iter();
                list.retain(|_| stays.next().unwrap_or(true));
            }
            _ => {}
        }
    }

    /// Copies the matches from `source`, in which these were found. Maps and lists are made on the way, but below a list
    /// item that `target` lacks, nothing is set.
    fn copy(&self, source: &Json, target: &mut Json) {
        match self {
            Self::Whole => target.clone_from(source),
            Self::InMap(fields) => {
                for (key, below) in fields {
                    if let Some(value) = target.get_mut(key) {
                        below.copy(&source[key], value);
                        continue;
                    }
                    let mut made = Json::Null;
                    below.copy(&source[key], &mut made);
                    if !made.is_null() || matches!(below, Self::Whole) {
                        *json::slot(target, &[key]) = made;
                    }
                }
            }
            Self::InList(items) => {
                let mut finder = ItemFinder::new(json::items(target));
                for (index, below) in items {
                    let item = &source[index];
                    if let Some(position) = finder.position(json::items(target), *index, item) {
                        below.copy(item, &mut target[position]);
                    } else if matches!(below, Self::Whole) {
                        finder.note(json::items(target).len(), item);
                        match target {
                            Json::Array(list) => list.push(item.clone()),
                            _ => *target = vec![item.clone()].into(),
                        }
                    }
                }
            }
        }
    }
}

/// Where `paths` match in `root`, ordered by key and index. A match inside another is left out.
pub fn locate(paths: &[JsonPath], root: &Json) -> Vec<Location> {
    let mut found = Vec::new();
    if let Some(matches) = Matches::find(paths, root) {
        matches.add_locations(root, &mut Vec::new(), &mut found);
    }
    found
}

/// The location in `root` of a field as the API server names it.
pub fn find(root: &Json, field: &str) -> Option<Location> {
    let mut value = root;
    let mut location = Vec::new();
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

/// Removes what `paths` match.
pub fn cut(paths: &[JsonPath], root: &mut Json) {
    if let Some(matches) = Matches::find(paths, root) {
        matches.remove_missing(None, root);
    }
}

/// Makes `target` equal to `source` wherever `paths` match in either.
pub fn overlay(paths: &[JsonPath], source: &Json, target: &mut Json) {
    if let Some(matches) = Matches::find(paths, target) {
        matches.remove_missing(Some(source), target);
    }
    if let Some(matches) = Matches::find(paths, source) {
        matches.copy(source, target);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing;

    fn paths(texts: &[&str]) -> Vec<JsonPath> {
        texts.iter().map(|text| JsonPath::parse(text).unwrap()).collect()
    }

    #[test]
    fn an_overlay_sets_adds_and_removes_only_what_matches() {
        let source =
            json!({"a": {"x.y": 2}, "c": [{"name": "q", "image": "2"}, {"name": "new", "image": "2"}], "d": 2});
        let mut target = json!({"b": 1, "c": [{"name": "p"}, {"name": "q", "image": "1"}], "d": 1});
        overlay(&paths(&["$.a['x.y']", "$.b", "$.c[*].image"]), &source, &mut target);
        assert_eq!(
            target,
            json!({"a": {"x.y": 2}, "c": [{"name": "p"}, {"name": "q", "image": "2"}], "d": 1})
        );
    }

    #[test]
    fn a_cut_removes_several_items_of_one_list() {
        let mut value = json!({"a": [1, 5, 2, 6]});
        cut(&paths(&["$.a[?@ > 4]"]), &mut value);
        assert_eq!(value, json!({"a": [1, 2]}));
    }

    #[test]
    fn kubectl_paths_get_a_hint() {
        assert!(
            JsonPath::parse(".spec.replicas")
                .unwrap_err()
                .contains("$.spec.replicas")
        );
    }

    #[test]
    fn an_overlay_finds_items_by_name_and_makes_nothing_below_a_missing_one() {
        let source = json!({"c": [{"name": "b", "v": 2}, {"name": "new"}], "d": {"e": [{"name": "x", "v": 1}]}});
        let mut target = json!({"c": [{"name": "old"}, {"name": "b", "v": 1}]});
        overlay(&paths(&["$.c[*]", "$.d.e[*].v"]), &source, &mut target);
        assert_eq!(target, json!({"c": source["c"]}));
    }

    #[test]
    fn a_path_into_string_data_leads_into_data_however_it_is_spelt() {
        for text in [
            "$.stringData.a",
            "$['stringData']['a']",
            "$[\"stringData\"].*",
            "$['type','stringData'].a",
        ] {
            let mut path = JsonPath::parse(text).unwrap();
            path.redirect_string_data();
            assert_eq!(path.query(&json!({"data": {"a": 1}})), [&json!(1)], "{text}");
        }
    }

    proptest! {
        #![proptest_config(testing::config(300))]

        #[test]
        fn after_an_overlay_the_matches_are_the_sources(source in testing::json(), mut target in testing::json()) {
            let paths = paths(&["$.*"]);
            let source = json!({"inner": source});
            overlay(&paths, &source, &mut target);
            prop_assert_eq!(&target, &source);
            cut(&paths, &mut target);
            prop_assert_eq!(target, json!({}));
        }
    }
}
