//! Many parents that people and programs meddle with. They must come to equal a fresh render.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;

use super::{Objects, keyed};
use crate::{support::*, *};

const RULE: &str = r#"
children:
  MAIN: {apiVersion: v1, kind: ConfigMap, name: "{{ meta.name }}-main", inline: "data: {v: {{ spec.v }}, edition: EDITION}"}
  parts:
    apiVersion: v1
    kind: ConfigMap
    each: spec.parts
    name: "{{ meta.name }}-{{ item }}"
    namespace: "{{ meta.namespace }}-far"
    inline: "data: {v: {{ spec.v }} }"
  key: {apiVersion: v1, kind: Secret, name: "{{ meta.name }}-key", when: spec.key, generate: [{hook: password, key: password}]}
  pod:
    apiVersion: v1
    kind: Pod
    name: "{{ meta.name }}-pod"
    when: spec.pod
    after: [MAIN]
    update: recreate
    ready: "true"
    inline: "spec: {containers: [{name: c, image: {{ spec.v }} }]}"
EXTRA
status: {generation: "{{ meta.generation }}", edition: EDITION, main: "{{ outcome.MAIN.state }}", parts: "{{ outcome.parts.state }}"}"#;
const EXTRA: &str =
    "  extra: {apiVersion: v1, kind: ServiceAccount, name: '{{ meta.name }}-extra', when: spec.pod, inline: '{}'}";
const KINDS: [&str; 4] = ["ConfigMap", "Secret", "Pod", "ServiceAccount"];
const PARTS: [&str; 3] = ["a", "b", "c"];
const LABEL: &str = "operule.dev/parent";

pub struct Widgets {
    t: Test,
    far: Test,
    rng: Rng,
    count: usize,
    edition: u32,
    strangers: Objects,
    /// By the UID of their Secret.
    passwords: HashMap<String, Value>,
}

pub fn rule_text(edition: u32) -> String {
    let main = ["main", "renamed"][edition as usize / 2 % 2];
    let extra = if edition.is_multiple_of(2) { EXTRA } else { "" };
    rule(
        "r",
        &RULE
            .replace("EDITION", &format!("e{edition}"))
            .replace("MAIN", main)
            .replace("EXTRA", extra),
    )
}

/// The object may be absent.
fn try_delete(view: &Test, kind: &str, name: &str, propagation: Propagation) {
    let options = json!({"propagationPolicy": format!("{propagation:?}")});
    view.plane
        .request("DELETE", &view.path(kind, name), Some(("application/json", &options)))
        .ok();
}

fn compare(found: &Value, wanted: &Value) -> Result<(), String> {
    match mismatch(found, wanted) {
        Some(difference) => Err(format!("{difference} in {found}")),
        None => Ok(()),
    }
}

impl Widgets {
    pub fn create(t: &Test, far: &Test, rng: Rng, count: usize) -> Widgets {
        let mut widgets = Widgets {
            t: t.clone(),
            far: far.clone(),
            rng,
            count,
            edition: 0,
            strangers: Objects::new(),
            passwords: HashMap::new(),
        };
        for n in 0..count {
            t.create(widget(&format!("w{n}"), widgets.random_spec()));
        }
        widgets
    }

    fn random_spec(&mut self) -> Value {
        let mut parts = Vec::new();
        for part in PARTS {
            if self.rng.u8(..4) == 0 {
                parts.push(part);
            }
        }
        json!({"v": format!("v{}", self.rng.u16(..)), "parts": parts, "key": self.rng.u8(..4) == 0, "pod": self.rng.u8(..6) == 0})
    }

    pub fn edit_rule(&mut self, dir: &RulesDir) {
        self.edition += 1;
        dir.write(RULE_FILE, &rule_text(self.edition));
    }

    /// One thing that a person or another program does. Its object may be absent, or its name taken.
    pub fn meddle(&mut self) {
        // A few parents get most of it, so that actions meet.
        let among = if self.rng.bool() {
            self.count.min(10)
        } else {
            self.count
        };
        let parent = format!("w{}", self.rng.usize(..among));
        let spec = self.random_spec();
        let suffix = if self.rng.bool() {
            "main"
        } else {
            PARTS[self.rng.usize(..PARTS.len())]
        };
        let home = if suffix == "main" { &self.t } else { &self.far };
        let child = format!("{parent}-{suffix}");
        let key = ("ConfigMap".to_owned(), child.clone());
        let is_strangers = self.strangers.contains_key(&key);
        match self.rng.u8(..15) {
            0..=3 => {
                self.t.try_patch("Widget", &parent, json!({"spec": spec})).ok();
            }
            4..=6 => {
                self.t.try_create(widget(&parent, spec)).ok();
            }
            7 => {
                let propagation = if self.rng.bool() {
                    Propagation::Background
                } else {
                    Propagation::Foreground
                };
                try_delete(&self.t, "Widget", &parent, propagation);
                // Most come back at once, so that their number stays about the same.
                self.t.try_create(widget(&parent, spec)).ok();
            }
            8 if !is_strangers => {
                home.try_patch("ConfigMap", &child, "data: {v: wrong}").ok();
            }
            9 | 10 => {
                try_delete(home, "ConfigMap", &child, Propagation::Background);
                self.strangers.remove(&key);
            }
            11 => try_delete(&self.t, "Pod", &format!("{parent}-pod"), Propagation::Background),
            // Only a child with an owner reference can always be found again.
            12 if !is_strangers && suffix == "main" => {
                home.try_patch("ConfigMap", &child, json!({"metadata": {"labels": {LABEL: null}}}))
                    .ok();
            }
            action @ (13 | 14) => {
                let mut body = json!({"data": {"v": "theirs"}});
                let copies_marks = action == 14 && suffix != "main";
                if copies_marks && let Some(main) = self.t.find("ConfigMap", &format!("{parent}-main")) {
                    let marks = &main["metadata"];
                    body["metadata"] = json!({"labels": marks["labels"], "annotations": marks["annotations"]});
                }
                self.strangers
                    .extend(home.try_create(object("ConfigMap", &child, body)).map(keyed));
            }
            _ => {}
        }
    }

    fn render(&self, dir: &RulesDir, parents: &[Value]) -> Objects {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            json!({"apiVersion": "v1", "kind": "List", "items": parents}).to_string(),
        )
        .unwrap();
        let list = operule(&[
            "render",
            "--dir",
            dir.path(),
            "--rule",
            "r",
            "-o",
            "json",
            "-f",
            file.path().to_str().unwrap(),
        ])
        .json();
        list["items"].as_array().unwrap().iter().cloned().map(keyed).collect()
    }

    /// Checks the parent's status, and returns the names of its children that a conflict rightly freezes.
    fn check_parent(&self, parent: &Value) -> Result<Vec<String>, String> {
        let child = |suffix: &str| format!("{}-{suffix}", name(parent));
        let is_taken = |suffix: &str| self.strangers.contains_key(&("ConfigMap".into(), child(suffix)));
        let parts: Vec<&str> = parent["spec"]["parts"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(Value::as_str)
            .collect();
        let is_main_taken = is_taken("main");
        let is_part_taken = parts.iter().any(|part| is_taken(part));
        let state = |is_taken| if is_taken { "conflict" } else { "ready" };
        let status = json!({
            "generation": parent["metadata"]["generation"], "edition": format!("e{}", self.edition),
            "main": state(is_main_taken), "parts": if parts.is_empty() { "unwanted" } else { state(is_part_taken) },
        });
        compare(
            parent,
            &json!({"metadata": {"deletionTimestamp": null}, "status": status}),
        )?;

        let mut frozen = Vec::new();
        if is_main_taken {
            frozen.push(child("pod"));
        }
        if is_main_taken || is_part_taken {
            frozen.push(child("extra"));
        }
        if is_part_taken {
            // The part that cannot be written may be the successor of an old one.
            frozen.extend(PARTS.into_iter().filter(|part| !parts.contains(part)).map(child));
        }
        Ok(frozen)
    }

    /// The first way in which the cluster is not yet what it should be.
    pub fn check(&mut self, dir: &RulesDir) -> Result<(), String> {
        let parents = self.t.list("Widget");
        let mut frozen = BTreeSet::new();
        for parent in &parents {
            frozen.extend(self.check_parent(parent)?);
        }
        let all = KINDS
            .iter()
            .flat_map(|kind| self.t.list(kind))
            .chain(self.far.list("ConfigMap"));
        let mut live: Objects = all.filter(|object| name(object).starts_with('w')).map(keyed).collect();
        for (key, stranger) in &self.strangers {
            let found = live.remove(key);
            assert_eq!(
                found.as_ref(),
                Some(stranger),
                "broken invariant: a stranger's object is never touched"
            );
        }
        live.retain(|(_, name), _| !frozen.contains(name));
        let uids: HashMap<&str, &str> = parents.iter().map(|parent| (name(parent), uid(parent))).collect();
        for (key, mut wanted) in self.render(dir, &parents) {
            let (kind, child) = &key;
            if self.strangers.contains_key(&key) || frozen.contains(child) {
                continue;
            }
            let found = live.remove(&key).ok_or_else(|| format!("{key:?} is missing"))?;
            if kind == "Secret" {
                let first = self
                    .passwords
                    .entry(uid(&found).to_owned())
                    .or_insert(found["data"].clone());
                let is_kept = found["data"]["password"].is_string() && found["data"] == *first;
                assert!(is_kept, "broken invariant: a generated value never changes: {child}");
                wanted["data"] = first.clone();
            }
            let (parent, _) = child.split_once('-').unwrap();
            wanted["metadata"] = json!({"deletionTimestamp": null, "labels": {LABEL: uids[parent]}});
            compare(&found, &wanted)?;
        }
        match live.values().next() {
            Some(object) => Err(format!("left behind: {object}")),
            None => Ok(()),
        }
    }
}
