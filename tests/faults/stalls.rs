//! One rule, kind or pass that hangs or is busy, and what must go on beside it.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use crate::{support::*, *};

/// Answers one request on each connection with the JSON `"fine"`.
fn answer_all(listener: TcpListener) {
    for mut stream in listener.incoming().flatten() {
        if stream.read(&mut [0; 4096]).is_ok() {
            stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n\"fine\"")
                .ok();
        }
    }
}

#[test]
fn polls_that_hang_hold_up_no_other_rule() {
    let t = PLANE.test();
    let [silent, answering] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let routes = [("silent", &silent), ("answering", &answering)]
        .map(|(host, listener)| format!("--connect-to={host}.test={}", listener.local_addr().unwrap()));
    let (held, connections) = mpsc::channel();
    thread::spawn(move || silent.incoming().flatten().try_for_each(|stream| held.send(stream)));
    thread::spawn(move || answer_all(answering));

    let hang = |n| format!("  i{n}: {{http: 'http://silent.test/{n}', every: 1s, timeout: 10m}}\n");
    let inputs: String = (0..70).map(hang).collect();
    let dir = directory(&format!("when: meta.name == 'hangs'\ninputs:\n{inputs}"));
    let other =
        "when: meta.name == 'other'\ninputs: {a: {http: 'http://answering.test/'}}\nstatus: {a: '{{ inputs.a }}'}";
    dir.write("rules/s.yaml", &rule("s", other));
    let _operator = t.run_dir(&dir, &["--rule", "r", "--rule", "s", &routes[0], &routes[1]]);
    t.create(widget("hangs", "{}"));
    let _hanging: Vec<TcpStream> = (0..64).map(|_| connections.recv_timeout(PATIENCE).unwrap()).collect();
    t.create(widget("other", "{}"));
    t.wait_match("Widget", "other", "status: {a: fine}");
}

#[test]
fn an_aggregated_api_that_is_down_is_named_at_once() {
    // A plane of its own, since the garbage collector too waits for such an API.
    let t = Plane::start(&[crd("Widget", true)], &[]).test();
    t.create(json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1.down.example"},
        "spec": {
            "group": "down.example", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": t.namespace, "name": "absent"},
        },
    }));
    t.wait_condition("APIService", "v1.down.example", "{type: Available, status: 'False'}");
    let dir = directory(
        r#"
inputs: {gauge: {apiVersion: down.example/v1, kind: Gauge, name: any}}
children: {a: {apiVersion: v1, kind: ConfigMap, inline: "data: {v: {{ spec.v }} }"}}"#,
    );
    let operator = t.run_dir(&dir, &[]);
    let parent = t.create(widget("w", "v: v0"));
    t.wait_event(&parent, "the kind down.example/v1 Gauge is unavailable");
    let began = Instant::now();
    for n in 1..=5 {
        t.patch("Widget", "w", format!("spec: {{v: v{n}}}"));
        t.wait_match("ConfigMap", "w", format!("data: {{v: v{n}}}"));
    }
    assert!(
        began.elapsed() < Duration::from_secs(20),
        "each pass waited:\n{}",
        operator.log()
    );
}

fn is_healthy(address: &str) -> bool {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
    stream
        .write_all(b"GET /healthz HTTP/1.1\r\nhost: operule\r\n\r\n")
        .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).is_ok() && reply.starts_with("HTTP/1.1 200")
}

#[test]
fn passes_that_keep_every_thread_busy_stop_neither_the_lease_nor_healthz() {
    const PARENTS: usize = 300;
    let t = PLANE.test();
    // Each pass hashes until its render's budget is spent.
    let dir = directory(
        r#"
children:
  a:
    apiVersion: v1
    kind: ConfigMap
    inline: |
      {% for a in range(200) %}{% for b in range(200) %}{% set unused = spec.text | sha256 %}{% endfor %}{% endfor %}
      data: {}"#,
    );
    for n in 0..PARENTS {
        t.create(widget(&format!("w{n}"), json!({"text": "x".repeat(100_000)})));
    }
    let operator = t.run_dir(&dir, &["--leader-elect", "--listen", "127.0.0.1:0"]);
    let log = operator.log();
    let address = regex::Regex::new(r"listening.*?(127\.0\.0\.1:\d+)")
        .unwrap()
        .captures(&log)
        .unwrap()[1]
        .to_owned();
    let renewal = || t.list("Lease")[0]["spec"]["renewTime"].clone();
    for _ in 0..4 {
        let before = renewal();
        let since = Instant::now();
        assert!(is_healthy(&address));
        t.eventually("the Lease is renewed", || renewal() != before);
        assert!(since.elapsed() < Duration::from_secs(10));
    }
    let log = operator.log();
    let finished = log.matches("problem").count() + t.names("ConfigMap").len();
    assert!(finished < PARENTS, "the passes were over too soon to show anything");
    assert!(!log.contains("lost the Lease"), "{log}");
}
