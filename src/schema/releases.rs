//! The fields that Kubernetes has gained since 1.33.
//!
//! Schemas are those of the newest release. But revision hashes and the output of `known_fields` were first made from
//! those of 1.33 and must never change, so they use a schema with the later fields taken out again. When k8s-openapi
//! moves to another release, its new fields must be added here; a pinned digest fails until they are.

use std::{collections::HashMap, fmt, str::FromStr};

use k8s_openapi::{
    api::{autoscaling, batch, core, resource, storage},
    apiextensions_apiserver::pkg::apis::apiextensions,
};
use serde_json::Value;

use super::{
    kubernetes::{Host, MakeSchema, structural},
    node,
};
use crate::object::json;

/// A minor version of Kubernetes 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release(u8);

impl Release {
    pub const BASELINE: Self = Self(33);
    pub const NEWEST: Self = Self(37);
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut known = (Self::BASELINE.0..=Self::NEWEST.0).map(Self);
        known
            .find(|release| release.to_string() == text)
            .ok_or_else(|| format!("expected a version from \"{}\" to \"{}\"", Self::BASELINE, Self::NEWEST))
    }
}

/// A type that has gained fields, each with the release that brought it.
struct Grown {
    make_schema: MakeSchema,
    fields: &'static [(&'static str, Release)],
}

macro_rules! grown {
    ($($type:ty { $($field:ident: $minor:literal),* })*) => {
        &[$(Grown { make_schema: structural::<$type>, fields: &[$((stringify!($field), Release($minor))),*] }),*]
    };
}

/// Those that a short schema can embed.
const EMBEDDED: &[Grown] = grown! {
    batch::v1::JobSpec { scheduling: 37 }
    core::v1::ClusterTrustBundleProjection { user: 37 }
    core::v1::ConfigMapVolumeSource { defaultUser: 37 }
    core::v1::Container { restartPolicyRules: 34 }
    core::v1::DownwardAPIVolumeFile { user: 37 }
    core::v1::DownwardAPIVolumeSource { defaultUser: 37 }
    core::v1::EmptyDirVolumeSource { mode: 37 }
    core::v1::EnvVarSource { fileKeyRef: 34 }
    core::v1::EphemeralContainer { restartPolicyRules: 34 }
    core::v1::GRPCAction { mode: 37 }
    core::v1::HTTPGetAction { protocol: 37 }
    core::v1::KeyToPath { user: 37 }
    core::v1::NodeAllocatableResourceClaimStatus { mapping: 37, overhead: 37 }
    core::v1::PersistentVolumeClaimStatus { healthStatus: 37 }
    core::v1::PodCertificateProjection { userAnnotations: 35, user: 37 }
    core::v1::PodSpec { hostnameOverride: 34, schedulingGroup: 36, evictionResponders: 37 }
    core::v1::PodStatus {
        extendedResourceClaimStatus: 34, allocatedResources: 35, resources: 35,
        nodeAllocatableResourceClaimStatuses: 36, volumeHealth: 37
    }
    core::v1::ProjectedVolumeSource { defaultUser: 37 }
    core::v1::ResourceHealth { message: 36 }
    core::v1::SecretVolumeSource { defaultUser: 37 }
    core::v1::ServiceAccountTokenProjection { user: 37 }
    core::v1::VolumeMount { bindMountOptions: 37 }
    core::v1::VolumeMountStatus { volumeStatus: 36 }
    core::v1::VolumeProjection { podCertificate: 34 }
};

/// Those that only built-in kinds hold.
const IN_KINDS: &[Grown] = grown! {
    apiextensions::v1::CustomResourceDefinitionCondition { observedGeneration: 35 }
    apiextensions::v1::CustomResourceDefinitionStatus { observedGeneration: 35 }
    autoscaling::v2::HorizontalPodAutoscalerCondition { observedGeneration: 37 }
    core::v1::NodeSpec { podPreemptionPolicy: 37 }
    core::v1::NodeStatus { declaredFeatures: 35 }
    core::v1::NodeSystemInfo { runningInUserNamespace: 37 }
    resource::v1::Device { nodeAllocatableResources: 37 }
    resource::v1::DeviceAttribute { bools: 36, ints: 36, strings: 36, versions: 36 }
    resource::v1::DeviceCounterConsumption { compatibilityGroups: 37 }
    resource::v1::DeviceRequestAllocationResult { skipNodeOperations: 37 }
    resource::v1::DeviceSubRequest { derivedAttributes: 37 }
    resource::v1::ExactDeviceRequest { derivedAttributes: 37 }
    resource::v1::ResourceSliceSpec { partitionTypeAttribute: 37, skipNodeOperations: 37 }
    storage::v1::CSIDriverSpec { serviceAccountTokenInSecrets: 35, preventPodSchedulingIfMissing: 36 }
    storage::v1::CSINode { status: 37 }
};

/// Whether some type has gained a field of this name since the baseline.
pub fn is_recent_field(name: &str) -> bool {
    let mut fields = EMBEDDED.iter().chain(IN_KINDS).flat_map(|grown| grown.fields);
    fields.any(|(field, _)| *field == name)
}

/// A custom kind's schema, with the Kubernetes types in it as they were at the baseline.
pub fn at_baseline(schema: &Value) -> Value {
    as_of(Release::BASELINE, Host::CustomResource, schema.clone())
}

pub(super) fn as_of(release: Release, host: Host, mut schema: Value) -> Value {
    let mut trimmer = Trimmer {
        release,
        host,
        newest: HashMap::new(),
    };
    trimmer.trim(&mut schema);
    schema
}

struct Trimmer {
    release: Release,
    host: Host,
    /// The schemas made so far, by their position in the tables.
    newest: HashMap<usize, Value>,
}

impl Trimmer {
    fn trim(&mut self, schema: &mut Value) {
        if let Some(grown) = self.type_of(schema) {
            for (field, _) in grown.fields.iter().filter(|(_, since)| *since > self.release) {
                json::remove(schema, &["properties", field]);
            }
        }
        for keyword in ["items", "additionalProperties"] {
            if let Some(inner) = schema.get_mut(keyword) {
                self.trim(inner);
            }
        }
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            for field in fields.values_mut() {
                self.trim(field);
            }
        }
    }

    /// An inlined schema has no names of types, so a type is known by having exactly its fields.
    fn type_of(&mut self, schema: &Value) -> Option<&'static Grown> {
        let names = node::field_names(schema);
        let in_kinds = if self.host == Host::BuiltinKind { IN_KINDS } else { &[] };
        for (position, grown) in EMBEDDED.iter().chain(in_kinds).enumerate() {
            if !grown.fields.iter().all(|(field, _)| names.contains(field)) {
                continue;
            }
            let make = || (grown.make_schema)(self.host);
            let newest = self.newest.entry(position).or_insert_with(make);
            // Markers can add to `required` in a custom kind. In a built-in one it tells types of conditions apart.
            let requires_the_same = self.host == Host::CustomResource || newest["required"] == schema["required"];
            if newest["properties"] == schema["properties"] && requires_the_same {
                return Some(grown);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::{ShortSchema, breaking_changes, builtin::KINDS, kubernetes};

    fn digest(value: &Value) -> String {
        json::sha256(value.to_string().as_bytes())[..16].to_owned()
    }

    #[test]
    fn the_newest_release_is_that_of_k8s_openapi() {
        let mut is_it = false;
        k8s_openapi::k8s_if_1_37! { is_it |= Release::NEWEST.to_string() == "1.37"; }
        assert!(is_it);
    }

    /// The digest is of the schemas that k8s-openapi has for 1.33.
    #[test]
    fn embedded_types_at_the_baseline_are_those_of_1_33() {
        let at_baseline = |name| (name, at_baseline(&kubernetes::embedded(name).unwrap()));
        let all: Value = kubernetes::type_names().into_iter().map(at_baseline).collect();
        assert_eq!(digest(&all), "0287f473f82bb774");
    }

    fn without_required(schema: &mut Value) {
        if let Value::Object(keywords) = schema {
            keywords.retain(|name, value| name != "required" || !value.is_array());
            keywords.values_mut().for_each(without_required);
        }
    }

    /// The digest is of the schemas that k8s-openapi has for 1.33. `known_fields` does not look at `required`.
    #[test]
    fn kinds_at_the_baseline_have_the_fields_of_1_33() {
        let mut all = json!({});
        for known in KINDS.iter().filter(|known| !known.is_recent()) {
            all[known.to_string()] = (*known.schema_as_of(Release::BASELINE)).clone();
        }
        without_required(&mut all);
        assert_eq!(digest(&all), "2b3bde452dff1478");
    }

    #[test]
    fn the_newest_types_take_nothing_from_a_crd_of_the_baseline() {
        for name in kubernetes::type_names() {
            let short: ShortSchema = serde_json::from_value(json!({"spec": {"a": name}})).unwrap();
            let newest = short.crd("a.io/v1", "A").unwrap();
            let mut old = newest.clone();
            let schema = &mut old["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            *schema = at_baseline(schema);
            assert_eq!(breaking_changes(&old, &newest), [], "{name}");
        }
    }

    #[test]
    fn an_authors_own_field_of_a_recent_name_stays() {
        let schema = json!({"type": "object", "properties": {"user": {"type": "integer"}, "mode": {"type": "string"}}});
        assert_eq!(at_baseline(&schema), schema);
    }
}
