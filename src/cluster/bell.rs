//! Says when one object may have changed, and keeps nothing of it.

use tokio::sync::Notify;

use super::{
    ApiError,
    encoded::Encoded,
    subscribers::qualified,
    watch::{Detail, Sink},
};
use crate::object::Key;

pub struct Bell {
    name: std::sync::Arc<str>,
    rung: Notify,
}

impl Bell {
    pub(super) fn new(key: &Key) -> Self {
        Self {
            name: qualified(&key.namespace, &key.name),
            rung: Notify::new(),
        }
    }

    /// Returns at once if it has rung since the last call.
    pub async fn rings(&self) {
        self.rung.notified().await;
    }
}

impl Sink for Bell {
    const DETAIL: Detail = Detail::Changes;

    fn end_list(&self, _: u64) {
        self.rung.notify_one();
    }

    fn changed(&self, object: &Encoded<'_>) {
        if object.metadata.qualified_name() == self.name {
            self.rung.notify_one();
        }
    }

    fn deleted(&self, object: &Encoded<'_>) {
        self.changed(object);
    }

    /// Without a watch, each of its tries serves as a poll.
    fn failed(&self, _: ApiError) {
        self.rung.notify_one();
    }
}
