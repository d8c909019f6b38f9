//! Logs what the API server warns of, such as a deprecated version or a Pod Security level, once each.

use std::collections::HashSet;

use http::{HeaderMap, header::WARNING};
use parking_lot::Mutex;

use crate::object::json::fingerprint;

/// After this many different warnings, each may be logged again.
const MOST_REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct Warnings(Mutex<HashSet<u64>>);

impl Warnings {
    pub(super) fn log(&self, url: &str, headers: &HeaderMap) {
        for header in headers.get_all(WARNING) {
            if !self.is_new(header.as_bytes()) {
                continue;
            }
            let path = url.split('?').next().unwrap_or_default();
            // As with a refusal, the words may quote the data.
            let warning = if path.starts_with("/api/v1/") && path.split('/').any(|segment| segment == "secrets") {
                "withheld, as it is about a Secret".to_owned()
            } else {
                text_of(&String::from_utf8_lossy(header.as_bytes()))
            };
            tracing::warn!(path, warning, "the API server warns");
        }
    }

    fn is_new(&self, warning: &[u8]) -> bool {
        let mut logged = self.0.lock();
        if logged.len() >= MOST_REMEMBERED {
            logged.clear();
        }
        logged.insert(fingerprint(&warning))
    }
}

/// The header reads `299 - "TEXT"`.
fn text_of(header: &str) -> String {
    let quoted = header.splitn(3, ' ').nth(2).unwrap_or_default();
    serde_json::from_str(quoted).unwrap_or_else(|_| header.to_owned())
}
