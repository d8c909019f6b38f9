//! Objects as the API server wrote them. Most that a watch delivers are never looked into, so no tree is built of them
//! until a pass asks.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value as Json, value::RawValue};

use super::subscribers::qualified;
use crate::object::{Kind, json, marks::Seal};

/// An object's text, and the little that a cache needs to know of it.
#[derive(Deserialize)]
pub struct Encoded<'a> {
    #[serde(skip)]
    pub text: &'a str,
    #[serde(borrow, default)]
    pub metadata: Metadata<'a>,
    pub spec: Option<&'a RawValue>,
    pub status: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
    pub generation: Option<i64>,
    deletion_timestamp: Option<String>,
    finalizers: Option<Vec<String>>,
    labels: Option<&'a RawValue>,
    annotations: Option<&'a RawValue>,
    pub managed_fields: Option<Vec<&'a RawValue>>,
}

impl<'a> Encoded<'a> {
    pub fn new(text: &'a str) -> Option<Self> {
        Some(Self {
            text: text.trim(),
            ..json::parse(text)?
        })
    }
}

/// These agree with the methods of [`Object`](crate::object::Object) that have the same names.
impl Metadata<'_> {
    pub fn revision(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }

    pub fn version_id(&self) -> u64 {
        json::fingerprint(&(&*self.uid, &*self.resource_version))
    }

    pub fn is_being_orphaned(&self) -> bool {
        self.deletion_timestamp.is_some() && self.finalizers.iter().flatten().any(|name| name == "orphan")
    }

    pub fn awaits_finalizer(&self) -> bool {
        self.deletion_timestamp.is_some() && self.finalizers.iter().flatten().next().is_some()
    }

    pub fn labels(&self) -> HashMap<String, String> {
        self.labels.and_then(|map| json::parse(map.get())).unwrap_or_default()
    }

    pub fn qualified_name(&self) -> Arc<str> {
        qualified(&self.namespace, &self.name)
    }

    pub fn seal(&self, kind: &Kind) -> Option<Seal> {
        #[derive(Deserialize)]
        struct Annotations {
            #[serde(rename = "operule.dev/seal")]
            seal: String,
        }
        let annotations: Annotations = json::parse(self.annotations?.get())?;
        Seal::read(&annotations.seal, &kind.key(&self.namespace, &self.name))
    }

    /// Changes with what people edit, and not with status.
    pub fn edition(&self) -> u64 {
        let maps = [self.labels, self.annotations].map(|map| map.map(RawValue::get));
        json::fingerprint(&(&self.uid, self.generation, &self.deletion_timestamp, maps))
    }
}

/// An item of a list as an object of its own: those of built-in kinds do not say what they are. It then reads as it would in
/// an event.
pub fn with_kind<'a>(item: &'a str, kind: &Kind) -> Cow<'a, str> {
    let Some(fields) = item.strip_prefix('{') else {
        return item.into();
    };
    let has_fields = fields.trim_start().starts_with('"');
    let has_kind = fields.starts_with("\"apiVersion\"") || fields.starts_with("\"kind\"");
    if has_kind || !has_fields {
        return item.into();
    }
    let api_version = Json::from(kind.api_version.as_str());
    let kind = Json::from(kind.kind.as_str());
    format!(r#"{{"kind":{kind},"apiVersion":{api_version},{fields}"#).into()
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*, sample::select};
    use serde_json::json;

    use super::*;
    use crate::{object::Object, testing};

    proptest! {
        #![proptest_config(testing::config(300))]

        #[test]
        fn text_and_tree_say_the_same(
            word in testing::text(),
            spec in testing::json(),
            version in any::<u64>(),
            is_terminating in any::<bool>(),
            finalizer in option::of(select(vec!["orphan", "other"])),
        ) {
            let mut object = json!({"spec": spec, "metadata": {
                "name": word, "uid": word, "resourceVersion": version.to_string(), "labels": {"a": word},
                "deletionTimestamp": is_terminating.then_some("now"), "finalizers": finalizer.map(|name| [name]),
            }});
            let text = object.to_string();
            let text = with_kind(&text, &Kind::new("v1", "Pod"));
            json::merge_patch(&mut object, &json!({"apiVersion": "v1", "kind": "Pod"}));
            let encoded = Encoded::new(&text).unwrap();
            let meta = &encoded.metadata;
            let tree = Object::new(json::parse(encoded.text).unwrap());
            assert_eq!(*tree, serde_json::from_str::<Json>(&object.to_string()).unwrap());
            assert_eq!(
                (&*meta.name, meta.revision(), meta.version_id(), meta.is_being_orphaned(), &*meta.labels()["a"]),
                (tree.name(), tree.revision(), tree.version_id(), tree.is_being_orphaned(), tree.label("a").unwrap()),
            );
        }
    }
}
