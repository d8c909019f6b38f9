//! Annotations that tell Argo CD and Flux how to treat a printed object.

use serde_json::Value as Json;

use crate::plan::tracking::{add_sync_option, annotate, hide_from_argo};

/// For what must outlast its removal from git, and the deletion of its Application or Kustomization.
pub fn never_pruned(mut object: Json) -> Json {
    hide_from_argo(&mut object);
    annotate(&mut object, "kustomize.toolkit.fluxcd.io/prune", "disabled");
    object
}

/// For what may be too large for the 256 KiB annotation in which a client-side apply keeps its copy.
pub fn applied_server_side(mut object: Json) -> Json {
    add_sync_option(&mut object, "ServerSideApply", "true");
    object
}

/// For what holds rules and templates, where Flux would replace the `${NAME}` of a shell script with nothing.
pub fn verbatim(mut object: Json) -> Json {
    annotate(&mut object, "kustomize.toolkit.fluxcd.io/substitute", "disabled");
    object
}
