//! The hash of a render, which is stored on the child.
//!
//! The same render and policy give the same hash in every release: a new value would update every child, and could
//! restart its pods. So all that goes into it is spelt here and in [`canonical`], and pinned by tests.

use std::{borrow::Cow, fmt, ops::Deref};

use serde_json::{Value as Json, json};

use super::policy::{Policy, Update};
use crate::{
    hooks::recreate,
    object::{
        canonical, json,
        path::{self, JsonPath, Step},
    },
};

const HEX_DIGITS: usize = 24;

/// The hash of all that is kept up to date; under `recreate`, then a dot and the hash of what needs a new object.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RenderHash(String);

impl RenderHash {
    pub fn of(policy: &Policy, body: &Json) -> Self {
        let mut managed = Cow::Borrowed(body);
        if !policy.create_only.is_empty() {
            path::cut(&policy.create_only, managed.to_mut());
        }
        Self(match policy.update {
            Update::Apply => digest(&managed),
            Update::Never => digest(&matches(&policy.in_place, body)),
            Update::Recreate => {
                let changeable = json!([managed["metadata"], matches(&policy.in_place, body)]);
                let fixed = recreate::fixed_part(&managed, &[&policy.in_place]);
                format!("{}.{}", digest(&changeable), digest(&fixed))
            }
        })
    }

    /// Whether the `stored` hash agrees with this one on what needs a new object.
    pub fn has_fixed_part_of(&self, stored: &str) -> bool {
        self.0.split('.').nth(1) == stored.split('.').nth(1)
    }
}

impl Deref for RenderHash {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RenderHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn digest(value: &Json) -> String {
    let mut digest = json::sha256(canonical::text(value).as_bytes());
    digest.truncate(HEX_DIGITS);
    digest
}

/// A list of `[place, value]`, one for each match, ordered by key and index.
fn matches(paths: &[JsonPath], body: &Json) -> Json {
    let locations = path::locate(paths, body);
    locations
        .iter()
        .map(|location| json!([place(location), path::get(body, location)]))
        .collect()
}

/// Such as `spec.ports[0].name`.
fn place(location: &[Step]) -> String {
    let mut place = String::new();
    for step in location {
        match step {
            Step::Key(key) => place.push_str(&format!(".{key}")),
            Step::Item { index, .. } => place.push_str(&format!("[{index}]")),
        }
    }
    place.trim_start_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those that release 0.1 stored for this body.
    #[test]
    fn the_hash_under_each_policy_is_pinned() {
        let body = json!({
            "apiVersion": "test.example/v1", "kind": "Widget",
            "metadata": {"name": "c", "namespace": "default", "labels": {"b": "1", "a": "2"}},
            "spec": {
                "size": 3, "ratio": 0.25, "tiny": 1.5e-7, "huge": 1.5e300, "text": "é\n\"\u{1}",
                "ports": [{"name": "b", "port": 2}, {"name": "a", "port": 1}], "Z": true,
            },
        });
        let hash = |update, in_place: &[&str]| {
            let in_place = in_place.iter().map(|path| JsonPath::parse(path).unwrap()).collect();
            let create_only = vec![JsonPath::parse("$.spec.size").unwrap()];
            RenderHash::of(
                &Policy {
                    update,
                    in_place,
                    create_only,
                    ..Policy::default()
                },
                &body,
            )
            .to_string()
        };
        let in_place = ["$.spec.ports[*].port", "$.spec.Z"];
        assert_eq!(hash(Update::Apply, &[]), "8bbb09bbaa2e79c3534b7534");
        assert_eq!(hash(Update::Never, &in_place), "019567dd65f43430e60665e7");
        assert_eq!(
            hash(Update::Recreate, &in_place),
            "53ade4fc96850eb2d8e74548.ee46d48575125d77357d275a"
        );
    }
}
