//! Tells an update of an object's status from any other change, without building a tree of the whole object.
//!
//! **Guarantee.** An update counts as one of status only if all else is the same, byte for byte, including who owns which
//! field. Whatever cannot be read counts as another change.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value as Json, json, value::RawValue};

use crate::{
    object::{Kind, Object, json, touched::Touched},
    plan::ready,
};

/// A map whose values are still text.
type Members<'a> = BTreeMap<&'a str, &'a RawValue>;

pub struct StatusUpdate<'a> {
    old: Members<'a>,
    new: Members<'a>,
    metadata: Members<'a>,
    pub touched: Touched,
}

fn members<'a>(map: &Members<'a>, name: &str) -> Option<Members<'a>> {
    json::parse(map.get(name)?.get())
}

/// The names whose values differ, or that only one has.
fn differences<'m>(old: &'m Members<'_>, new: &'m Members<'_>) -> impl Iterator<Item = &'m str> {
    let text = |map: &'m Members<'_>, name: &str| map.get(name).map(|value| value.get());
    let added = new.keys().filter(|name| !old.contains_key(*name));
    let changed = old.keys().filter(move |name| text(old, name) != text(new, name));
    changed.chain(added).copied()
}

/// The entries of `managedFields` that are not about the status.
fn owners<'a>(metadata: &Members<'a>) -> Option<Vec<&'a str>> {
    #[derive(Deserialize)]
    struct Entry<'a> {
        subresource: Option<&'a str>,
    }
    let entries: Vec<&RawValue> = json::parse(metadata.get("managedFields")?.get())?;
    let is_about_status = |text: &str| {
        text.contains("\"subresource\"")
            && json::parse(text).is_some_and(|it: Entry<'_>| it.subresource == Some("status"))
    };
    let texts = entries.into_iter().map(RawValue::get);
    Some(texts.filter(|text| !is_about_status(text)).collect())
}

impl<'a> StatusUpdate<'a> {
    pub fn between(old: &'a str, new: &'a str) -> Option<Self> {
        let old: Members<'a> = json::parse(old)?;
        let new: Members<'a> = json::parse(new)?;
        if differences(&old, &new).any(|name| name != "status" && name != "metadata") {
            return None;
        }
        let old_metadata = members(&old, "metadata")?;
        let metadata = members(&new, "metadata")?;
        for name in differences(&old_metadata, &metadata) {
            match name {
                "resourceVersion" => {}
                "managedFields" if owners(&old_metadata)? == owners(&metadata)? => {}
                _ => return None,
            }
        }
        let old_status = members(&old, "status")?;
        let status = members(&new, "status")?;
        let mut touched = Touched::NOTHING;
        touched.add_version();
        for name in differences(&old_status, &status) {
            touched.add_status_field(name);
        }
        Some(Self {
            touched,
            old,
            new,
            metadata,
        })
    }

    /// Whether the update may change what Operule itself makes of the object as a child.
    pub fn may_change_readiness(&self, kind: &Kind) -> bool {
        let part = |map: &Members<'_>, name: &str| -> Json {
            let value = map.get(name).and_then(|value| json::parse(value.get()));
            value.unwrap_or_default()
        };
        let mut spec = members(&self.new, "spec").unwrap_or_default();
        spec.retain(|name, _| ready::SPEC_FIELDS.contains(name));
        let spec: Json = spec.keys().map(|name| (*name, part(&spec, name))).collect();
        let metadata = json!({"name": part(&self.metadata, "name"), "generation": part(&self.metadata, "generation")});
        let [before, after] = [&self.old, &self.new].map(|version| {
            let mut object =
                json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec});
            object["status"] = part(version, "status");
            ready::all_verdicts(kind, &Object::new(object))
        });
        before != after
    }
}
