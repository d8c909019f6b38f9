//! What a backup tool does, and the disaster before it.

use serde_json::{Value, json};

use super::{Test, name};

/// A saved object as a restore sends it: no UID, owners, field managers or status.
pub fn restorable(saved: &Value) -> Value {
    let mut object = saved.clone();
    object.as_object_mut().unwrap().remove("status");
    for field in [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "ownerReferences",
        "managedFields",
    ] {
        object["metadata"].as_object_mut().unwrap().remove(field);
    }
    // A Job's selector names its old UID, so the API server must choose it anew.
    if object["kind"] == "Job" && object["spec"]["manualSelector"] != true {
        object["spec"].as_object_mut().unwrap().remove("selector");
        for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
            let labels = object.pointer_mut(labels).and_then(Value::as_object_mut);
            labels
                .into_iter()
                .for_each(|labels| labels.retain(|key, _| !key.ends_with("controller-uid")));
        }
    }
    object
}

impl Test {
    /// The view in which `object` is found.
    pub fn at(&self, object: &Value) -> Test {
        self.in_namespace(object["metadata"]["namespace"].as_str().unwrap_or_default())
    }

    /// `object` as it is now.
    #[track_caller]
    pub fn current(&self, object: &Value) -> Value {
        self.at(object).get(object["kind"].as_str().unwrap(), name(object))
    }

    /// Removes the objects whatever their finalizers, as the loss of a cluster would. Stop the operator first.
    pub fn lose(&self, objects: &[Value]) {
        for object in objects {
            let there = self.at(object);
            let kind = object["kind"].as_str().unwrap();
            self.eventually("the object is gone", || {
                let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
                self.plane
                    .request(
                        "DELETE",
                        &there.path(kind, name(object)),
                        Some(("application/json", &options)),
                    )
                    .ok();
                there.try_patch(kind, name(object), "metadata: {finalizers: null}").ok();
                there.find(kind, name(object)).is_none()
            });
        }
    }

    /// Creates a saved object again.
    #[track_caller]
    pub fn restore(&self, saved: &Value) -> Value {
        self.create_as("backup-tool", restorable(saved))
    }
}
