//! The last state of the objects that were made for one run. A Job's TTL can remove it before any pass has seen it end.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    cluster::{
        encoded::Encoded,
        stored::{Packer, Stored},
    },
    object::{Object, marks::ONCE},
};

/// Longer than the longest pause between two tries of a pass.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const MOST_REMEMBERED: usize = 10_000;

/// The oldest is first.
#[derive(Default)]
pub struct Removed(VecDeque<(Arc<str>, Instant, Stored)>);

impl Removed {
    pub fn note(&mut self, object: &Encoded<'_>, packer: &Packer) {
        if !object.text.contains(ONCE) {
            return;
        }
        let is_old = |(_, time, _): &(_, Instant, _)| time.elapsed() > REMEMBERED_FOR;
        while self.0.len() >= MOST_REMEMBERED || self.0.front().is_some_and(is_old) {
            self.0.pop_front();
        }
        let name = object.metadata.qualified_name();
        self.0.push_back((name, Instant::now(), packer.pack(object.text)));
    }

    pub fn get(&self, name: &str) -> Option<Object> {
        let (_, _, stored) = self.0.iter().rfind(|(removed, _, _)| **removed == *name)?;
        stored.open()
    }
}
