//! One breaking change of a CRD: what it is, which objects it harms, and what to do instead.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    object::{Kind, crd::Version, json},
    schema::{
        history::{Path, steps},
        node::Type,
    },
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Breakage {
    /// The old version whose objects it is about.
    pub version: Kind,
    /// From the root of an object.
    pub path: Vec<Step>,
    pub kind: BreakageKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Field(String),
    /// Each item of a list.
    Items,
    /// Each value of a map.
    Values,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BreakageKind {
    /// The scope, the plural or the kind's name.
    Identity {
        what: &'static str,
        from: String,
        to: String,
    },
    Unserved,
    Dropped,
    Retyped {
        from: Type,
        to: Type,
    },
    /// It took fields of any name, and now keeps only these.
    Closed {
        kept: Vec<String>,
    },
    /// A renamed field's value is found in another way.
    Reread {
        was: Reading,
        is: Reading,
    },
    Required,
    /// It allows fewer values, in the way that the text says.
    Narrowed(String),
    /// A new CEL rule. `is_guarded` if it reads a field that is new too, and so may hold for every old object.
    NewRule {
        rule: String,
        is_guarded: bool,
    },
    /// A manifest that leaves it out stays valid, and means something else.
    NewDefault {
        from: Value,
        to: Value,
    },
}

/// How one field's value is found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// The first that is set wins.
    pub names: Vec<Path>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub default: Value,
}

impl Reading {
    fn value_in<'a>(&'a self, object: &'a Value) -> &'a Value {
        let mut values = self.names.iter().map(|name| json::at(object, &steps(name)));
        values.find(|value| !value.is_null()).unwrap_or(&self.default)
    }
}

impl Breakage {
    pub(super) fn of_version(version: Version<'_>, kind: BreakageKind) -> Self {
        Self {
            version: version.kind(),
            path: Vec::new(),
            kind,
        }
    }

    /// Whether it can lose what is stored, or put it out of reach. The others only refuse later writes.
    pub fn can_lose_data(&self) -> bool {
        use BreakageKind::*;
        matches!(
            self.kind,
            Identity { .. } | Unserved | Dropped | Retyped { .. } | Closed { .. } | Reread { .. }
        )
    }

    /// Whether it may be harmless, as far as the schemas alone can tell.
    pub fn is_doubtful(&self) -> bool {
        matches!(
            self.kind,
            BreakageKind::NewRule { is_guarded: true, .. } | BreakageKind::NewDefault { .. }
        )
    }

    /// Whether this object, of the old version, would lose something by it.
    pub fn loses_data_of(&self, object: &Value) -> bool {
        let mut values = values_at(object, &self.path).into_iter();
        match &self.kind {
            BreakageKind::Retyped { to, .. } => values.any(|value| !is_of_type(value, *to)),
            BreakageKind::Closed { kept } => values.flat_map(json::entries).any(|(name, _)| !kept.contains(name)),
            BreakageKind::Reread { was, is } => {
                let value = was.value_in(object);
                !value.is_null() && value != is.value_in(object)
            }
            _ => self.can_lose_data() && values.next().is_some(),
        }
    }

    /// What to do about it in a short schema, which has markers for that.
    pub fn remedy_in_short_schema(&self) -> String {
        let names: Option<Vec<&str>> = self.path.iter().map(Step::name).collect();
        match (&self.kind, names.as_deref()) {
            (BreakageKind::Unserved, _) => format!(
                "keep it under `alsoServes: [{}]` until `operule migrate` has run and no manifest uses it",
                self.version.version()
            ),
            (BreakageKind::Dropped, Some(["spec", path @ ..])) if !path.is_empty() => format!(
                "give its successor `renamedFrom={}`, or if it has none keep it with `removed=true`, until no object or manifest sets it",
                path.join(".")
            ),
            _ => self.remedy().to_owned(),
        }
    }

    /// What to do about it in any CRD.
    pub fn remedy(&self) -> &'static str {
        let is_in_status = self.path.first().and_then(Step::name) == Some("status");
        match self.kind {
            BreakageKind::Identity { .. } => "keep it, or define a second kind beside this one",
            BreakageKind::Unserved => "keep serving it until `operule migrate` has run and no manifest uses it",
            BreakageKind::Dropped if is_in_status => {
                "first stop writing it in the rule's `status`, which takes it off the objects; drop it in a later change"
            }
            BreakageKind::Dropped => "keep it until no object or manifest sets it",
            BreakageKind::Retyped { .. } => "keep its type, and add a field of another name for the new one",
            BreakageKind::Closed { .. } => "keep it open, or describe each field that is in use",
            BreakageKind::Reread { .. } => {
                "keep its `renamedFrom` and its default until every object and manifest sets it under the newest name alone"
            }
            BreakageKind::Required => "give it a default, or leave it optional",
            BreakageKind::Narrowed(_) | BreakageKind::NewRule { .. } => {
                "loosen the schema again, or first update your manifests and the parents that `operule diff` lists"
            }
            BreakageKind::NewDefault { .. } => "set the field in the manifests that must keep the old value",
        }
    }

    fn subject(&self) -> String {
        if self.path.is_empty() {
            return "the object".to_owned();
        }
        format!("`{}`", Step::join(&self.path))
    }
}

impl fmt::Display for Breakage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.version.version();
        let what = match &self.kind {
            BreakageKind::Identity { what, from, to } => return write!(f, "the {what} changes from {from} to {to}"),
            BreakageKind::Unserved => return write!(f, "version {version} is no longer served"),
            BreakageKind::Dropped => "is dropped".to_owned(),
            BreakageKind::Retyped { from, to } => format!("changes from {} to {}", from.noun(), to.noun()),
            BreakageKind::Closed { .. } => "no longer keeps fields of any name".to_owned(),
            BreakageKind::Reread { was, is } => format!("was read from {was}, and now from {is}"),
            BreakageKind::Required => "is now required".to_owned(),
            BreakageKind::Narrowed(how) => how.clone(),
            BreakageKind::NewRule { rule, .. } => format!("must now pass `{rule}`"),
            BreakageKind::NewDefault { from, to } => format!("now defaults to {to}, and did to {from}"),
        };
        write!(f, "in {version}, {} {what}", self.subject())
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sources: Vec<String> = self.names.iter().map(|name| format!("`{}`", name.join("."))).collect();
        if !self.default.is_null() {
            sources.push(format!("the default {}", self.default));
        }
        f.write_str(&sources.join(" or else "))
    }
}

impl Step {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Field(name) => Some(name),
            Self::Items | Self::Values => None,
        }
    }

    /// Such as `spec.ports[*].name`.
    pub fn join(path: &[Self]) -> String {
        let mut text = String::new();
        for step in path {
            match step {
                Self::Field(name) => text += &format!(".{name}"),
                Self::Items => text += "[*]",
                Self::Values => text += ".*",
            }
        }
        text.trim_start_matches('.').to_owned()
    }
}

/// Null counts as absent.
fn values_at<'a>(value: &'a Value, path: &[Step]) -> Vec<&'a Value> {
    let below: Vec<&Value> = match path.first() {
        _ if value.is_null() => return Vec::new(),
        None => return vec![value],
        Some(Step::Field(name)) => vec![&value[name]],
        Some(Step::Items) => json::items(value).iter().collect(),
        Some(Step::Values) => json::entries(value).map(|(_, value)| value).collect(),
    };
    below
        .into_iter()
        .flat_map(|value| values_at(value, &path[1..]))
        .collect()
}

/// A list or map never counts, since what is in it may not fit its new schema.
fn is_of_type(value: &Value, wanted: Type) -> bool {
    let is_whole = value.is_i64() || value.is_u64();
    match wanted {
        Type::String => value.is_string(),
        Type::Integer => is_whole,
        Type::Number => value.is_number(),
        Type::Boolean => value.is_boolean(),
        Type::IntOrString => is_whole || value.is_string(),
        Type::List | Type::Object => false,
        Type::Any => true,
    }
}
