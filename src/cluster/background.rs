//! Tasks that the operator cannot do without.
//!
//! tokio keeps a task's panic to itself. A dead watch or reloader would then leave stale state behind a healthy
//! `/healthz`, so the process ends instead, and is started again with fresh state. Passes and hooks do not run here:
//! a panic in one of them fails only that pass.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

/// Runs `task` until the handle is dropped. If it panics, the process exits with 1.
pub fn spawn(name: &'static str, task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(exit_on_panic(name, task)))
}

pub async fn exit_on_panic(name: &'static str, task: impl Future<Output = ()>) {
    if AssertUnwindSafe(task).catch_unwind().await.is_err() {
        let _exit = Exit;
        tracing::error!(task = name, "stopping, because of a bug in Operule; please report it");
    }
}

/// Exits when it is dropped, so also if logging panics in its turn.
struct Exit;

impl Drop for Exit {
    fn drop(&mut self) {
        std::process::exit(1);
    }
}

#[cfg(test)]
mod tests {
    use std::{process::Command, time::Duration};

    use crate::cluster::watches::Fed;

    const IS_CHILD: &str = "OPERULE_TEST_IS_CHILD";

    #[tokio::test]
    async fn a_panic_in_the_task_of_a_watch_ends_the_process() {
        if std::env::var_os(IS_CHILD).is_some() {
            let _watch = Fed::new((), |_| async { panic!("a broken watch") });
            tokio::time::sleep(Duration::from_secs(30)).await;
            return;
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        child
            .args(["a_panic_in_the_task_of_a_watch_ends_the_process", "--nocapture"])
            .env(IS_CHILD, "yes");
        let output = child.output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("a broken watch"));
    }
}
