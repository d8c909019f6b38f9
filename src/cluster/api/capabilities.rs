//! Asks the API server for its version and all its kinds, as a chart sees them.

use http::Method;
use serde_json::Value as Json;

use super::{Api, JSON, absence::ALL_GROUPS};
use crate::{
    cluster::{ApiError, Result},
    helm::Capabilities,
    object::{Kind, json},
};

impl Api {
    /// Fails while the list may be incomplete, since a chart would then drop objects.
    pub async fn capabilities(&self) -> Result<Capabilities> {
        self.confirm_ready().await?;
        let version: Json = self.request(Method::GET, "/version", JSON, None).await?;
        let mut capabilities = Capabilities {
            version: json::text(&version["gitVersion"]).to_owned(),
            ..Capabilities::default()
        };
        for url in ["/api", "/apis"] {
            let list: Json = self.request(Method::GET, url, ALL_GROUPS, None).await?;
            let groups = json::items(&list["items"]);
            if groups.is_empty() {
                return Err(ApiError::new(0, "the API server's list of its kinds is incomplete"));
            }
            for group in groups {
                add_group(&mut capabilities, group);
            }
        }
        Ok(capabilities)
    }
}

fn add_group(capabilities: &mut Capabilities, group: &Json) {
    for version in json::items(&group["versions"]) {
        let api_version = match json::text(&group["metadata"]["name"]) {
            "" => json::text(&version["version"]).to_owned(),
            group => format!("{group}/{}", json::text(&version["version"])),
        };
        for resource in json::items(&version["resources"]) {
            if let Some(kind) = resource["responseKind"]["kind"].as_str() {
                capabilities.add(&Kind::new(&api_version, kind));
            }
        }
        capabilities.apis.insert(api_version);
    }
}
