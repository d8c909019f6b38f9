//! Whether a custom kind has conditions. That is read from OpenAPI, which needs no right to read CRDs.
//!
//! **Guarantee.** While OpenAPI does not show a kind that is served, it is asked again, ever less often. Whenever an answer
//! differs from the one before, [`Api::corrections`] names the kind.

use std::{collections::HashMap, time::Duration};

use http::Method;
use serde::{Deserialize, de::IgnoredAny};
use tokio::{
    sync::broadcast,
    time::{sleep, timeout},
};

use super::{Api, JSON, discovery::Answer, root};
use crate::{backoff::Backoff, cluster::background, object::Kind};

const DEADLINE: Duration = Duration::from_secs(10);
/// A new CRD reaches OpenAPI a moment after discovery.
const QUICK_TRIES: usize = 5;
const QUICK_PAUSE: Duration = Duration::from_millis(100);
const LATER_TRIES: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(300),
};

impl Api {
    /// The kinds whose objects may now be judged ready in another way.
    pub fn corrections(&self) -> broadcast::Receiver<Kind> {
        self.corrections.subscribe()
    }

    /// `None` if OpenAPI does not tell yet.
    pub(super) async fn read_has_conditions(&self, kind: &Kind) -> Option<bool> {
        let quick_tries = async {
            for _ in 0..QUICK_TRIES {
                if let Some(has_conditions) = self.ask_openapi(kind).await {
                    return Some(has_conditions);
                }
                sleep(QUICK_PAUSE).await;
            }
            None
        };
        let found = timeout(DEADLINE, quick_tries).await.ok().flatten();
        if found.is_none() && self.undescribed.lock().insert(kind.clone()) {
            let asking = self.clone().keep_asking(kind.clone());
            tokio::spawn(background::exit_on_panic("discovery", asking));
        }
        found
    }

    async fn keep_asking(self, kind: Kind) {
        for earlier_tries in 0..u32::MAX {
            sleep(LATER_TRIES.pause(earlier_tries)).await;
            let found = self.ask_openapi(&kind).await;
            let mut discovered = self.discovered.lock();
            let Some(Answer::Served(resource)) = discovered.get_mut(&kind) else {
                break;
            };
            if let Some(has_conditions) = found {
                if resource.has_conditions != has_conditions {
                    resource.has_conditions = has_conditions;
                    self.corrections.send(kind.clone()).ok();
                }
                break;
            }
        }
        self.undescribed.lock().remove(&kind);
    }

    async fn ask_openapi(&self, kind: &Kind) -> Option<bool> {
        let url = format!("/openapi/v3{}", root(kind));
        let document: OpenApi = self.request(Method::GET, &url, JSON, None).await.ok()?;
        document.has_conditions(kind)
    }
}

/// The little of an OpenAPI document that is read; the rest never becomes a tree.
#[derive(Deserialize)]
struct OpenApi {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: HashMap<String, Node<Fields>>,
}

#[derive(Deserialize)]
struct Node<T> {
    properties: Option<T>,
    #[serde(default, rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Fields {
    status: Option<Node<HashMap<String, IgnoredAny>>>,
}

impl OpenApi {
    /// `None` if the kind is not in it.
    fn has_conditions(self, kind: &Kind) -> Option<bool> {
        let is_wanted = |node: &Node<Fields>| node.kinds.iter().any(|listed| listed.get("kind") == Some(&kind.kind));
        let schema = self.components.schemas.into_values().find(is_wanted)?;
        let status = schema.properties.and_then(|fields| fields.status?.properties);
        Some(status.is_some_and(|fields| fields.contains_key("conditions")))
    }
}
