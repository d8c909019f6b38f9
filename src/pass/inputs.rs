//! Answers a rule's inputs from the cluster.

use std::collections::BTreeMap;

use super::{Pass, reads::Unanswered};
use crate::{
    eval::{Answer, KindScope, Phase},
    plan::problem::{Problem, Reason},
    rule::Input,
    template::Error,
};

/// Comes before any template runs.
pub async fn ask_served(pass: &mut Pass<'_>) {
    let mut answers = BTreeMap::new();
    for kind in pass.job.rule.library.served_kinds().keys() {
        let answer = pass.reads.serves(pass.job.cluster, kind).await;
        let unsure = |error| Error::Unavailable(format!("cannot tell whether {kind} is served: {error}"));
        answers.insert(kind.clone(), answer.map_err(unsure));
    }
    if !answers.is_empty() {
        pass.eval.give_served(answers);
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
    let mut answers = Vec::new();
    for query in pass.eval.queries(input, kind_scope)? {
        match pass.reads.read(cluster, query, &pass.writer.parent).await {
            // The other polls must start too, so that none waits for the one before it.
            answer @ (Ok(_) | Err(Unanswered::NoReply(_))) => answers.push(answer),
            Err(cause) => return Err(cause),
        }
    }
    // A list that lacked an item would have that item's children pruned.
    Ok(Answer::of(input, answers.into_iter().collect::<Result<_, _>>()?))
}

/// The error for whatever reads the input.
fn explain(pass: &mut Pass<'_>, input: &Input, cause: Unanswered) -> Error {
    match cause {
        Unanswered::Template(error) => error,
        Unanswered::NoReply(cause) => Error::Unavailable(format!("waiting for the input `{}`: {cause}", input.id)),
        Unanswered::Refused(refusal) => {
            let message = format!(
                "cannot read the input `{}`: {}",
                input.id,
                pass.verdict(refusal.into()).message
            );
            pass.eval.faults.report(Problem::new(Reason::InputUnreadable, &message));
            Error::Unavailable(message)
        }
    }
}
