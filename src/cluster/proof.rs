//! Whether a store has caught up with the cluster as it was when the store started.
//!
//! A long list is first taken from the API server's cache, which can be older than what an earlier operator has written. Such
//! a store is good for finding that a parent needs nothing.
//!
//! **Guarantee.** A store is proven only once its watch, or a list from etcd, has reached the revision that etcd had before
//! that first list. If someone cannot wait for the watch, the kind is listed from etcd.

use tokio::sync::watch;

#[derive(Clone, Copy)]
struct Debt {
    revision: u64,
    is_demanded: bool,
}

/// A new one owes nothing.
#[derive(Default)]
pub struct Proof(watch::Sender<Option<Debt>>);

impl Proof {
    pub fn is_given(&self) -> bool {
        self.0.borrow().is_none()
    }

    /// Asks for it to be given soon.
    pub fn demand(&self) {
        self.0.send_if_modified(|debt| {
            debt.as_mut()
                .is_some_and(|debt| !std::mem::replace(&mut debt.is_demanded, true))
        });
    }

    pub(super) async fn until_given(&self) {
        self.0.subscribe().wait_for(Option::is_none).await.ok();
    }

    pub(super) async fn until_demanded(&self) {
        let is_demanded = |debt: &Option<Debt>| debt.is_some_and(|debt| debt.is_demanded);
        self.0.subscribe().wait_for(is_demanded).await.ok();
    }

    pub(super) fn owe(&self, revision: u64) {
        self.0.send_replace(Some(Debt {
            revision,
            is_demanded: false,
        }));
    }

    /// For the revision of a list from etcd, which a restore can have set back.
    pub(super) fn owe_at_most(&self, revision: u64) {
        self.0.send_modify(|debt| {
            if let Some(debt) = debt {
                debt.revision = debt.revision.min(revision);
            }
        });
    }

    /// The store holds everything up to `revision`.
    pub(super) fn reach(&self, revision: u64) {
        self.0
            .send_if_modified(|debt| debt.take_if(|debt| debt.revision <= revision).is_some());
    }
}
