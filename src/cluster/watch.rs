//! The list-and-watch loop.
//!
//! It guarantees that a [`Sink`] comes to agree with the cluster, or is told why it cannot. A watch is resumed where it
//! left off only while that is known to be enough. Everything is listed again after:
//!
//! - a custom kind's watch that the server ends before its time, as it does when the CRD changes. Defaults, pruning and
//!   conversion then change what objects hold, with no event and no new `resourceVersion`;
//! - an outage, or a revision that has gone backwards, since etcd may have been restored from a backup. The API server
//!   accepts a watch from a future revision, and then says nothing;
//! - a version that the server no longer has, or an event that cannot be read.
//!
//! Only the first list may come from the API server's cache, and then the sink's [`Proof`] says when it has caught up.
//!
//! It assumes that the events of one watch come in order, and that revisions which are numbers rise.
//!
//! kube's `watcher` does not tell the version of a list, which read-your-writes needs, cannot start without listing,
//! and keeps to the resource that it was given, so it would miss a kind that is installed or changed later.

mod event;
mod list;
mod pace;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use http::Method;
use tokio::{sync::watch, time::Instant};

use self::{event::Event, list::Source, pace::Pace};
use super::{
    ApiError, ErrorKind, Namespaces, Result,
    api::{self, Api, JSON, Reply, Schema},
    encoded::Encoded,
    proof::Proof,
};
use crate::{
    backoff::Backoff,
    object::{Kind, Resource},
    schema,
};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const RETRIES: Backoff = Backoff {
    first: Duration::from_millis(50),
    longest: Duration::from_secs(30),
};
/// For tries that cost the server next to nothing: the kind is not installed, or nothing takes the connection.
const CHEAP_RETRIES: Backoff = Backoff {
    longest: Duration::from_secs(2),
    ..RETRIES
};
/// A watch that stayed open this long has worked, however it ended.
const STEADY: Duration = Duration::from_secs(2);
/// A watch that breaks this often with no progress in between is reported.
const QUIET_INTERRUPTIONS: u32 = 5;
/// After this many short tries in a row, a watch that ends early is no longer a sign of a new schema.
const SCHEMA_TRIES: u32 = 3;
/// How much our clock and the server's may disagree on the length of a watch.
const CLOCK_SLACK: Duration = Duration::from_millis(500);
const FIRST_LIST_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq)]
pub enum Health {
    Listing,
    Ready,
    /// The kind is not installed, is unavailable, or may not be listed.
    Failed(ApiError),
}

/// Waits a little for a watch that has only just started.
pub async fn until_listed(health: &watch::Sender<Health>, kind: &Kind) -> Result<()> {
    let mut health = health.subscribe();
    tokio::time::timeout(
        FIRST_LIST_PATIENCE,
        health.wait_for(|health| *health != Health::Listing),
    )
    .await
    .ok();
    match &*health.borrow() {
        Health::Ready => Ok(()),
        Health::Listing => Err(ApiError::not_listed(kind)),
        Health::Failed(error) => Err(error.clone()),
    }
}

/// How much a sink is told.
#[derive(PartialEq)]
pub enum Detail {
    Objects,
    Metadata,
    /// Metadata, and only from now on.
    Changes,
}

/// What a watch feeds.
pub trait Sink: Send + Sync + 'static {
    const DETAIL: Detail;

    /// A sink that has one may get its first list from the API server's cache.
    fn proof(&self) -> Option<&Proof> {
        None
    }

    /// Whether its events may come some milliseconds late while there are many.
    fn may_lag(&self) -> bool {
        false
    }

    fn begin_list(&self) {}
    fn listed(&self, _object: &Encoded<'_>) {}
    fn end_list(&self, revision: u64);
    fn changed(&self, object: &Encoded<'_>);
    fn deleted(&self, object: &Encoded<'_>);
    fn failed(&self, error: ApiError);
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Query {
    pub kind: Kind,
    pub namespaces: Namespaces,
    pub selector: String,
}

/// Where the next try starts.
enum Position {
    /// Nothing has been tried yet.
    Start,
    /// The sink has nothing to go on.
    Unlisted,
    /// The sink keeps what it has seen until a new list replaces it.
    InDoubt,
    /// The sink has seen everything up to this version.
    At(String),
}

/// How one try ended.
enum End {
    /// It had its time, or was silent for too long.
    Routine,
    /// The sink cannot wait for it to catch up with a list from the cache.
    ProofDemanded,
    /// The server ended it before its time.
    Early,
    /// It was open, and then failed.
    Broken(ApiError),
    NotOpened(ApiError),
}

struct Watch<S> {
    api: Api,
    query: Query,
    sink: Arc<S>,
    patience: Duration,
    position: Position,
    /// `None` if there is no reason to ask about the kind again.
    rediscovery: Option<Schema>,
    /// In a row, since a watch last worked.
    short_tries: u32,
    interruptions: u32,
}

/// Runs until it is dropped. A watch that is silent for `patience` is taken for stalled, and opened again.
pub async fn run<S: Sink>(api: Api, query: Query, sink: Arc<S>, patience: Duration) {
    let position = Position::Start;
    let mut watch = Watch {
        api,
        query,
        sink,
        patience,
        position,
        rediscovery: None,
        short_tries: 0,
        interruptions: 0,
    };
    loop {
        let end = watch.try_once().await.unwrap_or_else(End::NotOpened);
        if matches!(end, End::ProofDemanded) {
            tracing::info!(kind = %watch.query.kind, "listing again, from etcd, before anything is written");
            watch.position = Position::InDoubt;
            continue;
        }
        let retries = match &end {
            End::NotOpened(error) if error.code == 404 || error.kind == ErrorKind::Disconnected => CHEAP_RETRIES,
            _ => RETRIES,
        };
        watch.prepare_next(end);
        tokio::time::sleep(retries.jittered(watch.short_tries)).await;
        watch.short_tries = watch.short_tries.saturating_add(1);
    }
}

impl<S: Sink> Watch<S> {
    async fn try_once(&mut self) -> Result<End> {
        let resource = match self.rediscovery {
            Some(schema) => self.api.look_up(&self.query.kind, schema).await?,
            None => self.api.resource(&self.query.kind).await?,
        };
        self.rediscovery = None;
        self.notice_restore(&resource).await?;
        let from = match &self.position {
            Position::At(version) => version.clone(),
            Position::Start => self.first_list(&resource).await?,
            Position::Unlisted | Position::InDoubt => self.list(&resource, Source::Etcd).await?,
        };

        let patience = self.patience.as_secs();
        let lifetime = Duration::from_secs(patience.saturating_mul(3).saturating_add(fastrand::u64(..=patience)));
        let asked = Instant::now();
        let events = self.open(&resource, &from, lifetime).await?;
        // Only now, so that a kind which may be listed but not watched never counts as ready.
        if !matches!(self.position, Position::At(_)) {
            self.sink.end_list(revision(&from));
            self.reach(from);
        }

        let opened = Instant::now();
        let sink = self.sink.clone();
        let followed = tokio::select! {
            biased;
            followed = self.follow(events) => followed,
            Some(()) = OptionFuture::from(sink.proof().map(Proof::until_demanded)) => return Ok(End::ProofDemanded),
        };
        let end = match followed {
            Ok(()) if asked.elapsed() + CLOCK_SLACK < lifetime => End::Early,
            Ok(()) => End::Routine,
            Err(error) if error.kind == ErrorKind::TimedOut => End::Routine,
            Err(error) => End::Broken(error),
        };
        if matches!(end, End::Routine) || opened.elapsed() >= STEADY {
            self.short_tries = 0;
        }
        Ok(end)
    }

    async fn notice_restore(&mut self, resource: &Resource) -> Result<()> {
        let Position::At(version) = &self.position else {
            return Ok(());
        };
        let seen = revision(version);
        let current = revision(&self.current_version(resource).await?);
        if current > 0 && current < seen {
            tracing::warn!(kind = %self.query.kind, seen, current, "the cluster is back at an earlier revision; listing again");
            self.position = Position::InDoubt;
        }
        Ok(())
    }

    async fn open(&self, resource: &Resource, from: &str, lifetime: Duration) -> Result<Reply> {
        let seconds = lifetime.as_secs().to_string();
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
            ("labelSelector", &self.query.selector),
            ("resourceVersion", from),
        ];
        let url = api::url(resource, self.query.namespaces.segment(), "", "", &query);
        let accept = if S::DETAIL == Detail::Objects { JSON } else { METADATA };
        self.api.open(Method::GET, &url, accept, None).await
    }

    /// Delivers events, one to a line, until the server ends the watch.
    async fn follow(&mut self, mut events: Reply) -> Result<()> {
        let mut unfinished = Vec::new();
        let mut pace = self.sink.may_lag().then(Pace::new);
        loop {
            let next = events.chunk(self.patience);
            let chunk = match &mut pace {
                Some(pace) => pace.read(next).await?,
                None => next.await?,
            };
            let Some(chunk) = chunk else { return Ok(()) };
            let mut rest = &chunk[..];
            while let Some(end) = memchr::memchr(b'\n', rest) {
                let (line, after) = rest.split_at(end + 1);
                rest = after;
                if unfinished.is_empty() {
                    self.deliver(line)?;
                } else {
                    unfinished.extend_from_slice(line);
                    // Not `clear`, which would keep room for the largest object ever seen.
                    self.deliver(&std::mem::take(&mut unfinished))?;
                }
            }
            unfinished.extend_from_slice(rest);
        }
    }

    fn deliver(&mut self, line: &[u8]) -> Result<()> {
        let event = Event::read(line)?;
        match &event {
            Event::Changed(object) => self.sink.changed(object),
            Event::Deleted(object) => self.sink.deleted(object),
            Event::Bookmark(_) => {}
        }
        self.interruptions = 0;
        self.reach(event.version().to_owned());
        Ok(())
    }

    fn reach(&mut self, version: String) {
        if let Some(proof) = self.sink.proof() {
            proof.reach(revision(&version));
        }
        self.position = Position::At(version);
    }

    fn prepare_next(&mut self, end: End) {
        if !matches!(end, End::Routine) {
            self.rediscovery.get_or_insert(Schema::Reuse);
        }
        match end {
            End::Routine | End::ProofDemanded => self.interruptions = 0,
            End::Early if schema::is_builtin_group(self.query.kind.group()) => {}
            End::Early => self.doubt_list_and_schema(),
            End::Broken(error) | End::NotOpened(error) if error.kind == ErrorKind::Expired => {
                self.doubt_list_and_schema();
            }
            // Listing again reports an object that cannot be read; resuming would stall on it in silence.
            End::Broken(error) if error.kind == ErrorKind::Unreadable => self.position = Position::InDoubt,
            End::Broken(error) | End::NotOpened(error) if !self.can_ride_out(&error) => self.fail(error),
            End::Broken(error) => self.note_interruption(&error),
            End::NotOpened(error) => {
                if error.is_outage() {
                    self.position = Position::InDoubt;
                }
                self.note_interruption(&error);
            }
        }
    }

    fn doubt_list_and_schema(&mut self) {
        if matches!(self.position, Position::At(_)) {
            self.position = Position::InDoubt;
        }
        if self.short_tries < SCHEMA_TRIES {
            self.rediscovery = Some(Schema::ReadAgain);
        }
    }

    /// Whether the sink may go on with what it has seen.
    fn can_ride_out(&self, error: &ApiError) -> bool {
        match self.position {
            Position::Start | Position::Unlisted => false,
            Position::InDoubt => error.is_outage(),
            Position::At(_) => error.kind != ErrorKind::Undiscovered && !matches!(error.code, 401 | 403 | 404),
        }
    }

    fn note_interruption(&mut self, error: &ApiError) {
        self.interruptions = self.interruptions.saturating_add(1);
        if self.interruptions == QUIET_INTERRUPTIONS {
            tracing::warn!(kind = %self.query.kind, %error, "cannot resume a watch, so changes are seen late");
        } else {
            tracing::debug!(kind = %self.query.kind, %error, "watch interrupted");
        }
    }

    fn fail(&mut self, mut error: ApiError) {
        let kind = &self.query.kind;
        let names_kind = error.kind == ErrorKind::Undiscovered || error.code == 403;
        if error.code == 404 {
            error = ApiError::not_installed(kind);
        } else if !names_kind {
            error.message = format!("cannot watch {kind}: {error}");
        }
        self.position = Position::Unlisted;
        self.sink.failed(error);
    }
}

/// 0 from a server whose versions are not numbers.
fn revision(version: &str) -> u64 {
    version.parse().unwrap_or(0)
}
