//! What must hold whatever the planner decides. It knows the model, and the objects as the cluster shows them.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value as Json;

use super::{
    model::{ChildModel, ParentModel, RuleModel},
    world::Loss,
};
use crate::object::{
    Key, Object,
    marks::{Keep, Seal},
};

/// What the authors of the rule and of the parent mean at one moment.
pub struct Intent<'a> {
    pub rule: &'a RuleModel,
    pub spec: &'a ParentModel,
    /// The parent in the cluster, if there is one.
    pub parent: Option<Object>,
}

#[derive(Default)]
pub struct Oracle {
    /// These last as long as the object at their key, and through a restore.
    keeps: HashMap<Key, Keep>,
    passwords: HashMap<Key, Json>,
    /// Others' objects that no rule may take, as they were made.
    strangers: BTreeMap<Key, Object>,
}

impl Intent<'_> {
    fn is_ending(&self) -> bool {
        self.parent.as_ref().is_none_or(Object::is_terminating)
    }

    /// The child that the object says it was made as.
    fn maker(&self, object: &Object) -> Option<&ChildModel> {
        let id = Seal::of(object)?.id;
        self.rule
            .children
            .iter()
            .find(|child| child.id == id && object["kind"] == child.kind)
    }

    fn is_of_parent(&self, object: &Object) -> bool {
        Seal::of(object)
            .zip(self.parent.as_ref())
            .is_some_and(|(seal, parent)| seal.parent_uid == parent.uid())
    }
}

impl Oracle {
    pub fn add_stranger(&mut self, object: Object) {
        self.strangers.insert(object.key(), object);
    }

    /// For an object that a restore did not bring back, as another had its name by then.
    pub fn forget_keep(&mut self, key: &Key) {
        self.keeps.remove(key);
    }

    /// Notes what the rule now promises of each object.
    pub fn follow(&mut self, intent: &Intent<'_>, objects: &[Object]) {
        let wanted = intent.rule.wanted(intent.spec);
        for object in objects
            .iter()
            .filter(|object| intent.is_of_parent(object) && !object.is_terminating())
        {
            let key = object.key();
            let by_id = intent.maker(object).and_then(|child| child.keep);
            // A promise can be withdrawn only from an object that the rule still names.
            let before = self.keeps.get(&key).copied();
            let before = wanted.get(&key).map_or(before, |child| before.min(child.keep));
            match before.max(by_id) {
                Some(keep) => self.keeps.insert(key, keep),
                None => self.keeps.remove(&key),
            };
        }
    }

    pub fn check_objects(&mut self, objects: &[Object]) -> Result<(), String> {
        for object in objects {
            let key = object.key();
            let password = &object["data"]["password"];
            if self.passwords.get(&key).is_some_and(|first| first != password) {
                return Err(format!("a generated value never changes, but that of {key} did"));
            }
            if password.is_string() {
                self.passwords.insert(key.clone(), password.clone());
            }
            if self.strangers.get(&key).is_some_and(|made| made != object) {
                return Err(format!("someone else's object is never changed, but {key} was"));
            }
        }
        Ok(())
    }

    pub fn check_loss(&mut self, intent: &Intent<'_>, loss: &Loss) -> Result<(), String> {
        let key = loss.object.key();
        let keep = self.keeps.remove(&key);
        let has_password = self.passwords.remove(&key).is_some();
        let broken = |invariant: &str| Err(format!("{invariant}, but {key} was deleted: {}", *loss.object));

        if self.strangers.contains_key(&key) {
            return broken("someone else's object is never deleted");
        }
        if keep == Some(Keep::Always) || (keep.is_some() && !intent.is_ending()) {
            return broken("a kept object is never deleted");
        }
        let is_cleanup = intent.maker(&loss.object).is_some_and(|child| child.is_cleanup);
        let wanted = intent.rule.wanted(intent.spec);
        let is_taken_back = !intent.is_ending() && wanted.contains_key(&key);
        if Seal::of(&loss.object).is_some() && !intent.is_of_parent(&loss.object) && !is_taken_back {
            // What an owner that is gone has left to the garbage collector goes, and so does a clean-up.
            return if loss.was_collected || is_cleanup {
                Ok(())
            } else {
                broken("what may be restored is kept")
            };
        }
        if intent.is_ending() {
            return Ok(());
        }
        if intent.spec.is_paused || !intent.spec.is_valid {
            return broken("a parent that is paused or invalid loses nothing");
        }

        if let Some(child) = wanted.get(&key) {
            let holds_data = has_password || key.kind == "PersistentVolumeClaim";
            let has_changed = ["v", "first"]
                .iter()
                .any(|field| loss.object["data"][field].as_str() != intent.spec.value_text().as_deref());
            let is_recreated = child.update == "recreate" && has_changed && !loss.was_collected;
            let goes_with_owner = loss.was_collected && !holds_data;
            return if is_recreated || goes_with_owner {
                Ok(())
            } else {
                broken("an object that is wanted keeps its UID")
            };
        }
        let Some(maker) = intent.maker(&loss.object).filter(|_| !loss.was_collected) else {
            return Ok(());
        };
        let mut successors = wanted
            .iter()
            .filter(|(_, child)| child.id == maker.id)
            .map(|(key, _)| key);
        if successors.any(|successor| !loss.standing.contains(successor)) {
            return broken("an object stays until its successors exist");
        }
        Ok(())
    }

    /// Once nothing stands in the way, the cluster has what the rule asks for and nothing else. That the oracle's other
    /// claims hold is then not for lack of doing anything.
    pub fn check_converged(&self, intent: &Intent<'_>, objects: &[Object]) -> Result<(), String> {
        let wanted = intent.rule.wanted(intent.spec);
        for (key, child) in &wanted {
            let found = objects
                .iter()
                .find(|object| object.key() == *key && intent.is_of_parent(object));
            let object = found.ok_or_else(|| format!("every wanted object is made, but {key} is missing"))?;
            if child.update != "never" && object["data"]["v"].as_str() != intent.spec.value_text().as_deref() {
                return Err(format!(
                    "every wanted object is brought up to date, but {key} is {}",
                    **object
                ));
            }
        }
        for object in objects.iter().filter(|object| intent.is_of_parent(object)) {
            // An id that has gone to another kind passes its `keep` on to what it named before.
            let by_id = |seal: &Seal| {
                intent
                    .rule
                    .children
                    .iter()
                    .any(|child| child.id == seal.id && child.keep.is_some())
            };
            let is_kept = Seal::of(object).is_some_and(|seal| seal.keep.is_some() || by_id(&seal));
            if !is_kept && !wanted.contains_key(&object.key()) {
                return Err(format!(
                    "what is neither wanted nor kept is pruned, but {} is there",
                    **object
                ));
            }
        }
        Ok(())
    }
}
