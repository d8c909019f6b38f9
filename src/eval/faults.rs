//! What went wrong for one parent, in words that are fit for logs, Events and status.

use crate::{
    object::Object,
    plan::{
        State,
        outcome::Verdict,
        problem::{Problem, Reason},
        redact::Redactor,
    },
    template::{Error, Scope},
};

const MAX_MESSAGE_BYTES: usize = 2_000;

pub struct Faults {
    scope: Scope,
    redactor: Redactor,
    pub problems: Vec<Problem>,
    /// What the parent waits for, beside its children.
    pub notes: Vec<String>,
    /// The template errors behind the problems, with their places. They are not redacted.
    pub errors: Vec<Error>,
}

impl Faults {
    pub(super) fn new(scope: Scope) -> Self {
        Self {
            scope,
            redactor: Redactor::default(),
            problems: Vec::new(),
            notes: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// If `object` is a Secret, no later message quotes its data.
    pub fn notice(&mut self, object: &Object) {
        self.redactor.note(object);
    }

    pub(super) fn notice_text(&mut self, secret: &str) {
        self.redactor.note_text(secret);
    }

    pub fn clean(&self, message: &str) -> String {
        if message.is_empty() {
            return String::new();
        }
        let message = self.redactor.redact(message);
        if message.len() <= MAX_MESSAGE_BYTES {
            return message;
        }
        format!("{}...", &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)])
    }

    /// The state of whatever a template failed for.
    pub fn verdict(&mut self, error: Error) -> Verdict {
        let message = self.clean(&error.to_string());
        if matches!(error, Error::Unavailable(_)) {
            return Verdict::new(State::Waiting, message);
        }
        self.errors.push(error);
        Verdict::new(State::Invalid, message)
    }

    /// Takes back the errors behind the last `count` verdicts of `Invalid`.
    pub(super) fn retract(&mut self, count: usize) {
        self.errors.truncate(self.errors.len().saturating_sub(count));
    }

    /// The only way to report a problem.
    pub fn report(&mut self, problem: Problem) {
        if problem.reason.reaches_templates() && self.shown_problem().is_none() {
            self.scope.set("problem", problem.message.as_str().into());
        }
        self.problems.push(problem);
    }

    /// Reports a step that stopped. One that only waits is no problem.
    pub fn report_verdict(&mut self, reason: Reason, verdict: Verdict) {
        if verdict.state == State::Waiting {
            self.notes.push(verdict.message);
        } else {
            self.report(Problem::new(reason, verdict.message));
        }
    }

    pub fn report_error(&mut self, reason: Reason, error: Error) {
        let verdict = self.verdict(error);
        self.report_verdict(reason, verdict);
    }

    /// What templates see as `problem`.
    pub(super) fn shown_problem(&self) -> Option<&Problem> {
        self.problems.iter().find(|problem| problem.reason.reaches_templates())
    }
}
