//! Repairs a list item whose key someone has edited, such as the number of a named port.
//!
//! To an apply that item is another writer's, so ours is added beside it, and the server refuses the repeated name.

use serde_json::{Value as Json, json};

use crate::object::{Object, json, path};

/// A JSON patch that lays rendered items over their namesakes. `duplicates` are fields such as `spec.ports[1].name`.
pub fn restore_items<'a>(duplicates: impl Iterator<Item = &'a str>, body: &Json, live: &Object) -> Option<Json> {
    let mut operations: Vec<Json> = duplicates.filter_map(|field| restore_list(field, body, live)).flatten().collect();
    operations.first()?;
    operations.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()}));
    Some(operations.into())
}

fn restore_list(field: &str, body: &Json, live: &Json) -> Option<Vec<Json>> {
    let (item, name) = field.rsplit_once("].")?;
    let location = path::find(live, item.rsplit_once('[')?.0)?;
    let rendered = json::items(path::get(body, &location)?);
    let namesakes = |item: &Json| -> Vec<&Json> {
        rendered.iter().filter(|other| !item[name].is_null() && other[name] == item[name]).collect()
    };
    if rendered.iter().any(|item| namesakes(item).len() > 1) {
        // The render is wrong in itself.
        return None;
    }
    let restore = |(index, item): (usize, &Json)| {
        let mut restored = item.clone();
        json::merge_patch(&mut restored, namesakes(item).first()?);
        let path = format!("{}/{index}", path::pointer(&location));
        (restored != *item).then(|| json!({"op": "replace", "path": path, "value": restored}))
    };
    Some(json::items(path::get(live, &location)?).iter().enumerate().filter_map(restore).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(rendered: Json) -> Option<Json> {
        let ports = json!([{"name": "theirs", "port": 9}, {"name": "web", "port": 1, "nodePort": 30000}]);
        let live = Object::new(json!({"metadata": {"resourceVersion": "7"}, "spec": {"ports": ports}}));
        restore_items(["spec.ports[2].name"].into_iter(), &json!({"spec": {"ports": rendered}}), &live)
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
        assert_eq!(patch(json!([{"name": "web", "port": 80}, {"name": "web", "port": 81}])), None);
    }
}
