//! The objects of a kind that wait for a finalizer, whatever their labels.
//!
//! A watch with a rule's selector says nothing more of a parent that has stopped matching, although that parent still has
//! the rule's finalizer. This one gets only metadata, and keeps only that of the few objects that are being deleted.

use super::{
    ApiError,
    encoded::Encoded,
    store::Store,
    watch::{Detail, Sink},
};

pub struct Terminating(pub Store);

impl Terminating {
    fn keeps(&self, object: &Encoded<'_>) -> bool {
        let object = &object.metadata;
        object.awaits_finalizer() || self.0.revision(&object.qualified_name()).is_some()
    }
}

impl Sink for Terminating {
    const DETAIL: Detail = Detail::Metadata;

    fn begin_list(&self) {
        self.0.begin_list();
    }

    fn listed(&self, object: &Encoded<'_>) {
        if object.metadata.awaits_finalizer() {
            self.0.listed(object);
        }
    }

    fn end_list(&self, revision: u64) {
        self.0.end_list(revision);
    }

    fn changed(&self, object: &Encoded<'_>) {
        if self.keeps(object) {
            self.0.changed(object);
        }
    }

    fn deleted(&self, object: &Encoded<'_>) {
        self.0.deleted(object);
    }

    fn failed(&self, error: ApiError) {
        self.0.failed(error);
    }
}
