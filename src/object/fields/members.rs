//! Matches the items of a list with the members that a field set has for them, in linear time.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use serde_json::Value as Json;

use crate::object::json::entries;

/// Each choice of key fields that a list's items make costs one pass over the members. Real lists have one or two.
const MOST_KEY_CHOICES: usize = 16;

/// A list item as a set names it.
pub struct Member<'a> {
    /// Such as `k:{"name":"web"}` or `v:"text"`.
    pub name: &'a str,
    /// The key fields or, in a list of scalars, the value.
    pub identity: Json,
    pub set: &'a Json,
}

/// The members of one list.
pub struct Members<'a>(Vec<Member<'a>>);

/// The values of some key fields, ordered by name. In a list of scalars, the value under an empty name.
type ItemKey<'a> = Vec<(&'a str, &'a Json)>;

/// The fields that identify an item of one list.
enum KeyFields<'a> {
    Named(HashSet<&'a str>),
    WholeValue,
}

impl KeyFields<'_> {
    fn key_of<'v>(&self, item: &'v Json) -> ItemKey<'v> {
        let Self::Named(names) = self else {
            return vec![("", item)];
        };
        let fields = entries(item).map(|(name, value)| (name.as_str(), value));
        let mut key: ItemKey<'v> = fields.filter(|(name, _)| names.contains(name)).collect();
        key.sort_unstable_by_key(|(name, _)| *name);
        key
    }
}

impl<'a> Members<'a> {
    pub fn of(set: &'a Json) -> Self {
        let member = |(name, set): (&'a String, &'a Json)| {
            let identity = name.strip_prefix("k:").or_else(|| name.strip_prefix("v:"))?;
            let identity = serde_json::from_str(identity).ok()?;
            Some(Member { name, identity, set })
        };
        Self(entries(set).filter_map(member).collect())
    }

    fn key_fields(&self) -> KeyFields<'_> {
        if self.0.iter().any(|member| member.name.starts_with("v:")) {
            return KeyFields::WholeValue;
        }
        let fields = self.0.iter().flat_map(|member| entries(&member.identity));
        KeyFields::Named(fields.map(|(name, _)| name.as_str()).collect())
    }

    /// The member for each item. An item may leave out key fields that the server defaults, such as a port's
    /// protocol, so those that give most choose first. Each member is used once.
    pub fn pair(&self, list: &[Json]) -> Vec<Option<&Member<'a>>> {
        let mut paired = vec![None; list.len()];
        if self.0.is_empty() {
            return paired;
        }
        let key_fields = self.key_fields();
        let mut by_choice = BTreeMap::<_, Vec<(usize, ItemKey<'_>)>>::new();
        for (position, item) in list.iter().enumerate() {
            let key = key_fields.key_of(item);
            let names: Vec<&str> = key.iter().map(|(name, _)| *name).collect();
            if !names.is_empty() {
                by_choice
                    .entry((Reverse(names.len()), names))
                    .or_default()
                    .push((position, key));
            }
        }
        let mut is_used = vec![false; self.0.len()];
        for ((_, names), items) in by_choice.into_iter().take(MOST_KEY_CHOICES) {
            let mut free = HashMap::<ItemKey<'_>, Vec<usize>>::new();
            // In reverse, so that `pop` gives the first.
            for (index, member) in self.0.iter().enumerate().rev() {
                if !is_used[index] {
                    let mut key = key_fields.key_of(&member.identity);
                    key.retain(|(name, _)| names.binary_search(name).is_ok());
                    free.entry(key).or_default().push(index);
                }
            }
            for (position, key) in items {
                if let Some(index) = free.get_mut(&key).and_then(Vec::pop) {
                    is_used[index] = true;
                    paired[position] = Some(&self.0[index]);
                }
            }
        }
        paired
    }

    /// By a member's name, the positions of its items in a stored list, where every key field is filled in.
    pub fn positions(&self, stored: &[Json]) -> HashMap<&'a str, Vec<usize>> {
        let key_fields = self.key_fields();
        let names: HashMap<ItemKey<'_>, &'a str> = self
            .0
            .iter()
            .map(|member| (key_fields.key_of(&member.identity), member.name))
            .collect();
        let mut positions = HashMap::<_, Vec<usize>>::new();
        for (position, item) in stored.iter().enumerate() {
            if let Some(name) = names.get(&key_fields.key_of(item)) {
                positions.entry(*name).or_default().push(position);
            }
        }
        positions
    }
}
