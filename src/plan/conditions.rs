//! Which of a parent's conditions a rule once wrote and no longer has.
//!
//! `managedFields` tell who added a condition only where the CRD keys the list by type. Elsewhere the whole list belongs
//! to its last writer, so the ledger has to say which types have left the rule, and when. A condition of such a type
//! that was written after that time is someone else's.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};

use crate::object::{Object, fields, json};

/// For the last passes of the version that still had the condition.
const HANDOVER: SignedDuration = SignedDuration::from_secs(5);

/// The types of condition that have left a rule, each with the time when it did.
pub type Former = BTreeMap<String, Timestamp>;

/// `current` are the types that the rule has, and `manager` is the field manager that it writes as.
pub fn departed<'a>(
    parent: &Object,
    manager: &str,
    current: &BTreeSet<String>,
    former: impl Fn(&str) -> Option<&'a Timestamp>,
) -> BTreeSet<String> {
    let mut departed = BTreeSet::new();
    for condition in json::items(&parent["status"]["conditions"]) {
        let kind = json::text(&condition["type"]);
        if current.contains(kind) {
            continue;
        }
        let writers = parent
            .managed_fields()
            .iter()
            .filter(|entry| may_have_added(entry, kind));
        let (ours, theirs): (Vec<&Json>, Vec<&Json>) = writers.partition(|entry| entry["manager"] == manager);
        let is_ours_alone = theirs.is_empty() && ours.iter().any(|entry| owns_item(entry, kind));
        if is_ours_alone || former(kind).is_some_and(|left| is_untouched_since(*left, condition, &theirs)) {
            departed.insert(kind.to_owned());
        }
    }
    departed
}

fn list_of(entry: &Json) -> Option<&Json> {
    fields::field_at(&entry["fieldsV1"], &["status", "conditions"])
}

fn owns_item(entry: &Json, kind: &str) -> bool {
    let key = format!("k:{}", json!({"type": kind}));
    list_of(entry).is_some_and(|list| list[key].get("f:type").is_some())
}

fn may_have_added(entry: &Json, kind: &str) -> bool {
    owns_item(entry, kind) || list_of(entry).is_some_and(json::is_empty)
}

fn is_untouched_since(left: Timestamp, condition: &Json, others: &[&Json]) -> bool {
    let is_after = |time: &Json, slack: SignedDuration| {
        json::text(time)
            .parse::<Timestamp>()
            .is_ok_and(|time| time.duration_since(left) > slack)
    };
    !is_after(&condition["lastTransitionTime"], HANDOVER)
        && !others
            .iter()
            .any(|entry| is_after(&entry["time"], SignedDuration::ZERO))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEFT: &str = "2030-01-01T00:00:00Z";
    const LATER: &str = "2030-01-01T00:01:00Z";

    fn entry(manager: &str, time: &str, list: &Json) -> Json {
        json!({"manager": manager, "time": time, "fieldsV1": {"f:status": {"f:conditions": list}}})
    }

    /// Whether the condition `Old`, which last changed at this time, is removed.
    fn is_removed(changed: &str, entries: &[Json], has_left: bool) -> bool {
        let conditions = json!([{"type": "Old", "lastTransitionTime": changed}]);
        let parent = Object::new(json!({"metadata": {"managedFields": entries}, "status": {"conditions": conditions}}));
        let left = LEFT.parse().unwrap();
        departed(&parent, "us", &BTreeSet::new(), |_| has_left.then_some(&left)).contains("Old")
    }

    #[test]
    fn in_a_keyed_list_a_condition_is_ours_if_we_alone_added_it() {
        let added = json!({r#"k:{"type":"Old"}"#: {".": {}, "f:type": {}}});
        let touched = json!({r#"k:{"type":"Old"}"#: {"f:observedGeneration": {}}});
        assert!(is_removed(LATER, &[entry("us", LATER, &added)], false));
        assert!(!is_removed(LATER, &[entry("us", LATER, &touched)], false));
        let shared = [entry("us", LATER, &added), entry("them", LATER, &added)];
        assert!(!is_removed(LATER, &shared, false));
    }

    #[test]
    fn in_an_atomic_list_it_is_ours_if_it_left_the_rule_and_no_one_wrote_it_since() {
        let whole = json!({});
        assert!(!is_removed(LEFT, &[entry("us", LEFT, &whole)], false));
        assert!(is_removed(LEFT, &[entry("us", LEFT, &whole)], true));
        assert!(is_removed(LEFT, &[entry("them", LEFT, &whole)], true));
        assert!(!is_removed(LEFT, &[entry("them", LATER, &whole)], true));
        assert!(!is_removed(LATER, &[entry("us", LATER, &whole)], true));
    }
}
