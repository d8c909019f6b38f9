//! Loses every Vault with its children, and brings them back as a backup tool would.

use std::thread::sleep;

use super::{
    keyed,
    oracle::{GENERATED, WANTED},
    vaults::{MOMENT, Vaults},
};
use crate::{support::*, *};

/// With no UID, owner reference, managed field or status.
fn saved(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| ["name", "namespace", "labels", "annotations", "finalizers"].contains(&field.as_str()));
    object.as_object_mut().unwrap().remove("status");
    object
}

impl Vaults {
    /// In the order of the restore: one parent before all its children, one after them, and the rest anyhow.
    fn back_up(&mut self) -> Vec<Value> {
        let mut parents = self.t.list("Vault");
        self.rng.shuffle(&mut parents);
        let first = parents.pop().unwrap();
        let last = parents.pop().unwrap();
        let mut objects: Vec<Value> = self.children().into_values().chain(parents).collect();
        self.rng.shuffle(&mut objects);
        objects.insert(0, first);
        objects.push(last);
        objects.into_iter().map(saved).collect()
    }

    /// Returns the backup. On the way it shows that what is to outlive its parent does.
    pub fn lose_with_operator(&mut self) -> Vec<Value> {
        self.history
            .push("the parents were deleted, and all was restored under a running operator".to_owned());
        let backup = self.back_up();
        let watched = self.oracle.watched.clone();
        self.oracle.watched.retain(|key, _| self.model.outlives_parent(key));
        for name in self.t.names("Vault") {
            self.t.delete("Vault", &name);
        }
        self.t
            .eventually("the parents are gone, and the garbage is collected", || {
                let has_owner = |child: &Value| !child["metadata"]["ownerReferences"].is_null();
                self.t.list("Vault").is_empty() && !self.children().values().any(has_owner)
            });
        self.assert_invariants();
        self.oracle.watched = watched;
        self.delete_children();
        backup
    }

    /// Returns the backup.
    pub fn lose_without_operator(&mut self) -> Vec<Value> {
        self.history
            .push("all was lost with the operator stopped, and it started during the restore".to_owned());
        let backup = self.back_up();
        for name in self.t.names("Vault") {
            self.patch_parent(&name, &json!({"metadata": {"finalizers": null}}));
            self.t.delete("Vault", &name);
        }
        self.delete_children();
        backup
    }

    fn delete_children(&self) {
        self.t.eventually("every child is gone", || {
            let children = self.children();
            for ((kind, name), child) in &children {
                let home = self.t.in_namespace(child["metadata"]["namespace"].as_str().unwrap());
                // The garbage collector may have been quicker.
                self.t.plane.request("DELETE", &home.path(kind, name), None).ok();
            }
            children.is_empty()
        });
    }

    pub fn bring_back(&mut self, objects: &[Value]) {
        for object in objects {
            // The operator gets time to act on children without their parent, and on a parent without its children.
            if object["kind"] == "Vault" {
                sleep(MOMENT);
                self.t.create(object.clone());
                sleep(MOMENT);
            } else {
                self.bring_back_child(object);
            }
        }
    }

    fn bring_back_child(&mut self, object: &Value) {
        let (key, object) = keyed(object.clone());
        let (kind, name) = &key;
        let refusal = match self.t.try_create(object) {
            Ok(restored) => {
                if let Some(watched) = self.oracle.watched.get_mut(&key) {
                    watched["metadata"] = restored["metadata"].clone();
                }
                let home = self.t.in_namespace(restored["metadata"]["namespace"].as_str().unwrap());
                home.try_patch(kind, name, json!({"metadata": {"managedFields": [{}]}}))
                    .ok();
                return;
            }
            Err(refusal) => refusal,
        };
        assert_eq!(refusal.code, 409, "{}", refusal.message);
        // A backup tool skips a name that is taken, which costs nothing only if the object holds no data.
        if kind != "ConfigMap" {
            let invariant = if kind == "Secret" { GENERATED } else { WANTED };
            self.fail(&[format!(
                "{invariant}: a new {kind} {name} has taken the place of the one in the backup"
            )]);
        }
        self.oracle.watched.remove(&key);
    }

    /// As if `--restore-wait` had passed, so that later steps can ask for new claims.
    pub fn end_restore(&mut self) {
        for parent in self.t.list("Vault") {
            let note = format!("{}/{}/{}", self.t.namespace, name(&parent), uid(&parent));
            self.patch_parent(
                name(&parent),
                &json!({"metadata": {"annotations": {"operule.dev/original": note}}}),
            );
        }
        self.assert_invariants();
    }
}
