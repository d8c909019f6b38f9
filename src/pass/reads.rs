//! What a pass has read, so that it can tell whether that still holds.

use crate::{
    cluster::{ApiError, Cluster, Poll, Selection},
    eval::{Answer, Query},
    object::{Key, Kind, Object, json::fingerprint},
    template::Error,
};

#[derive(Default)]
pub struct ReadSet<'r> {
    /// Each with a fingerprint of its answer.
    queries: Vec<(Query<'r>, u64)>,
    /// Whether each kind was served; `None` if that was not sure.
    served: Vec<(&'r Kind, Option<bool>)>,
    /// Of the objects in those answers.
    pub keys: Vec<Key>,
}

/// Why an input has no answer.
pub enum Unanswered {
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

impl<'r> ReadSet<'r> {
    pub async fn read(
        &mut self,
        cluster: &dyn Cluster,
        query: Query<'r>,
        parent: &Object,
    ) -> Result<Answer, Unanswered> {
        let answer = ask(cluster, &query, parent).await?;
        self.keys.extend(objects_of(&answer).iter().map(Object::key));
        self.queries.push((query, version_of(&answer)));
        Ok(answer)
    }

    pub async fn serves(&mut self, cluster: &dyn Cluster, kind: &'r Kind) -> Result<bool, ApiError> {
        let answer = cluster.serves(kind).await;
        self.served.push((kind, answer.as_ref().ok().copied()));
        answer
    }

    /// The kinds that were taken not to be served.
    pub fn unserved(&self) -> Vec<&'r Kind> {
        let denied = self.served.iter().filter(|(_, is_served)| *is_served == Some(false));
        denied.map(|(kind, _)| *kind).collect()
    }

    /// Whether a query was about objects of this kind.
    pub fn has_kind_of(&self, key: &Key) -> bool {
        self.queries.iter().any(|(query, _)| match query {
            Query::Object { kind, .. } | Query::List { kind, .. } => key.is_of(kind),
            Query::Http { .. } => false,
        })
    }

    /// Changes with any answer.
    pub fn version(&self) -> u64 {
        let versions: Vec<_> = self.queries.iter().map(|(_, version)| version).collect();
        fingerprint(&(versions, &self.served))
    }

    /// Whether every query still gets the same answer.
    pub async fn is_current(&self, cluster: &dyn Cluster, parent: &Object) -> bool {
        for (kind, was_served) in &self.served {
            if cluster.serves(kind).await.ok() != *was_served {
                return false;
            }
        }
        for (query, version) in &self.queries {
            if !ask(cluster, query, parent)
                .await
                .is_ok_and(|answer| version_of(&answer) == *version)
            {
                return false;
            }
        }
        true
    }
}

async fn ask(cluster: &dyn Cluster, query: &Query<'_>, parent: &Object) -> Result<Answer, Unanswered> {
    Ok(match query {
        Query::Object { kind, key } => cluster.read(kind, key).await?.map_or(Answer::Nothing, Answer::Object),
        Query::List {
            kind,
            namespace,
            selector,
            fixed_labels,
        } => {
            let selection = Selection {
                kind,
                namespace: namespace.as_deref(),
                selector,
                fixed_labels,
            };
            Answer::List(cluster.select(selection).await?)
        }
        Query::Http {
            url,
            headers,
            format,
            every,
            timeout,
        } => {
            let parent_uid = parent.uid().to_owned();
            let poll = Poll {
                url: url.clone(),
                headers: headers.clone(),
                format: *format,
                every: *every,
                timeout: *timeout,
                parent_uid,
            };
            Answer::Reply(cluster.poll(poll).await.map_err(Unanswered::NoReply)?)
        }
    })
}

fn objects_of(answer: &Answer) -> &[Object] {
    match answer {
        Answer::Object(object) => std::slice::from_ref(object),
        Answer::List(objects) => objects,
        Answer::Nothing | Answer::Reply(_) | Answer::Each(_) => &[],
    }
}

fn version_of(answer: &Answer) -> u64 {
    match answer {
        Answer::Reply(reply) => fingerprint(reply),
        _ => fingerprint(&objects_of(answer).iter().map(Object::version_id).collect::<Vec<_>>()),
    }
}
