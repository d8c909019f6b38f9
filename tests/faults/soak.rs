//! Random trouble in rounds. After each, the cluster must come to equal a fresh render.
//!
//! `SOAK_SEED`, `SOAK_SECONDS` and `SOAK_PARENTS` set the run. A seed repeats what is done, though not its timing.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::{
    proxy::{Call, Fault, Proxy},
    support::*,
    usage::Usage,
    *,
};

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

/// By kind and name; no name is used in both namespaces.
type Objects = BTreeMap<(String, String), Value>;

fn keyed(object: Value) -> ((String, String), Value) {
    ((object["kind"].as_str().unwrap().to_owned(), name(&object).to_owned()), object)
}

fn setting(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

struct Soak {
    t: Test,
    far: Test,
    dir: RulesDir,
    proxy: Proxy,
    operator: Operator,
    rng: Rng,
    parents: usize,
    edition: u32,
    strangers: Objects,
    /// By the UID of their Secret.
    passwords: HashMap<String, Value>,
}

fn rule_text(edition: u32) -> String {
    let body =
        RULE.replace("EDITION", &format!("e{edition}")).replace("MAIN", ["main", "renamed"][edition as usize / 2 % 2]);
    rule("r", &body.replace("EXTRA", if edition.is_multiple_of(2) { EXTRA } else { "" }))
}

impl Soak {
    fn start(seed: u64, parents: usize) -> Soak {
        let t = Plane::start(&[crd("Widget", true)], &["garbagecollector"]).test();
        let (dir, proxy) = (RulesDir::new(&[(RULE_FILE, &rule_text(0))]), Proxy::start(&t));
        let far = t.in_new_namespace(&format!("{}-far", t.namespace));
        let operator = proxy.spawn(&["--dir", dir.path(), "--prune-delay", "1s"]).running();
        let (rng, strangers, passwords) = (Rng::with_seed(seed), Objects::new(), HashMap::new());
        let mut soak = Soak { t, far, dir, proxy, operator, rng, parents, edition: 0, strangers, passwords };
        for n in 0..parents {
            let spec = soak.random_spec();
            soak.t.create(widget(&format!("w{n}"), spec));
        }
        soak
    }

    fn random_spec(&mut self) -> Value {
        let parts: Vec<&str> = PARTS.into_iter().filter(|_| self.rng.u8(..4) == 0).collect();
        json!({"v": format!("v{}", self.rng.u16(..)), "parts": parts, "key": self.rng.u8(..4) == 0, "pod": self.rng.u8(..6) == 0})
    }

    /// One thing that a person or another program does. Its object may be absent, or its name taken.
    fn meddle(&mut self) {
        // A few parents get most of it, so that actions meet.
        let among = if self.rng.bool() { self.parents.min(10) } else { self.parents };
        let (parent, spec) = (format!("w{}", self.rng.usize(..among)), self.random_spec());
        let (home, suffix) = match self.rng.bool() {
            true => (self.t.clone(), "main"),
            false => (self.far.clone(), PARTS[self.rng.usize(..PARTS.len())]),
        };
        let child = format!("{parent}-{suffix}");
        let key = ("ConfigMap".to_owned(), child.clone());
        let is_strangers = self.strangers.contains_key(&key);
        let delete = |view: &Test, kind: &str, name: &str, policy: &str| {
            let options = json!({"propagationPolicy": policy});
            drop(view.plane.request("DELETE", &view.path(kind, name), Some(("application/json", &options))));
        };
        match self.rng.u8(..16) {
            0..=3 => drop(self.t.try_patch("Widget", &parent, json!({"spec": spec}))),
            4..=6 => drop(self.t.try_create(widget(&parent, spec))),
            7 => {
                delete(&self.t, "Widget", &parent, ["Background", "Foreground"][self.rng.usize(..2)]);
                // Most come back at once, so that their number stays about the same.
                drop(self.t.try_create(widget(&parent, spec)));
            }
            8 if !is_strangers => drop(home.try_patch("ConfigMap", &child, "data: {v: wrong}")),
            9 | 10 => {
                delete(&home, "ConfigMap", &child, "Background");
                self.strangers.remove(&key);
            }
            11 => delete(&self.t, "Pod", &format!("{parent}-pod"), "Background"),
            // Only a child with an owner reference can always be found again.
            12 if !is_strangers && suffix == "main" => {
                drop(home.try_patch("ConfigMap", &child, json!({"metadata": {"labels": {LABEL: null}}})));
            }
            action @ (13 | 14) => {
                let original =
                    self.t.find("ConfigMap", &format!("{parent}-main")).filter(|_| action == 14 && suffix != "main");
                let marks = &original.unwrap_or_default()["metadata"];
                let body = json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}, "data": {"v": "theirs"}});
                self.strangers.extend(home.try_create(object("ConfigMap", &child, body)).map(keyed));
            }
            _ => self.proxy.cut_watches(),
        }
    }

    /// Every third round restarts the API server and every other one edits the rule, so a short run has it all.
    fn storm(&mut self, round: usize, restarts_operator: bool) {
        let mut chance = self.rng.fork();
        self.proxy.set(move |call| match chance.u8(..40) {
            0 if call.is_write() => Fault::LoseReply,
            1 => Fault::Refuse(500),
            2 if call.is_watch() => Fault::Expire,
            _ => Fault::None,
        });
        self.proxy.delay_watches(Duration::from_millis(self.rng.u64(..500)));
        let steps = 100 + self.parents / 5;
        let [edit_at, kill_at, outage_at] = [(); 3].map(|()| self.rng.usize(..steps));
        for step in 0..steps {
            self.meddle();
            if step == edit_at && round % 2 == 1 {
                self.edition += 1;
                self.dir.write(RULE_FILE, &rule_text(self.edition));
            }
            if step == kill_at && restarts_operator {
                // An operator that cannot reach the cluster at its start ends, and says so.
                self.proxy.heal();
                self.operator.restart();
            }
            if step == outage_at && round % 3 == 2 {
                self.t.plane.restart_api_server();
                // The garbage collector would take up to a minute to find its way back.
                self.t.plane.start_controllers(&["garbagecollector"]);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        self.proxy.heal();
        self.proxy.delay_watches(Duration::ZERO);
    }

    fn render(&self, parents: &[Value]) -> Objects {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": parents}).to_string()).unwrap();
        let list =
            operule(&["render", "--dir", self.dir.path(), "-o", "json", "-f", file.path().to_str().unwrap()]).json();
        list["items"].as_array().unwrap().iter().cloned().map(keyed).collect()
    }

    /// The first way in which the cluster is not yet what it should be.
    fn check(&mut self) -> Result<(), String> {
        let parents = self.t.list("Widget");
        let mut in_conflict = BTreeSet::new();
        for parent in &parents {
            let is_taken =
                |suffix: &str| self.strangers.contains_key(&("ConfigMap".into(), format!("{}-{suffix}", name(parent))));
            let parts = parent["spec"]["parts"].as_array().unwrap();
            let state = |is_taken| if is_taken { "conflict" } else { "ready" };
            let (main, some_part) = (is_taken("main"), parts.iter().any(|part| is_taken(part.as_str().unwrap())));
            let wanted = json!({"metadata": {"deletionTimestamp": null}, "status": {
                "generation": parent["metadata"]["generation"], "edition": format!("e{}", self.edition),
                "main": state(main), "parts": if parts.is_empty() { "unwanted" } else { state(some_part) },
            }});
            mismatch(parent, &wanted).map_or(Ok(()), |difference| Err(format!("{difference} in {parent}")))?;
            in_conflict.extend(main.then(|| format!("{}-pod", name(parent))));
            in_conflict.extend((main || some_part).then(|| format!("{}-extra", name(parent))));
        }
        let all = KINDS.iter().flat_map(|kind| self.t.list(kind)).chain(self.far.list("ConfigMap"));
        let mut live: Objects = all.filter(|object| name(object).starts_with('w')).map(keyed).collect();
        for (key, stranger) in &self.strangers {
            assert_eq!(live.remove(key).as_ref(), Some(stranger), "a stranger's object was touched");
        }
        // A conflict rightly freezes the children after it, and the pruning of those that have left the rule.
        live.retain(|(_, name), _| !in_conflict.contains(name));
        let uids: HashMap<&str, &str> = parents.iter().map(|parent| (name(parent), uid(parent))).collect();
        for (key, mut wanted) in self.render(&parents) {
            if self.strangers.contains_key(&key) || in_conflict.contains(&key.1) {
                continue;
            }
            let found = live.remove(&key).ok_or_else(|| format!("{key:?} is missing"))?;
            if key.0 == "Secret" {
                assert!(found["data"]["password"].is_string());
                wanted["data"] = self.passwords.entry(uid(&found).to_owned()).or_insert(found["data"].clone()).clone();
            }
            wanted["metadata"] =
                json!({"deletionTimestamp": null, "labels": {LABEL: uids[key.1.split('-').next().unwrap()]}});
            mismatch(&found, &wanted).map_or(Ok(()), |difference| Err(format!("{difference} in {found}")))?;
        }
        live.values().next().map_or(Ok(()), |object| Err(format!("left behind: {object}")))
    }

    /// The writes to parents and children since then. Events and the ledger follow at their own pace.
    fn writes_since(&self, time: Instant) -> Vec<Call> {
        self.proxy.calls(|call| call.at > time && call.is_write() && !call.is_to_event_or_ledger())
    }

    fn calm(&mut self) {
        let deadline = Instant::now() + 2 * PATIENCE + Duration::from_millis(500) * self.parents as u32;
        loop {
            let since = Instant::now();
            std::thread::sleep(Duration::from_secs(1));
            let busy = || Err("the writes do not end".to_owned());
            let checked = if self.writes_since(since).is_empty() { self.check() } else { busy() };
            match checked.and_then(|()| if self.writes_since(since).is_empty() { Ok(()) } else { busy() }) {
                Ok(()) => break,
                Err(complaint) => assert!(Instant::now() < deadline, "{}\n{complaint}", self.t.logs()),
            }
        }
        let since = Instant::now();
        std::thread::sleep(Duration::from_secs(1));
        let writes = self.writes_since(since);
        assert!(writes.is_empty(), "{}\nthe operator is not silent: {writes:#?}", self.t.logs());
    }
}

#[test]
fn after_any_trouble_the_cluster_equals_a_fresh_render() {
    let (seed, parents) = (setting("SOAK_SEED").unwrap_or(1), setting("SOAK_PARENTS").unwrap_or(20));
    let length = Duration::from_secs(setting("SOAK_SECONDS").unwrap_or(0));
    println!("SOAK_SEED={seed} SOAK_PARENTS={parents}");
    let mut soak = Soak::start(seed, parents as usize);
    soak.calm();
    let (started, mut first) = (Instant::now(), None);
    for round in (1..).take_while(|round| *round <= 3 || started.elapsed() < length) {
        // The last operator lives through most of a long run, so that growth would show.
        let restarts_operator = round == 1 || started.elapsed() < length / 5;
        soak.storm(round, restarts_operator);
        soak.calm();
        let usage = Usage::of(&soak.operator);
        let writes = soak.writes_since(started).len();
        println!(
            "round {round}, {:.0?}, {writes} writes, operator restarted: {restarts_operator}, {usage:?}",
            started.elapsed()
        );
        first = if restarts_operator { usage } else { first };
        if let Some((first, now)) = first.zip(usage) {
            assert!(now.resident_kib < first.resident_kib * 5 / 4 + 10 * 1024, "memory grew from {first:?}");
            // Each of the 16 workers may leave an idle connection, and a thread that made a password.
            assert!(now.threads <= first.threads + 16 && now.sockets <= first.sockets + 32, "it grew from {first:?}");
        }
    }
}
