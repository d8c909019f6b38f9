use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;

use super::*;
use crate::cluster::fake::{self, Reply};

/// What the API server says of `a.example/v1 Cert`.
#[derive(Clone, Copy, Debug)]
enum Server {
    Serves,
    Lacks,
    /// The version's own document lacks the kind, and the list of all groups has it.
    Partial,
    /// The list of all groups is out of date for the version.
    Stale,
    Starting,
    Refuses(u16),
    /// It answers 200 with this, whatever is asked.
    Garbles(&'static str),
    Down,
}

fn reply(server: Server, url: &str) -> Reply {
    let groups = |versions: Json| json!({"items": [{"metadata": {"name": "a.example"}, "versions": versions}]});
    let listed = json!([{"version": "v1", "resources": [{"responseKind": {"kind": "Cert"}}]}]);
    match (server, url) {
        (Server::Down, _) => Reply::Disconnect,
        (Server::Refuses(code), _) => Reply::Whole(code, json!({})),
        (Server::Garbles(text), _) => Reply::Whole(200, text.parse().unwrap()),
        (Server::Starting, "/readyz") => Reply::Whole(500, json!({})),
        (_, "/readyz") => Reply::Whole(200, json!("ok")),
        (Server::Serves | Server::Partial, "/apis") => Reply::Whole(200, groups(listed)),
        (Server::Stale, "/apis") => Reply::Whole(200, groups(json!([{"version": "v1", "freshness": "Stale"}]))),
        (_, "/apis") => Reply::Whole(200, groups(json!([]))),
        (Server::Serves, _) => Reply::Whole(200, json!({"resources": [{"name": "certs", "kind": "Cert"}]})),
        (Server::Partial, _) => Reply::Whole(200, json!({"resources": []})),
        _ => Reply::Whole(404, json!({})),
    }
}

fn kind() -> Kind {
    Kind::new("a.example/v1", "Cert")
}

#[tokio::test(start_paused = true)]
async fn only_a_whole_answer_says_that_a_kind_is_not_served() {
    for (server, expected) in [
        (Server::Serves, Some(true)),
        (Server::Lacks, Some(false)),
        (Server::Partial, None),
        (Server::Stale, None),
        (Server::Starting, None),
        (Server::Refuses(403), None),
        (Server::Refuses(404), None),
        (Server::Refuses(500), None),
        (Server::Garbles("{}"), None),
        (Server::Garbles(r#"{"items": []}"#), None),
        (Server::Down, None),
    ] {
        let api = fake::api(move |call| reply(server, &call.url));
        assert_eq!(api.serves(&kind()).await.ok(), expected, "{server:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_parent_is_woken_for_a_change_that_lasts_and_for_no_other() {
    let server = Arc::new(Mutex::new(Server::Serves));
    let current = server.clone();
    let (signals, mut inbox) = mpsc::unbounded_channel();
    let served = Served::new(fake::api(move |call| reply(*current.lock(), &call.url)), signals);
    let task = Task {
        rule: "r".into(),
        parent: "a/b".into(),
    };
    let (_, _subscription) = served.ask(&kind(), &task).await;
    tokio::time::sleep(INTERVAL / 2).await;

    let mut before = Some(true);
    for (next, looks, expected) in [
        (Server::Lacks, 1, Some(true)),
        (Server::Refuses(500), 1, Some(true)),
        (Server::Down, 10, Some(true)),
        (Server::Partial, 2, None),
        (Server::Lacks, 2, Some(false)),
        (Server::Lacks, 10, Some(false)),
        (Server::Serves, 1, Some(true)),
    ] {
        *server.lock() = next;
        tokio::time::sleep(INTERVAL * looks).await;
        assert_eq!(served.ask(&kind(), &task).await.0.ok(), expected, "{next:?}");
        assert_eq!(inbox.try_recv().is_ok(), expected != before, "{next:?}");
        before = expected;
    }
}
