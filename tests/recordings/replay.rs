//! Runs a bundle over its recordings: first as a takeover, and then from the parents alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    bundle::{Bundle, Change, Phase},
    compare::{MARKED, NEW, Objects, as_new, comparable, departures, uid_names},
    recording::{Batch, key, kind, namespace},
    support::{
        Mark, Operator, Options, PATIENCE, Plane, Test, name, read_yaml,
        recorded::{remove, replace_all},
        restorable, uid, upstream,
    },
};

/// All that the bundles make.
const CHILD_KINDS: &[&str] = &[
    "ConfigMap",
    "Job",
    "Pod",
    "PodDisruptionBudget",
    "Secret",
    "Service",
    "StatefulSet",
];

pub fn replay(bundle: &Bundle) {
    let mut unseen: BTreeSet<usize> = (0..bundle.differences.len()).collect();
    for batch in Batch::all_of(bundle) {
        let replay = Replay::start(bundle, &batch);
        let taken_over = replay.expect(Phase::Takeover, &mut unseen);
        let fresh = replay.expect(Phase::Fresh, &mut unseen);
        replay.take_over(&taken_over);
        replay.make_afresh(&fresh);
    }
    let unseen: Vec<_> = unseen.into_iter().map(|at| bundle.differences[at].stated).collect();
    assert!(unseen.is_empty(), "no recording shows these differences: {unseen:#?}");
}

struct Expected {
    phase: Phase,
    objects: Objects,
    /// The keys of objects that must exist, and have no recording to be compared with.
    unrecorded: Vec<&'static str>,
}

struct Replay<'a> {
    bundle: &'a Bundle,
    batch: &'a Batch,
    t: Test,
    namespaces: BTreeSet<&'a str>,
}

impl<'a> Replay<'a> {
    /// No controller runs, so the recorded statuses stay as they are.
    fn start(bundle: &'a Bundle, batch: &'a Batch) -> Self {
        let read = |file| read_yaml(upstream(&format!("{}/{file}", bundle.name)));
        let crds: Vec<Value> = batch.setup.crds.iter().flat_map(read).collect();
        let options = Options {
            admission_plugins: vec!["ServiceAccount".into()],
            ..Options::default()
        };
        let t = Plane::start_with(options, &crds, &[]).test();
        let namespaces: BTreeSet<&str> = batch.objects().map(namespace).collect();
        for namespace in &namespaces {
            t.in_new_namespace(namespace)
                .create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}");
        }
        Self {
            bundle,
            batch,
            t,
            namespaces,
        }
    }

    /// The recorded objects with the stated differences. Those that change anything leave `unseen`.
    fn expect(&self, phase: Phase, unseen: &mut BTreeSet<usize>) -> Expected {
        let uid_names = uid_names(self.batch.objects());
        let mut expected = Expected {
            phase,
            objects: Objects::new(),
            unrecorded: Vec::new(),
        };
        for recording in &self.batch.recordings {
            let mut objects = Vec::new();
            for recorded in recording.objects() {
                let mut object = self.comparable(recorded, &uid_names);
                if recording.children.contains(recorded) {
                    object[MARKED] = true.into();
                }
                if phase == Phase::Fresh {
                    (self.bundle.as_created)(&mut object);
                    as_new(&mut object);
                }
                objects.push(object);
            }
            for (at, difference) in self.bundle.differences.iter().enumerate() {
                if !difference.phases.contains(&phase) || !recording.name.starts_with(difference.recordings) {
                    continue;
                }
                let before = objects.clone();
                match difference.change {
                    Change::Edit(edited, edit) => objects.iter_mut().filter(|it| kind(it) == edited).for_each(edit),
                    Change::EditAll(edit) => edit(&mut objects),
                    Change::Makes(key) => expected.unrecorded.push(key),
                }
                if objects != before || matches!(difference.change, Change::Makes(_)) {
                    unseen.remove(&at);
                }
            }
            expected
                .objects
                .extend(objects.into_iter().map(|object| (key(&object), object)));
        }
        expected
    }

    fn take_over(&self, expected: &Expected) {
        let stored = self.store_recordings();
        let uid_names = uid_names(self.batch.objects().chain(&stored));
        let foretold = self.restarts_that_diff_names();

        let mut operator = self.run();
        self.wait_for(expected, &uid_names);
        let mark = self.t.settle();
        operator.restart();
        self.assert_silent_since(mark);
        self.assert_as_expected(expected, &uid_names);

        let has_restarted = |before: &&Value| {
            let now = self.t.current(before);
            uid(&now) != uid(before) || now["spec"]["template"] != before["spec"]["template"]
        };
        assert_eq!(foretold, stored.iter().filter(has_restarted).map(key).collect());
    }

    fn make_afresh(&self, expected: &Expected) {
        self.t.lose(&self.objects());
        for input in self.batch.recordings.iter().flat_map(|recording| &recording.inputs) {
            self.t.apply(restorable(input));
        }
        let _operator = self.run();
        for recorded in self.batch.recordings.iter().flat_map(|recording| &recording.parents) {
            let mut parent = restorable(recorded);
            remove(&mut parent, "/metadata", &["finalizers"]);
            (self.bundle.as_created)(&mut parent);
            self.t.create(&parent);
            // One at a time, since the first of two parents gets a child that they share.
            let has_status = |parent: &Value| parent["status"].is_object();
            self.t.at(&parent).wait_until(kind(&parent), name(&parent), has_status);
        }
        self.wait_for(expected, &BTreeMap::new());
        self.t.settle();
        self.assert_as_expected(expected, &BTreeMap::new());
    }

    fn store_recordings(&self) -> Vec<Value> {
        let mut new_uids = BTreeMap::new();
        let mut stored = Vec::new();
        for recorded in self.batch.objects() {
            if !new_uids.contains_key(uid(recorded)) {
                let object = self.t.at(recorded).store_recorded(&replace_all(recorded, &new_uids));
                new_uids.insert(uid(recorded).to_owned(), uid(&object).to_owned());
                stored.push(object);
            }
        }
        stored
    }

    fn flags(&self) -> Vec<&str> {
        [&["--rule", self.bundle.name], self.batch.setup.flags].concat()
    }

    fn run(&self) -> Operator {
        self.t.spawn(&self.flags()).running()
    }

    fn restarts_that_diff_names(&self) -> BTreeSet<String> {
        let diff = self.t.operule(&[vec!["diff"], self.flags()].concat());
        assert!(diff.stdout.contains("would be adopted"), "{diff:?}");
        let remarks = diff.stdout.lines().filter_map(|line| line.strip_prefix("# "));
        remarks
            .filter_map(|remark| Some(remark.split_once(" would restart")?.0.to_owned()))
            .collect()
    }

    /// What is in the recordings' namespaces now.
    fn objects(&self) -> Vec<Value> {
        let mut kinds: BTreeSet<&str> = self.batch.objects().map(kind).collect();
        kinds.extend(CHILD_KINDS);
        let all = kinds.into_iter().flat_map(|kind| self.t.everywhere().list(kind));
        all.filter(|object| self.namespaces.contains(namespace(object)))
            .collect()
    }

    fn comparable(&self, object: &Value, uid_names: &BTreeMap<String, String>) -> Value {
        let mut object = comparable(object, uid_names);
        for pointer in self.bundle.unrecorded {
            object.pointer_mut(pointer).map(Value::take);
        }
        object
    }

    /// `recorded_uids` are those of the objects that were stored from the recordings.
    fn departures(&self, expected: &Expected, recorded_uids: &BTreeMap<String, String>) -> Vec<String> {
        let objects = self.objects();
        let mut uid_names = uid_names(objects.iter());
        uid_names.extend(recorded_uids.clone());
        let mut actual = Objects::new();
        for object in &objects {
            let mut shown = self.comparable(object, &uid_names);
            if !recorded_uids.contains_key(uid(object)) {
                as_new(&mut shown);
            }
            actual.insert(key(object), shown);
        }
        let mut missing = Vec::new();
        for key in &expected.unrecorded {
            if actual.remove(*key).is_none_or(|made| made["metadata"]["uid"] != NEW) {
                missing.push(format!("{key} was not made"));
            }
        }
        [departures(&actual, &expected.objects), missing].concat()
    }

    fn wait_for(&self, expected: &Expected, recorded_uids: &BTreeMap<String, String>) {
        let deadline = Instant::now() + PATIENCE;
        while !self.departures(expected, recorded_uids).is_empty() && Instant::now() < deadline {
            self.end_deleted_pods();
            sleep(Duration::from_millis(300));
        }
        self.assert_as_expected(expected, recorded_uids);
    }

    fn assert_as_expected(&self, expected: &Expected, recorded_uids: &BTreeMap<String, String>) {
        let departures = self.departures(expected, recorded_uids).join("\n");
        assert!(
            departures.is_empty(),
            "{:?}:\n{departures}\n{}",
            expected.phase,
            self.t.logs()
        );
    }

    /// As their kubelet and the garbage collector would.
    fn end_deleted_pods(&self) {
        for pod in self.t.everywhere().list("Pod") {
            if pod["metadata"]["deletionTimestamp"].is_string() {
                let there = self.t.at(&pod);
                there.patch("Pod", name(&pod), "metadata: {finalizers: null}");
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid(&pod)}});
                let body = Some(("application/json", &options));
                // It may have gone with its finalizer.
                there.plane.request("DELETE", &there.path("Pod", name(&pod)), body).ok();
            }
        }
    }

    fn assert_silent_since(&self, mark: Mark) {
        self.t.settle();
        let mut writes = self.t.writes_since(mark);
        // A new process renews the Event of a lasting problem, such as a failed Pod.
        writes.retain(|write| write.resource != "events");
        writes.retain(|write| write.code != 422 || !self.bundle.refused.contains(&write.name.as_str()));
        assert!(writes.is_empty(), "the operator wrote: {writes:#?}\n{}", self.t.logs());
    }
}
