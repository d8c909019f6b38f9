use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::cluster::{
    fake::{self, Reply},
    store::Role,
    watches::{Watched, Watches},
};

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Serving,
    NotInstalled,
    DiscoveryHangs,
    WatchesRefused,
    Down,
}

/// Serves one Widget, and watches that have no events.
#[derive(Default)]
struct Server {
    state: State,
    revision: u64,
    colour: &'static str,
    end_watches: CancellationToken,
    break_watches: CancellationToken,
    lookups: usize,
    schemas: usize,
    lists: usize,
    watches: usize,
}

impl Server {
    fn answer(&mut self, url: &str) -> Reply {
        if self.state == State::Down {
            return Reply::Disconnect;
        }
        if url == "/apis/test.example/v1" {
            self.lookups += 1;
            let resources = json!([{"name": "widgets", "kind": "Widget"}, {"name": "widgets/status"}]);
            return match self.state {
                State::NotInstalled => Reply::Whole(404, Json::Null),
                State::DiscoveryHangs => Reply::Never,
                _ => Reply::Whole(200, json!({"resources": resources})),
            };
        }
        if url.starts_with("/openapi") {
            self.schemas += 1;
            let schema = json!({"x-kubernetes-group-version-kind": [{"kind": "Widget"}]});
            return Reply::Whole(200, json!({"components": {"schemas": {"Widget": schema}}}));
        }
        if let Some((_, rest)) = url.split_once("timeoutSeconds=") {
            self.watches += 1;
            return self.watch(Duration::from_secs(rest.split('&').next().unwrap().parse().unwrap()));
        }
        if !url.ends_with("limit=1") {
            self.lists += 1;
        }
        let widget = json!({"metadata": {"name": "w", "resourceVersion": "5"}, "colour": self.colour});
        Reply::Whole(
            200,
            json!({"metadata": {"resourceVersion": self.revision.to_string()}, "items": [widget]}),
        )
    }

    fn watch(&self, lifetime: Duration) -> Reply {
        if self.state == State::WatchesRefused {
            return Reply::Whole(500, Json::Null);
        }
        let ended = self.end_watches.clone();
        let broken = self.break_watches.clone();
        let end = async move {
            tokio::select! {
                () = sleep(lifetime) => None,
                () = ended.cancelled() => None,
                () = broken.cancelled() => Some(Err(std::io::Error::other("reset"))),
            }
        };
        let bookmark =
            json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": self.revision.to_string()}}});
        let bookmarks = stream::repeat(bookmark).then(|bookmark| async {
            sleep(Duration::from_secs(60)).await;
            Some(Ok(bookmark))
        });
        let lines = stream::select(bookmarks, stream::once(end));
        Reply::Lines(lines.scan((), |(), line| std::future::ready(line)).boxed())
    }
}

struct Rig {
    server: Arc<Mutex<Server>>,
    api: Api,
    store: Watched,
}

impl Rig {
    async fn start(state: State) -> Self {
        let server = Arc::new(Mutex::new(Server {
            state,
            revision: 100,
            colour: "red",
            ..Server::default()
        }));
        let shared = server.clone();
        let api = fake::api(move |call| shared.lock().answer(&call.url));
        let watches = Watches::new(
            api.clone(),
            tokio::sync::mpsc::unbounded_channel().0,
            Duration::from_secs(100),
        );
        let query = Query {
            kind: widget(),
            namespaces: Namespaces::All,
            selector: String::new(),
        };
        let store = watches.store(query, Role::Parents);
        pass(6).await;
        Self { server, api, store }
    }

    fn colour(&self) -> Json {
        self.store.get("/w").unwrap()["colour"].clone()
    }

    fn break_watches(&self) {
        std::mem::take(&mut self.server.lock().break_watches).cancel();
    }
}

fn widget() -> Kind {
    Kind::new("test.example/v1", "Widget")
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_has_had_its_time_or_is_reset_resumes_without_a_list() {
    let rig = Rig::start(State::Serving).await;
    pass(3600).await;
    rig.break_watches();
    pass(1).await;
    let server = rig.server.lock();
    assert!((10..=14).contains(&server.watches), "{}", server.watches);
    assert_eq!([server.lists, server.schemas], [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_ended_early_lists_and_reads_the_schema_again() {
    let rig = Rig::start(State::Serving).await;
    rig.server.lock().colour = "blue";
    std::mem::take(&mut rig.server.lock().end_watches).cancel();
    pass(1).await;
    assert_eq!(rig.colour(), "blue");
    assert_eq!(rig.server.lock().schemas, 2);
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_has_gone_backwards_leads_to_a_list() {
    let rig = Rig::start(State::Serving).await;
    rig.server.lock().colour = "blue";
    rig.server.lock().revision = 50;
    rig.break_watches();
    pass(1).await;
    assert_eq!(rig.colour(), "blue");
}

#[tokio::test(start_paused = true)]
async fn an_outage_leads_to_a_list_even_if_revisions_have_caught_up() {
    let rig = Rig::start(State::Serving).await;
    rig.server.lock().state = State::Down;
    rig.break_watches();
    pass(600).await;
    assert_eq!(rig.store.health(), Health::Ready);
    *rig.server.lock() = Server {
        revision: 200,
        colour: "blue",
        ..Server::default()
    };
    pass(3).await;
    assert_eq!(rig.colour(), "blue");
}

#[tokio::test(start_paused = true)]
async fn a_discovery_that_hangs_fails_the_store_and_keeps_no_one_else_waiting() {
    let rig = Rig::start(State::DiscoveryHangs).await;
    let Health::Failed(error) = rig.store.health() else {
        panic!("{:?}", rig.store.health())
    };
    assert!(error.message.contains("test.example/v1 Widget"), "{error}");
    for _ in 0..600 {
        let asked = Instant::now();
        assert_eq!(rig.api.resource(&widget()).await, Err(error.clone()));
        assert_eq!(asked.elapsed(), Duration::ZERO);
        pass(1).await;
    }
    let lookups = rig.server.lock().lookups;
    assert!(lookups < 45, "{lookups}");
    rig.server.lock().state = State::Serving;
    pass(36).await;
    assert_eq!(rig.store.health(), Health::Ready);
    assert!(rig.api.resource(&widget()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_becomes_unavailable_fails_its_store() {
    let rig = Rig::start(State::Serving).await;
    rig.server.lock().state = State::DiscoveryHangs;
    rig.break_watches();
    pass(6).await;
    assert!(matches!(rig.store.health(), Health::Failed(error) if error.kind == ErrorKind::Undiscovered));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_keeps_failing_backs_off_and_reads_the_schema_once() {
    let rig = Rig::start(State::WatchesRefused).await;
    pass(600).await;
    assert!(matches!(rig.store.health(), Health::Failed(error) if error.message.contains("Widget")));
    let server = rig.server.lock();
    assert!((25..40).contains(&server.watches), "{}", server.watches);
    assert_eq!(server.schemas, 1);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_installed_late_is_noticed_within_two_seconds() {
    let rig = Rig::start(State::NotInstalled).await;
    pass(600).await;
    rig.server.lock().state = State::Serving;
    pass(2).await;
    assert_eq!(rig.store.health(), Health::Ready);
}
