//! Keeps the cluster of `dev` supplied with the examples.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::{Value as Json, json};
use tokio::sync::watch;

use crate::{
    cli::output,
    cluster::{ApiError, Change, Task, Write, api::Api},
    diagnostic::Diagnostic,
    directory::Loader,
    engine::catalog::{Changes, RuleSet},
    object::{Key, Kind, Object},
    yaml::Document,
};

/// Applies `install/` and `examples/` of the loaded rules.
pub struct Examples {
    api: Api,
    loader: Loader,
    namespace: String,
    /// The objects as they were applied, or refused, so that only edits are tried again.
    applied: HashMap<Key, Json>,
    refused: HashMap<Key, Json>,
    /// The unreadable files that have been reported.
    unreadable: Vec<Diagnostic>,
}

impl Examples {
    pub fn new(api: Api, loader: Loader, namespace: String) -> Self {
        Self {
            api,
            loader,
            namespace,
            applied: HashMap::new(),
            refused: HashMap::new(),
            unreadable: Vec::new(),
        }
    }

    pub async fn follow(&mut self, mut rules: watch::Receiver<Arc<RuleSet>>) {
        let root = &self.loader.root;
        let mut changes = Changes::new(root, vec![root.join("install"), root.join("examples")]);
        loop {
            tokio::select! {
                () = changes.next() => {}
                Ok(()) = rules.changed() => self.refused.clear(),
            }
            let set = rules.borrow_and_update().clone();
            self.apply(&set).await;
        }
    }

    /// Whether all went well, and the parents among what was applied.
    pub async fn apply(&mut self, set: &RuleSet) -> (bool, Vec<Task>) {
        let (mut documents, mut errors) = self.loader.objects("install", &set.rules);
        let (examples, example_errors) = self.loader.objects("examples", &set.rules);
        documents.extend(examples);
        errors.extend(example_errors);
        let reported = std::mem::replace(&mut self.unreadable, errors.clone());
        errors.retain(|error| !reported.contains(error));
        // What parents need comes first.
        documents.sort_by_key(|document| {
            (
                document.value["kind"] != "Namespace",
                set.rules.iter().any(|rule| document.value["kind"] == *rule.parent.kind),
            )
        });
        let mut parents = Vec::new();
        for document in documents {
            let object = Object::new(document.value.clone());
            let key = object.key();
            if self.refused.get(&key).or(self.applied.get(&key)) == Some(&document.value) {
                continue;
            }
            let applied = self.apply_one(&document).await;
            self.refused.remove(&key);
            match applied {
                Ok(stored) => {
                    self.applied.insert(key, document.value.clone());
                    let rules = set
                        .rules
                        .iter()
                        .filter(|rule| stored.is_of(&rule.parent) && rule.selects(&object));
                    parents.extend(rules.map(|rule| Task {
                        rule: rule.name.clone(),
                        parent: format!("{}/{}", stored.namespace, stored.name).into(),
                    }));
                }
                Err(error) => {
                    self.refused.insert(key.clone(), document.value.clone());
                    let cause = if key.kind == "Secret" {
                        error.without_data()
                    } else {
                        error.message
                    };
                    errors.push(document.place(&["kind"]).error(format!("cannot apply {key}: {cause}")));
                }
            }
        }
        for error in &errors {
            output::complain(error);
        }
        (errors.is_empty(), parents)
    }

    async fn apply_one(&self, document: &Document) -> Result<Key, ApiError> {
        let object = Object::new(document.value.clone());
        let kind = object.kind();
        let mut attempts = 0;
        // A CRD that was just installed takes a moment to be served.
        let resource = loop {
            attempts += 1;
            match self.api.resource(&kind).await {
                Err(error) if error.is_not_installed() && attempts < 50 => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                resource => break resource?,
            }
        };
        let namespace = if !resource.namespaced {
            ""
        } else if object.namespace().is_empty() {
            &self.namespace
        } else {
            object.namespace()
        };
        if !namespace.is_empty() {
            let kind = Kind::new("v1", "Namespace");
            let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            self.write(&kind, &kind.key("", namespace), Change::Post(body))
                .await
                .ok();
        }
        let key = kind.key(namespace, object.name());
        self.write(&kind, &key, Change::Apply(object.to_json()))
            .await
            .map(|_| key)
    }

    async fn write(&self, kind: &Kind, key: &Key, change: Change) -> Result<Option<Object>, ApiError> {
        self.api
            .write(&Write {
                kind,
                key,
                change,
                manager: "operule-dev",
                dry_run: false,
            })
            .await
    }
}
