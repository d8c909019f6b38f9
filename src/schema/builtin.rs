//! The stable kinds that every API server has.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, LazyLock},
};

use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope, Resource,
    api::{
        admissionregistration, apps, authentication, authorization, autoscaling, batch, certificates, coordination,
        core, discovery, events, flowcontrol, networking, node, policy, rbac, resource, scheduling, storage,
        storagemigration,
    },
    apiextensions_apiserver::pkg::apis::apiextensions,
    kube_aggregator::pkg::apis::apiregistration,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde_json::Value;

use super::{
    kubernetes::{Host, MakeSchema, structural},
    releases::{self, Release},
};
use crate::diagnostic::nearest;

/// A built-in kind.
#[derive(Debug, Clone, Copy)]
pub struct Builtin {
    /// Its name in URLs and RBAC rules.
    pub plural: &'static str,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    group: &'static str,
    api_version: &'static str,
    kind: &'static str,
    make_schema: MakeSchema,
}

impl Builtin {
    const fn of<K: Resource<Scope: Scope> + JsonSchema>() -> Self {
        Self {
            plural: K::URL_PATH_SEGMENT,
            namespaced: K::Scope::NAMESPACED,
            group: K::GROUP,
            api_version: K::API_VERSION,
            kind: K::KIND,
            make_schema: structural::<K>,
        }
    }

    /// Its OpenAPI schema, inlined. Each call makes it anew, so keep the result.
    pub fn schema(&self) -> Value {
        (self.make_schema)(Host::BuiltinKind)
    }

    /// The same without the fields that came after `release`. It is made once.
    pub fn schema_as_of(&self, release: Release) -> Arc<Value> {
        type Made = HashMap<(String, Release), Arc<Value>>;
        static MADE: LazyLock<Mutex<Made>> = LazyLock::new(Mutex::default);
        let make = || Arc::new(releases::as_of(release, Host::BuiltinKind, self.schema()));
        MADE.lock()
            .entry((self.to_string(), release))
            .or_insert_with(make)
            .clone()
    }

    /// Whether it became stable after the baseline, so that supported clusters serve it only as alpha or beta.
    pub fn is_recent(&self) -> bool {
        RECENT_KINDS.contains(&self.kind) || RECENT_GROUPS.contains(&self.group)
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

trait Scope {
    const NAMESPACED: bool;
}

impl Scope for NamespaceResourceScope {
    const NAMESPACED: bool = true;
}

impl Scope for ClusterResourceScope {
    const NAMESPACED: bool = false;
}

macro_rules! kinds {
    ($($group:ident / $version:ident: [$($kind:ident)*])*) => { &[$($(Builtin::of::<$group::$version::$kind>(),)*)*] };
}

/// Of two kinds of one name, the first is the one suggested.
pub(super) const KINDS: &[Builtin] = kinds! {
    core/v1: [
        Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume
        PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount
    ]
    admissionregistration/v1: [
        MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingAdmissionPolicy
        ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
    ]
    apiextensions/v1: [CustomResourceDefinition]
    apiregistration/v1: [APIService]
    apps/v1: [ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet]
    authentication/v1: [SelfSubjectReview TokenReview]
    authorization/v1: [LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview]
    autoscaling/v2: [HorizontalPodAutoscaler]
    autoscaling/v1: [HorizontalPodAutoscaler]
    batch/v1: [CronJob Job]
    certificates/v1: [CertificateSigningRequest ClusterTrustBundle PodCertificateRequest]
    coordination/v1: [Lease]
    discovery/v1: [EndpointSlice]
    events/v1: [Event]
    flowcontrol/v1: [FlowSchema PriorityLevelConfiguration]
    networking/v1: [IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR]
    node/v1: [RuntimeClass]
    policy/v1: [PodDisruptionBudget]
    rbac/v1: [ClusterRole ClusterRoleBinding Role RoleBinding]
    resource/v1: [DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice]
    scheduling/v1: [PriorityClass]
    storage/v1: [CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass]
    storagemigration/v1: [StorageVersionMigration]
};

const RECENT_GROUPS: &[&str] = &["resource.k8s.io", "storagemigration.k8s.io"];
const RECENT_KINDS: &[&str] = &[
    "ClusterTrustBundle",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "PodCertificateRequest",
    "VolumeAttributesClass",
];

/// The `apiVersion` and name of every stable built-in kind.
pub fn builtin_kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    KINDS.iter().map(|known| (known.api_version, known.kind))
}

/// Looks up a stable built-in kind.
pub fn builtin(api_version: &str, kind: &str) -> Option<Builtin> {
    KINDS
        .iter()
        .find(|known| known.kind == kind && known.api_version == api_version)
        .copied()
}

/// Whether `group` has stable built-in kinds. The core group is `""`.
pub fn is_builtin_group(group: &str) -> bool {
    KINDS.iter().any(|known| known.group == group)
}

/// The built-in kind that was probably meant. A custom group may reuse any kind's name, so it gets no suggestion.
pub fn suggest_builtin(api_version: &str, kind: &str) -> Option<Builtin> {
    if builtin(api_version, kind).is_some() {
        return None;
    }
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let kind = match KINDS.iter().find(|known| known.plural.eq_ignore_ascii_case(kind)) {
        Some(known) => known.kind,
        None => nearest(kind, KINDS.iter().map(|known| known.kind))?,
    };
    let meant = KINDS
        .iter()
        .filter(|known| known.kind == kind)
        .min_by_key(|known| (known.api_version != api_version, known.group != group))?;
    let is_custom = group.contains('.') && !is_builtin_group(group) && strsim::osa_distance(group, meant.group) > 1;
    if is_custom {
        return None;
    }
    Some(*meant)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::{ShortSchema, sample, validate};

    #[test]
    fn kinds_know_their_plural_and_scope() {
        let facts = |api_version, kind| builtin(api_version, kind).map(|known| (known.plural, known.namespaced));
        assert_eq!(facts("networking.k8s.io/v1", "Ingress"), Some(("ingresses", true)));
        assert_eq!(facts("v1", "Namespace"), Some(("namespaces", false)));
        assert_eq!(facts("v1", "Deployment"), None);
        assert!(is_builtin_group("") && is_builtin_group("apps") && !is_builtin_group("gateway.networking.k8s.io"));
    }

    #[test]
    fn every_kind_accepts_its_own_sample() {
        for known in KINDS {
            let schema = known.schema();
            assert!(
                schema["properties"]["metadata"]["properties"]["labels"].is_object(),
                "{}",
                known.kind
            );
            assert_eq!(validate(&sample(&schema), &schema), [], "{}", known.kind);
        }
    }

    #[test]
    fn the_recursive_schema_of_crds_accepts_a_crd() {
        let short: ShortSchema = serde_json::from_value(json!({"spec": {"a": "[]integer | default=[1]"}})).unwrap();
        let schema = builtin("apiextensions.k8s.io/v1", "CustomResourceDefinition")
            .unwrap()
            .schema();
        assert_eq!(validate(&short.crd("a.io/v1", "A").unwrap(), &schema), []);
    }

    #[test]
    fn slips_get_a_suggestion_and_custom_kinds_do_not() {
        for (api_version, kind, meant) in [
            ("v1", "Deployment", Some("apps/v1 Deployment")),
            ("apps/v1", "Deploymnet", Some("apps/v1 Deployment")),
            ("core/v1", "pods", Some("v1 Pod")),
            ("extensions/v1beta1", "Ingress", Some("networking.k8s.io/v1 Ingress")),
            ("networking.k8.io/v1", "Ingress", Some("networking.k8s.io/v1 Ingress")),
            (
                "autoscaling/v2beta2",
                "HorizontalPodAutoscaler",
                Some("autoscaling/v2 HorizontalPodAutoscaler"),
            ),
            ("serving.knative.dev/v1", "Service", None),
            ("apps/v1", "Deployment", None),
            ("v1", "Website", None),
        ] {
            assert_eq!(
                suggest_builtin(api_version, kind)
                    .map(|meant| meant.to_string())
                    .as_deref(),
                meant,
                "{api_version} {kind}"
            );
        }
    }
}
