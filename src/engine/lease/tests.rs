use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use http::Method;
use parking_lot::Mutex;

use super::*;
use crate::cluster::{
    ErrorKind,
    fake::{self, Call, Reply},
};

/// The one Lease of a cluster; null while there is none.
type Stored = Arc<Mutex<Json>>;

fn answer(stored: &mut Json, call: Call) -> Reply {
    if !call.url.contains("/leases") {
        return Reply::Whole(
            200,
            json!({"resources": [{"name": "leases", "kind": "Lease", "namespaced": true}]}),
        );
    }
    if call.method != Method::GET {
        let version = &stored["metadata"]["resourceVersion"];
        if call.body["metadata"]["resourceVersion"] != *version {
            return Reply::Whole(409, Json::Null);
        }
        let next = json::text(version).parse().unwrap_or(0) + 1;
        *stored = call.body;
        stored["metadata"]["resourceVersion"] = next.to_string().into();
    }
    if stored.is_null() {
        return Reply::Whole(404, json!({"details": {"name": "leader"}}));
    }
    Reply::Whole(200, stored.clone())
}

struct Replica {
    api: Api,
    fence: Fence,
    terms: mpsc::UnboundedReceiver<Term>,
    /// So many of its next requests are never answered.
    swallowed: Arc<AtomicUsize>,
    election: tokio::task::JoinHandle<()>,
}

impl Replica {
    fn start(stored: &Stored) -> Self {
        let stored = stored.clone();
        let swallowed = Arc::new(AtomicUsize::new(0));
        let left = swallowed.clone();
        let api = fake::api(move |call| {
            if left.load(Ordering::Relaxed) == 0 {
                return answer(&mut stored.lock(), call);
            }
            left.fetch_sub(1, Ordering::Relaxed);
            Reply::Never
        });
        let fence = Fence::default();
        let api = api.behind(fence.clone());
        let (announcer, terms) = mpsc::unbounded_channel();
        let election = tokio::spawn(Lease::new(&api, fence.clone(), "home", "leader").run(announcer));
        Self {
            api,
            fence,
            terms,
            swallowed,
            election,
        }
    }

    async fn term(&mut self) -> Term {
        timeout(Duration::from_secs(60), self.terms.recv())
            .await
            .unwrap()
            .unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_five_seconds_before_a_standby_starts() {
    let stored = Stored::default();
    let mut first = Replica::start(&stored);
    let term = first.term().await;
    let mut second = Replica::start(&stored);
    sleep(Duration::from_secs(100)).await;
    assert!(first.fence.is_open() && !second.fence.is_open());

    first.swallowed.store(usize::MAX, Ordering::Relaxed);
    timeout(DEADLINE, term.lost.cancelled()).await.unwrap();
    let stopped = Instant::now();
    assert!(!first.fence.is_open() && !second.fence.is_open());
    let _term = second.term().await;
    assert!(
        (5..=7).contains(&stopped.elapsed().as_secs()),
        "{:?}",
        stopped.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn writes_stop_at_the_deadline_even_if_no_one_gets_to_say_so() {
    let mut leader = Replica::start(&Stored::default());
    let _term = leader.term().await;
    leader.election.abort();
    let write = || leader.api.request::<Json>(Method::POST, "/any", "*/*", None);
    assert!(write().await.is_ok());
    sleep(DEADLINE).await;
    assert_eq!(write().await.unwrap_err().kind, ErrorKind::NotLeading);
    assert!(leader.api.get_json("/any").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_is_swallowed_loses_nothing_and_frees_the_passes_from_their_connections() {
    let mut leader = Replica::start(&Stored::default());
    let term = leader.term().await;
    leader.swallowed.store(2, Ordering::Relaxed);
    let began = Instant::now();
    assert_eq!(
        leader.api.get_json("/any").await.unwrap_err().kind,
        ErrorKind::Disconnected
    );
    assert!(began.elapsed() < Duration::from_secs(7));
    sleep(Duration::from_secs(60)).await;
    assert!(!term.lost.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_given_up_is_taken_at_once() {
    let stored = Stored::default();
    let mut first = Replica::start(&stored);
    let term = first.term().await;
    let mut second = Replica::start(&stored);
    sleep(Duration::from_secs(5)).await;
    drop(term);
    let ended = Instant::now();
    let _term = second.term().await;
    assert!(ended.elapsed() <= TRY_EVERY && !first.fence.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_another_has_taken_is_not_sought_again_until_the_work_has_stopped() {
    let stored = Stored::default();
    let mut leader = Replica::start(&stored);
    let term = leader.term().await;
    *stored.lock() = json!({"metadata": {"resourceVersion": "99"}, "spec": {"holderIdentity": "another"}});
    timeout(RENEW_EVERY + PROMPT, term.lost.cancelled()).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert!(!leader.fence.is_open());
    drop(term);
    let _term = leader.term().await;
    assert!(leader.fence.is_open());
}
