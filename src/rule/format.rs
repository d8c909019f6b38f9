//! The rule file as it is written. The comments here are what editors show, through `operule schema`.

use std::{borrow::Cow, sync::LazyLock};

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value as Json};

use crate::{
    object::request::Format,
    plan::{
        policy::{Foreign, Update},
        rollout::OnFailure,
    },
    schema::ShortSchema,
};

/// The JSON Schema of a rule.
pub static SCHEMA: LazyLock<Json> = LazyLock::new(|| {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Rule>().to_value()
});

/// A bare Jinja expression.
#[derive(Deserialize)]
pub struct Expr(pub Json);

impl JsonSchema for Expr {
    fn schema_name() -> Cow<'static, str> {
        "Expr".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "boolean", "array"]})
    }
}

/// An Operule rule: a parent kind, and the children that each parent should have.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(dead_code, reason = "some fields are only checked here, and read from the document")]
pub struct Rule {
    /// Always `operule.dev/v1`.
    #[schemars(extend("const" = "operule.dev/v1"))]
    pub api_version: String,
    /// Always `Rule`.
    #[schemars(extend("const" = "Rule"))]
    pub kind: String,
    /// The rule's name.
    pub metadata: Metadata,
    /// The kind that this rule watches.
    pub parent: Parent,
    /// Expression. Parents that fail it are left alone, with any children they have.
    pub when: Option<Expr>,
    /// The administrator's settings, given with `--set RULE.NAME=VALUE` or `--values FILE`.
    #[serde(default)]
    pub params: IndexMap<String, Param>,
    /// Named values, each worked out where it is used.
    #[serde(default, rename = "let")]
    pub lets: IndexMap<String, Json>,
    /// Tests of the parent. While one fails, no child is touched.
    #[serde(default)]
    pub validate: Vec<Check>,
    /// Things that are read and never owned. Any change wakes the parent.
    #[serde(default)]
    pub inputs: IndexMap<String, Input>,
    /// The objects that each parent should have, by id, in the order that they are made.
    #[serde(default)]
    pub children: IndexMap<String, Child>,
    /// What holds for every child that does not say otherwise.
    pub child_defaults: Option<ChildDefaults>,
    /// Merge patches on the parent or on inputs, sent only if they change something.
    #[serde(default)]
    pub patches: IndexMap<String, Patch>,
    /// Value. The status fields that this rule owns.
    pub status: Option<Json>,
    /// For each condition type, its cases. The first that matches wins; with none, the condition stays as it is.
    /// `Ready: auto` asks for the automatic condition.
    #[serde(default)]
    pub conditions: IndexMap<String, Condition>,
    /// Expression. Deletes the parent itself.
    pub delete_when: Option<Expr>,
    /// Value, of `params` only. The finalizer's name; naming one turns it on.
    pub finalizer: Option<Json>,
    /// RBAC rules that `operule manifests` adds to those it derives.
    #[serde(default)]
    pub rbac: Vec<PolicyRule>,
    /// Moves the parents to a new revision of this rule in stages. Without it, a change reaches all at once.
    pub rollout: Option<Rollout>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    /// Which parents go first. The rest follow the last step.
    #[serde(default)]
    pub steps: Vec<RolloutStep>,
    /// How many parents may be moved and not yet ready: a count, or a share. By default `10%`, and at least 1.
    pub max_unavailable: Option<Amount>,
    /// How long a moved parent may take to become ready; `10m` by default.
    pub deadline: Option<String>,
    /// What to do when a moved parent has an error, or misses the deadline.
    pub on_failure: Option<OnFailure>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RolloutStep {
    /// Moves the parents with these labels.
    pub selector: Option<Json>,
    /// Moves parents until this count or share of all is moved.
    pub up_to: Option<Amount>,
    /// How long the moved parents must then stay ready, such as `10m`.
    pub soak: Option<String>,
    /// Then waits for `operule rollout resume`.
    #[serde(default)]
    pub approval: bool,
}

/// A count such as `3`, or a share such as `25%`.
#[derive(Deserialize)]
pub struct Amount(pub Json);

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["integer", "string"]})
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "labels and annotations are for other tools")]
pub struct Metadata {
    /// Lower-case letters, digits and `-`, at most 63 of them.
    pub name: String,
    /// For other tools.
    pub labels: Option<Map<String, Json>>,
    /// For other tools.
    pub annotations: Option<Map<String, Json>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Parent {
    /// Such as `example.com/v1`.
    pub api_version: String,
    /// Any kind, custom or built in. If it is not installed yet, the rule waits.
    pub kind: String,
    /// Value, of `params` only. Only objects with these labels are watched and served: a LabelSelector or a plain map.
    pub selector: Option<Json>,
    /// Defines the kind's CRD. Without it, the CRD comes from `crds/` or the cluster.
    pub schema: Option<ShortSchema>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Param {
    /// Also gives the type. Without a default the parameter is required.
    pub default: Option<Json>,
    /// What it is for.
    pub description: Option<String>,
    /// The values that are allowed.
    #[serde(rename = "enum")]
    pub allowed: Option<Vec<Json>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Expression. A list or a map: the test is made for each `item`, and every one that fails is reported.
    pub each: Option<Expr>,
    /// Expression that must be true.
    pub test: Expr,
    /// Value. Becomes `problem` when the test fails.
    pub message: Json,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Input {
    /// Expression. While it is false the input is not read, and is undefined. One that uses `item` leaves items out.
    pub when: Option<Expr>,
    /// Expression. A list or a map: the input is read for each `item`, and is the list of the results.
    pub each: Option<Expr>,
    /// Of the objects to read. Fixed text.
    pub api_version: Option<String>,
    /// Of the objects to read. Fixed text.
    pub kind: Option<String>,
    /// Value. Reads one object, which is undefined if absent.
    pub name: Option<Json>,
    /// Value. Reads a list, sorted by name: a LabelSelector or a plain map of labels.
    pub selector: Option<Json>,
    /// Value. By default the parent's; with a selector, `"*"` is all.
    pub namespace: Option<Json>,
    /// A URL to poll. The input is the last good reply.
    pub http: Option<String>,
    /// Value. A map of the headers to send. Their values are never logged.
    pub headers: Option<Json>,
    /// How the reply is read; `json` by default.
    pub format: Option<Format>,
    /// Value. The time between polls; `30s` by default.
    pub every: Option<Json>,
    /// Value. The time that one poll may take; `5s` by default.
    pub timeout: Option<Json>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Child {
    /// Fixed text, such as `apps/v1`. It is required, unless the child has `objects` or `chart`.
    pub api_version: Option<String>,
    /// Fixed text, such as `Deployment`. It is required, unless the child has `objects` or `chart`.
    pub kind: Option<String>,
    /// Value. By default the parent's name. For a chart, it names the release.
    pub name: Option<Json>,
    /// Value. By default the parent's namespace.
    pub namespace: Option<Json>,
    /// The body, as a `*.yaml.j2` file in `templates/`.
    pub template: Option<String>,
    /// The body, as a YAML template in a block scalar (`inline: |`).
    pub inline: Option<String>,
    /// A `*.yaml.j2` file in `templates/` that gives any number of YAML documents, each a whole object.
    pub objects: Option<String>,
    /// A Helm chart: `charts/NAME/` or `charts/NAME-VERSION.tgz`.
    pub chart: Option<String>,
    /// Value. The chart's values.
    pub values: Option<Json>,
    /// The kinds that `objects` or `chart` may give, such as `apps/v1/Deployment` and `v1/Service`.
    #[serde(default)]
    pub kinds: Vec<String>,
    /// Value. The child is created once for each value of this, and not again once it has finished and is gone.
    pub once: Option<Json>,
    /// Expression. While it is false the child is unwanted, and is deleted.
    pub when: Option<Expr>,
    /// Expression. A list or a map: one object for each `item`.
    pub each: Option<Expr>,
    /// Expression. While it is false the child is not created, but is kept and updated if it exists.
    pub create_when: Option<Expr>,
    /// Earlier children. This one is not created, changed or pruned until each is ready, held or unwanted.
    #[serde(default)]
    pub after: Vec<String>,
    /// Expression over `live`. By default: rolled out, complete or `Ready`, as suits the kind.
    pub ready: Option<Expr>,
    /// Expression over `live`. While it is true the child is `failed`, whatever `ready` says.
    pub failed: Option<Expr>,
    /// What to do when the render changes.
    pub update: Option<Update>,
    /// JSONPaths that are kept up to date in place under `recreate` and `never`.
    #[serde(default)]
    pub in_place: Vec<String>,
    /// JSONPaths that are set at creation and then left to others.
    #[serde(default)]
    pub create_only: Vec<String>,
    /// For a Secret or ConfigMap: `{hook, ...}` entries that fill keys once. Hooks: `self-signed-tls` (commonName,
    /// dnsNames, validFor, renewBefore), `password` (key, length) and `curve-cert` (key, hostname).
    #[serde(default)]
    pub generate: Vec<Map<String, Json>>,
    /// An earlier child that owns this one in place of the parent.
    pub owner: Option<String>,
    /// Expression over `live`. Takes over an object at this name that no one else controls.
    pub adopt: Option<Expr>,
    /// `inputs.<id>`: a predecessor's objects that this child stands in for under other names. Those that it could
    /// adopt are deleted, as its own old objects would be.
    pub supersedes: Option<String>,
    /// What to do when the name is someone else's. Their object is never changed or deleted.
    pub foreign: Option<Foreign>,
    /// Whether the child stays when it is no longer wanted.
    pub keep: Option<Keep>,
    /// Creates this child only once the parent is being deleted. The others stay until it is ready.
    pub cleanup: Option<Cleanup>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChildDefaults {
    /// Expression over `live`, for the children that have no `adopt`.
    pub adopt: Option<Expr>,
    /// Value. Labels for each object's own metadata. They never reach a pod template.
    pub labels: Option<Json>,
    /// Value. Annotations for each object's own metadata. They never reach a pod template.
    pub annotations: Option<Json>,
}

/// How long a child stays that the rule no longer wants.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    /// It is deleted. This is the default; stating it tells `check` that the loss is meant.
    Never,
    /// Until the parent goes.
    Unwanted,
    /// It outlives the parent too.
    Always,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cleanup {
    /// How long deletion waits for it; `10m` by default.
    pub timeout: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// `parent` or `inputs.<id>`.
    pub target: String,
    /// Expression, asked for each target object, which is `live`.
    pub when: Option<Expr>,
    /// Value. A JSON merge patch.
    pub merge: Json,
}

pub enum Condition {
    Auto,
    Cases(Vec<Case>),
}

// By hand, since an untagged enum would not say what is wrong within a case.
impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ConditionVisitor)
    }
}

struct ConditionVisitor;

impl<'de> de::Visitor<'de> for ConditionVisitor {
    type Value = Condition;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of cases, or `auto`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Condition, E> {
        if text != "auto" {
            return Err(E::invalid_value(de::Unexpected::Str(text), &self));
        }
        Ok(Condition::Auto)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, cases: A) -> Result<Condition, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(cases)).map(Condition::Cases)
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["array", "string"], "items": generator.subschema_for::<Case>(), "pattern": "^auto$"})
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// Expression. Without it the case always matches.
    pub when: Option<Expr>,
    /// Value: `True`, `False` or `Unknown`. A case with only `when` leaves the condition as it is.
    pub status: Option<Json>,
    /// Value: one word in CamelCase. By default the condition's type.
    pub reason: Option<Json>,
    /// Value. Empty by default.
    pub message: Option<Json>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(dead_code, reason = "passed on as it is written")]
pub struct PolicyRule {
    /// `""` is the core group.
    pub api_groups: Vec<String>,
    /// Plural names.
    pub resources: Vec<String>,
    /// Limits the rule to these objects.
    pub resource_names: Option<Vec<String>>,
    /// Such as `get` or `bind`.
    pub verbs: Vec<String>,
}
