//! What `http` inputs send, and how they read the reply.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{support::assert_has, *};

/// A web server on loopback.
struct Server {
    address: String,
    /// The head of each request.
    requests: Arc<Mutex<Vec<String>>>,
    /// By path, all that follows `HTTP/1.1`. Any other path is not found.
    replies: Arc<Mutex<HashMap<String, String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
            replies: Arc::default(),
        };
        let requests = server.requests.clone();
        let replies = server.replies.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n") + "\n";
                let reply = replies.lock().get(head.split(' ').nth(1).unwrap_or_default()).cloned();
                requests.lock().push(head);
                write!(
                    stream,
                    "HTTP/1.1 {}",
                    reply.as_deref().unwrap_or("404 Not Found\r\n\r\n")
                )
                .ok();
            }
        });
        server
    }

    fn serve(&self, path: &str, body: &str) {
        self.replies
            .lock()
            .insert(path.to_owned(), format!("200 OK\r\n\r\n{body}"));
    }

    #[track_caller]
    fn wait_request(&self, t: &Test, part: &str) -> String {
        let find = || self.requests.lock().iter().find(|head| head.contains(part)).cloned();
        t.eventually(part, || find().is_some());
        find().unwrap()
    }
}

/// The operator may reach these servers, and no other.
fn start_polling(servers: &[&Server], body: &str) -> (Test, RulesDir, Operator) {
    let test = PLANE.test();
    let dir = directory(body);
    let routes = servers
        .iter()
        .map(|Server { address, .. }| format!("--connect-to={address}={address}"));
    let routes: Vec<String> = routes.collect();
    let operator = test.run_dir(&dir, &Vec::from_iter(routes.iter().map(String::as_str)));
    (test, dir, operator)
}

/// Polls the first of `servers`.
fn start_with_token(servers: &[&Server], rest: &str) -> (Test, RulesDir, Operator) {
    let started = start_polling(
        servers,
        &format!(
            r#"
inputs:
  login: {{apiVersion: v1, kind: Secret, name: login}}
  version:
    http: http://{}/version
    format: text
    every: 200ms
    headers: {{Authorization: "Bearer {{{{ inputs.login.data.token | b64decode }}}}", X-Key: fixed-canary}}
{rest}"#,
            servers[0].address
        ),
    );
    let secret = r#"{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: "canary-one\n"}}"#;
    started.0.create(secret);
    started.0.create(widget("w", "{}"));
    started
}

#[test]
fn headers_follow_their_secret_and_a_text_reply_is_the_input() {
    let server = Server::start();
    server.serve("/version", "1.20\n");
    let (t, dir, mut operator) = start_with_token(&[&server], r#"status: {version: "{{ inputs.version }}"}"#);
    t.wait_match("Widget", "w", json!({"status": {"version": "1.20\n"}}));
    let agent = format!("user-agent: operule/{}\n", env!("CARGO_PKG_VERSION"));
    assert_has(
        &server.wait_request(&t, "authorization: Bearer canary-one\n"),
        &[&agent],
    );

    let mark = t.settle();
    t.patch("Secret", "login", "stringData: {token: canary-two}");
    server.wait_request(&t, "authorization: Bearer canary-two\n");
    dir.edit(RULE_FILE, "X-Key: fixed-canary", "User-Agent: shop");
    assert!(!server.wait_request(&t, "user-agent: shop\n").contains("operule"));
    operator.restart();
    t.assert_silent_since(mark);
    server.serve("/version", "1.21");
    t.wait_match("Widget", "w", "status: {version: '1.21'}");
}

#[test]
fn header_values_reach_no_message_and_no_other_host() {
    let server = Server::start();
    let other = Server::start();
    let redirect = format!("302 Found\r\nLocation: http://{}/version\r\n\r\n", other.address);
    server.replies.lock().insert("/version".to_owned(), redirect);
    let validate = r#"validate: [{test: "false", message: "it says {{ inputs.version }}"}]"#;
    let (t, dir, operator) = start_with_token(&[&server, &other], validate);
    let parent = t.get("Widget", "w");
    operator.wait_log("answered 302");
    server.serve("/version", "canary-one, fixed-canary");
    t.wait_event(&parent, "it says [redacted], [redacted]");
    t.patch("Secret", "login", r#"stringData: {token: "canary\r\nX-More: 1"}"#);
    t.wait_event(&parent, "the header `authorization` holds a line break");

    let explained = t.operule(&["explain", "widget/w", "--dir", dir.path()]);
    assert_has(&explained.stdout, &["holds a line break"]);
    let published = format!("{} {:?} {explained:?}", t.logs(), t.events(&parent));
    assert!(!published.contains("canary"), "{published}");
    assert!(other.requests.lock().is_empty());
}

#[test]
fn with_each_all_items_are_polled_and_the_input_waits_for_the_last() {
    let server = Server::start();
    let input = format!(
        "{{each: spec.sites, http: 'http://{}/{{{{ item }}}}', every: 200ms}}",
        server.address
    );
    let (t, _dir, _operator) = start_polling(
        &[&server],
        &format!(
            r#"
inputs: {{sites: {input}}}
children: {{site: {{apiVersion: v1, kind: ConfigMap, each: inputs.sites, name: "{{{{ item.name }}}}", inline: "{{}}"}}}}
status: {{state: "{{{{ outcome.site.state }}}}"}}"#
        ),
    );
    server.serve("/a", r#"{"name": "first"}"#);
    t.create(widget("w", "sites: [a]"));
    t.wait_match("Widget", "w", "status: {state: ready}");
    t.patch("Widget", "w", "spec: {sites: [b, c/d]}");
    server.wait_request(&t, "GET /c%2Fd ");
    server.serve("/b", r#"{"name": "second"}"#);
    t.wait_match("Widget", "w", "status: {state: waiting}");
    t.assert_silent_since(t.settle());
    assert_no_delete(&t);
    server.serve("/c%2Fd", r#"{"name": "third"}"#);
    t.wait_gone("ConfigMap", "first");
    t.wait("ConfigMap", "third");
}

#[test]
fn check_refuses_headers_and_formats_that_cannot_work() {
    for (fields, words) in [
        (
            "http: 'http://a.example', headers: {'X Key': a}",
            "a header's name is one word",
        ),
        ("http: 'http://a.example', headers: {Host: a}", "`host` cannot be set"),
        ("http: 'http://a.example', headers: [a]", "`headers` must be a map"),
        (
            "http: 'http://a.example', headers: {A: '{{ inputs.b }}'}",
            "unknown input `b`",
        ),
        ("http: 'http://a.example', format: xml", "expected `json` or `text`"),
        (
            "apiVersion: v1, kind: Secret, name: a, format: text",
            "none of the three forms",
        ),
    ] {
        let output = directory(&format!("inputs: {{a: {{{fields}}}}}")).run(&["check"]);
        assert_has(&output.stdout, &[words]);
    }
}
