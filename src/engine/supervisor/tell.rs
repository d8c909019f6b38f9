//! Says how each rollout goes, in the log, in Events and in metrics.

use crate::{
    engine::{
        Engine,
        events::{Recorder, Subject},
        records::Records,
    },
    object::Object,
    plan::rollout::{Phase, Record},
};

pub struct Teller<'a> {
    engine: &'a Engine,
    events: Recorder,
}

impl<'a> Teller<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            events: Recorder::new(engine.api.clone()),
        }
    }

    /// The Events are about `book`, the ConfigMap of the records.
    pub fn tell(&self, records: Records, book: Option<&Object>) {
        self.engine.metrics.rollouts(&records);
        let told = self.engine.records.send_replace(records.clone());
        for (rule, record) in &records {
            let before = told.get(rule);
            let was_staged = before.is_some_and(|before| before.state != Phase::Complete);
            let is_news = before.is_none_or(|before| !before.is_level_with(record));
            if is_news && (was_staged || record.state != Phase::Complete) {
                self.tell_of(rule, record, book);
            }
        }
    }

    fn tell_of(&self, rule: &str, record: &Record, book: Option<&Object>) {
        let message = format!("the rollout of {rule} to {} is {}", record.target, record.summary());
        if record.has_failed() {
            tracing::warn!(target: "operule::rollouts", rule, state = %record.state, "{}", message.replace(char::is_control, " "));
        } else {
            tracing::info!(target: "operule::rollouts", rule, state = %record.state, "{message}");
        }
        if let Some(book) = book {
            self.events.rollout(rule, &Subject::of(book), record, &message);
        }
    }
}
