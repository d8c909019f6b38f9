//! Kubernetes Events for problems. Success makes none.

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cluster::{Change, Write, api::Api},
    object::{Kind, Object, json, marks::MANAGER},
    pass::Problem,
};

/// Beyond this many unsent Events, problems are only logged.
const BACKLOG: usize = 4096;

pub struct Recorder {
    events: mpsc::Sender<Object>,
    _task: AbortOnDropHandle<()>,
}

impl Recorder {
    pub fn new(api: Api) -> Self {
        let (events, mut unsent) = mpsc::channel::<Object>(BACKLOG);
        let send_all = async move {
            while let Some(event) = unsent.recv().await {
                let (kind, key) = (Kind::new("v1", "Event"), event.key());
                let write = |change| Write { kind: &kind, key: &key, change, manager: MANAGER, dry_run: false };
                let sent = match api.write(&write(Change::Post(event.to_json()))).await {
                    Err(error) if error.code == 409 => {
                        api.write(&write(Change::Merge(json!({"lastTimestamp": event["lastTimestamp"]})))).await
                    }
                    sent => sent,
                };
                if let Some(error) = sent.err().filter(|error| !error.is_namespace_terminating()) {
                    tracing::warn!(%error, "cannot record an Event");
                }
            }
        };
        Self { events, _task: AbortOnDropHandle::new(tokio::spawn(send_all)) }
    }

    pub fn warn(&self, rule: &str, parent: &Object, problem: &Problem) {
        let (message, now) = (problem.to_string(), json::time(Timestamp::now()));
        // The same problem keeps one Event, across restarts too.
        let name = format!("operule.{}", &json::sha256(format!("{} {rule} {message}", parent.uid()).as_bytes())[..24]);
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": if parent.namespace().is_empty() { "default" } else { parent.namespace() }},
            "involvedObject": {
                "apiVersion": parent["apiVersion"], "kind": parent["kind"],
                "namespace": parent.namespace(), "name": parent.name(), "uid": parent.uid(),
            },
            "type": "Warning",
            "reason": problem.reason,
            "message": message,
            "source": {"component": format!("operule/{rule}")},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        self.events.try_send(Object::new(event)).ok();
    }
}
