//! One cached object, with what can be known of it without parsing it.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Role, Store, topic};
use crate::{
    cluster::{
        change::{Outline, StatusUpdate},
        encoded::{Encoded, Metadata},
        stored::Stored,
        subscribers::qualified,
    },
    object::{Kind, Object, json, touched::Touched},
};

pub struct Entry {
    stored: Arc<Stored>,
    /// 0 if it is unknown, and then any other version replaces this one.
    pub revision: u64,
    uid: u64,
    /// Any change of a parent starts a pass, so a parent has none.
    outline: Option<Outline>,
    /// Its readiness, if the update that led to it was judged.
    judged: Option<u64>,
    /// Of what people edit, to tell their changes from those of status.
    pub edition: u64,
    pub topics: Box<[Arc<str>]>,
    /// The rule in its seal.
    pub rule: Option<Arc<str>>,
    /// We deleted it, and the watch has yet to say so.
    pub is_going: bool,
    pub was_being_orphaned: bool,
    /// The number of the list during or after which it was last changed.
    pub list: u64,
    /// Whether the latest list had it.
    pub is_listed: bool,
    /// The store's count of rewrites when it was last rewritten.
    pub rewrite: u64,
}

/// What is needed to parse an entry after the store's lock has been released.
pub struct Unparsed {
    stored: Arc<Stored>,
    is_going: bool,
}

impl Unparsed {
    pub fn parse(self) -> Option<Object> {
        let object = self.stored.open()?;
        if self.is_going {
            return Some(object.into_terminating(Timestamp::now()));
        }
        Some(object)
    }
}

impl Entry {
    /// `earlier` is the entry that had the name.
    pub fn new(encoded: &Encoded<'_>, earlier: Option<&Self>, store: &Store, list: u64) -> Self {
        let object = &encoded.metadata;
        let mut entry = Self {
            stored: Arc::new(store.packer.pack(encoded.text)),
            revision: object.revision(),
            uid: json::fingerprint(&object.uid),
            outline: match store.role {
                Role::Parents => None,
                Role::Children | Role::Selected(_) => Outline::of(encoded),
            },
            judged: None,
            edition: object.edition(),
            topics: Box::default(),
            rule: None,
            is_going: false,
            was_being_orphaned: object.is_being_orphaned(),
            list,
            is_listed: false,
            rewrite: 0,
        };
        if let Some(earlier) = earlier {
            entry.succeed(earlier);
        }
        match earlier {
            Some(earlier) if earlier.edition == entry.edition => {
                entry.topics.clone_from(&earlier.topics);
                entry.rule.clone_from(&earlier.rule);
            }
            _ => entry.find_topics(object, &store.query.kind, &store.role),
        }
        entry
    }

    fn find_topics(&mut self, object: &Metadata<'_>, kind: &Kind, role: &Role) {
        match role {
            Role::Parents => {}
            Role::Children => {
                if let Some(seal) = object.seal(kind) {
                    self.topics = [qualified(&seal.parent.namespace, &seal.parent.name)].into();
                    self.rule = Some(seal.rule.into());
                }
            }
            Role::Selected(keys) => {
                let labels = object.labels();
                let values = || keys.iter().map(|key| labels.get(key).map_or("", String::as_str));
                self.topics = [topic(Some(&object.namespace), values()), topic(None, values())].into();
            }
        }
    }

    /// Keeps what was learnt of an earlier version of the same object.
    fn succeed(&mut self, earlier: &Self) {
        self.rewrite = earlier.rewrite;
        if earlier.uid == self.uid {
            self.is_going = earlier.is_going;
            self.was_being_orphaned |= earlier.was_being_orphaned;
        }
    }

    pub fn unparsed(&self) -> Unparsed {
        Unparsed {
            stored: self.stored.clone(),
            is_going: self.is_going,
        }
    }

    /// What `next`, which was made of `new`, changes, if it is only an update of this object's status.
    pub fn status_touched_by(&self, next: &mut Self, new: &Encoded<'_>, store: &Store) -> Option<Touched> {
        let outline = self.outline.as_ref()?;
        if self.is_going || !outline.differs_only_in_status_from(next.outline.as_ref()?) {
            return None;
        }
        let old = self.stored.text()?;
        let old_status = outline.status_in(&old)?;
        let update = StatusUpdate { old_status, new };
        next.judged = self.judged;
        if store.role == Role::Children && update.may_change_readiness(&store.query.kind, &mut next.judged) {
            return None;
        }
        update.touched()
    }

    pub fn has_uid(&self, uid: &str) -> bool {
        self.uid == json::fingerprint(&uid)
    }

    pub fn is_newer_than(&self, object: &Metadata<'_>) -> bool {
        self.revision > object.revision() && object.revision() > 0
    }

    pub fn has_revision_of(&self, object: &Metadata<'_>) -> bool {
        self.revision == object.revision() && self.revision > 0
    }

    /// Lists, events and replies may order an object's fields differently, so unequal texts prove nothing.
    pub fn has_content_of(&self, encoded: &Encoded<'_>) -> bool {
        self.stored.text().as_deref() == Some(encoded.text)
            || self.stored.open() == json::parse(encoded.text).map(Object::new)
    }
}
