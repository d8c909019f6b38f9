//! The schemas of Kubernetes' own types, made structural, and the names by which a short schema embeds them.

use k8s_openapi::{
    api::{apps, autoscaling, batch, core, discovery, networking, policy, rbac},
    apimachinery::pkg::{api::resource, apis::meta, runtime, util::intstr},
};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::node::{INT_OR_STRING, PRESERVE_UNKNOWN, QUANTITY_PATTERN};

/// Where a schema is used: the API server is stricter with a custom resource than with its own kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Host {
    BuiltinKind,
    CustomResource,
}

pub(super) type MakeSchema = fn(Host) -> Value;

macro_rules! types {
    ($($group:ident $(/ $version:ident)?: $names:tt)*) => { &[$(types!(@group $group $($version)? $names)),*] };
    (@group $group:ident $version:ident [$($name:ident)*]) => {
        &[$((
            concat!(stringify!($group), "/", stringify!($version), ".", stringify!($name)),
            structural::<$group::$version::$name>,
        )),*]
    };
    (@group $package:ident [$($name:ident)*]) => {
        &[$((concat!(stringify!($package), ".", stringify!($name)), structural::<$package::$name>)),*]
    };
}

const TYPES: &[&[(&str, MakeSchema)]] = types! {
    resource: [Quantity]
    intstr: [IntOrString]
    runtime: [RawExtension]
    meta/v1: [Condition LabelSelector LabelSelectorRequirement MicroTime ObjectMeta OwnerReference Time]
    core/v1: [
        Affinity AppArmorProfile Capabilities ConfigMapEnvSource ConfigMapKeySelector ConfigMapVolumeSource Container
        ContainerPort ContainerState ContainerStatus CSIVolumeSource DownwardAPIVolumeSource EmptyDirVolumeSource
        EnvFromSource EnvVar EnvVarSource EphemeralContainer EphemeralVolumeSource ExecAction GRPCAction HostAlias
        HostPathVolumeSource HTTPGetAction HTTPHeader KeyToPath Lifecycle LifecycleHandler LimitRangeItem LimitRangeSpec
        LoadBalancerIngress LoadBalancerStatus LocalObjectReference NFSVolumeSource NodeAffinity NodeSelector
        NodeSelectorRequirement NodeSelectorTerm ObjectFieldSelector ObjectReference PersistentVolumeClaim
        PersistentVolumeClaimSpec PersistentVolumeClaimTemplate PersistentVolumeClaimVolumeSource PersistentVolumeSpec
        PodAffinity PodAffinityTerm PodAntiAffinity PodCondition PodDNSConfig PodReadinessGate PodResourceClaim
        PodSecurityContext PodSpec PodStatus PodTemplateSpec Probe ProjectedVolumeSource ResourceQuotaSpec
        ResourceRequirements SeccompProfile SecretEnvSource SecretKeySelector SecretReference SecretVolumeSource
        SecurityContext SELinuxOptions ServicePort ServiceSpec ServiceStatus Sysctl Taint TCPSocketAction Toleration
        TopologySpreadConstraint TypedLocalObjectReference TypedObjectReference Volume VolumeDevice VolumeMount
        VolumeProjection VolumeResourceRequirements
    ]
    apps/v1: [
        DaemonSetSpec DaemonSetStatus DaemonSetUpdateStrategy DeploymentSpec DeploymentStatus DeploymentStrategy
        RollingUpdateDeployment StatefulSetPersistentVolumeClaimRetentionPolicy StatefulSetSpec StatefulSetStatus
        StatefulSetUpdateStrategy
    ]
    autoscaling/v2: [CrossVersionObjectReference HorizontalPodAutoscalerBehavior HorizontalPodAutoscalerSpec MetricSpec]
    batch/v1: [CronJobSpec JobSpec JobStatus JobTemplateSpec PodFailurePolicy SuccessPolicy]
    discovery/v1: [Endpoint EndpointPort]
    networking/v1: [
        HTTPIngressPath IngressBackend IngressRule IngressSpec IngressStatus IngressTLS IPBlock NetworkPolicyEgressRule
        NetworkPolicyIngressRule NetworkPolicyPeer NetworkPolicyPort NetworkPolicySpec
    ]
    policy/v1: [PodDisruptionBudgetSpec]
    rbac/v1: [AggregationRule PolicyRule RoleRef Subject]
};

/// Fields that the published schemas call required, though the API server does without them.
const NOT_REQUIRED: &[(&str, &str)] = &[("RoleRef", "apiGroup"), ("NetworkPolicySpec", "podSelector")];

/// Fields that 1.33 did not call required. A child without one passed `check` then, so it is left to the API server.
const LATELY_REQUIRED: &[(&str, &str)] = &[
    ("ControllerRevision", "data"),
    ("CronJob", "spec"),
    ("DaemonSet", "spec"),
    ("Deployment", "spec"),
    ("FlowSchema", "spec"),
    ("FlowSchemaCondition", "type"),
    ("HorizontalPodAutoscaler", "spec"),
    ("IPAddress", "spec"),
    ("LimitedPriorityLevelConfiguration", "limitResponse"),
    ("PriorityLevelConfiguration", "spec"),
    ("PriorityLevelConfigurationCondition", "type"),
    ("ReplicaSet", "spec"),
    ("StatefulSet", "spec"),
    ("TokenReviewSpec", "token"),
    ("ValidatingAdmissionPolicyBinding", "spec"),
    ("ValidatingAdmissionPolicyBindingSpec", "policyName"),
    ("ValidatingAdmissionPolicyBindingSpec", "validationActions"),
];

/// Types whose `status` and `type` were required in 1.33. They stay so in a custom resource, as templates count on them.
const CONDITIONS: &[&str] = &[
    "DaemonSetCondition",
    "DeploymentCondition",
    "PodFailurePolicyOnPodConditionsPattern",
    "StatefulSetCondition",
];

/// The Kubernetes types that a short schema may name, such as `core/v1.EnvVar`.
pub fn type_names() -> Vec<&'static str> {
    TYPES.iter().copied().flatten().map(|(name, _)| *name).collect()
}

/// The schema of the named type, fit for a CustomResourceDefinition.
pub(super) fn embedded(name: &str) -> Option<Value> {
    TYPES
        .iter()
        .copied()
        .flatten()
        .find(|(known, _)| *known == name)
        .map(|(_, make)| make(Host::CustomResource))
}

/// The schema of `T` with every `$ref` inlined. Descriptions are left out: they would be most of its size.
pub(super) fn structural<T: JsonSchema>(host: Host) -> Value {
    let mut generator = SchemaGenerator::default();
    let root = generator.subschema_for::<T>();
    Inliner {
        definitions: generator.definitions(),
        host,
        open: Vec::new(),
    }
    .node(root.as_value())
}

/// The same for a schema that an API server publishes.
pub(super) fn inlined(root: &Value, definitions: &Map<String, Value>) -> Value {
    Inliner {
        definitions,
        host: Host::BuiltinKind,
        open: Vec::new(),
    }
    .node(root)
}

/// OpenAPI 3 wraps a reference in `allOf` to give it a description.
pub(super) fn reference(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str())
}

struct Inliner<'a> {
    definitions: &'a Map<String, Value>,
    host: Host,
    /// The definitions being inlined, outermost first.
    open: Vec<&'a str>,
}

impl<'a> Inliner<'a> {
    fn node(&mut self, source: &'a Value) -> Value {
        if let Some(reference) = reference(source) {
            return self.definition(reference.rsplit('/').next().unwrap_or(reference));
        }
        let Some(kind) = source.get("type") else {
            return json!({PRESERVE_UNKNOWN: true});
        };
        let mut schema = json!({"type": kind});
        if let Some(format) = source.get("format") {
            schema["format"] = format.clone();
        }
        for keyword in ["items", "additionalProperties"] {
            if let Some(inner) = source.get(keyword) {
                schema[keyword] = self.node(inner);
            }
        }
        if let Some(properties) = source["properties"].as_object() {
            schema["properties"] = properties
                .iter()
                .map(|(name, field)| (name, self.node(field)))
                .collect();
        } else if kind == "object" && source.get("additionalProperties").is_none() {
            schema[PRESERVE_UNKNOWN] = json!(true);
        }
        let required = self.required(source);
        if !required.is_empty() {
            schema["required"] = json!(required);
        }
        schema
    }

    fn required(&self, source: &'a Value) -> Vec<&'a str> {
        let owner = self.open.last().map_or("", |name| short_name(name));
        if self.host == Host::CustomResource && CONDITIONS.contains(&owner) && source.get("properties").is_some() {
            return vec!["status", "type"];
        }
        let is_waived = |field| NOT_REQUIRED.contains(&(owner, field)) || LATELY_REQUIRED.contains(&(owner, field));
        super::node::required(source)
            .filter(|field| *field != "metadata" && !is_waived(*field))
            .collect()
    }

    fn definition(&mut self, name: &'a str) -> Value {
        let int_or_string = json!([{"type": "integer"}, {"type": "string"}]);
        match (short_name(name), self.host) {
            ("Quantity", Host::BuiltinKind) => {
                json!({INT_OR_STRING: true, "pattern": QUANTITY_PATTERN, "format": "quantity"})
            }
            ("Quantity", _) => json!({INT_OR_STRING: true, "pattern": QUANTITY_PATTERN, "anyOf": int_or_string}),
            ("IntOrString", _) => json!({INT_OR_STRING: true, "anyOf": int_or_string}),
            ("ObjectMeta", Host::CustomResource) => embedded_metadata(),
            // Published as an object, but it is any value.
            ("JSON", _) => json!({PRESERVE_UNKNOWN: true}),
            _ => match self.definitions.get(name) {
                Some(source) if !self.open.contains(&name) => {
                    self.open.push(name);
                    let schema = self.node(source);
                    self.open.pop();
                    schema
                }
                _ => json!({"type": "object", PRESERVE_UNKNOWN: true}),
            },
        }
    }
}

fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// The part of ObjectMeta that an author writes.
fn embedded_metadata() -> Value {
    let text = json!({"type": "string"});
    let texts_by_key = json!({"type": "object", "additionalProperties": text});
    json!({"type": "object", "properties": {
        "name": text,
        "generateName": text,
        "namespace": text,
        "labels": texts_by_key,
        "annotations": texts_by_key,
        "finalizers": {"type": "array", "items": text},
    }})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{sample, validate};

    #[test]
    fn every_type_is_inlined_and_accepts_its_own_sample() {
        for name in type_names() {
            let schema = embedded(name).unwrap();
            assert!(!schema.to_string().contains("$ref"), "{name}");
            assert_eq!(validate(&sample(&schema), &schema), [], "{name}");
        }
    }

    #[test]
    fn a_pod_template_keeps_its_labels_and_annotations() {
        let template = json!({"template": {"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}}});
        let mut pruned = template.clone();
        crate::schema::prune(&mut pruned, &embedded("batch/v1.JobSpec").unwrap());
        assert_eq!(pruned, template);
    }

    #[test]
    fn a_quantity_in_a_custom_resource_takes_no_bare_fraction() {
        let quantity = embedded("resource.Quantity").unwrap();
        for fine in [json!(2), json!("0.5"), json!("500m"), json!("1.5Gi"), json!("1e3")] {
            assert_eq!(validate(&fine, &quantity), [], "{fine}");
        }
        assert_eq!(validate(&json!(0.5), &quantity).len(), 1);
    }
}
