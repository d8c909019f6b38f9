//! The scenario file as it is written. The comments here are what editors show, through `operule schema scenario`.

use std::{borrow::Cow, sync::LazyLock};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::{Map, Value as Json};

use super::reference::Reference;
use crate::plan::State;

/// The JSON Schema of a scenario.
pub static SCHEMA: LazyLock<Json> = LazyLock::new(|| {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Scenario>().to_value()
});

/// A scenario for `operule test`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scenario {
    /// A sentence that says what the scenario shows.
    pub name: String,
    /// The rules or bundles to run. By default the one that the scenario's folder is named after, or else all.
    #[serde(default)]
    pub rules: Vec<String>,
    /// Parameters, as `RULE: {NAME: VALUE}`.
    pub params: Option<Map<String, Json>>,
    /// If true, the scenario runs only with `--sandbox`. Use it when the scenario needs a real API server.
    #[serde(default)]
    pub sandbox_only: bool,
    /// Each step takes its actions, lets the operator settle, and then checks its expectations.
    pub steps: Vec<Step>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Step {
    /// Action: replaces the running rules and their CRDs with those in this folder. The path is relative to the rules
    /// directory.
    pub use_rules: Option<String>,
    /// Action: applies objects, or the files or folders at these paths within the rules directory.
    pub apply: Option<Several<Json>>,
    /// Action: applies a JSON merge patch to each `Kind/name`.
    pub patch: Option<ByObject<Map<String, Json>>>,
    /// Action: gives these objects the status of a finished rollout, a complete Job or a running Pod.
    pub make_ready: Option<Several<Reference>>,
    /// Action: applies a JSON merge patch to the status of each `Kind/name`.
    pub status: Option<ByObject<Map<String, Json>>>,
    /// Action: sets the reply that `http` inputs get from each URL from now on.
    pub reply: Option<IndexMap<String, Json>>,
    /// Action: sets what the function `served` returns for each `APIVERSION KIND` from now on.
    pub served: Option<IndexMap<String, bool>>,
    /// Action: moves the clock forward, as in `90s` or `7d`. The clock starts at 2030-01-01T00:00:00Z.
    pub advance: Option<String>,
    /// Action: deletes these objects.
    pub delete: Option<Several<Reference>>,
    /// Action: restarts the operator. Write `true`, or `RULE: {NAME: VALUE}` to change parameters as well.
    pub restart: Option<Json>,
    /// Expectation: the API server refuses this step's `useRules`, `apply`, `patch` or `status` with a message that has this text.
    pub refused: Option<String>,
    /// Expectation: each `Kind/name` exists and has these fields.
    pub expect: Option<ByObject<Map<String, Json>>>,
    /// Expectation: these objects exist.
    pub present: Option<Several<Reference>>,
    /// Expectation: these objects do not exist.
    pub absent: Option<Several<Reference>>,
    /// Expectation: these objects have the UID that they had before the last action.
    pub same: Option<Several<Reference>>,
    /// Expectation: these objects were deleted and created again since the last action, so they have a new UID.
    pub replaced: Option<Several<Reference>>,
    /// Expectation: the operator made exactly these writes after the last action. Write each like `update Pod/a`, or
    /// write `none`.
    pub writes: Option<Several<String>>,
    /// Expectation: the children of each parent `Kind/name` are in these states, given as `{ID: STATE}`.
    #[schemars(with = "Option<IndexMap<String, IndexMap<String, String>>>")]
    pub children: Option<ByObject<IndexMap<String, State>>>,
    /// Expectation: each parent `Kind/name` has a problem whose message contains this text. `none` expects no problem.
    pub problem: Option<ByObject<String>>,
}

/// The word for no writes, and for no problem.
pub const NONE: &str = "none";

pub type ByObject<T> = IndexMap<Reference, T>;

impl Step {
    pub fn acts(&self) -> bool {
        self.sends()
            || self.served.is_some()
            || self.reply.is_some()
            || self.advance.is_some()
            || self.restart.is_some()
    }

    /// Whether it writes to the API server.
    pub fn sends(&self) -> bool {
        self.sends_objects() || self.use_rules.is_some()
    }

    pub fn sends_objects(&self) -> bool {
        let patches = self.patch.is_some() || self.status.is_some() || self.make_ready.is_some();
        patches || self.apply.is_some() || self.delete.is_some()
    }

    pub fn expects(&self) -> bool {
        let of_objects = [&self.present, &self.absent, &self.same, &self.replaced]
            .iter()
            .any(|list| list.is_some());
        let of_operator = self.writes.is_some() || self.children.is_some() || self.problem.is_some();
        of_objects || of_operator || self.expect.is_some() || self.refused.is_some()
    }

    /// Each object that it names, with the field that does.
    pub fn references(&self) -> Vec<(&'static str, &Reference)> {
        let fields: [(_, Vec<&Reference>); 11] = [
            ("patch", entries(&self.patch).map(|(object, _)| object).collect()),
            ("makeReady", items(&self.make_ready).collect()),
            ("status", entries(&self.status).map(|(object, _)| object).collect()),
            ("delete", items(&self.delete).collect()),
            ("expect", entries(&self.expect).map(|(object, _)| object).collect()),
            ("present", items(&self.present).collect()),
            ("absent", items(&self.absent).collect()),
            ("same", items(&self.same).collect()),
            ("replaced", items(&self.replaced).collect()),
            ("children", entries(&self.children).map(|(object, _)| object).collect()),
            ("problem", entries(&self.problem).map(|(object, _)| object).collect()),
        ];
        fields
            .into_iter()
            .flat_map(|(field, all)| all.into_iter().map(move |object| (field, object)))
            .collect()
    }
}

pub fn items<T>(field: &Option<Several<T>>) -> impl Iterator<Item = &T> {
    field.iter().flat_map(|several| &several.0)
}

pub fn entries<K, V>(field: &Option<IndexMap<K, V>>) -> impl Iterator<Item = (&K, &V)> {
    field.iter().flatten()
}

/// A list, or its only item.
pub struct Several<T>(Vec<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Several<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let list = match Json::deserialize(deserializer)? {
            list @ Json::Array(_) => list,
            item => vec![item].into(),
        };
        Vec::deserialize(list).map(Self).map_err(D::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for Several<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Several{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({"anyOf": [item, {"type": "array", "items": item}]})
    }
}
