//! Whether a changed render really needs a new object, judged from the API server's dry runs.

use serde_json::Value as Json;

use crate::object::{
    json,
    path::{self, JsonPath},
};

/// The part of an object whose change means replacing it.
pub fn fixed_part(object: &Json, changeable: &[&[JsonPath]]) -> Json {
    let mut fixed = object.clone();
    changeable.iter().for_each(|paths| path::cut(paths, &mut fixed));
    for field in ["apiVersion", "metadata", "status"] {
        json::remove(&mut fixed, &[field]);
    }
    fixed
}

/// `applied` is the server's answer to a dry run of the new render, so defaults and webhooks are on both sides.
pub fn differs(live: &Json, applied: &Json, changeable: &[&[JsonPath]]) -> bool {
    fixed_part(live, changeable) != fixed_part(applied, changeable)
}

/// Whether a dry run of the replacement was refused only because the old object is still there.
pub fn is_blocked_by_predecessor(code: u16, message: &str, causes: &[&str]) -> bool {
    match code {
        409 => true,
        403 => message.contains("exceeded quota"),
        422 => !causes.is_empty() && causes.iter().all(|cause| cause.contains("already allocated")),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_fixed_part_counts() {
        let size = [JsonPath::parse("$.spec.size").unwrap()];
        let live = json!({"metadata": {"labels": {"a": "1"}}, "spec": {"size": 1, "image": "a"}, "status": {}});
        assert!(!differs(&live, &json!({"spec": {"size": 2, "image": "a"}}), &[&size]));
        assert!(differs(&live, &json!({"spec": {"size": 1, "image": "b"}}), &[&size]));
    }

    #[test]
    fn a_replacement_that_is_wrong_in_itself_is_not_excused() {
        assert!(is_blocked_by_predecessor(422, "", &["provided port is already allocated"]));
        assert!(!is_blocked_by_predecessor(422, "", &["provided port is already allocated", "Required value"]));
        assert!(!is_blocked_by_predecessor(403, "violates PodSecurity", &[]));
    }
}
