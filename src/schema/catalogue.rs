//! What is known of a kind without a cluster: its plural, its scope and its status.

use serde_json::Value as Json;

use super::{builtin, plural};
use crate::object::{Kind, Resource, crd};

/// From Kubernetes' own kinds, or else from `crds`.
pub fn describe<'a>(crds: impl IntoIterator<Item = &'a Json>, kind: &Kind) -> Option<Resource> {
    if let Some(builtin) = builtin(&kind.api_version, &kind.kind) {
        return Some(Resource {
            plural: builtin.plural.to_owned(),
            namespaced: builtin.namespaced,
            ..guess(kind)
        });
    }
    let version = crd::find(crds, kind)?;
    Some(Resource {
        kind: kind.clone(),
        plural: version.crd.plural().to_owned(),
        namespaced: version.crd.is_namespaced(),
        has_status: version.has_status_subresource(),
        has_conditions: version.has_conditions(),
    })
}

pub fn describe_or_guess<'a>(crds: impl IntoIterator<Item = &'a Json>, kind: &Kind) -> Resource {
    describe(crds, kind).unwrap_or_else(|| guess(kind))
}

/// What a kind that nothing defines is taken to be.
pub fn guess(kind: &Kind) -> Resource {
    Resource {
        kind: kind.clone(),
        plural: plural(&kind.kind),
        namespaced: true,
        has_status: true,
        has_conditions: false,
    }
}
