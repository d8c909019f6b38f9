//! Pauses that double, for everything that is tried again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// After this many doublings every pause in use has reached its longest.
const MOST_DOUBLINGS: u32 = 20;

#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The pause after `earlier` pauses in a row.
    pub fn pause(self, earlier: u32) -> Duration {
        let builder = ExponentialBuilder::new()
            .with_min_delay(self.first)
            .with_max_delay(self.longest);
        let mut pauses = builder.without_max_times().build();
        pauses.nth(earlier.min(MOST_DOUBLINGS) as usize).unwrap_or(self.longest)
    }

    /// Up to a quarter shorter, so that those who failed together do not try again together.
    pub fn jittered(self, earlier: u32) -> Duration {
        self.pause(earlier).mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let backoff = Backoff {
            first: Duration::from_secs(1),
            longest: Duration::from_secs(30),
        };
        assert_eq!(
            [0, 1, 4, 5, u32::MAX].map(|earlier| backoff.pause(earlier).as_secs()),
            [1, 2, 16, 30, 30]
        );
    }
}
