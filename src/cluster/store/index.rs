//! The names of the objects that belong to each topic, in order.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

/// Most topics have one name, and a set would take room for eleven.
enum Members {
    One(Arc<str>),
    Many(BTreeSet<Arc<str>>),
}

#[derive(Default)]
pub struct Index(HashMap<Arc<str>, Members>);

impl Index {
    pub fn add(&mut self, topic: &Arc<str>, name: &Arc<str>) {
        let members = self
            .0
            .entry(topic.clone())
            .or_insert_with(|| Members::One(name.clone()));
        match members {
            Members::One(only) if only == name => {}
            Members::One(only) => *members = Members::Many([only.clone(), name.clone()].into()),
            Members::Many(names) => {
                names.insert(name.clone());
            }
        }
    }

    pub fn remove(&mut self, topic: &str, name: &str) {
        let is_empty = match self.0.get_mut(topic) {
            None => false,
            Some(Members::One(only)) => **only == *name,
            Some(Members::Many(names)) => {
                names.remove(name);
                names.is_empty()
            }
        };
        if is_empty {
            self.0.remove(topic);
        }
    }

    pub fn names(&self, topic: &str) -> Vec<&Arc<str>> {
        match self.0.get(topic) {
            None => Vec::new(),
            Some(Members::One(only)) => vec![only],
            Some(Members::Many(names)) => names.iter().collect(),
        }
    }
}
