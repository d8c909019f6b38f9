//! Prometheus metrics. Their labels name rules, never parents or data.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::{
    encoding,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use super::records::Records;
use crate::{
    cluster::Verb,
    helm,
    pass::Report,
    plan::rollout::{Counts, Phase},
    rule::Rule,
};

type Labels = Vec<(&'static str, String)>;
type Times = Family<Labels, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    passes: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    duration: Times,
    queue_depth: Family<Labels, Gauge>,
    queue_wait: Times,
    parents: Family<Labels, Gauge>,
    orphans: Family<Labels, Gauge>,
    writes: Family<Labels, Counter>,
    running: Family<Labels, Gauge>,
    revisions: Family<Labels, Gauge>,
    rollout_states: Family<Labels, Gauge>,
    rollout_parents: Family<Labels, Gauge>,
    reloads: Family<Labels, Counter>,
    load_errors: Gauge,
    leader: Gauge,
    reload: Mutex<Reload>,
}

/// What the catalog and the supervisor have each said. `revisions` and `load_errors` show both together.
#[derive(Default)]
struct Reload {
    loaded: Vec<Labels>,
    /// `None` unless this process leads.
    running: Option<Vec<Labels>>,
    file_errors: usize,
    refusals: usize,
}

/// A quantile is only as exact as its bucket, so each time that an alert is likely to name is a bound.
fn buckets() -> Vec<f64> {
    let mut bounds = Vec::from_iter(exponential_buckets(0.001, 4.0, 9));
    bounds.extend([2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0]);
    bounds.sort_by(f64::total_cmp);
    bounds
}

/// How the metrics are written.
#[derive(Clone, Copy)]
pub enum Exposition {
    OpenMetrics,
    /// The older text format, which is the only one that some tools read.
    Prometheus,
}

fn revisions_of(rules: &[Arc<Rule>]) -> Vec<Labels> {
    rules
        .iter()
        .map(|rule| with(&rule.name, "revision", &rule.revision))
        .collect()
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn of(rule: &str) -> Labels {
    vec![("rule", rule.to_owned())]
}

fn with(rule: &str, name: &'static str, value: &str) -> Labels {
    vec![("rule", rule.to_owned()), (name, value.to_owned())]
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("operule");
        registry.register("helm_runs", "Runs of `helm template`", helm::RUN_COUNT.clone());
        let all = &mut registry;
        let times = || Times::new_with_constructor(|| Histogram::new(buckets()));
        Self {
            passes: add(all, "passes", "Passes over a parent", Family::default()),
            errors: add(all, "pass_errors", "Passes that found a problem", Family::default()),
            duration: add(all, "pass_duration_seconds", "How long a pass took", times()),
            queue_depth: add(all, "queue_depth", "Parents that wait for a pass", Family::default()),
            queue_wait: add(
                all,
                "queue_wait_seconds",
                "How long a parent waited for its pass",
                times(),
            ),
            parents: add(
                all,
                "parents",
                "Parents, by the state that their last pass left them in",
                Family::default(),
            ),
            orphans: add(
                all,
                "orphans",
                "Objects that are kept although their parent is absent",
                Family::default(),
            ),
            writes: add(all, "writes", "Writes that the API server accepted", Family::default()),
            running: add(
                all,
                "rule_running",
                "1 while a rule runs on the leader, 0 while it waits",
                Family::default(),
            ),
            revisions: add(
                all,
                "rule_info",
                "The revision of each rule that runs; on a standby, that is loaded",
                Family::default(),
            ),
            rollout_states: add(
                all,
                "rollout_state",
                "1 for the state of each rule's rollout",
                Family::default(),
            ),
            rollout_parents: add(
                all,
                "rollout_parents",
                "Parents of a rollout that is under way",
                Family::default(),
            ),
            reloads: add(
                all,
                "reloads",
                "Loads that changed the rules (ok) or found new errors (error)",
                Family::default(),
            ),
            load_errors: add(
                all,
                "load_errors",
                "Errors in the rules directory as it is now, and versions that cannot run",
                Gauge::default(),
            ),
            leader: add(
                all,
                "leader",
                "1 while this process is the one that writes",
                Gauge::default(),
            ),
            reload: Mutex::default(),
            registry,
        }
    }
}

impl Metrics {
    pub fn encode(&self, exposition: Exposition) -> String {
        // So that no scrape sees the revisions half replaced.
        let _reload = self.reload.lock();
        let mut text = String::new();
        let written = match exposition {
            Exposition::OpenMetrics => encoding::text::encode(&mut text, &self.registry),
            Exposition::Prometheus => encoding::prometheus_text::encode(&mut text, &self.registry),
        };
        written.ok();
        text
    }

    pub fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
        if !leads {
            self.parents.clear();
            self.orphans.clear();
            self.queue_depth.clear();
            self.running.clear();
        }
    }

    pub(super) fn loaded(&self, errors: usize, has_new_errors: bool) {
        self.update_reload(|reload| reload.file_errors = errors);
        self.reloads
            .get_or_create(&vec![("result", "error".to_owned())])
            .inc_by(has_new_errors.into());
    }

    pub(super) fn rules_changed(&self, rules: &[Arc<Rule>]) {
        self.reloads.get_or_create(&vec![("result", "ok".to_owned())]).inc();
        self.update_reload(|reload| reload.loaded = revisions_of(rules));
    }

    pub(super) fn supervised(&self, running: &[Arc<Rule>], refusals: usize) {
        self.update_reload(|reload| {
            reload.running = Some(revisions_of(running));
            reload.refusals = refusals;
        });
    }

    pub(super) fn rollouts(&self, records: &Records) {
        // So that no scrape sees them half replaced.
        let _reload = self.reload.lock();
        self.rollout_states.clear();
        self.rollout_parents.clear();
        for (rule, record) in records.iter().filter(|(_, record)| !record.is_removed) {
            for state in Phase::ALL {
                let gauge = self.rollout_states.get_or_create(&with(rule, "state", state.as_str()));
                gauge.set((state == record.state).into());
            }
            let parents = if record.is_under_way() {
                record.parents
            } else {
                Counts::default()
            };
            for (count, number) in [
                ("total", parents.total),
                ("moved", parents.moved),
                ("unavailable", parents.unavailable),
                ("failed", parents.failed),
            ] {
                self.rollout_parents
                    .get_or_create(&with(rule, "count", count))
                    .set(number as i64);
            }
        }
    }

    pub(super) fn unsupervised(&self) {
        self.rollouts(&Records::new());
        self.update_reload(|reload| {
            reload.running = None;
            reload.refusals = 0;
        });
    }

    fn update_reload(&self, change: impl FnOnce(&mut Reload)) {
        let mut reload = self.reload.lock();
        change(&mut reload);
        self.load_errors.set((reload.file_errors + reload.refusals) as i64);
        self.revisions.clear();
        for labels in reload.running.as_ref().unwrap_or(&reload.loaded) {
            self.revisions.get_or_create(labels).set(1);
        }
    }

    pub(super) fn rule_runs(&self, rule: &str, runs: bool) {
        self.running.get_or_create(&of(rule)).set(runs.into());
        self.orphans.get_or_create(&of(rule)).inc_by(0);
    }

    pub(super) fn forget(&self, rule: &str) {
        self.running.remove(&of(rule));
        self.orphans.remove(&of(rule));
        self.queue_depth.remove(&of(rule));
        for state in Report::SUMMARIES {
            self.parents.remove(&with(rule, "state", state));
        }
    }

    pub(super) fn dequeued(&self, rule: &str, waited: Duration) {
        self.queue_wait.get_or_create(&of(rule)).observe(waited.as_secs_f64());
    }

    pub(super) fn queued(&self, rule: &str, depth: usize) {
        self.queue_depth.get_or_create(&of(rule)).set(depth as i64);
    }

    /// `before` is the parent's state after its previous pass.
    pub(super) fn passed(&self, rule: &str, report: Option<&Report>, took: Duration, before: Option<&str>) {
        if let Some(state) = before {
            self.parents.get_or_create(&with(rule, "state", state)).dec();
        }
        let Some(report) = report else { return };
        self.parents.get_or_create(&with(rule, "state", report.summary())).inc();
        self.passes.get_or_create(&of(rule)).inc();
        self.errors
            .get_or_create(&of(rule))
            .inc_by((!report.problems.is_empty()).into());
        self.duration.get_or_create(&of(rule)).observe(took.as_secs_f64());
    }

    pub(super) fn wrote(&self, rule: &str, verb: Verb) {
        self.writes.get_or_create(&with(rule, "verb", verb.as_str())).inc();
    }

    /// Of one parent's name.
    pub(super) fn orphans_changed(&self, rule: &str, before: usize, now: usize) {
        if before != now {
            self.orphans.get_or_create(&of(rule)).inc_by(now as i64 - before as i64);
        }
    }
}
