//! Decides which offered revisions may run now, and which rules end. It is pure, and is given the time.
//!
//! A file may be half saved. So whatever takes something away must first stand unchanged for the prune delay, counted
//! from when it was first seen, and meanwhile the revision that runs goes on. If the whole file arrives in that time,
//! nothing has changed. A withdrawn offer never replaces a revision that runs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};

use super::Offers;
use crate::{
    engine::{
        catalog::{Offer, RuleSet},
        ledger::Entries,
        revision::{Loss, takes_away},
    },
    rule::Rule,
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("it takes away {0}")]
    TakesAway(Loss),
    #[error("it takes away the whole rule")]
    Removes,
    #[error("it may be the new name of the rule `{0}`, which still runs")]
    MayReplace(Arc<str>),
    #[error("its files were only just saved, and there is no running version to compare them with")]
    JustSaved,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wait {
    pub reason: Reason,
    /// `None` if it lasts until the files change.
    pub until: Option<Timestamp>,
}

#[derive(Default)]
pub struct Decision {
    /// The offers that differ from what runs, and need wait no longer.
    pub starts: Offers,
    pub ends: Vec<Arc<str>>,
    pub waits: BTreeMap<Arc<str>, Wait>,
}

pub struct Situation<'a> {
    pub running: &'a Offers,
    pub set: &'a RuleSet,
    /// The rules that have run before.
    pub entries: &'a Entries,
    pub ledger_created: Option<Timestamp>,
    pub prune_delay: Duration,
    pub now: Timestamp,
}

/// The end of a prune delay that starts at `start`.
pub fn after(start: Timestamp, prune_delay: Duration) -> Timestamp {
    start.checked_add(prune_delay).unwrap_or(Timestamp::MAX)
}

fn have_same_parent(one: &Rule, other: &Rule) -> bool {
    one.parent.is(other.parent.group(), &other.parent.kind)
}

impl Situation<'_> {
    pub fn decide(&self) -> Decision {
        let mut decision = Decision::default();
        let mut leaving = Vec::new();
        for (name, running) in self.running {
            if self.set.offers.contains_key(name) {
                continue;
            }
            let until = self.end_of(&running.revision.rule);
            if until.is_some_and(|until| until <= self.now) {
                decision.ends.push(name.clone());
            } else {
                decision.waits.insert(
                    name.clone(),
                    Wait {
                        reason: Reason::Removes,
                        until,
                    },
                );
                leaving.push((&*running.revision.rule, until));
            }
        }
        for (name, offer) in &self.set.offers {
            let wait = match self.running.get(name) {
                Some(_) if offer.withdrawn.is_some() => continue,
                // One that runs from its stored copy has yet to see to its CRDs.
                Some(running) if running.withdrawn.is_none() && running.revision.is_same(&offer.revision) => continue,
                Some(running) => self.wait_to_replace(running, offer),
                None => self.wait_to_start(offer, &leaving),
            };
            if let Some(wait) = wait {
                decision.waits.insert(name.clone(), wait);
            } else {
                decision.starts.insert(name.clone(), offer.clone());
            }
        }
        decision
    }

    /// When a rule that has left the directory ends. If it may have been renamed, the new file must stand as long.
    fn end_of(&self, rule: &Rule) -> Option<Timestamp> {
        let mut since = match self.set.removals.get(&rule.name) {
            Some(removal) => removal.since?,
            // It runs from its stored revision, and the files have never given it.
            None if self.set.fault_of(&rule.name, rule.file()).is_some() => return None,
            None => self.set.read_at?,
        };
        for (name, offer) in &self.set.offers {
            if !self.running.contains_key(name) && have_same_parent(&offer.revision.rule, rule) {
                since = since.max(offer.seen);
            }
        }
        Some(after(since, self.prune_delay))
    }

    fn wait_to_replace(&self, running: &Offer, offer: &Offer) -> Option<Wait> {
        let until = after(offer.seen, self.prune_delay);
        if until <= self.now {
            return None;
        }
        let loss = takes_away(&running.revision, &offer.revision)?;
        Some(Wait {
            reason: Reason::TakesAway(loss),
            until: Some(until),
        })
    }

    fn wait_to_start(&self, offer: &Offer, leaving: &[(&Rule, Option<Timestamp>)]) -> Option<Wait> {
        let rule = &offer.revision.rule;
        if let Some((former, until)) = leaving.iter().find(|(former, _)| have_same_parent(former, rule)) {
            return Some(Wait {
                reason: Reason::MayReplace(former.name.clone()),
                until: *until,
            });
        }
        // Only a rule that has run has something to lose, and files older than the ledger are those that it ran with.
        // The API server's times are in whole seconds.
        let has_run = self.entries.contains_key(&*rule.name);
        let is_edited = self
            .ledger_created
            .is_some_and(|created| offer.seen.duration_since(created) > SignedDuration::from_secs(1));
        let until = after(offer.seen, self.prune_delay);
        let has_stood = until <= offer.withdrawn.unwrap_or(self.now);
        if !has_run || !is_edited || has_stood {
            return None;
        }
        let until = if offer.withdrawn.is_some() { None } else { Some(until) };
        Some(Wait {
            reason: Reason::JustSaved,
            until,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{
        catalog::Removal,
        revision::testing::{load, rule},
    };

    const WHOLE: &str = "status: {a: 1, b: 2}";
    const LESS: &str = "status: {a: 1}";

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn offer(name: &str, body: &str, seen: i64) -> Offer {
        let revision = load(&[("rules/r.yaml", &rule(name, body))]).remove(0);
        Offer {
            revision: Arc::new(revision),
            seen: at(seen),
            withdrawn: None,
        }
    }

    fn by_name(offers: &[Offer]) -> Offers {
        offers
            .iter()
            .map(|offer| (offer.revision.rule.name.clone(), offer.clone()))
            .collect()
    }

    fn set(offers: &[Offer]) -> RuleSet {
        RuleSet {
            offers: by_name(offers),
            ..RuleSet::default()
        }
    }

    fn without_r(offers: &[Offer], since: Option<i64>) -> RuleSet {
        let removal = Removal {
            file: "rules/r.yaml".to_owned(),
            since: since.map(at),
        };
        RuleSet {
            removals: [("r".into(), removal)].into(),
            ..set(offers)
        }
    }

    /// With a delay of 10 s, and a ledger from second 50 that knows `r`.
    fn decide(running: &[Offer], set: &RuleSet, now: i64) -> String {
        let situation = Situation {
            running: &by_name(running),
            set,
            entries: &[("r".to_owned(), Default::default())].into(),
            ledger_created: Some(at(50)),
            prune_delay: Duration::from_secs(10),
            now: at(now),
        };
        let decision = situation.decide();
        let mut said: Vec<String> = decision.starts.keys().map(|name| format!("{name} starts")).collect();
        said.extend(decision.ends.iter().map(|name| format!("{name} ends")));
        for (name, wait) in decision.waits {
            said.push(match wait.until {
                Some(until) => format!("{name} waits until {}", until.as_second()),
                None => format!("{name} waits"),
            });
        }
        said.join(", ")
    }

    #[test]
    fn only_what_takes_away_waits_and_from_when_it_was_first_seen() {
        let running = [offer("r", WHOLE, 0)];
        assert_eq!(
            decide(&running, &set(&[offer("r", "status: {a: 3, b: 2, c: 1}", 100)]), 100),
            "r starts"
        );
        let less = set(&[offer("r", LESS, 100)]);
        assert_eq!(decide(&running, &less, 109), "r waits until 110");
        assert_eq!(decide(&running, &less, 110), "r starts");
        assert_eq!(decide(&running, &set(&[offer("r", WHOLE, 105)]), 200), "");
    }

    #[test]
    fn a_version_that_broke_before_its_time_never_runs() {
        let withdrawn = set(&[Offer {
            withdrawn: Some(at(102)),
            ..offer("r", LESS, 100)
        }]);
        assert_eq!(decide(&[offer("r", WHOLE, 0)], &withdrawn, 200), "");
        assert_eq!(decide(&[], &withdrawn, 200), "r waits");
        let stood = set(&[Offer {
            withdrawn: Some(at(150)),
            ..offer("r", LESS, 100)
        }]);
        assert_eq!(decide(&[], &stood, 200), "r starts");
    }

    #[test]
    fn a_rule_ends_after_the_delay_and_its_new_name_starts_only_then() {
        let running = [offer("r", WHOLE, 0)];
        assert_eq!(decide(&running, &without_r(&[], Some(100)), 109), "r waits until 110");
        assert_eq!(decide(&running, &without_r(&[], Some(100)), 110), "r ends");
        assert_eq!(decide(&running, &without_r(&[], None), 200), "r waits");
        let renamed = without_r(&[offer("s", WHOLE, 105)], Some(100));
        assert_eq!(decide(&running, &renamed, 110), "r waits until 115, s waits until 115");
        assert_eq!(decide(&running, &renamed, 115), "s starts, r ends");
    }

    #[test]
    fn at_the_start_only_fresh_edits_of_a_rule_that_has_run_wait() {
        assert_eq!(decide(&[], &set(&[offer("r", LESS, 100)]), 103), "r waits until 110");
        assert_eq!(decide(&[], &set(&[offer("r", LESS, 100)]), 110), "r starts");
        assert_eq!(decide(&[], &set(&[offer("r", LESS, 49)]), 52), "r starts");
        assert_eq!(decide(&[], &set(&[offer("new", LESS, 100)]), 100), "new starts");
    }
}
