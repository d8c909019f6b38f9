//! Random trouble in rounds, for one operator with two rules.
//!
//! [`widgets`] are many, are meddled with, and must come to equal a fresh render after each round. [`vaults`] are few
//! and hold data, which must survive edits of their rule, schema and parameters, and restores.
//!
//! `SOAK_SEED`, `SOAK_SECONDS` and `SOAK_PARENTS` set the run. A seed repeats what is done, though not its timing.
//! Any three rounds in a row have every kind of step, and the shortest run has three.

#[path = "soak/model.rs"]
mod model;
#[path = "soak/oracle.rs"]
mod oracle;
#[path = "soak/restore.rs"]
mod restore;
#[path = "soak/vaults.rs"]
mod vaults;
#[path = "soak/widgets.rs"]
mod widgets;

use std::{
    collections::BTreeMap,
    thread::sleep,
    time::{Duration, Instant},
};

use fastrand::Rng;

use self::{
    model::{INVALID_VERSION, Model, VALUES_FILE, VAULT_FILE},
    vaults::Vaults,
    widgets::Widgets,
};
use crate::{
    proxy::{Call, Fault, Proxy},
    support::*,
    usage::Usage,
    *,
};

const DELETING_CONTROLLERS: &[&str] = &["garbagecollector", "pvc-protection"];
/// Much longer than a file stays half saved, also on a busy machine.
const PRUNE_DELAY: Duration = Duration::from_secs(4);

/// Kind and name; no name is used in both namespaces.
type Name = (String, String);
type Objects = BTreeMap<Name, Value>;

fn keyed(object: Value) -> (Name, Value) {
    (
        (object["kind"].as_str().unwrap().to_owned(), name(&object).to_owned()),
        object,
    )
}

fn setting(variable: &str) -> Option<u64> {
    std::env::var(variable)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

/// What becomes of the operator in a round.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Process {
    IsKilled,
    LivesOn,
}

struct Soak {
    t: Test,
    dir: RulesDir,
    proxy: Proxy,
    operator: Operator,
    rng: Rng,
    parents: usize,
    widgets: Widgets,
    vaults: Vaults,
}

impl Soak {
    fn start(seed: u64, parents: usize) -> Soak {
        let model = Model::default();
        let dir = RulesDir::new(&[(VAULT_FILE, &model.rule()), (VALUES_FILE, &model.values())]);
        let mut crds = yaml_documents(&operule(&["crds", "--dir", dir.path()]).success().stdout);
        crds.push(crd("Widget", true));
        dir.write(RULE_FILE, &widgets::rule_text(0));

        let t = Plane::start(&crds, DELETING_CONTROLLERS).test();
        let far = t.in_new_namespace(&format!("{}-far", t.namespace));
        let proxy = Proxy::start(&t);
        let values = format!("--values={}", dir.file(VALUES_FILE).display());
        let delay = format!("--prune-delay={}s", PRUNE_DELAY.as_secs());
        let operator = proxy
            .spawn(&["--dir", dir.path(), "--install-crds", &values, &delay])
            .running();

        let mut rng = Rng::with_seed(seed);
        let widgets = Widgets::create(&t, &far, rng.fork(), parents);
        let vaults = Vaults::create(&t, &far, rng.fork(), model);
        Soak {
            t,
            dir,
            proxy,
            operator,
            rng,
            parents,
            widgets,
            vaults,
        }
    }

    fn spoil_network(&mut self) {
        let mut chance = self.rng.fork();
        self.proxy.set(move |call| match chance.u8(..40) {
            0 if call.is_write() => Fault::LoseReply,
            1 => Fault::Refuse(500),
            2 if call.is_watch() => Fault::Expire,
            _ => Fault::None,
        });
        self.proxy.delay_watches(Duration::from_millis(self.rng.u64(..500)));
    }

    /// Two rounds in three begin with a restore, while the cluster is calm enough to be backed up.
    fn restore(&mut self, round: usize, process: Process) {
        if round % 3 == 1 && process == Process::IsKilled {
            self.operator.kill();
            let backup = self.vaults.lose_without_operator();
            let start_at = self.rng.usize(..=backup.len());
            let (early, late) = backup.split_at(start_at);
            self.vaults.bring_back(early);
            self.operator.restart();
            self.vaults.bring_back(late);
            self.vaults.end_restore();
        } else if !round.is_multiple_of(3) {
            let backup = self.vaults.lose_with_operator();
            self.spoil_network();
            self.vaults.bring_back(&backup);
            self.vaults.end_restore();
        }
    }

    /// Every third round restarts the API server, and every other one edits the Widgets' rule.
    fn storm(&mut self, round: usize, process: Process) {
        self.restore(round, process);
        self.spoil_network();
        let moments = 100 + self.parents / 5;
        let edit_at = self.rng.usize(..moments);
        let kill_at = self.rng.usize(..moments);
        let outage_at = self.rng.usize(..moments);
        let mut steps = self.vaults.plan(round).into_iter();
        let between_steps = moments / steps.len();
        for moment in 0..moments {
            self.widgets.meddle();
            if self.rng.u8(..10) == 0 {
                self.proxy.cut_watches();
            }
            if moment % between_steps == 0
                && let Some(step) = steps.next()
            {
                self.vaults.take(step, &self.dir);
            }
            if moment == edit_at && round % 2 == 1 {
                self.widgets.edit_rule(&self.dir);
            }
            if moment == kill_at && process == Process::IsKilled {
                // An operator that cannot reach the cluster at its start ends, and says so.
                self.proxy.heal();
                self.operator.restart();
            }
            if moment == outage_at && round % 3 == 2 {
                self.t.plane.restart_api_server();
                // The garbage collector would take up to a minute to find its way back.
                self.t.plane.start_controllers(DELETING_CONTROLLERS);
            }
            sleep(Duration::from_millis(10));
        }
        self.proxy.heal();
        self.proxy.delay_watches(Duration::ZERO);
    }

    /// The writes to parents and children since then. Events and the ledger follow at their own pace.
    fn writes_since(&self, time: Instant) -> Vec<Call> {
        // A create that the server refuses is rightly tried again, ever more slowly.
        let is_hopeless = |call: &Call| call.path.ends_with(INVALID_VERSION);
        self.proxy
            .calls(|call| call.at > time && call.is_write() && !call.is_bookkeeping() && !is_hopeless(call))
    }

    fn check_silence(&self, since: Instant) -> Result<(), String> {
        match self.writes_since(since).last() {
            Some(call) => Err(format!("the writes do not end: {call:?}")),
            None => Ok(()),
        }
    }

    /// Takes a second, in which the operator must be silent and the cluster as it should be.
    fn check(&mut self) -> Result<(), String> {
        let since = Instant::now();
        sleep(Duration::from_secs(1));
        self.vaults.assert_invariants();
        self.check_silence(since)?;
        self.vaults.check()?;
        self.widgets.check(&self.dir)?;
        self.check_silence(since)
    }

    fn calm(&mut self) {
        let deadline = Instant::now() + 2 * PATIENCE + Duration::from_millis(500) * self.parents as u32;
        while let Err(complaint) = self.check() {
            let is_in_time = Instant::now() < deadline;
            assert!(
                is_in_time,
                "{}\nbroken invariant: the cluster comes to what the rules say: {complaint}",
                self.t.logs()
            );
        }
        let since = Instant::now();
        sleep(Duration::from_secs(1));
        let writes = self.writes_since(since);
        assert!(
            writes.is_empty(),
            "{}\nbroken invariant: at rest the operator is silent: {writes:#?}",
            self.t.logs()
        );
        self.vaults.take_stock();
    }
}

#[test]
fn after_any_trouble_the_cluster_equals_a_fresh_render() {
    let seed = setting("SOAK_SEED").unwrap_or(1);
    let parents = setting("SOAK_PARENTS").unwrap_or(20);
    let length = Duration::from_secs(setting("SOAK_SECONDS").unwrap_or(0));
    println!("SOAK_SEED={seed} SOAK_PARENTS={parents}");
    let mut soak = Soak::start(seed, parents as usize);
    soak.calm();
    let started = Instant::now();
    let mut first = None;
    for round in (1..).take_while(|round| *round <= 3 || started.elapsed() < length) {
        // The last operator lives through most of a long run, so that growth would show.
        let process = if round == 1 || started.elapsed() < length / 5 {
            Process::IsKilled
        } else {
            Process::LivesOn
        };
        soak.storm(round, process);
        soak.calm();
        let usage = Usage::of(&soak.operator);
        let writes = soak.writes_since(started).len();
        println!(
            "round {round}, {:.0?}, {writes} writes, {process:?}, {usage:?}",
            started.elapsed()
        );
        if process == Process::IsKilled {
            first = usage;
        }
        if let Some((first, now)) = first.zip(usage) {
            assert!(
                now.resident_kib < first.resident_kib * 5 / 4 + 10 * 1024,
                "memory grew from {first:?}"
            );
            // Each of the 16 workers may leave an idle connection, and a thread that made a password.
            assert!(
                now.threads <= first.threads + 16 && now.sockets <= first.sockets + 32,
                "it grew from {first:?}"
            );
        }
    }
}
