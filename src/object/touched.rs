//! The parts of objects that a status update has changed, or that a pass has read.
//!
//! **Guarantee.** Two sets that share a part overlap. Two that share none rarely do, which costs only a pass.

use super::json;

/// With more fields than this, a set stands for the whole status. One is kept for each parent, so it must be small.
const MOST_FIELDS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Touched {
    /// What changes with any write: `resourceVersion`, and the status writer's entry in `managedFields`.
    has_version: bool,
    has_whole_status: bool,
    /// The hashes of the names of fields directly under `status`. The first `count` are in use.
    fields: [u16; MOST_FIELDS],
    count: u8,
}

impl Touched {
    pub const NOTHING: Self = Self {
        has_version: false,
        has_whole_status: false,
        fields: [0; MOST_FIELDS],
        count: 0,
    };
    pub const EVERYTHING: Self = Self {
        has_version: true,
        has_whole_status: true,
        ..Self::NOTHING
    };

    pub fn add_version(&mut self) {
        self.has_version = true;
    }

    pub fn add_whole_status(&mut self) {
        self.has_whole_status = true;
    }

    pub fn add_status_field(&mut self, name: &str) {
        let hash = json::fingerprint(&name) as u16;
        if self.fields().contains(&hash) {
            return;
        }
        match self.fields.get_mut(usize::from(self.count)) {
            Some(free) => {
                *free = hash;
                self.count += 1;
            }
            None => self.add_whole_status(),
        }
    }

    fn fields(&self) -> &[u16] {
        &self.fields[..usize::from(self.count)]
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let covers = |one: &Self, other: &Self| one.has_whole_status && (other.has_whole_status || other.count > 0);
        (self.has_version && other.has_version)
            || covers(self, other)
            || covers(other, self)
            || self.fields().iter().any(|field| other.fields().contains(field))
    }
}

/// Until it is known, anything may have been read.
impl Default for Touched {
    fn default() -> Self {
        Self::EVERYTHING
    }
}
