//! What a real API server cannot be made to do at the right moment.

use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;

use super::*;
use crate::cluster::fake::{self, Call, Reply};

const CRD_URL: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.a.io";

/// Migrates the Things `a` and `b`, which come in two pages. `instead` may answer in the server's place, and is told
/// what was written so far. Returns that too.
async fn migrate(
    instead: impl Fn(&Call, &[String]) -> Option<Reply> + Send + Sync + 'static,
) -> (Result<usize, Error>, Vec<String>) {
    let written = Arc::new(Mutex::new(Vec::new()));
    let log = written.clone();
    let api = fake::api(move |call| {
        let mut log = log.lock();
        if let Some(reply) = instead(&call, &log) {
            return reply;
        }
        let path = call.url.split('?').next().unwrap();
        if call.method == Method::PATCH {
            log.push(path.rsplit('/').next().unwrap().to_owned());
        }
        Reply::Whole(200, answer(path, &call.url))
    });
    let migration = Migration::of(&api, &Kind::new("a.io/v2", "Thing")).await.unwrap();
    let outcome = migration.run(&mut ()).await;
    (outcome, written.lock().clone())
}

fn answer(path: &str, url: &str) -> Json {
    let page =
        |name: &str, next: &str| json!({"metadata": {"continue": next}, "items": [{"metadata": {"name": name}}]});
    match path {
        "/apis/a.io/v2" => discovery("a.io/v2"),
        "/apis/apiextensions.k8s.io/v1" => {
            json!({"resources": [{"name": "customresourcedefinitions", "kind": "CustomResourceDefinition"}]})
        }
        CRD_URL => crd(1),
        "/apis/a.io/v2/things" if url.contains("continue=") => page("b", ""),
        "/apis/a.io/v2/things" => page("a", "next"),
        _ => json!({}),
    }
}

fn discovery(stored: &str) -> Json {
    let hash = storage_hash(&Kind::new(stored, "Thing"));
    json!({"resources": [{"name": "things", "kind": "Thing", "storageVersionHash": hash}]})
}

fn crd(generation: u32) -> Json {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.a.io", "generation": generation},
        "spec": {
            "group": "a.io", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1"}, {"name": "v2", "storage": true}],
        },
        "status": {"storedVersions": ["v1", "v2"]},
    })
}

#[tokio::test(start_paused = true)]
async fn a_list_that_expires_goes_on_where_it_was() {
    let (outcome, written) = migrate(|call, _| {
        let expired = json!({"metadata": {"continue": "newer"}});
        call.url.contains("continue=next").then_some(Reply::Whole(410, expired))
    })
    .await;
    assert_eq!(outcome.unwrap(), 2);
    assert_eq!(written, ["a", "b", "status"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_trimmed_after_a_list_that_fails() {
    let (outcome, written) =
        migrate(|call, _| call.url.contains("continue=").then(|| Reply::Whole(500, json!({})))).await;
    assert!(matches!(outcome, Err(Error::Api(_))));
    assert_eq!(written, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_object_holds_up_the_trim_and_no_other_object() {
    let (outcome, written) =
        migrate(|call, _| call.url.contains("/things/a").then(|| Reply::Whole(403, json!({})))).await;
    assert!(matches!(outcome, Err(Error::Incomplete)));
    assert_eq!(written, ["b"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_trimmed_if_the_crd_has_changed_meanwhile() {
    let (outcome, written) =
        migrate(|call, written| (call.url == CRD_URL && !written.is_empty()).then(|| Reply::Whole(200, crd(2)))).await;
    assert!(matches!(outcome, Err(Error::CrdChanged(_))));
    assert_eq!(written, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_while_the_server_stores_the_old_version() {
    let (outcome, written) =
        migrate(|call, _| (call.url == "/apis/a.io/v2").then(|| Reply::Whole(200, discovery("a.io/v1")))).await;
    assert!(matches!(outcome, Err(Error::NotStoring(_))));
    assert_eq!(written, [""; 0]);
}
