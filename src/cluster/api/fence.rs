//! Holds writes back from the moment that leadership is in doubt.
//!
//! Each write looks at the clock itself, so none is sent late by a process that was too busy, or frozen, to hear that
//! its Lease ran out.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cluster::{ApiError, Result};

/// Closed at first. Its clones open and close with it.
#[derive(Clone, Default)]
pub struct Fence {
    open_until: Arc<Mutex<Option<Instant>>>,
}

impl Fence {
    pub fn open_until(&self, deadline: Instant) {
        *self.open_until.lock() = Some(deadline);
    }

    pub fn close(&self) {
        *self.open_until.lock() = None;
    }

    pub fn is_open(&self) -> bool {
        self.open_until.lock().is_some_and(|deadline| Instant::now() < deadline)
    }

    /// Looks before every step of `write`, since that may wait for a connection or be sent again.
    pub(super) async fn guard<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        let mut write = pin!(write);
        poll_fn(|context| {
            if !self.is_open() {
                return Poll::Ready(Err(ApiError::not_leading()));
            }
            write.as_mut().poll(context)
        })
        .await
    }
}
