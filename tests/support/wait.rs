//! Waiting for something to become true.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Doc, Test, mismatch, uid};

/// How long any wait lasts before the test fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `attempt` until it succeeds, and fails with its last complaint when time is up.
#[track_caller]
pub(super) fn retry<T>(mut attempt: impl FnMut() -> Result<T, String>, context: impl FnOnce() -> String) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(found) => return found,
            Err(complaint) if Instant::now() > deadline => panic!("timed out: {complaint}\n{}", context()),
            Err(_) => std::thread::sleep(Duration::from_millis(40)),
        }
    }
}

#[track_caller]
pub fn eventually(claim: &str, mut holds: impl FnMut() -> bool) {
    retry(
        || holds().then_some(()).ok_or_else(|| format!("never true: {claim}")),
        String::new,
    );
}

impl Test {
    /// Like [`eventually`], and shows the operator's log on a timeout.
    #[track_caller]
    pub fn eventually(&self, claim: &str, mut holds: impl FnMut() -> bool) {
        retry(
            || holds().then_some(()).ok_or_else(|| format!("never true: {claim}")),
            || self.logs(),
        );
    }

    /// Waits until the object exists.
    #[track_caller]
    pub fn wait(&self, kind: &str, name: &str) -> Value {
        self.wait_until(kind, name, |_| true)
    }

    /// Waits until the object exists and passes the test.
    #[track_caller]
    pub fn wait_until(&self, kind: &str, name: &str, mut holds: impl FnMut(&Value) -> bool) -> Value {
        self.wait_for_no_complaint(kind, name, |object| {
            (!holds(object)).then(|| "it is not as expected".into())
        })
    }

    /// Waits until the object has no [`mismatch`] with `subset`.
    #[track_caller]
    pub fn wait_match(&self, kind: &str, name: &str, subset: impl Doc) -> Value {
        let subset = subset.value();
        self.wait_for_no_complaint(kind, name, |object| mismatch(object, &subset))
    }

    /// Waits until a condition of the object matches `subset`, such as `{type: Ready, status: "True"}`.
    #[track_caller]
    pub fn wait_condition(&self, kind: &str, name: &str, subset: impl Doc) -> Value {
        let subset = subset.value();
        let condition = subset["type"].as_str().expect("the condition has a type");
        self.wait_for_no_complaint(kind, name, |object| {
            mismatch(super::condition(object, condition), &subset)
        })
    }

    /// Waits until another object has taken the name of `old`.
    #[track_caller]
    pub fn wait_replaced(&self, old: &Value) -> Value {
        self.wait_for_no_complaint(old["kind"].as_str().unwrap(), super::name(old), |object| {
            (uid(object) == uid(old)).then(|| "it was not replaced".into())
        })
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: &str, name: &str) {
        let attempt = || {
            self.find(kind, name)
                .map_or(Ok(()), |object| Err(format!("still there: {}", shown(object))))
        };
        retry(attempt, || self.logs());
    }

    /// Waits for an Event about `object` whose type, reason or message has `text`.
    #[track_caller]
    pub fn wait_event(&self, object: &Value, text: &str) -> Value {
        let says = |event: &Value| {
            format!(
                "{} {} {}",
                field(event, "type"),
                field(event, "reason"),
                field(event, "message")
            )
        };
        let attempt = || {
            let events = self.events(object);
            let found = events.iter().find(|event| says(event).contains(text)).cloned();
            found.ok_or_else(|| {
                format!(
                    "no Event has {text:?}: {:#?}",
                    events.iter().map(says).collect::<Vec<_>>()
                )
            })
        };
        retry(attempt, || self.logs())
    }

    #[track_caller]
    fn wait_for_no_complaint(
        &self,
        kind: &str,
        name: &str,
        mut complain: impl FnMut(&Value) -> Option<String>,
    ) -> Value {
        let attempt = || {
            let object = self
                .find(kind, name)
                .ok_or_else(|| format!("there is no {kind} {name}"))?;
            match complain(&object) {
                None => Ok(object),
                Some(complaint) => Err(format!("{kind} {name}: {complaint}\n{}", shown(object))),
            }
        };
        retry(attempt, || self.logs())
    }
}

fn field<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

fn shown(mut object: Value) -> String {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    format!("{object:#}")
}
