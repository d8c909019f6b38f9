//! Following a path of field names through a schema.

use serde_json::Value;

use super::{
    finding::Finding,
    node::{self, Level, Type},
};

/// Whether an object of this schema can have a field at `path`. The finding's path ends at the first step that cannot.
pub fn check_path(schema: &Value, path: &[&str]) -> Result<(), Finding> {
    schema_at(schema, path).map(|_| ())
}

/// The schema at `path`, or `None` where anything goes.
pub(super) fn schema_at<'a>(mut schema: &'a Value, path: &[&str]) -> Result<Option<&'a Value>, Finding> {
    for (depth, step) in path.iter().enumerate() {
        let kind = Type::of(schema);
        let level = if depth == 0 { Level::Root } else { Level::Nested };
        if kind == Type::List || node::is_undescribed_header(schema, step, level) {
            return Ok(None);
        }
        schema = match node::field(schema, step) {
            Some(field) => field,
            None if node::is_open(schema) => return Ok(None),
            None => {
                let holder = match &path[..depth] {
                    [] => "the object".to_owned(),
                    outer => format!("`{}`", outer.join(".")),
                };
                let message = match kind {
                    Type::Object => format!("{holder} has no field `{step}`"),
                    _ => format!("{holder} is {}, so it has no field `{step}`", kind.noun()),
                };
                return Err(Finding::unknown_field(
                    &path[..=depth],
                    message,
                    &node::field_names(schema),
                ));
            }
        };
    }
    Ok(Some(schema))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(path: &str) -> Result<(), String> {
        let tls = json!({"type": "object", "properties": {"selfSigned": {"type": "boolean"}}});
        let schema = json!({"type": "object", "properties": {"metadata": {"type": "object"}, "spec": {
            "type": "object", "properties": {
                "tls": tls,
                "hosts": {"type": "object", "additionalProperties": tls},
                "list": {"type": "array", "items": tls},
                "free": {"type": "object", node::PRESERVE_UNKNOWN: true},
            },
        }}});
        check_path(&schema, &path.split('.').collect::<Vec<_>>()).map_err(|finding| finding.to_string())
    }

    #[test]
    fn paths_that_can_exist_pass() {
        for path in [
            "spec.tls.selfSigned",
            "spec.hosts.a.selfSigned",
            "spec.list.x.y",
            "spec.free.x.y",
            "metadata.name",
        ] {
            assert_eq!(check(path), Ok(()), "{path}");
        }
    }

    #[test]
    fn the_first_impossible_step_is_named() {
        assert_eq!(
            check("spec.hosts.a.selfsigned.x").unwrap_err(),
            "spec.hosts.a.selfsigned: `spec.hosts.a` has no field `selfsigned` (did you mean `selfSigned`?)"
        );
        assert!(
            check("spec.tls.selfSigned.x")
                .unwrap_err()
                .contains("is a boolean, so it has no field `x`")
        );
    }
}
