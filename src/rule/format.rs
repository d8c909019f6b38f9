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
    /// Holds the rule's name.
    pub metadata: Metadata,
    /// The kind that this rule watches.
    pub parent: Parent,
    /// An expression. While it is false, the parent and its existing children are left as they are.
    pub when: Option<Expr>,
    /// The administrator's settings, given with `--set RULE.NAME=VALUE` or `--values FILE`.
    #[serde(default)]
    pub params: IndexMap<String, Param>,
    /// Named values for use in templates. Each is evaluated when it is used.
    #[serde(default, rename = "let")]
    pub lets: IndexMap<String, Json>,
    /// Tests that the parent must pass. While one fails, no child is created, updated or pruned.
    #[serde(default)]
    pub validate: Vec<Check>,
    /// Objects and URLs that the rule reads but does not own. When one changes, the parent is reconciled.
    #[serde(default)]
    pub inputs: IndexMap<String, Input>,
    /// The objects that each parent should have, by id. They are reconciled in the order that they are written.
    #[serde(default)]
    pub children: IndexMap<String, Child>,
    /// Defaults for all children. A child's own setting wins.
    pub child_defaults: Option<ChildDefaults>,
    /// JSON merge patches for the parent or for inputs. A patch is sent only if it would change something.
    #[serde(default)]
    pub patches: IndexMap<String, Patch>,
    /// The fields to write to the parent's status. Strings are templates.
    pub status: Option<Json>,
    /// A list of cases for each condition type. The first that matches is written. If none does, the condition stays.
    /// `Ready: auto` asks for the automatic condition.
    #[serde(default)]
    pub conditions: IndexMap<String, Condition>,
    /// An expression. When it is true, the parent itself is deleted.
    pub delete_when: Option<Expr>,
    /// Puts a finalizer of this name on each parent. It is a template that can use only `params`.
    pub finalizer: Option<Json>,
    /// Extra permissions for the operator, which `operule manifests` adds to those that it derives from the rule.
    #[serde(default)]
    pub rbac: Vec<PolicyRule>,
    /// Moves the parents to a new revision of this rule in stages. Without it, a change reaches all parents at once.
    pub rollout: Option<Rollout>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    /// The steps say which parents move first. The remaining parents move after the last step.
    #[serde(default)]
    pub steps: Vec<RolloutStep>,
    /// How many parents may be moved and not yet ready, as a count or a percentage. The default is `10%`, and at least
    /// 1.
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
    /// Moves parents until this count or percentage of all parents has moved, including those of earlier steps.
    pub up_to: Option<Amount>,
    /// How long the moved parents must stay ready before the next step, such as `10m`.
    pub soak: Option<String>,
    /// If true, the rollout waits after this step until you run `operule rollout resume`.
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
    /// Operule ignores this field. It is allowed for the sake of other tools.
    pub labels: Option<Map<String, Json>>,
    /// Operule ignores this field. It is allowed for the sake of other tools.
    pub annotations: Option<Map<String, Json>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Parent {
    /// The parent's group and version, such as `example.com/v1`.
    pub api_version: String,
    /// Any kind, custom or built in. If it is not installed yet, the rule waits.
    pub kind: String,
    /// A LabelSelector or a map of labels. Only objects that match are watched and reconciled. Templates in it can use
    /// only `params`.
    pub selector: Option<Json>,
    /// Defines the kind's CRD. Without it, the CRD comes from `crds/` or the cluster.
    pub schema: Option<ShortSchema>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Param {
    /// The default value, which also fixes the parameter's type. Without a default, the parameter is required.
    pub default: Option<Json>,
    /// Says what the parameter is for.
    pub description: Option<String>,
    /// The values that are allowed.
    #[serde(rename = "enum")]
    pub allowed: Option<Vec<Json>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// An expression that gives a list or a map. The test runs for each `item`, and every failure is reported.
    pub each: Option<Expr>,
    /// An expression that must be true.
    pub test: Expr,
    /// A template for the message that is reported when the test fails. Templates see it as `problem`.
    pub message: Json,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Input {
    /// An expression. While it is false, the input is not read and is undefined. If it uses `item`, it filters the
    /// items of `each` instead.
    pub when: Option<Expr>,
    /// An expression that gives a list or a map. The input is read for each `item`, and is the list of the results.
    pub each: Option<Expr>,
    /// The group and version of the objects to read. It cannot be a template.
    pub api_version: Option<String>,
    /// The kind of the objects to read. It cannot be a template.
    pub kind: Option<String>,
    /// A template for the name of one object to read. The input is undefined if the object does not exist.
    pub name: Option<Json>,
    /// A LabelSelector or a map of labels, whose strings are templates. The input is the list of matching objects,
    /// sorted by name.
    pub selector: Option<Json>,
    /// A template for the namespace to read from. The default is the parent's. With a selector, `"*"` means all
    /// namespaces.
    pub namespace: Option<Json>,
    /// A URL to poll. The input is the last good reply.
    pub http: Option<String>,
    /// A map of the headers to send. The values are templates, and are never logged.
    pub headers: Option<Json>,
    /// How the reply is read; `json` by default.
    pub format: Option<Format>,
    /// The time between polls, which may be a template. The default is `30s`.
    pub every: Option<Json>,
    /// The time that one poll may take, which may be a template. The default is `5s`.
    pub timeout: Option<Json>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Child {
    /// The group and version, such as `apps/v1`. It cannot be a template, and is required unless the child has
    /// `objects` or `chart`.
    pub api_version: Option<String>,
    /// The kind, such as `Deployment`. It cannot be a template, and is required unless the child has `objects` or
    /// `chart`.
    pub kind: Option<String>,
    /// A template for the object's name, or for a chart's release name. The default is the parent's name.
    pub name: Option<Json>,
    /// A template for the object's namespace. The default is the parent's namespace.
    pub namespace: Option<Json>,
    /// The body, as a `*.yaml.j2` file in `templates/`.
    pub template: Option<String>,
    /// The body, as a YAML template in a block scalar (`inline: |`).
    pub inline: Option<String>,
    /// A `*.yaml.j2` file in `templates/` that gives any number of YAML documents, each a whole object.
    pub objects: Option<String>,
    /// A Helm chart: `charts/NAME/` or `charts/NAME-VERSION.tgz`.
    pub chart: Option<String>,
    /// The chart's values. Strings are templates.
    pub values: Option<Json>,
    /// The kinds that `objects` or `chart` may give, such as `apps/v1/Deployment` and `v1/Service`.
    #[serde(default)]
    pub kinds: Vec<String>,
    /// A template. The child is created once for each value that it gives, and is not created again after it has
    /// finished and been removed.
    pub once: Option<Json>,
    /// An expression. While it is false, the child is unwanted and its object is deleted.
    pub when: Option<Expr>,
    /// An expression that gives a list or a map. One object is made for each `item`.
    pub each: Option<Expr>,
    /// An expression. While it is false, the child is not created. An object that already exists is still updated.
    pub create_when: Option<Expr>,
    /// The ids of earlier children. This child is not created, changed or pruned until each is ready, held or unwanted.
    #[serde(default)]
    pub after: Vec<String>,
    /// An expression that says whether `live`, the child's current object, is ready. The default depends on the kind.
    pub ready: Option<Expr>,
    /// An expression about `live`, the child's current object. While it is true, the child is `failed`, whatever
    /// `ready` says.
    pub failed: Option<Expr>,
    /// How the object is updated when its template gives a new result.
    pub update: Option<Update>,
    /// JSONPaths of the fields that are still updated in place under `update: recreate` and `update: never`.
    #[serde(default)]
    pub in_place: Vec<String>,
    /// JSONPaths of the fields that are set when the object is created, and never afterwards.
    #[serde(default)]
    pub create_only: Vec<String>,
    /// For a Secret or ConfigMap: `{hook, ...}` entries that fill keys once. Hooks: `self-signed-tls` (commonName,
    /// dnsNames, validFor, renewBefore), `password` (key, length) and `curve-cert` (key, hostname).
    #[serde(default)]
    pub generate: Vec<Map<String, Json>>,
    /// The id of an earlier child that owns this one instead of the parent.
    pub owner: Option<String>,
    /// An expression about `live`, an existing object of this name that no one else controls. If it is true, the object
    /// is taken over.
    pub adopt: Option<Expr>,
    /// Use this when the operator that you are replacing gave the object another name. It names an input, as
    /// `inputs.<id>`, that finds the old objects. Those that this child could adopt are pruned.
    pub supersedes: Option<String>,
    /// What to do when someone else's object has this name. That object is never changed or deleted.
    pub foreign: Option<Foreign>,
    /// Protects the object from deletion. Set it on children that hold data.
    pub keep: Option<Keep>,
    /// Creates this child only when the parent is being deleted. The other children stay until it is ready.
    pub cleanup: Option<Cleanup>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChildDefaults {
    /// The `adopt` expression for children that have none of their own.
    pub adopt: Option<Expr>,
    /// Labels for each object's own metadata, but not for its pod template. Strings are templates.
    pub labels: Option<Json>,
    /// Annotations for each object's own metadata, but not for its pod template. Strings are templates.
    pub annotations: Option<Json>,
}

/// What happens to an object that the rule no longer wants.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    /// The object is deleted. This is the default. Writing it tells `check` that you accept the loss of its data.
    Never,
    /// The object stays until the parent is deleted.
    Unwanted,
    /// The object stays even after the parent is deleted.
    Always,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cleanup {
    /// How long the parent's deletion waits for this child. The default is `10m`.
    pub timeout: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// What to patch: `parent` or `inputs.<id>`.
    pub target: String,
    /// An expression that is evaluated for each target object, which it sees as `live`. If it is false, no patch is
    /// sent.
    pub when: Option<Expr>,
    /// The JSON merge patch. Strings are templates.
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
    /// An expression. The case matches if it is true or absent.
    pub when: Option<Expr>,
    /// `True`, `False` or `Unknown`, or a template that gives one. A case with only `when` leaves the condition as it
    /// is.
    pub status: Option<Json>,
    /// One word in CamelCase, or a template that gives one. The default is the condition's type.
    pub reason: Option<Json>,
    /// A template for the message, which is empty by default.
    pub message: Option<Json>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(dead_code, reason = "passed on as it is written")]
pub struct PolicyRule {
    /// The API groups. `""` is the core group.
    pub api_groups: Vec<String>,
    /// The resources, by their plural names.
    pub resources: Vec<String>,
    /// Limits the permission to the objects with these names.
    pub resource_names: Option<Vec<String>>,
    /// The verbs to allow, such as `get` or `bind`.
    pub verbs: Vec<String>,
}
