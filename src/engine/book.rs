//! A ConfigMap that holds one JSON value for each rule.
//!
//! Each write is guarded by the version that was read, so what another writer has added is never lost. A book is read
//! once and then remembered, until it is [doubted](Book::doubt) or a write is refused.

use std::{collections::BTreeMap, marker::PhantomData};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};

use crate::{
    cluster::{ApiError, Change, Result, Write, api::Api},
    object::{Key, Kind, Object, json, marks::MANAGER},
    plan::desire::identity,
};

const MOST_TRIES: usize = 5;

/// What a book holds for one rule.
pub trait Page: Clone + PartialEq + Serialize + DeserializeOwned {
    /// On every book of these; its value is the version of the format.
    const LABEL: &'static str;
}

/// By the name of their rule.
pub type Pages<P> = BTreeMap<String, P>;

pub fn kind() -> Kind {
    Kind::new("v1", "ConfigMap")
}

/// A page that someone has garbled is skipped, and written afresh if its rule runs.
pub fn pages<P: Page>(stored: &Object) -> Pages<P> {
    let page = |(rule, text): (&String, &Json)| Some((rule.clone(), serde_json::from_str(json::text(text)).ok()?));
    json::entries(&stored["data"]).filter_map(page).collect()
}

pub struct Book<P> {
    api: Api,
    pub key: Key,
    /// As last read or written; `None` if there is none.
    stored: Option<Object>,
    /// Whether `stored` can be relied on.
    is_read: bool,
    page: PhantomData<P>,
}

impl<P: Page> Book<P> {
    pub fn new(api: Api, namespace: &str, name: &str) -> Self {
        Self {
            api,
            key: kind().key(namespace, name),
            stored: None,
            is_read: false,
            page: PhantomData,
        }
    }

    /// Those of all operators or, without the right to list those, the ones in `namespace`.
    pub async fn find_all(api: &Api, namespace: &str) -> Result<Vec<Object>> {
        match api.list(&kind(), "", P::LABEL).await {
            Err(error) if error.code == 403 => api.list(&kind(), namespace, P::LABEL).await,
            found => found,
        }
    }

    /// Makes the next read ask the API server.
    pub fn doubt(&mut self) {
        self.is_read = false;
    }

    pub async fn read(&mut self) -> Result<Pages<P>> {
        if !self.is_read {
            self.stored = self.api.get(&kind(), &self.key).await?;
            self.is_read = true;
        }
        Ok(self.last_read())
    }

    pub fn last_read(&self) -> Pages<P> {
        self.stored.as_ref().map(pages).unwrap_or_default()
    }

    pub fn object(&self) -> Option<&Object> {
        self.stored.as_ref()
    }

    /// When the book that was last read was made.
    pub fn created(&self) -> Option<Timestamp> {
        self.stored.as_ref()?.created().parse().ok()
    }

    /// Returns the pages afterwards. Writes only if `edit` changes something.
    pub async fn update(&mut self, mut edit: impl FnMut(&mut Pages<P>)) -> Result<Pages<P>> {
        let mut failure = ApiError::new(409, "another writer keeps changing it");
        for _ in 0..MOST_TRIES {
            let before = self.read().await?;
            let mut after = before.clone();
            edit(&mut after);
            if after == before {
                return Ok(after);
            }
            self.doubt();
            match self.write(&after).await {
                Ok(written) => {
                    self.stored = written;
                    self.is_read = true;
                    return Ok(after);
                }
                // Someone has changed or deleted it. If there was none, it is the namespace that is missing.
                Err(error) if error.is_stale() || (error.is_gone() && self.stored.is_some()) => failure = error,
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    async fn write(&self, pages: &Pages<P>) -> Result<Option<Object>> {
        let mut body = self
            .stored
            .as_ref()
            .map_or_else(|| identity(&kind(), &self.key), Object::to_json);
        json::merge_patch(&mut body, &json!({"metadata": {"labels": {P::LABEL: "1"}}}));
        body["data"] = pages
            .iter()
            .map(|(rule, page)| (rule.clone(), Json::from(json!(page).to_string())))
            .collect();
        let change = if self.stored.is_some() {
            Change::Replace(body)
        } else {
            Change::Post(body)
        };
        self.api
            .write(&Write {
                kind: &kind(),
                key: &self.key,
                change,
                manager: MANAGER,
                dry_run: false,
            })
            .await
    }
}
