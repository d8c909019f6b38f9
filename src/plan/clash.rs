//! Repairs a list item whose key someone has edited, such as the number of a named port.
//!
//! To an apply that item is another writer's, so ours is added beside it, and the server refuses the repeated name.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value as Json, json};

use super::decide::guarded_patch;
use crate::object::{Object, json, path};

/// How many lists one patch restores. A refusal can name any number; the rest wait for the next attempt.
const MOST_LISTS: usize = 100;

/// A JSON patch that lays rendered items over their namesakes. `duplicates` are fields such as `spec.ports[1].name`.
pub fn restore_items<'a>(duplicates: impl Iterator<Item = &'a str>, body: &Json, live: &Object) -> Option<Json> {
    let lists: BTreeSet<(&str, &str)> = duplicates.filter_map(list_and_field).collect();
    let mut operations = Vec::new();
    for (list, field) in lists.into_iter().take(MOST_LISTS) {
        operations.extend(restore_list(list, field, body, live).unwrap_or_default());
    }
    guarded_patch(operations, live)
}

/// Splits `spec.ports[1].name` into `spec.ports` and `name`.
fn list_and_field(duplicate: &str) -> Option<(&str, &str)> {
    let (item, field) = duplicate.rsplit_once("].")?;
    let (list, _) = item.rsplit_once('[')?;
    Some((list, field))
}

fn restore_list(list: &str, field: &str, body: &Json, live: &Json) -> Option<Vec<Json>> {
    let location = path::find(live, list)?;
    let mut rendered = HashMap::new();
    for item in json::items(path::get(body, &location)?) {
        let Some(name) = item.get(field) else { continue };
        if rendered.insert(name, item).is_some() {
            // The render is wrong in itself.
            return None;
        }
    }
    let pointer = path::pointer(&location);
    let mut operations = Vec::new();
    for (index, item) in json::items(path::get(live, &location)?).iter().enumerate() {
        let Some(namesake) = rendered.get(&item[field]) else {
            continue;
        };
        let mut restored = item.clone();
        json::merge_patch(&mut restored, namesake);
        if restored != *item {
            operations.push(json!({"op": "replace", "path": format!("{pointer}/{index}"), "value": restored}));
        }
    }
    Some(operations)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(rendered: Json) -> Option<Json> {
        let ports = json!([{"name": "theirs", "port": 9}, {"name": "web", "port": 1, "nodePort": 30000}]);
        let live = Object::new(json!({"metadata": {"resourceVersion": "7"}, "spec": {"ports": ports}}));
        restore_items(
            ["spec.ports[2].name"].into_iter(),
            &json!({"spec": {"ports": rendered}}),
            &live,
        )
    }

    #[test]
    fn only_the_namesake_is_restored_and_it_keeps_its_other_fields() {
        let wanted = json!([
            {"op": "replace", "path": "/spec/ports/1", "value": {"name": "web", "port": 80, "nodePort": 30000}},
            {"op": "replace", "path": "/metadata/resourceVersion", "value": "7"},
        ]);
        assert_eq!(patch(json!([{"name": "web", "port": 80}])), Some(wanted));
    }

    #[test]
    fn a_render_that_repeats_a_name_changes_nothing() {
        assert_eq!(
            patch(json!([{"name": "web", "port": 80}, {"name": "web", "port": 81}])),
            None
        );
    }
}
