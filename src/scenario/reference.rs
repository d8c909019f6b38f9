//! How a scenario names an object.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::object::Key;

/// `Kind/name`, in whichever namespace, or `Kind/namespace/name`. The kind may be written `Kind.group`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Reference(String);

impl TryFrom<String> for Reference {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts: Vec<&str> = text.split('/').collect();
        if !(2..=3).contains(&parts.len()) || parts.contains(&"") {
            return Err(format!("`{text}` is neither Kind/name nor Kind/namespace/name"));
        }
        Ok(Self(text))
    }
}

impl Reference {
    pub fn to(key: &Key) -> Self {
        let parts = [&key.kind, &key.namespace, &key.name].map(String::as_str);
        Self(
            parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("/"),
        )
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As it is written, with any group.
    pub fn kind(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn is_of(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind || self.kind().split_once('.') == Some((kind, group))
    }

    pub fn matches(&self, key: &Key) -> bool {
        let parts: Vec<&str> = self.0.split('/').collect();
        let has_name = match parts[..] {
            [_, name] => name == key.name,
            [_, namespace, name] => namespace == key.namespace && name == key.name,
            _ => false,
        };
        has_name && self.is_of(&key.group, &key.kind)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl JsonSchema for Reference {
    fn schema_name() -> Cow<'static, str> {
        "Reference".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Kind;

    #[test]
    fn the_namespace_and_the_group_count_only_where_they_are_given() {
        let key = Kind::new("a.io/v1", "Job").key("ns", "x.y");
        let matches = |text: &str| {
            Reference::try_from(text.to_owned())
                .map(|reference| reference.matches(&key))
                .ok()
        };
        assert_eq!(["Job/x.y", "Job/ns/x.y", "Job.a.io/x.y"].map(matches), [Some(true); 3]);
        assert_eq!(
            ["Job/x", "Job/other/x.y", "Job.batch/x.y", "Job/ns"].map(matches),
            [Some(false); 4]
        );
        assert_eq!(["Job", "Job/", "/x", "Job/a/b/c"].map(matches), [None; 4]);
    }
}
