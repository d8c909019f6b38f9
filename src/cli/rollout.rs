//! `operule rollout`. Each command only reads or changes the rule's record; the operator does the rest.

use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::{
    Failure, Outcome,
    connect::{ClusterArgs, Connected},
    installed::{self, Installation, InstallationArgs},
    output::{TextOrJson, one_line, print, print_json, table},
    progress,
    screen::Screen,
};
use crate::{
    cluster::api::Api,
    diagnostic::Diagnostic,
    directory::Loader,
    engine::{
        archive,
        records::{RecordBook, Records},
    },
    object::duration,
    plan::rollout::{Command, Counts, Phase, Record},
};

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Rollout {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show the progress of the rollout
    Status {
        /// Wait until the rollout ends. The exit code is 1 if it fails or is undone
        #[arg(long)]
        wait: bool,
        /// Give up waiting after this long, and exit with 1
        #[arg(long, requires = "wait", value_name = "DURATION", value_parser = duration::parse)]
        timeout: Option<Duration>,
        #[command(flatten)]
        target: Target,
    },
    /// Stop moving parents to the new revision
    Pause(Target),
    /// Continue after a pause, an approval step, a failure or an undo
    Resume(Target),
    /// Skip the remaining steps; `maxUnavailable` still applies
    Promote(Target),
    /// Move all parents back to the stable revision, or to the previous one if the rollout is complete
    Undo(Target),
    /// List the stored revisions
    History(Target),
}

#[derive(Args)]
struct Target {
    /// The rule's name
    #[arg(value_name = "RULE")]
    rule_name: String,
    /// Choose the operator that runs in this namespace, or that handles the parents in it
    #[arg(long, short)]
    namespace: Option<String>,
    /// The output format
    #[arg(long, short, value_enum, default_value_t)]
    output: TextOrJson,
    #[command(flatten)]
    installation: InstallationArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// One rule of one installation.
struct Found {
    rule: String,
    api: Api,
    installation: Installation,
    book: RecordBook,
    output: TextOrJson,
}

impl Rollout {
    pub async fn execute(self, loader: &Loader) -> Outcome {
        match self.action {
            Action::Status { wait, timeout, target } if wait => target.find().await?.wait(timeout).await,
            Action::Status { target, .. } => target.find().await?.show().await,
            Action::Pause(target) => target.find().await?.order(Command::Pause).await,
            Action::Resume(target) => target.find().await?.order(Command::Resume).await,
            Action::Promote(target) => target.find().await?.order(Command::Promote).await,
            Action::Undo(target) => target.find().await?.undo(loader).await,
            Action::History(target) => target.find().await?.history().await,
        }
    }
}

impl Target {
    async fn find(self) -> Result<Found, Failure> {
        let mut connected = self.cluster.connect().await?;
        connected.namespace = self.namespace.clone().unwrap_or(connected.namespace);
        let mut found = self
            .installation
            .find(&connected, |rule, _| rule == self.rule_name)
            .await?;
        if let Some(namespace) = &self.namespace {
            let reaches = |it: &Installation| it.records.values().any(|record| installed::reaches(record, namespace));
            found.retain(|it| it.key.namespace == *namespace || reaches(it));
        }
        let runs_it = |it: &Installation| it.records.values().any(|record| !record.is_removed);
        if found.iter().any(runs_it) {
            found.retain(runs_it);
        }
        if found.len() > 1 {
            let names: Vec<String> = found.iter().map(Installation::full_name).collect();
            let error = Diagnostic::new(format!("several operators run the rule `{}`", self.rule_name));
            return Err(Failure::Usage(vec![
                error.help(format!("give --name one of {}", names.join(", "))),
            ]));
        }
        let Some(installation) = found.pop() else {
            return Err(self.unknown(&connected).await.into());
        };
        Ok(Found {
            book: RecordBook::new(
                connected.api.clone(),
                &installation.key.namespace,
                &installation.key.name,
            ),
            rule: self.rule_name,
            api: connected.api,
            installation,
            output: self.output,
        })
    }

    async fn unknown(&self, connected: &Connected) -> Diagnostic {
        let all = self.installation.find(connected, |_, _| true).await.unwrap_or_default();
        if all.is_empty() {
            return installed::none_found();
        }
        let rules = all.iter().flat_map(|installation| installation.records.keys());
        Diagnostic::new(format!("no operator runs a rule `{}`", self.rule_name)).suggest(&self.rule_name, rules)
    }
}

impl Found {
    async fn record(&mut self) -> Result<Record, Failure> {
        self.book.doubt();
        let record = self.book.read().await?.remove(&self.rule);
        let record = record.ok_or_else(|| Failure::new(format!("the record of the rule `{}` is gone", self.rule)))?;
        if record.target.is_empty() {
            let cause = one_line(&record.error.unwrap_or_default());
            return Err(Failure::new(format!("the rule `{}` has never run: {cause}", self.rule)));
        }
        Ok(record)
    }

    async fn show(&mut self) -> Outcome {
        let record = self.record().await?;
        self.print(record).await;
        Ok(())
    }

    async fn print(&self, mut record: Record) {
        if self.output == TextOrJson::Json {
            record.parents = self.counts(&record).await;
            print_json(&progress::to_json(&record));
            return;
        }
        print(&self.headline(&record, &progress::line(&record)));
        if let Some(error) = &record.error {
            print(&format!("error: {}\n", one_line(error)));
        }
        if record.is_removed {
            print("The rule has been removed, so no operator acts on this.\n");
        }
    }

    fn headline(&self, record: &Record, progress: &str) -> String {
        format!("{}  {}  {progress}\n", self.rule, progress::revisions(record))
    }

    /// The operator counts only while a rollout is under way.
    async fn counts(&self, record: &Record) -> Counts {
        let Some(scope) = &record.scope else {
            return record.parents;
        };
        if record.is_under_way() && record.parents.total > 0 {
            return record.parents;
        }
        let mut total = 0;
        let count = |_: &str| {
            total += 1;
            Some(())
        };
        let namespaces = scope.namespace.as_str().into();
        let selector = scope.parent_selector.as_ref().unwrap_or(&scope.selector);
        if self
            .api
            .list_each(&scope.parent, &namespaces, selector, count)
            .await
            .is_err()
        {
            total = record.parents.total;
        }
        Counts {
            total,
            moved: if record.state == Phase::Complete { total } else { 0 },
            unavailable: 0,
            failed: if record.has_failed() { record.parents.failed } else { 0 },
        }
    }

    async fn wait(&mut self, timeout: Option<Duration>) -> Outcome {
        let started = Instant::now();
        let screen = Screen::open().filter(|_| self.output == TextOrJson::Text);
        let mut shown = String::new();
        let record = loop {
            let record = self.record().await?;
            let is_late = timeout.is_some_and(|timeout| started.elapsed() >= timeout);
            if is_late || record.is_removed || !matches!(record.state, Phase::Progressing | Phase::Paused) {
                break record;
            }
            let line = self.headline(&record, &progress::line(&record));
            match &screen {
                Some(screen) => screen.show(&self.headline(&record, &progress::bar(&record))),
                None if line == shown => {}
                None if self.output == TextOrJson::Json => eprint!("{line}"),
                None => print(&line),
            }
            shown = line;
            tokio::time::sleep(BETWEEN_LOOKS).await;
        };
        drop(screen);
        let state = record.state;
        self.print(record).await;
        match state {
            Phase::Progressing | Phase::Paused => Err(Failure::new(format!("the rollout is still {state}"))),
            _ => Failure::unless(state == Phase::Complete),
        }
    }

    async fn order(&mut self, command: Command) -> Outcome {
        let seen = self.record().await?;
        self.order_at(command, &seen).await
    }

    /// A command is about the rollout that was `seen`, and not about one that has taken its place since.
    async fn order_at(&mut self, command: Command, seen: &Record) -> Outcome {
        let mut obeyed = Ok(());
        let obey = |records: &mut Records| {
            let is_same = |record: &&mut Record| record.target == seen.target && record.undo_goal() == seen.undo_goal();
            obeyed = match records.get_mut(&self.rule).filter(is_same) {
                Some(record) => record.obey(command).map_err(|refusal| refusal.to_string()),
                None => Err("its rollout has just changed; look at it, and try again".to_owned()),
            };
        };
        self.book.update(obey).await?;
        obeyed.map_err(|cause| Failure::new(format!("the rule `{}` stays as it is: {cause}", self.rule)))?;
        self.show().await
    }

    async fn undo(&mut self, loader: &Loader) -> Outcome {
        let seen = self.record().await?;
        if let Some(goal) = seen.undo_goal() {
            // The operator may have rights and hooks that this command lacks.
            let opened = self.installation.open(&self.rule, goal, &loader.generators).await;
            if let Err(error @ (archive::Error::Missing | archive::Error::Damaged)) = opened {
                let error = Diagnostic::new(format!("cannot go back: the stored revision {goal} {error}"));
                return Err(error
                    .help("restore its Secret, or deploy the earlier files again")
                    .into());
            }
        }
        self.order_at(Command::Undo, &seen).await
    }

    async fn history(&mut self) -> Outcome {
        let record = self.record().await?;
        let mut rows = vec![["REVISION", "SINCE", "ROLE", "COPY"].map(String::from).into()];
        let mut revisions: Vec<Json> = Vec::new();
        for entry in record.history.iter().rev() {
            let role = match &entry.revision {
                revision if *revision == record.stable => "stable",
                revision if *revision == record.target && record.state == Phase::Undone => "undone",
                revision if *revision == record.target => "target",
                revision if record.superseded.contains(revision) => "superseded",
                _ if entry.was_stable => "was stable",
                _ => "given up",
            };
            let fetched = self.installation.shelf.fetch(&self.rule, &entry.revision).await;
            let copy = fetched.map_or_else(|error| error.to_string(), |_| "is stored".to_owned());
            revisions.push(json!({"revision": entry.revision, "since": entry.time, "role": role, "copy": copy}));
            rows.push([&*entry.revision, &entry.time, role, &copy].map(one_line).into());
        }
        match self.output {
            TextOrJson::Text => print(&table(&rows)),
            TextOrJson::Json => print_json(&json!({"revisions": revisions})),
        }
        Ok(())
    }
}
