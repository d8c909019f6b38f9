//! Kills the operator just before and just after each write of each bundle's life, and compares with an undisturbed run.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use regex::Regex;
use tokio_util::sync::CancellationToken;

use crate::{
    proxy::{Call, Fault, Proxy},
    support::*,
    *,
};

const SIDE_BY_SIDE: usize = 6;
const PHASES: [&str; 3] = ["create", "change", "delete"];
/// Generated, so they differ between runs and must not within one.
const KEYS: [&str; 3] = ["tls.key", "tls.crt", "curve.cert"];
/// The API server chooses these, or they follow from the namespace.
const INCIDENTAL: [&str; 9] = [
    "resourceVersion",
    "creationTimestamp",
    "managedFields",
    "lastTransitionTime",
    "clusterIP",
    "clusterIPs",
    "nodePort",
    "operule.dev/fields",
    "operule.dev/hash",
];

struct Bundle {
    name: &'static str,
    /// The file whose first object is the parent.
    example: &'static str,
    child_kinds: &'static [&'static str],
    /// Makes what the rule needs beside its parent, and gives the operator's flags.
    prepare: fn(&Test) -> Vec<String>,
    change: fn(&Test, &str),
    /// Wait until the undisturbed run has made its last write after the create, and after the change.
    wait: [fn(&Test, &str); 2],
}

/// The objects by kind and name, without what differs between equal runs.
type Snapshot = BTreeMap<String, Value>;

/// What a phase of the undisturbed run came to.
struct Reference {
    writes: usize,
    snapshot: Snapshot,
    /// What was created since the run began. A needless delete shows here or in the snapshot.
    created: Vec<String>,
}

/// One life of the parent, in a namespace of its own.
struct Run<'a> {
    bundle: &'a Bundle,
    t: Test,
    proxy: Proxy,
    parent: Value,
    flags: Vec<String>,
    operator: Option<Operator>,
    /// Each value of each generated key that was ever seen.
    keys: BTreeSet<(&'static str, String)>,
}

impl<'a> Run<'a> {
    fn new(bundle: &'a Bundle) -> Self {
        let (t, mut parent) = (PLANE.test(), read_yaml(bundle.example).remove(0));
        parent["metadata"]["namespace"] = t.namespace.as_str().into();
        t.in_new_namespace(&elsewhere(&t).namespace);
        let flags = [vec!["--rule".into(), bundle.name.into()], (bundle.prepare)(&t)].concat();
        Run {
            bundle,
            proxy: Proxy::start(&t),
            t,
            parent,
            flags,
            operator: None,
            keys: BTreeSet::new(),
        }
    }

    fn kind(&self) -> &str {
        self.parent["kind"].as_str().unwrap()
    }

    fn start_operator(&mut self) {
        self.operator = Some(
            self.proxy
                .spawn(&self.flags.iter().map(String::as_str).collect::<Vec<_>>()),
        );
    }

    fn begin(&mut self, phase: &str) {
        match phase {
            // The operator starts second, so that the ledger is among the writes.
            "create" => {
                self.t.create(&self.parent);
                self.start_operator();
            }
            "change" => (self.bundle.change)(&self.t, name(&self.parent)),
            _ => self.t.delete(self.kind(), name(&self.parent)),
        }
    }

    fn snapshot(&mut self) -> Snapshot {
        // UIDs, and the ends of here-documents, which are digests of text that holds the namespace.
        static UNIQUE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|END_[0-9a-f]{12}").unwrap());
        let mut views = vec![self.t.clone()];
        views.extend(
            self.flags
                .iter()
                .any(|flag| flag.ends_with("-elsewhere"))
                .then(|| elsewhere(&self.t)),
        );
        let children = views
            .iter()
            .flat_map(|view| self.bundle.child_kinds.iter().flat_map(|kind| view.list(kind)));
        let objects: Vec<Value> = children.chain(self.t.list(self.kind())).collect();
        let mut snapshot = Snapshot::new();
        for mut object in objects
            .into_iter()
            .filter(|object| !name(object).starts_with("operule-ledger"))
        {
            for key in KEYS {
                if let Some(value) = object.get_mut("data").and_then(|data| data.get_mut(key)) {
                    self.keys
                        .insert((key, std::mem::replace(value, "generated".into()).to_string()));
                }
            }
            drop_incidental(&mut object);
            let text = UNIQUE
                .replace_all(&object.to_string(), "UNIQUE")
                .replace(&self.t.namespace, "NAMESPACE");
            let object: Value = serde_json::from_str(&text).unwrap();
            snapshot.insert(format!("{} {}", object["kind"], name(&object)), object);
        }
        snapshot
    }

    fn created(&self) -> Vec<String> {
        let line = |call: &Call| call.path.replace(&self.t.namespace, "NAMESPACE");
        let mut lines: Vec<String> = self.proxy.calls(Call::created).iter().map(line).collect();
        lines.sort();
        lines
    }

    fn undisturbed(mut self) -> Vec<Reference> {
        let mut references = Vec::new();
        for (at, phase) in PHASES.into_iter().enumerate() {
            let began = Instant::now();
            self.begin(phase);
            match self.bundle.wait.get(at) {
                Some(wait) => wait(&self.t, name(&self.parent)),
                None => eventually("all that was made is gone", || {
                    let left = json!(self.snapshot()).to_string();
                    !left.contains("deletionTimestamp") && !left.contains("operule.dev/")
                }),
            }
            self.t.settle();
            let writes = self.proxy.calls(|call| call.is_write() && call.at > began).len();
            references.push(Reference {
                writes,
                snapshot: self.snapshot(),
                created: self.created(),
            });
        }
        references
    }

    /// Dies at the write with this number in each phase that has so many. Returns how often it died.
    fn crashing(mut self, write: usize, is_carried_out: bool, references: &[Reference]) -> usize {
        let mut crashes = 0;
        for (phase, reference) in PHASES.into_iter().zip(references) {
            let side = if is_carried_out { "after" } else { "before" };
            let case = format!("{}, killed {side} write {write} of its {phase}", self.bundle.name);
            let (is_armed, reached) = (Arc::new(AtomicBool::new(true)), CancellationToken::new());
            let (trap, hold, mut numbers) = (
                is_armed.clone(),
                Fault::Hold {
                    is_carried_out,
                    reached: reached.clone(),
                },
                0..,
            );
            self.proxy.set(move |call| {
                let is_due = call.is_write() && numbers.next() == Some(write) && trap.swap(false, Ordering::SeqCst);
                if is_due { hold.clone() } else { Fault::None }
            });
            self.begin(phase);
            // Status writes can merge, so the end may come a write sooner than in the undisturbed run.
            let has_ended = self.wait_for(reference, &case, || reached.is_cancelled());
            if !(has_ended && is_armed.swap(false, Ordering::SeqCst)) {
                self.t.eventually("the write is held", || reached.is_cancelled());
                self.operator = None;
                crashes += 1;
                self.snapshot();
                self.start_operator();
                self.operator
                    .iter()
                    .for_each(|operator| operator.wait_log("rule running"));
                self.wait_for(reference, &case, || false);
            }
            self.t.settle();
            self.wait_for(reference, &case, || false);
            assert_eq!(self.created(), reference.created, "{case}\n{}", self.t.logs());
        }
        let names: BTreeSet<_> = self.keys.iter().map(|(name, _)| name).collect();
        assert_eq!(
            self.keys.len(),
            names.len(),
            "a key of {} changed after a crash at write {write}",
            self.bundle.name
        );
        crashes
    }

    /// True once the cluster is as in `reference`; false if `gives_up` comes first.
    fn wait_for(&mut self, reference: &Reference, case: &str, gives_up: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + 2 * PATIENCE;
        while !gives_up() {
            let snapshot = self.snapshot();
            if snapshot == reference.snapshot {
                return true;
            }
            if Instant::now() > deadline {
                let [wanted, found] = [&reference.snapshot, &snapshot].map(|objects| format!("{:#}\n", json!(objects)));
                panic!(
                    "{case}:\n{}\n{}",
                    similar::TextDiff::from_lines(&wanted, &found).unified_diff(),
                    self.t.logs()
                );
            }
            std::thread::sleep(Duration::from_millis(250));
        }
        false
    }
}

fn drop_incidental(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !INCIDENTAL.contains(&name.as_str()));
            fields.values_mut().for_each(drop_incidental);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_incidental),
        _ => {}
    }
}

fn elsewhere(t: &Test) -> Test {
    t.in_namespace(&format!("{}-elsewhere", t.namespace))
}

fn survives_every_crash(bundle: &Bundle) {
    let references = Run::new(bundle).undisturbed();
    let writes: Vec<usize> = references.iter().map(|reference| reference.writes).collect();
    let cases = Mutex::new((0..*writes.iter().max().unwrap()).flat_map(|write| [(write, false), (write, true)]));
    let work = || -> usize {
        let cases = std::iter::from_fn(|| cases.lock().next());
        cases
            .map(|(write, is_carried_out)| Run::new(bundle).crashing(write, is_carried_out, &references))
            .sum()
    };
    let crashes: usize = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..SIDE_BY_SIDE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    println!("{}: {writes:?} writes to {PHASES:?}, {crashes} crashes", bundle.name);
    assert!(crashes > writes.iter().sum());
}

#[test]
fn a_lemming_survives_a_crash_at_every_write() {
    survives_every_crash(&Bundle {
        name: "lemming",
        example: "examples/lemming/router.yaml",
        child_kinds: &["Secret", "Pod", "Service"],
        prepare: |_| Vec::new(),
        change: |t, name| drop(t.patch("Lemming", name, "spec: {image: other, ports: {gribi: null}}")),
        wait: [
            |t, name| drop(t.wait_match("Lemming", name, "status: {phase: Unknown}")),
            |t, name| {
                t.wait_match("Pod", name, "spec: {containers: [{image: other}]}");
                t.wait_match("Service", &format!("service-{name}"), "spec: {ports: [{name: gnmi}]}");
            },
        ],
    });
}

#[test]
fn a_virtualdc_survives_a_crash_at_every_write() {
    survives_every_crash(&Bundle {
        name: "virtualdc",
        example: "examples/virtualdc/nightly.yaml",
        child_kinds: &["Pod", "Service"],
        prepare: |t| {
            let template = json!({"data": {"pod-template": "spec: {containers: [{name: runner, image: runner}]}"}});
            t.create(object("ConfigMap", "nyamber-pod-template", template));
            let settings = [
                ("templateNamespace", t.namespace.clone()),
                ("podNamespace", elsewhere(t).namespace),
            ];
            settings
                .map(|(name, value)| format!("--set=virtualdc.{name}={value}"))
                .into()
        },
        // Its spec is fixed, so what changes is its children.
        change: |t, name| {
            elsewhere(t).delete("Service", name);
            let ready = "conditions: [{type: PodScheduled, status: 'True'}, {type: Ready, status: 'True'}]";
            elsewhere(t).patch_status("Pod", name, ready);
        },
        wait: [
            |t, name| drop(t.wait_condition("VirtualDC", name, "{type: ServiceCreated, status: 'True'}")),
            |t, name| {
                elsewhere(t).wait("Service", name);
                t.wait_condition("VirtualDC", name, "{type: PodAvailable, status: 'True'}");
            },
        ],
    });
}

#[test]
fn an_appworkload_survives_a_crash_at_every_write() {
    survives_every_crash(&Bundle {
        name: "appworkload",
        example: "examples/appworkload/web.yaml",
        child_kinds: &["StatefulSet", "PodDisruptionBudget"],
        prepare: |_| Vec::new(),
        // A new name for the StatefulSet, so the old one is pruned.
        change: |t, name| {
            let restart = "metadata: {annotations: {korifi.cloudfoundry.org/last-stop-app-rev: '2'}}";
            drop(t.patch(
                "AppWorkload",
                name,
                format!("{restart}\nspec: {{version: '2', image: other}}"),
            ));
        },
        wait: [
            |t, name| drop(t.wait_match("AppWorkload", name, "status: {observedGeneration: 1}")),
            |t, name| {
                t.wait_match("AppWorkload", name, "status: {observedGeneration: 2}");
                t.eventually("one of each is left", || {
                    t.list("StatefulSet").len() + t.list("PodDisruptionBudget").len() == 2
                });
            },
        ],
    });
}

#[test]
fn a_minicluster_survives_a_crash_at_every_write() {
    survives_every_crash(&Bundle {
        name: "minicluster",
        example: "examples/minicluster/hello.yaml",
        child_kinds: &["ConfigMap", "Service", "Job"],
        prepare: |_| Vec::new(),
        // Past its limit, so the parent is corrected too.
        change: |t, name| drop(t.patch("MiniCluster", name, "spec: {size: 9}")),
        wait: [
            |t, name| drop(t.wait_match("MiniCluster", name, "status: {size: 2}")),
            |t, name| drop(t.wait_match("MiniCluster", name, "{spec: {size: 4}, status: {size: 4}}")),
        ],
    });
}
