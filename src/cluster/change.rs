//! Tells an update of an object's status from any other change, with no second look at the text of the whole object.
//!
//! **Guarantee.** An update counts as one of status only if all else has the same fingerprint, including who owns which
//! field. Whatever cannot be read counts as another change.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hasher},
    ops::Range,
};

use serde_json::{Map, Value as Json, value::RawValue};

use super::encoded::Encoded;
use crate::{
    object::{Kind, Object, json, touched::Touched},
    plan::ready,
};

/// Marks an entry of `managedFields`. Within a string, its quotes would be escaped.
const ABOUT_STATUS: &str = r#""subresource":"status""#;

/// A map whose values are still text.
type Members<'a> = BTreeMap<&'a str, &'a RawValue>;

/// What is kept of one version of an object, to compare the next with.
pub struct Outline {
    /// Of all but the status, its managers and the version.
    fingerprint: u64,
    /// Within the object's text.
    status: Range<u32>,
}

/// Where `part` stands in `whole`, if it is a slice of that.
fn range_in(whole: &str, part: &str) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    let end = start + part.len();
    (end <= whole.len()).then_some(start..end)
}

impl Outline {
    /// `None` for an object without a status.
    pub fn of(object: &Encoded<'_>) -> Option<Self> {
        let Encoded { text, metadata, .. } = object;
        let status = range_in(text, object.status?.get())?;
        let mut gaps = vec![status.clone(), range_in(text, &metadata.resource_version)?];
        let mut hasher = DefaultHasher::new();
        let managers = metadata.managed_fields.as_deref().unwrap_or_default();
        if let (Some(first), Some(last)) = (managers.first(), managers.last()) {
            gaps.push(range_in(text, first.get())?.start..range_in(text, last.get())?.end);
        }
        for manager in managers.iter().filter(|entry| !entry.get().contains(ABOUT_STATUS)) {
            hasher.write(manager.get().as_bytes());
        }

        gaps.sort_unstable_by_key(|gap| gap.start);
        let mut from = 0;
        for gap in gaps {
            hasher.write(text.as_bytes().get(from..gap.start)?);
            from = gap.end;
        }
        hasher.write(text.as_bytes().get(from..)?);
        Some(Self {
            fingerprint: hasher.finish(),
            status: status.start.try_into().ok()?..status.end.try_into().ok()?,
        })
    }

    pub fn differs_only_in_status_from(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }

    /// `text` is what this outline was made of.
    pub fn status_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        text.get(self.status.start as usize..self.status.end as usize)
    }
}

/// An object that was the same before, but for its status.
pub struct StatusUpdate<'a> {
    pub old_status: &'a str,
    pub new: &'a Encoded<'a>,
}

impl StatusUpdate<'_> {
    pub fn touched(&self) -> Option<Touched> {
        let old: Members<'_> = json::parse(self.old_status)?;
        let new: Members<'_> = json::parse(self.new.status?.get())?;
        let mut touched = Touched::NOTHING;
        touched.add_version();
        for name in old.keys().chain(new.keys()) {
            if old.get(name).map(|value| value.get()) != new.get(name).map(|value| value.get()) {
                touched.add_status_field(name);
            }
        }
        Some(touched)
    }

    /// Whether the update may change what Operule itself makes of the object as a child. `judged` is what this call has left
    /// there for the update before, if anything.
    pub fn may_change_readiness(&self, kind: &Kind, judged: &mut Option<u64>) -> bool {
        let tree = |text: &str| json::parse::<Json>(text).unwrap_or_default();
        let Encoded { metadata, .. } = self.new;
        let spec: Option<Members<'_>> = self.new.spec.and_then(|spec| json::parse(spec.get()));
        let spec = spec.into_iter().flatten();
        let spec = spec.filter(|(name, _)| ready::SPEC_FIELDS.contains(name));
        let spec: Json = spec.map(|(name, value)| (name, tree(value.get()))).collect();
        let metadata = Json::from_iter([
            ("name", Json::from(&*metadata.name)),
            ("generation", metadata.generation.into()),
        ]);
        let verdicts = |status: &str| {
            let object = Map::from_iter([
                ("apiVersion".to_owned(), kind.api_version.as_str().into()),
                ("kind".to_owned(), kind.kind.as_str().into()),
                ("metadata".to_owned(), metadata.clone()),
                ("spec".to_owned(), spec.clone()),
                ("status".to_owned(), tree(status)),
            ]);
            json::fingerprint(&ready::all_verdicts(kind, &Object::new(object.into())))
        };
        let before = judged.unwrap_or_else(|| verdicts(self.old_status));
        let after = verdicts(self.new.status.map_or("", RawValue::get));
        *judged = Some(after);
        before != after
    }
}
