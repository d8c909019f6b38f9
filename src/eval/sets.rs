//! The objects of `objects` and of a chart, and the fence that they must stay within.
//!
//! **Guarantee.** If one object is of a kind that the child does not list, or is in another namespace than the child's,
//! none of them becomes an item.

use serde_json::Value as Json;

use super::{
    Eval, Expansion, Item, KindScope, KindScopes,
    children::MAX_ITEMS,
    names,
    origin::{Given, Origin},
};
use crate::{
    diagnostic::Diagnostic,
    helm,
    object::{Key, Kind, Object, is_valid_name, json},
    plan::{order, outcome::Instance},
    rule::Child,
    template::{Error, PieceId, Scope},
};

impl<'r> Eval<'r> {
    /// The objects of an `objects` template, in the order that they are written in.
    pub(super) fn documents(scope: &Scope, template: PieceId) -> Result<Vec<Given>, Error> {
        let mut documents = Vec::new();
        for (position, document) in scope.documents(template)? {
            documents.extend(helm::items_of(document).into_iter().map(|object| Given {
                object: Object::new(object),
                origin: Origin::Document(template, position),
            }));
        }
        documents.sort_by(|one, other| rank(&one.object).cmp(&rank(&other.object)));
        Ok(documents)
    }

    /// One for each of `objects`, in their order.
    pub(super) fn fence(
        &mut self,
        child: &'r Child,
        scope: &Scope,
        objects: Vec<Given>,
        kind_scopes: KindScopes<'_>,
    ) -> Result<Expansion<'r>, Error> {
        let place = || self.rule.document.key_place(&["children", &child.id]);
        if objects.len() > MAX_ITEMS {
            return Err(place()
                .error(format!("this gives more than {MAX_ITEMS} objects"))
                .into());
        }
        for given in &objects {
            self.faults.notice(&given.object);
        }
        let kinds = self.listed_kinds(child, scope, &objects)?;
        let mut expansion = Vec::new();
        for (given, kind) in objects.into_iter().zip(kinds) {
            expansion.push(match kind_scopes(kind) {
                Ok(kind_scope) => {
                    let key = self.key_within(child, scope, &given, kind, kind_scope)?;
                    Ok(Item::new(self, child, kind, key, scope.clone())?.with_body(given))
                }
                Err(verdict) => Err(Instance::new(None, verdict)),
            });
        }
        Ok(expansion)
    }

    /// The kind of each object. All that are not listed are named at once.
    fn listed_kinds(&self, child: &'r Child, scope: &Scope, objects: &[Given]) -> Result<Vec<&'r Kind>, Diagnostic> {
        let mut kinds = Vec::new();
        let mut unlisted = Vec::new();
        for given in objects {
            let kind = given.object.kind();
            if kind.api_version.is_empty() || kind.kind.is_empty() {
                let error = given.error(self.rule, child, scope, &[], "this document is no object");
                return Err(error.help("each needs apiVersion, kind and metadata.name"));
            }
            match child.kinds.iter().find(|listed| **listed == kind) {
                Some(listed) => kinds.push(listed),
                None => unlisted.push(format!("{:.100}/{:.100}", kind.api_version, kind.kind)),
            }
        }
        if unlisted.is_empty() {
            return Ok(kinds);
        }
        unlisted.sort();
        unlisted.dedup();
        let place = self.rule.document.key_place(&["children", &child.id, "kinds"]);
        let error = place.error(format!("`kinds` does not list {}", unlisted.join(", ")));
        Err(error.help("add what parents may ask for to `kinds`, or turn it off"))
    }

    fn key_within(
        &self,
        child: &Child,
        scope: &Scope,
        given: &Given,
        kind: &Kind,
        kind_scope: KindScope,
    ) -> Result<Key, Error> {
        let metadata = &given.object["metadata"];
        let error = |field, message: String| given.error(self.rule, child, scope, &["metadata", field], &message);
        let name = json::scalar_text(&metadata["name"]).unwrap_or_default();
        if !is_valid_name(&name) {
            let error = error("name", format!("{name:.80?} is not a name for a {}", kind.kind));
            return Err(error.help("give each object a `metadata.name`").into());
        }
        if kind_scope == KindScope::Cluster {
            return Ok(kind.key("", &name));
        }
        let namespace = self.namespace_of(child, kind, scope)?;
        match json::scalar_text(&metadata["namespace"]) {
            Some(other) if !other.is_empty() && other != namespace => {
                let message = format!(
                    "the {} {name} is in the namespace {other:.80?}, and the child's is {namespace:?}",
                    kind.kind
                );
                let help = "all of a child's objects share its namespace; leave this one out, and write it as a child of its own";
                Err(error("namespace", message).help(help).into())
            }
            _ => Ok(kind.key(&namespace, &name)),
        }
    }

    pub(super) fn namespace_of(&self, child: &Child, kind: &Kind, scope: &Scope) -> Result<String, Error> {
        let place = || self.rule.document.key_place(&["children", &child.id]);
        let template = child.namespace.as_ref();
        names::namespace(template, kind, KindScope::Namespaced, &self.parent, scope, place)
    }
}

fn rank(object: &Json) -> (usize, &str) {
    order::rank(json::text(&object["kind"]))
}
