//! Compares the fields that a scenario expects with an object.

use regex::Regex;
use serde_json::{Map, Value as Json};
use similar::TextDiff;

use crate::{object::json, yaml};

pub const HELP: &str = "the tests are $contains, $matches, $exactly and $not, and stand in a map of their own";

fn is_test(map: &Map<String, Json>) -> bool {
    map.keys().any(|key| key.starts_with('$'))
}

/// Refuses a test that is unknown, or that anything would pass.
pub fn check(expected: &Json) -> Result<(), String> {
    let Some(tests) = expected.as_object().filter(|map| is_test(map)) else {
        return json::entries(expected)
            .map(|(_, value)| value)
            .chain(json::items(expected))
            .try_for_each(check);
    };
    tests
        .iter()
        .try_for_each(|(name, argument)| match (name.as_str(), argument) {
            ("$contains" | "$matches", _) if json::is_empty(argument) || argument == "" => {
                Err(format!("`{name}` is empty, so it asserts nothing"))
            }
            ("$matches", Json::String(pattern)) => match Regex::new(pattern) {
                Ok(_) => Ok(()),
                Err(_) => Err(format!("`{pattern}` is not a regular expression")),
            },
            ("$matches", _) => Err("`$matches` takes a regular expression".to_owned()),
            ("$contains" | "$not", _) => check(argument),
            ("$exactly", _) => Ok(()),
            _ => Err(format!("`{name}` is not a test")),
        })
}

fn matches(expected: &Json, found: &Json) -> bool {
    project(expected, found) == *expected
}

fn passes(test: &str, argument: &Json, found: &Json) -> bool {
    let wanted = argument
        .as_array()
        .map_or(std::slice::from_ref(argument), Vec::as_slice);
    match (test, found) {
        ("$exactly", _) => argument == found,
        ("$not", _) => !matches(argument, found),
        ("$matches", Json::String(text)) => Regex::new(json::text(argument)).is_ok_and(|regex| regex.is_match(text)),
        ("$contains", Json::String(text)) => wanted
            .iter()
            .all(|part| json::scalar_text(part).is_some_and(|part| text.contains(&part))),
        ("$contains", Json::Array(list)) => wanted
            .iter()
            .all(|wanted| list.iter().any(|item| matches(wanted, item))),
        _ => false,
    }
}

/// The field that tells the items of a list apart, as in containers and conditions.
fn id_of(item: &Json) -> Option<&str> {
    item["name"].as_str().or(item["type"].as_str())
}

/// `expected`, with what was found in place of each part that does not match.
pub fn project(expected: &Json, found: &Json) -> Json {
    match (expected, found) {
        (Json::Object(tests), _) if is_test(tests) => {
            let passes_all = tests.iter().all(|(test, argument)| passes(test, argument, found));
            if passes_all { expected.clone() } else { found.clone() }
        }
        (Json::Object(fields), Json::Object(_) | Json::Null) if !fields.is_empty() => fields
            .iter()
            .map(|(name, value)| (name.clone(), project(value, &found[name])))
            .collect(),
        (Json::Object(fields), Json::Array(list))
            if !fields.is_empty() && list.iter().all(|item| id_of(item).is_some()) =>
        {
            let item = |id: &str| list.iter().rfind(|item| id_of(item) == Some(id)).unwrap_or(&Json::Null);
            fields
                .iter()
                .map(|(id, value)| (id.clone(), project(value, item(id))))
                .collect()
        }
        (Json::Array(wanted), Json::Array(list)) => {
            let item = |(at, item): (usize, &Json)| wanted.get(at).map_or(item.clone(), |wanted| project(wanted, item));
            list.iter().enumerate().map(item).collect()
        }
        // The API server drops empty lists from built-in kinds.
        (Json::Array(wanted), Json::Null) if wanted.is_empty() => expected.clone(),
        _ => found.clone(),
    }
}

pub fn diff(expected: &Json, found: &Json) -> String {
    let expected = yaml::to_string(expected);
    let found = yaml::to_string(found);
    TextDiff::from_lines(&expected, &found)
        .unified_diff()
        .context_radius(8)
        .header("expected", "found")
        .to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing;

    fn holds(expected: &str) -> bool {
        let found = "{a: 1, text: hello, none: {}, args: [x, z], env: [{name: A, value: '1'}, {name: B}]}";
        let expected = yaml::from_str(expected).unwrap();
        assert_eq!(check(&expected), Ok(()));
        matches(&expected, &yaml::from_str(found).unwrap())
    }

    #[test]
    fn maps_match_in_part_and_lists_in_whole() {
        for good in [
            "a: 1",
            "b: null",
            "b: {c: null}",
            "none: {}",
            "b: []",
            "env: [{value: '1'}, {name: B}]",
        ] {
            assert!(holds(good), "{good}");
        }
        for bad in [
            "a: '1'",
            "a: null",
            "b: {}",
            "env: {}",
            "a: {b: null}",
            "args: [x]",
            "args: [z, x]",
            "args: []",
        ] {
            assert!(!holds(bad), "{bad}");
        }
    }

    #[test]
    fn a_map_picks_the_items_of_a_list_by_name() {
        assert!(holds("env: {A: {value: '1'}, C: null}"));
        assert!(!holds("env: {B: null}") && !holds("env: {C: {value: '1'}}") && !holds("args: {x: null}"));
    }

    #[test]
    fn tests_look_into_text_and_lists() {
        for good in [
            "text: {$contains: [ell, lo], $matches: ^h}",
            "args: {$contains: z}",
            "a: {$not: null}",
        ] {
            assert!(holds(good), "{good}");
        }
        for bad in [
            "text: {$matches: ^e}",
            "b: {$contains: x}",
            "env: {$exactly: [{name: A}, {name: B}]}",
        ] {
            assert!(!holds(bad), "{bad}");
        }
    }

    #[test]
    fn a_test_that_is_unknown_or_empty_is_refused() {
        for bad in [
            "a: {$contain: x}",
            "a: [{$contains: []}]",
            "a: {$matches: '('}",
            "a: {$not: 1, b: 2}",
        ] {
            assert!(check(&yaml::from_str(bad).unwrap()).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(testing::config(300))]

        #[test]
        fn any_value_is_exactly_itself_and_not_otherwise(value in testing::json()) {
            let exactly = serde_json::json!({"$exactly": value});
            let otherwise = serde_json::json!({"$not": exactly});
            prop_assert!(matches(&exactly, &value));
            prop_assert!(!matches(&otherwise, &value));
        }
    }
}
