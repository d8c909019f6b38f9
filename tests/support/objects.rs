//! One test's namespace, and the objects in it.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Doc, Plane, Refusal, name,
    operator::Log,
    plane::{Resource, api_root, qualified_kind, serial},
    uid,
};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// What a test works through. It acts as the administrator, with the field manager `test`.
///
/// A cluster-scoped kind ignores the namespace, and an object that names its own namespace goes there.
#[derive(Clone)]
pub struct Test {
    pub plane: Plane,
    /// Empty in the view that [`Test::everywhere`] gives.
    pub namespace: String,
    /// The user whom this test's operators act as.
    pub user: String,
    /// The kubeconfig of that user, whose context has the test's namespace.
    pub kubeconfig: PathBuf,
    pub(super) logs: Arc<Mutex<Vec<Log>>>,
}

/// What a deletion does to the object's dependents.
#[derive(Clone, Copy, Debug)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

impl Test {
    pub(super) fn new(plane: Plane, namespace: &str) -> Test {
        let user = format!("operator-{}", serial());
        let kubeconfig = plane
            .sandbox()
            .kubeconfig_as(&user, &["system:masters"], namespace)
            .unwrap();
        Test {
            plane,
            namespace: String::new(),
            user,
            kubeconfig,
            logs: Arc::default(),
        }
        .in_new_namespace(namespace)
    }

    /// The same test, looking at another namespace.
    pub fn in_namespace(&self, namespace: &str) -> Test {
        Test {
            namespace: namespace.into(),
            ..self.clone()
        }
    }

    /// Like [`Test::in_namespace`], and creates the namespace if need be.
    pub fn in_new_namespace(&self, namespace: &str) -> Test {
        let view = self.in_namespace(namespace);
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        if let Err(refusal) = view.try_create(object) {
            assert_eq!(refusal.code, 409, "{}", refusal.message);
        }
        view
    }

    /// The same test, listing across all namespaces.
    pub fn everywhere(&self) -> Test {
        self.in_namespace("")
    }

    #[track_caller]
    pub fn create(&self, object: impl Doc) -> Value {
        self.try_create(object).unwrap()
    }

    pub fn try_create(&self, object: impl Doc) -> Result<Value, Refusal> {
        self.post("test", &object.value())
    }

    /// A plain create under another field manager, as a hand-written operator makes it.
    #[track_caller]
    pub fn create_as(&self, manager: &str, object: impl Doc) -> Value {
        self.post(manager, &object.value()).unwrap()
    }

    /// A forced server-side apply.
    #[track_caller]
    pub fn apply(&self, object: impl Doc) -> Value {
        self.apply_as("test", object)
    }

    #[track_caller]
    pub fn apply_as(&self, manager: &str, object: impl Doc) -> Value {
        let object = object.value();
        let path = format!(
            "{}/{}?fieldManager={manager}&force=true",
            self.collection_of(&object),
            name(&object)
        );
        self.plane
            .request("PATCH", &path, Some(("application/apply-patch+yaml", &object)))
            .unwrap()
    }

    /// Replaces the whole object, as `kubectl replace` does.
    #[track_caller]
    pub fn replace(&self, object: impl Doc) -> Value {
        let object = object.value();
        let path = format!("{}/{}?fieldManager=test", self.collection_of(&object), name(&object));
        self.plane.request("PUT", &path, Some((JSON, &object))).unwrap()
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: impl Doc) -> Value {
        self.try_patch(kind, name, patch).unwrap()
    }

    pub fn try_patch(&self, kind: &str, name: &str, patch: impl Doc) -> Result<Value, Refusal> {
        self.send_patch(&self.path(kind, name), MERGE_PATCH, patch.value())
    }

    /// A JSON patch: a list of `{op, path, value}`.
    #[track_caller]
    pub fn json_patch(&self, kind: &str, name: &str, operations: impl Doc) -> Value {
        self.send_patch(
            &self.path(kind, name),
            "application/json-patch+json",
            operations.value(),
        )
        .unwrap()
    }

    /// Merges `status`, such as `phase: Running`, into the object's status.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: impl Doc) -> Value {
        self.send_patch(
            &(self.path(kind, name) + "/status"),
            MERGE_PATCH,
            json!({"status": status.value()}),
        )
        .unwrap()
    }

    /// Deletes in the background, as kubectl does, and does not wait.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.delete_with(kind, name, Propagation::Background);
    }

    #[track_caller]
    pub fn delete_with(&self, kind: &str, name: &str, propagation: Propagation) {
        let options = json!({"propagationPolicy": format!("{propagation:?}")});
        self.plane
            .request("DELETE", &self.path(kind, name), Some((JSON, &options)))
            .unwrap();
    }

    /// The object, which must exist now.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        let Some(object) = self.find(kind, name) else {
            panic!("there is no {kind} {name}\n{}", self.logs())
        };
        object
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        match self.plane.request("GET", &self.path(kind, name), None) {
            Err(Refusal { code: 404, .. }) => None,
            reply => Some(reply.unwrap()),
        }
    }

    /// Without the operator's stored revisions, which are in the test's namespace too.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.select(kind, "!operule.dev/revision,!operule.dev/rollouts")
    }

    /// The objects that match a label selector such as `app=web`.
    pub fn select(&self, kind: &str, selector: &str) -> Vec<Value> {
        let resource = self.plane.resource(kind);
        let selector = percent_encoding::utf8_percent_encode(selector, percent_encoding::NON_ALPHANUMERIC);
        let path = format!("{}?labelSelector={selector}", self.collection(&resource));
        let mut items = self.plane.request("GET", &path, None).unwrap()["items"]
            .as_array()
            .unwrap()
            .clone();
        for item in &mut items {
            item["apiVersion"] = resource.api_version.as_str().into();
            item["kind"] = resource.kind.as_str().into();
        }
        items
    }

    /// The names of all objects of a kind, in order.
    pub fn names(&self, kind: &str) -> Vec<String> {
        let mut names: Vec<String> = self.list(kind).iter().map(|object| name(object).into()).collect();
        names.sort();
        names
    }

    /// The core Events about `object`, with `type`, `reason` and `message`.
    pub fn events(&self, object: &Value) -> Vec<Value> {
        let path = format!("/api/v1/events?fieldSelector=involvedObject.uid={}", uid(object));
        self.plane.request("GET", &path, None).unwrap()["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The object's URL path, for [`Plane::request`].
    pub fn path(&self, kind: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(&self.plane.resource(kind)))
    }

    fn post(&self, manager: &str, object: &Value) -> Result<Value, Refusal> {
        let path = format!("{}?fieldManager={manager}", self.collection_of(object));
        self.plane.request("POST", &path, Some((JSON, object)))
    }

    fn send_patch(&self, path: &str, content_type: &str, patch: Value) -> Result<Value, Refusal> {
        self.plane.request(
            "PATCH",
            &format!("{path}?fieldManager=test"),
            Some((content_type, &patch)),
        )
    }

    fn collection_of(&self, object: &Value) -> String {
        let api_version = object["apiVersion"].as_str().expect("the object has an apiVersion");
        let kind = qualified_kind(api_version, object["kind"].as_str().expect("the object has a kind"));
        let resource = Resource {
            api_version: api_version.into(),
            ..self.plane.resource(&kind)
        };
        self.in_namespace(object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace))
            .collection(&resource)
    }

    fn collection(&self, resource: &Resource) -> String {
        let root = api_root(&resource.api_version);
        if resource.namespaced && !self.namespace.is_empty() {
            return format!("{root}/namespaces/{}/{}", self.namespace, resource.plural);
        }
        format!("{root}/{}", resource.plural)
    }
}
