//! How a bundle is run over its recordings, and where it departs from them.

use serde_json::Value;

pub struct Bundle {
    pub name: &'static str,
    /// For the recording of this name.
    pub setup: fn(&str) -> Setup,
    /// Undoes what a user changed in a parent after the original had made its children.
    pub as_created: fn(&mut Value),
    pub differences: &'static [Difference],
    /// The names of children that the API server refuses to both operators, so that both keep trying.
    pub refused: &'static [&'static str],
    /// JSON pointers to what follows from objects that the recordings leave out.
    pub unrecorded: &'static [&'static str],
}

/// How the original was run.
#[derive(Clone, Copy, PartialEq)]
pub struct Setup {
    /// Files in the bundle's upstream folder.
    pub crds: &'static [&'static str],
    pub flags: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// The recorded parents and children are there before the operator.
    Takeover,
    /// Only the parents are, as their users wrote them.
    Fresh,
}

pub const TAKEOVER: &[Phase] = &[Phase::Takeover];
pub const FRESH: &[Phase] = &[Phase::Fresh];
pub const ALWAYS: &[Phase] = &[Phase::Takeover, Phase::Fresh];

pub struct Difference {
    /// Words on the bundle's page.
    pub stated: &'static str,
    pub phases: &'static [Phase],
    /// The start of the names of the recordings that it is about.
    pub recordings: &'static str,
    pub change: Change,
}

pub enum Change {
    /// Turns each recorded object of this kind into what the bundle should give.
    Edit(&'static str, fn(&mut Value)),
    /// The same for all the objects of one recording together.
    EditAll(fn(&mut [Value])),
    /// The bundle makes this object, written `KIND NAMESPACE/NAME`, which the recording lacks.
    Makes(&'static str),
}

/// The list at `pointer`.
pub fn list<'a>(object: &'a mut Value, pointer: &str) -> &'a mut Vec<Value> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).unwrap()
}
