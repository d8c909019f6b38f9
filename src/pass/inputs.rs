//! Answers a rule's inputs from the cluster, and notes what was read.

use super::Pass;
use crate::{
    cluster::{ApiError, Cluster, Poll, Selection},
    eval::{Answer, KindScope, Phase, Query},
    object::{Key, Object, json::fingerprint},
    plan::problem::{Problem, Reason},
    rule::Input,
    template::Error,
};

/// What a pass asked for, and a fingerprint of each answer.
#[derive(Default)]
pub struct ReadSet<'r> {
    reads: Vec<(Query<'r>, u64)>,
    keys: Vec<Key>,
}

/// Why an input has no answer.
enum Unanswered {
    Template(Error),
    Refused(ApiError),
    NoReply(String),
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        Self::Template(error)
    }
}

impl From<ApiError> for Unanswered {
    fn from(error: ApiError) -> Self {
        Self::Refused(error)
    }
}

impl ReadSet<'_> {
    /// Changes with any answer.
    pub(super) fn version(&self) -> u64 {
        fingerprint(&self.reads.iter().map(|(_, version)| version).collect::<Vec<_>>())
    }

    /// Whether every query still gets the same answer.
    pub(super) async fn is_current(&self, cluster: &dyn Cluster, parent: &Object) -> bool {
        for (query, version) in &self.reads {
            if !ask(cluster, query, parent).await.is_ok_and(|answer| version_of(&answer) == *version) {
                return false;
            }
        }
        true
    }

    pub(super) fn keys(self) -> Vec<Key> {
        self.keys
    }
}

pub async fn read(pass: &mut Pass<'_>, phase: Phase) {
    for input in phase.inputs(pass.job.rule) {
        let answer = answer(pass, input).await.map_err(|cause| explain(pass, input, cause));
        pass.eval.give(input, answer);
    }
}

async fn answer<'a>(pass: &mut Pass<'a>, input: &'a Input) -> Result<Answer, Unanswered> {
    if !pass.eval.wants(input)? {
        return Ok(Answer::Nothing);
    }
    let cluster = pass.job.cluster;
    let kind_scope = match input.kind() {
        Some(kind) => KindScope::from(&cluster.resource(kind).await?),
        None => KindScope::Cluster,
    };
    let query = pass.eval.query(input, kind_scope)?;
    let answer = ask(cluster, &query, pass.parent()).await?;
    pass.reads.keys.extend(objects_of(&answer).iter().map(Object::key));
    pass.reads.reads.push((query, version_of(&answer)));
    Ok(answer)
}

async fn ask(cluster: &dyn Cluster, query: &Query<'_>, parent: &Object) -> Result<Answer, Unanswered> {
    Ok(match query {
        Query::Object { kind, key } => cluster.read(kind, key).await?.map_or(Answer::Nothing, Answer::Object),
        Query::List { kind, namespace, selector, fixed_labels } => {
            let selection = Selection { kind, namespace: namespace.as_deref(), selector, fixed_labels };
            Answer::List(cluster.select(selection).await?)
        }
        Query::Http { url, every, timeout } => {
            let parent_uid = parent.uid().to_owned();
            let poll = Poll { url: url.clone(), every: *every, timeout: *timeout, parent_uid };
            Answer::Reply(cluster.poll(poll).await.map_err(Unanswered::NoReply)?)
        }
    })
}

fn objects_of(answer: &Answer) -> &[Object] {
    match answer {
        Answer::Object(object) => std::slice::from_ref(object),
        Answer::List(objects) => objects,
        Answer::Nothing | Answer::Reply(_) => &[],
    }
}

fn version_of(answer: &Answer) -> u64 {
    match answer {
        Answer::Reply(reply) => fingerprint(reply),
        _ => fingerprint(&objects_of(answer).iter().map(Object::version_id).collect::<Vec<_>>()),
    }
}

/// The error for whatever reads the input.
fn explain(pass: &mut Pass<'_>, input: &Input, cause: Unanswered) -> Error {
    match cause {
        Unanswered::Template(error) => error,
        Unanswered::NoReply(cause) => Error::Unavailable(format!("waiting for the input `{}`: {cause}", input.id)),
        Unanswered::Refused(refusal) => {
            let message = format!("cannot read the input `{}`: {}", input.id, pass.verdict(refusal.into()).message);
            pass.eval.faults.report(Problem::new(Reason::InputUnreadable, &message));
            Error::Unavailable(message)
        }
    }
}
