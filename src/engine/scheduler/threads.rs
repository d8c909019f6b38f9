//! Chooses the threads that a pass runs on.
//!
//! A pass that writes mostly waits, and is cheapest on the one thread that also reads the connections: waking another thread
//! for each reply costs a sixth of the CPU time. Only a backlog of passes that write nothing, as after a start, is worth
//! more cores.

use tokio::runtime::Handle;

/// After this many passes in a row have written nothing, the next is taken to do the same.
const QUIET_PASSES: u32 = 32;

pub struct Threads {
    spare: Option<Handle>,
    quiet_passes: u32,
}

impl Threads {
    pub fn new(spare: Option<Handle>) -> Self {
        Self { spare, quiet_passes: 0 }
    }

    pub fn note_pass(&mut self, has_written: bool) {
        self.quiet_passes = if has_written {
            0
        } else {
            self.quiet_passes.saturating_add(1)
        };
    }

    /// `None` if a pass that starts beside `running` others should stay on this thread.
    pub fn spare_for(&self, running: usize) -> Option<&Handle> {
        if running == 0 || self.quiet_passes < QUIET_PASSES {
            return None;
        }
        self.spare.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_backlog_that_writes_nothing_goes_to_the_spare_threads() {
        let mut threads = Threads::new(Some(Handle::current()));
        for _ in 0..QUIET_PASSES {
            assert!(threads.spare_for(5).is_none());
            threads.note_pass(false);
        }
        assert!(threads.spare_for(5).is_some() && threads.spare_for(0).is_none());
        threads.note_pass(true);
        assert!(threads.spare_for(5).is_none());
    }
}
