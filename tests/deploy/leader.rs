//! Two replicas, and shares side by side.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::json;

use super::fixture::{PLANE, install, note, notes, wait_page};
use crate::support::{Test, condition, uid};

/// A way to the test's API server that can hold bytes back.
struct Cable {
    url: String,
    /// Whether requests are held, and whether replies are.
    held: [Arc<AtomicBool>; 2],
}

impl Cable {
    fn new(t: &Test) -> Cable {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), t.plane.sandbox().url());
        let cable = Cable {
            url: format!("https://{}", listener.local_addr().unwrap()),
            held: Default::default(),
        };
        let held = cable.held.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(server.trim_start_matches("https://")).unwrap();
                let ways = [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)];
                for ((from, to), is_held) in ways.into_iter().zip(held.clone()) {
                    thread::spawn(move || carry(from, to, &is_held));
                }
            }
        });
        cable
    }

    fn hold_requests(&self) {
        self.held[0].store(true, Ordering::Relaxed);
    }

    fn set_cut(&self, is_cut: bool) {
        self.held
            .iter()
            .for_each(|is_held| is_held.store(is_cut, Ordering::Relaxed));
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, is_held: &AtomicBool) {
    let mut bytes = [0; 16384];
    while let Ok(count @ 1..) = from.read(&mut bytes) {
        while is_held.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(20));
        }
        to.write_all(&bytes[..count]).ok();
    }
    to.shutdown(Shutdown::Both).ok();
}

#[test]
fn sigterm_finishes_the_pass_in_flight_and_then_gives_the_lease_up() {
    let t = PLANE.test();
    let (installed, cable) = (install(&t, &notes(), &[]), Cable::new(&t));
    let mut pod = installed.start_through(&cable.url);
    pod.process.wait_log("rule running");
    cable.hold_requests();
    t.create(note("a", "one"));
    pod.endpoint.wait_metric("queue_wait_seconds_count", 1);

    pod.process.signal(Signal::TERM);
    t.eventually("it is no longer ready", || pod.endpoint.get("/readyz").0 == 503);
    assert!(installed.home.list("Lease")[0]["spec"]["holderIdentity"].is_string());
    cable.set_cut(false);
    assert_eq!(pod.process.wait_exit(), 0);
    assert_eq!(condition(&t.get("Note", "a"), "Ready")["status"], "True");
    assert!(installed.home.list("Lease")[0]["spec"]["holderIdentity"].is_null());
}

#[test]
fn only_the_leader_writes_and_it_stops_before_its_lease_ends_when_cut_off() {
    let t = PLANE.test();
    let (installed, cable) = (install(&t, &notes(), &[]), Cable::new(&t));
    let first = installed.start_through(&cable.url);
    first.process.wait_log("rule running");
    let second = installed.start();
    t.create(note("a", "one"));
    wait_page(&t, "a", "one");
    installed.home.settle();
    assert_eq!([&first, &second].map(|pod| pod.endpoint.metric("leader")), [1.0, 0.0]);
    assert_eq!(
        (second.endpoint.metric("passes_total"), second.endpoint.get("/readyz").0),
        (0.0, 200)
    );
    let passes = first.endpoint.metric("passes_total");

    cable.set_cut(true);
    t.patch("Note", "a", "spec: {text: two}");
    first.endpoint.wait_metric("leader", 0);
    assert_eq!(second.endpoint.metric("leader"), 0.0, "both led at once");
    second.endpoint.wait_metric("leader", 1);
    cable.set_cut(false);
    wait_page(&t, "a", "two");
    t.create(note("b", "three"));
    wait_page(&t, "b", "three");
    installed.home.settle();
    assert_eq!(
        [first.endpoint.metric("leader"), first.endpoint.metric("passes_total")],
        [0.0, passes]
    );
    installed.assert_never_forbidden();
}

#[test]
fn a_standby_acts_at_once_after_sigterm_and_when_the_lease_ends_after_a_kill() {
    let t = PLANE.test();
    let installed = install(&t, &notes(), &[]);
    let mut first = installed.start();
    first.process.wait_log("rule running");
    let mut second = installed.start();
    let time_until_acted = |name| {
        let since = Instant::now();
        t.create(note(name, name));
        wait_page(&t, name, name);
        since.elapsed()
    };

    assert_eq!(first.process.terminate(), 0);
    let after_sigterm = time_until_acted("a");
    let _third = installed.start();
    second.process.kill();
    let after_kill = time_until_acted("b");
    println!("a standby acted {after_sigterm:.1?} after SIGTERM and {after_kill:.1?} after a kill");
    // The promises are 3 s and 20 s; the rest allows for a busy machine.
    assert!(after_sigterm < Duration::from_secs(8), "{after_sigterm:?}");
    assert!((10..25).contains(&after_kill.as_secs()), "{after_kill:?}");
}

#[test]
fn a_parent_moved_between_shares_keeps_its_children_and_neither_prunes_the_others() {
    let (t, rules) = (PLANE.test(), notes());
    let away = t.in_new_namespace(&format!("{}-away", t.namespace));
    // Without an owner reference, only the operators decide when this child goes.
    let copy = format!(
        "  copy: {{apiVersion: v1, kind: Secret, namespace: {}, inline: '{{}}'}}\n",
        away.namespace
    );
    rules.write("rules/note.yaml", &(rules.read("rules/note.yaml") + &copy));
    let gold = install(
        &t,
        &rules,
        &["--name=gold", "--selector=tier=gold", "--set=note.prefix=gold-"],
    );
    let rest = install(&t, &rules, &["--name=rest", "--selector=tier notin (gold)"]);
    let _pods = [gold.start(), rest.start()];
    let children = |name| [t.wait("ConfigMap", name), away.wait("Secret", name)].map(|child| uid(&child).to_owned());
    t.create(note("moves", "a"));
    t.create(note("stays", "b"));
    let before = [children("moves"), children("stays")];

    for (tier, text) in [("gold", "gold-a"), ("tin", "a"), ("gold", "gold-a")] {
        t.patch("Note", "moves", json!({"metadata": {"labels": {"tier": tier}}}));
        wait_page(&t, "moves", text);
    }
    gold.home.settle();
    rest.home.settle();
    assert_eq!([children("moves"), children("stays")], before);
    wait_page(&t, "stays", "b");
    assert_eq!(
        [
            gold.home.list("Lease").len(),
            gold.home.select("ConfigMap", "operule.dev/ledger").len()
        ],
        [2, 2]
    );

    t.delete("Note", "moves");
    t.wait_gone("Note", "moves");
    assert_eq!(away.names("Secret"), ["stays"]);
    gold.assert_never_forbidden();
    rest.assert_never_forbidden();
}
