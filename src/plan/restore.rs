//! Telling a restored parent from a new one.
//!
//! A backup may bring a parent back before its claims and passwords. To make new ones meanwhile would take their names,
//! and the restore would then skip the old. So a parent with such children notes who it is. Its restored copy has that
//! note and another UID, and waits for them.

use std::time::Duration;

use jiff::Timestamp;

use crate::object::{Object, marks::ORIGINAL};

/// The value of the annotation [`ORIGINAL`] for this parent.
pub fn note(parent: &Object) -> String {
    format!("{}/{}/{}", parent.namespace(), parent.name(), parent.uid())
}

/// The UID in the parent's note. A note that was copied from another parent is void.
pub fn original_uid(parent: &Object) -> Option<&str> {
    let (namespace, rest) = parent.annotation(ORIGINAL)?.split_once('/')?;
    let (name, uid) = rest.split_once('/')?;
    (namespace == parent.namespace() && name == parent.name()).then_some(uid)
}

/// Until when the parent waits for its data, if it was restored less than `wait` ago.
pub fn waits_until(parent: &Object, wait: Duration, now: Timestamp) -> Option<Timestamp> {
    if original_uid(parent)? == parent.uid() {
        return None;
    }
    let created: Timestamp = parent.created().parse().ok()?;
    created.checked_add(wait).ok().filter(|until| *until > now)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn waits(note: &str, seconds_since_creation: i64) -> bool {
        let parent = Object::new(json!({"metadata": {
            "namespace": "shop", "name": "db", "uid": "new", "creationTimestamp": "1970-01-01T00:00:00Z",
            "annotations": {"operule.dev/original": note},
        }}));
        let now = Timestamp::from_second(seconds_since_creation).unwrap();
        waits_until(&parent, Duration::from_secs(60), now).is_some()
    }

    #[test]
    fn only_a_recently_restored_parent_waits() {
        assert!(waits("shop/db/old", 59));
        assert!(!waits("shop/db/old", 60));
        assert!(!waits("shop/db/new", 0));
        assert!(!waits("shop/copied-from/old", 0));
        assert!(!waits("garbled", 0));
    }
}
