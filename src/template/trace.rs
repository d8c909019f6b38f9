//! Notes which fields of the objects' `status` the templates of one pass read, by whatever way.

use std::sync::Arc;

use minijinja::Value;
use parking_lot::Mutex;

use crate::object::touched::Touched;

/// Clones share what is noted.
#[derive(Clone)]
pub struct Trace(Arc<Mutex<Touched>>);

impl Default for Trace {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Touched::NOTHING)))
    }
}

impl Trace {
    pub fn read(&self) -> Touched {
        *self.0.lock()
    }

    /// `key` is looked up in the map at `path` of an object.
    pub(super) fn look_up(&self, path: &[Value], key: &Value) {
        let [section] = path else { return };
        match (section.as_str(), key.as_str()) {
            (Some("status"), Some(field)) => self.0.lock().add_status_field(field),
            (Some("metadata"), Some("resourceVersion" | "managedFields")) => self.0.lock().add_version(),
            _ => {}
        }
    }

    /// The keys of the map at `path` are listed or counted.
    pub(super) fn list(&self, path: &[Value]) {
        if matches!(path, [section] if section.as_str() == Some("status")) {
            self.0.lock().add_whole_status();
        }
    }
}
