//! What a rule must know of the other rules in its directory, whether or not they load.

use serde_json::Value as Json;

use super::Rule;
use crate::{
    object::{Kind, json},
    plan::{policy::kind_holds_data, prune::Heir},
    schema,
    yaml::Document,
};

/// Whether a rule watches this custom kind, so that an object of it has children of its own.
pub(super) fn is_parent(kind: &Kind, rules: &[Document]) -> bool {
    !schema::is_builtin_group(kind.group()) && rules.iter().any(|rule| is_for(rule, kind))
}

/// The children that hold data, of the other rules for the same parents.
pub(super) fn heirs(rule: &Rule, rules: &[Document]) -> Vec<Heir> {
    let mut heirs = Vec::new();
    for other in rules.iter().filter(|other| is_for(other, &rule.parent)) {
        let name = json::text(&other.value["metadata"]["name"]);
        for (id, child) in json::entries(&other.value["children"]) {
            for kind in kinds_of(child) {
                if name != &*rule.name && (kind_holds_data(&kind) || !child["generate"].is_null()) {
                    heirs.push(Heir {
                        rule: name.to_owned(),
                        child: id.clone(),
                        kind,
                    });
                }
            }
        }
    }
    heirs
}

fn kinds_of(child: &Json) -> Vec<Kind> {
    let listed = json::items(&child["kinds"]).iter();
    let listed = listed.filter_map(|written| json::text(written).rsplit_once('/'));
    let only = (json::text(&child["apiVersion"]), json::text(&child["kind"]));
    let all = listed.chain([only]);
    all.map(|(api_version, kind)| Kind::new(api_version, kind)).collect()
}

fn is_for(rule: &Document, kind: &Kind) -> bool {
    let parent = &rule.value["parent"];
    Kind::new(json::text(&parent["apiVersion"]), json::text(&parent["kind"])).is(kind.group(), &kind.kind)
}
