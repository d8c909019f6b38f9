//! Lists, whose objects are handed on as they arrive.

use http::Method;
use serde_json::Value as Json;

use super::{Api, DEADLINE, JSON, pages::PageReader, url};
use crate::{
    cluster::{Namespaces, Result, encoded},
    object::{Kind, Object, json},
};

const PAGE: &str = "500";

impl Api {
    /// Gives `each` the text of the current objects as they arrive, and returns the list's version. `each` returns
    /// `None` for a text that it cannot read.
    pub async fn list_each(
        &self,
        kind: &Kind,
        namespaces: &Namespaces,
        selector: &str,
        each: impl FnMut(&str) -> Option<()>,
    ) -> Result<String> {
        self.list_each_as(JSON, kind, namespaces, selector, each).await
    }

    /// The same, in the media type `accept`.
    pub(in crate::cluster) async fn list_each_as(
        &self,
        accept: &str,
        kind: &Kind,
        namespaces: &Namespaces,
        selector: &str,
        mut each: impl FnMut(&str) -> Option<()>,
    ) -> Result<String> {
        let mut token = String::new();
        loop {
            let metadata = self
                .list_page(accept, kind, namespaces, selector, &token, &mut each)
                .await?;
            token = json::text(&metadata["continue"]).to_owned();
            if token.is_empty() {
                return Ok(json::text(&metadata["resourceVersion"]).to_owned());
            }
        }
    }

    /// The same for one page, whose `metadata` it returns. `token` is empty for the first.
    pub async fn list_page(
        &self,
        accept: &str,
        kind: &Kind,
        namespaces: &Namespaces,
        selector: &str,
        token: &str,
        each: impl FnMut(&str) -> Option<()>,
    ) -> Result<Json> {
        let query = [("labelSelector", selector), ("limit", PAGE), ("continue", token)];
        self.read_list(accept, kind, namespaces, &query, each).await
    }

    /// Like [`Api::list_each`], but the objects can be as old as the API server's cache is.
    pub(in crate::cluster) async fn list_from_cache(
        &self,
        kind: &Kind,
        namespaces: &Namespaces,
        selector: &str,
        each: impl FnMut(&str) -> Option<()>,
    ) -> Result<String> {
        let query = [("labelSelector", selector), ("resourceVersion", "0")];
        let metadata = self.read_list(JSON, kind, namespaces, &query, each).await?;
        Ok(json::text(&metadata["resourceVersion"]).to_owned())
    }

    async fn read_list(
        &self,
        accept: &str,
        kind: &Kind,
        namespaces: &Namespaces,
        query: &[(&str, &str)],
        mut each: impl FnMut(&str) -> Option<()>,
    ) -> Result<Json> {
        let resource = self.resource(kind).await?;
        let url = url(&resource, namespaces.segment(), "", "", query);
        let mut reply = self.open(Method::GET, &url, accept, None).await?;
        let mut page = PageReader::default();
        while let Some(chunk) = reply.chunk(DEADLINE).await? {
            page.read(&chunk, |item| each(&encoded::with_kind(item, kind)))?;
        }
        page.finish()
    }

    pub async fn list(&self, kind: &Kind, namespaces: impl Into<Namespaces>, selector: &str) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let keep = |text: &str| {
            objects.push(Object::new(json::parse(text)?));
            Some(())
        };
        self.list_each(kind, &namespaces.into(), selector, keep).await?;
        Ok(objects)
    }
}
