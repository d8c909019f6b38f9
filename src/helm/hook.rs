//! What the annotations of a Helm hook say.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::object::json;

const HOOK: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

/// What happens to a release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    Install,
    Upgrade,
}

/// Before or after the release's other objects are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Before,
    After,
}

#[derive(Debug, Clone)]
pub struct Hook {
    /// Empty for a hook that is only for tests, deletions or rollbacks.
    pub occasions: Vec<(Moment, Event)>,
    pub weight: i64,
    /// It is deleted once all the hooks of its moment have succeeded.
    pub is_fleeting: bool,
    /// It is a Job or a Pod, which runs to an end.
    pub runs: bool,
}

impl Hook {
    pub fn of(object: &Json) -> Option<Self> {
        let annotations = &object["metadata"]["annotations"];
        let words = |name: &str| {
            let listed = json::text(&annotations[name]).split(',');
            Vec::from_iter(listed.map(|word| word.trim().to_lowercase()))
        };
        annotations.get(HOOK)?;
        let weight = json::scalar_text(&annotations[WEIGHT]).and_then(|weight| weight.parse().ok());
        let kind = (json::text(&object["apiVersion"]), json::text(&object["kind"]));
        Some(Self {
            occasions: words(HOOK).iter().filter_map(|word| occasion(word)).collect(),
            weight: weight.unwrap_or(0),
            is_fleeting: words(DELETE_POLICY).iter().any(|word| word == "hook-succeeded"),
            runs: matches!(kind, ("batch/v1", "Job") | ("v1", "Pod")),
        })
    }

    pub fn is_due(&self, moment: Moment, event: Event) -> bool {
        self.occasions.contains(&(moment, event))
    }

    pub fn is_for(&self, event: Event) -> bool {
        self.is_due(Moment::Before, event) || self.is_due(Moment::After, event)
    }
}

fn occasion(word: &str) -> Option<(Moment, Event)> {
    match word {
        "pre-install" => Some((Moment::Before, Event::Install)),
        "post-install" => Some((Moment::After, Event::Install)),
        "pre-upgrade" => Some((Moment::Before, Event::Upgrade)),
        "post-upgrade" => Some((Moment::After, Event::Upgrade)),
        _ => None,
    }
}
