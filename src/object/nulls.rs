//! The nulls that `keep_nulls` lets through to a child, where all others are dropped.
//!
//! On its way from the filter to the finished body, such a null is a mark: a text that is chosen anew by each process
//! and never leaves it, so no data can pass for one.

use std::sync::LazyLock;

use serde_json::Value as Json;

use super::json;

static MARK: LazyLock<String> = LazyLock::new(|| format!("null-{:032x}", fastrand::u128(..)));

pub fn mark() -> Json {
    MARK.as_str().into()
}

pub fn is_mark(value: &Json) -> bool {
    value.as_str() == Some(&MARK)
}

/// Marks every null, at any depth.
pub fn mark_all(value: &mut Json) {
    replace(value, &Json::is_null, &mark());
}

/// Makes a plain null of every mark.
pub fn unmark_all(value: &mut Json) {
    replace(value, &is_mark, &Json::Null);
}

/// Drops the null entries of maps, but for those that `keep_nulls` has marked, which become plain nulls.
pub fn keep_marked(value: &mut Json) {
    json::drop_nulls(value);
    unmark_all(value);
}

fn replace(value: &mut Json, is_meant: &impl Fn(&Json) -> bool, with: &Json) {
    match value {
        Json::Object(map) => {
            for entry in map.values_mut() {
                replace(entry, is_meant, with);
            }
        }
        Json::Array(items) => {
            for item in items {
                replace(item, is_meant, with);
            }
        }
        _ if is_meant(value) => value.clone_from(with),
        _ => {}
    }
}

/// Gives `target` the null entries of `body`, which merging that into it has taken for removals.
pub fn copy(body: &Json, target: &mut Json) {
    for (key, value) in json::entries(body) {
        if value.is_null() {
            *json::slot(target, &[key]) = Json::Null;
        } else if let Some(below) = target.get_mut(key) {
            copy(value, below);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing;

    proptest! {
        #![proptest_config(testing::config(300))]

        #[test]
        fn a_marked_value_comes_through_whole_and_any_other_loses_its_nulls(value in testing::json()) {
            let mut marked = value.clone();
            mark_all(&mut marked);
            keep_marked(&mut marked);
            prop_assert_eq!(&marked, &value);

            let mut dropped = value;
            json::drop_nulls(&mut dropped);
            keep_marked(&mut marked);
            prop_assert_eq!(marked, dropped);
        }
    }
}
