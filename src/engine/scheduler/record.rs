//! What is kept of a parent between its passes, and when the next is due.

use std::time::Duration;

use jiff::Timestamp;

use super::{publish::Published, work::Finished};
use crate::{backoff::Backoff, cluster::Subscription, object::touched::Touched, pass::Next, sync::Memory};

const RETRIES: Backoff = Backoff {
    first: Duration::from_millis(100),
    longest: Duration::from_secs(120),
};
/// Passes that follow each other at once before they are slowed.
const FREE_REPEATS: u32 = 8;

#[derive(Default)]
pub struct Record {
    pub memory: Memory,
    pub published: Published,
    /// The status updates that call for a pass.
    pub depends_on: Touched,
    subscriptions: Vec<Subscription>,
    failures: u32,
    repeats: u32,
}

impl Record {
    /// For a parent that was there before its rule started.
    pub fn resumed() -> Self {
        Self {
            memory: Memory::resumed(),
            ..Self::default()
        }
    }

    /// Takes over what a pass has left, and returns how long until the next, if one is due with no signal.
    pub fn follow(&mut self, finished: Finished) -> Option<Duration> {
        let report = finished.reconciled.report.as_ref();
        let mut next = report.map(|report| report.next).unwrap_or_default();
        next.retry |= finished.failure.is_some();
        next.again |= finished.reconciled.leftovers.is_unfinished;
        // A pass that was cut short has not said all that it wants to be woken for, and another follows.
        let was_cut_short = report.is_some_and(|report| report.next.again && report.children.is_empty());
        if !was_cut_short {
            self.subscriptions = finished.subscriptions;
        }
        self.depends_on = report.map(|report| report.depends_on).unwrap_or_default();
        self.memory = finished.memory;
        self.delay(next, Timestamp::now())
    }

    fn delay(&mut self, next: Next, now: Timestamp) -> Option<Duration> {
        self.failures = if next.retry { self.failures.saturating_add(1) } else { 0 };
        self.repeats = if next.again { self.repeats.saturating_add(1) } else { 0 };
        let mut delays = Vec::new();
        if next.retry {
            delays.push(RETRIES.jittered(self.failures));
        }
        if next.again {
            let slowed = self.repeats.checked_sub(FREE_REPEATS);
            delays.push(slowed.map_or(Duration::ZERO, |earlier| RETRIES.jittered(earlier)));
        }
        if let Some(time) = next.wake_at {
            delays.push(Duration::try_from(time.duration_since(now)).unwrap_or_default());
        }
        delays.extend(self.published.until_renewal());
        delays.into_iter().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn retries_slow_down_until_a_pass_succeeds() {
        let mut record = Record::default();
        let failed = Next {
            retry: true,
            ..Next::default()
        };
        let delays: Vec<_> = (0..20).filter_map(|_| record.delay(failed, NOW)).collect();
        assert!(
            delays[0] <= Duration::from_millis(200) && delays[19] >= Duration::from_secs(90),
            "{delays:?}"
        );
        assert_eq!(record.delay(Next::default(), NOW), None);
        assert!(record.delay(failed, NOW) <= Some(Duration::from_millis(200)));
    }

    #[test]
    fn only_the_first_few_repeats_are_immediate() {
        let mut record = Record::default();
        let again = Next {
            again: true,
            ..Next::default()
        };
        let immediate = (0..20)
            .filter(|_| record.delay(again, NOW) == Some(Duration::ZERO))
            .count();
        assert_eq!(immediate, 7);
    }
}
