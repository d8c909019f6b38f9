//! What a test's operators asked of the API server.

use std::time::{Duration, Instant};

use super::{Request, Test, wait::retry};

const SILENCE: Duration = Duration::from_secs(1);

/// A point in the list of an operator's requests.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl Mark {
    /// Before the first request.
    pub const START: Mark = Mark(0);
}

impl Test {
    /// Now. A request is logged just after its answer, so use [`Test::settle`] if the operator may be busy.
    pub fn mark(&self) -> Mark {
        Mark(self.requests_since(Mark::START).len())
    }

    pub fn requests_since(&self, mark: Mark) -> Vec<Request> {
        self.plane.sandbox().requests_by(&self.user).unwrap().split_off(mark.0)
    }

    /// Every attempt to write, also Events, dry runs and those refused. Leases and stored revisions do not count.
    pub fn writes_since(&self, mark: Mark) -> Vec<Request> {
        let mut requests = self.requests_since(mark);
        requests.retain(|request| !matches!(&*request.verb, "get" | "list" | "watch") && request.resource != "leases");
        requests.retain(|request| !is_about_revisions(request));
        requests
    }

    /// The GETs of single objects.
    pub fn gets_since(&self, mark: Mark) -> Vec<Request> {
        let mut requests = self.requests_since(mark);
        requests.retain(|request| request.verb == "get" && !request.resource.is_empty());
        requests.retain(|request| !is_about_revisions(request));
        requests
    }

    /// Waits until the operator has written nothing for a second.
    #[track_caller]
    pub fn settle(&self) -> Mark {
        let (mut mark, mut since) = (self.mark(), Instant::now());
        let attempt = || {
            let next = self.mark();
            let writes = self.writes_since(mark);
            if !writes.is_empty() {
                (mark, since) = (next, Instant::now());
            }
            (since.elapsed() >= SILENCE)
                .then_some(next)
                .ok_or_else(|| format!("the writes do not end: {writes:#?}"))
        };
        retry(attempt, || self.logs())
    }

    /// Asserts that the operator writes nothing in the next second.
    #[track_caller]
    pub fn assert_silent(&self) {
        self.assert_silent_since(self.mark());
    }

    /// Asserts that the operator wrote nothing since `mark`, and writes nothing in the next second.
    #[track_caller]
    pub fn assert_silent_since(&self, mark: Mark) {
        std::thread::sleep(SILENCE);
        let writes = self.writes_since(mark);
        assert!(writes.is_empty(), "the operator wrote: {writes:#?}\n{}", self.logs());
    }
}

pub fn is_about_revisions(request: &Request) -> bool {
    request.name.contains("-rollouts") || request.uri.contains("operule.dev%2Frollouts")
}
