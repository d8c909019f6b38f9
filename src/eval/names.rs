//! The name and namespace that a child or an input gives.

use crate::{
    diagnostic::Place,
    object::{Kind, Object, Resource, is_valid_name},
    plan::outcome::Verdict,
    template::{Error, Scope, ValueTemplate},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KindScope {
    Namespaced,
    Cluster,
}

/// Tells the scope of a kind, or the state that its objects end in if that is not known.
pub type KindScopes<'a> = &'a dyn Fn(&Kind) -> Result<KindScope, Verdict>;

impl From<&Resource> for KindScope {
    fn from(resource: &Resource) -> Self {
        if resource.namespaced {
            Self::Namespaced
        } else {
            Self::Cluster
        }
    }
}

/// The namespace that a child or input names, or else the parent's. Empty for a cluster-scoped kind.
pub fn namespace(
    template: Option<&ValueTemplate>,
    kind: &Kind,
    kind_scope: KindScope,
    parent: &Object,
    scope: &Scope,
    place: impl Fn() -> Place,
) -> Result<String, Error> {
    let given = template.map(|template| template.text(scope)).transpose()?.flatten();
    let fault = |message: String| {
        template
            .map_or_else(&place, |template| template.place.clone())
            .error(message)
    };
    match (kind_scope, given) {
        (KindScope::Cluster, None) => Ok(String::new()),
        (KindScope::Cluster, Some(_)) => Err(fault(format!("a {} has no namespace", kind.kind))
            .help("remove `namespace`")
            .into()),
        (KindScope::Namespaced, Some(given)) if is_valid_name(&given) => Ok(given),
        (KindScope::Namespaced, Some(given)) => Err(fault(format!("{given:?} is not a namespace's name")).into()),
        (KindScope::Namespaced, None) if parent.namespace().is_empty() => {
            Err(fault("the parent has no namespace to pass on".to_owned())
                .help("give `namespace`")
                .into())
        }
        (KindScope::Namespaced, None) => Ok(parent.namespace().to_owned()),
    }
}

/// The name that a child or input gives, or else the parent's.
pub fn name(template: Option<&ValueTemplate>, parent: &Object, scope: &Scope) -> Result<String, Error> {
    let Some(template) = template else {
        return Ok(parent.name().to_owned());
    };
    match template.text(scope)? {
        Some(name) if is_valid_name(&name) => Ok(name),
        Some(name) => Err(template
            .place
            .error(format!("{name:.80?} is not an object's name"))
            .into()),
        None => Ok(parent.name().to_owned()),
    }
}
