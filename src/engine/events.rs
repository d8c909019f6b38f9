//! Kubernetes Events for problems, deletions and rollouts. Any other success makes none.

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cluster::{ApiError, Change, Write, api::Api, background},
    object::{Kind, Object, json, marks::MANAGER},
    plan::{
        problem::Problem,
        rollout::{Phase, Record},
    },
};

/// Beyond this many unsent Events, there is only the log.
const BACKLOG: usize = 4096;

pub struct Recorder {
    events: mpsc::Sender<Object>,
    _task: AbortOnDropHandle<()>,
}

/// The parent that an Event is about. It may be gone.
pub struct Subject<'a> {
    pub kind: Kind,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl<'a> Subject<'a> {
    pub fn of(parent: &'a Object) -> Self {
        Self {
            kind: parent.kind(),
            namespace: parent.namespace(),
            name: parent.name(),
            uid: parent.uid(),
        }
    }
}

impl Recorder {
    pub fn new(api: Api) -> Self {
        let (events, mut unsent) = mpsc::channel::<Object>(BACKLOG);
        let send_all = async move {
            while let Some(event) = unsent.recv().await {
                if let Err(error) = send(&api, &event).await
                    && !error.is_namespace_terminating()
                    && !error.is_gone()
                {
                    tracing::warn!(%error, "cannot record an Event");
                }
            }
        };
        Self {
            events,
            _task: background::spawn("the sender of Events", send_all),
        }
    }

    pub fn warn(&self, rule: &str, parent: &Subject<'_>, problem: &Problem) {
        self.record(
            rule,
            parent,
            "Warning",
            &problem.reason.to_string(),
            &problem.to_string(),
        );
    }

    pub fn taken_from_helm(&self, rule: &str, parent: &Subject<'_>, warning: &str) {
        self.record(rule, parent, "Warning", "TakenFromHelm", warning);
    }

    pub fn deleted(&self, rule: &str, parent: &Subject<'_>, message: &str) {
        self.record(rule, parent, "Normal", "Deleted", message);
    }

    pub fn rollout(&self, rule: &str, book: &Subject<'_>, record: &Record, message: &str) {
        let severity = if record.has_failed() { "Warning" } else { "Normal" };
        let reason = match record.state {
            Phase::Progressing => "RolloutProgressing",
            Phase::Paused => "RolloutPaused",
            Phase::Failed => "RolloutFailed",
            Phase::Undone => "RolloutUndone",
            Phase::Complete => "RolloutComplete",
        };
        self.record(rule, book, severity, reason, message);
    }

    fn record(&self, rule: &str, parent: &Subject<'_>, severity: &str, reason: &str, message: &str) {
        let now = json::time(Timestamp::now());
        // The same message keeps one Event, across restarts too.
        let name = format!(
            "operule.{}",
            &json::sha256(format!("{} {rule} {message}", parent.uid).as_bytes())[..24]
        );
        let namespace = if parent.namespace.is_empty() {
            "default"
        } else {
            parent.namespace
        };
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": {
                "apiVersion": parent.kind.api_version, "kind": parent.kind.kind,
                "namespace": parent.namespace, "name": parent.name, "uid": parent.uid,
            },
            "type": severity,
            "reason": reason,
            "message": message,
            "source": {"component": format!("operule/{rule}")},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        self.events.try_send(Object::new(event)).ok();
    }
}

async fn send(api: &Api, event: &Object) -> Result<Option<Object>, ApiError> {
    let kind = &event.kind();
    let key = &event.key();
    let write = |change| Write {
        kind,
        key,
        change,
        manager: MANAGER,
        dry_run: false,
    };
    match api.write(&write(Change::Post(event.to_json()))).await {
        Err(error) if error.code == 409 => {
            api.write(&write(Change::Merge(json!({"lastTimestamp": event["lastTimestamp"]}))))
                .await
        }
        sent => sent,
    }
}
