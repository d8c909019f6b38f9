//! Which changes restart or stop running containers.

use std::fmt;

use serde_json::Value as Json;

use crate::{
    cluster::dry::Planned,
    object::{Object, json},
    schema,
};

/// It reads as a sentence after the object's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Restart {
    Recreated,
    NewImage,
    NewPodTemplate,
    /// The pod template changes, and the Deployment is paused.
    OnceResumed,
    /// The pod template changes, under `updateStrategy: OnDelete`.
    OnDelete,
    /// The pod template of a custom kind changes. What follows is up to its controller.
    UpToItsController,
    /// The update takes several writes, and the API server can try only the first.
    Unknown,
}

impl Restart {
    pub fn of(planned: &Planned) -> Option<Self> {
        let before = planned.before.as_ref()?;
        let after = planned.after.as_ref()?;
        if before.kind().is("", "Pod") {
            return Self::of_pod(before, after, planned.is_deleted);
        }
        let has_pod_template = before["spec"]["template"]["spec"]["containers"].is_array();
        let is_scaled_to_zero = before["spec"]["replicas"] == 0 || after["spec"]["replicas"] == 0;
        if !has_pod_template || is_scaled_to_zero {
            return None;
        }
        if planned.is_deleted {
            return Some(Self::Recreated);
        }
        let restart = Self::after_new_template(after)?;
        if before["spec"]["template"] != after["spec"]["template"] {
            return Some(restart);
        }
        planned.is_patched.then_some(Self::Unknown)
    }

    fn of_pod(before: &Object, after: &Object, is_recreated: bool) -> Option<Self> {
        if is_recreated {
            return Some(Self::Recreated);
        }
        (images(before) != images(after)).then_some(Self::NewImage)
    }

    /// The other built-in kinds, such as ReplicaSet, leave their running pods alone.
    fn after_new_template(workload: &Object) -> Option<Self> {
        let kind = workload.kind();
        let spec = &workload["spec"];
        match (kind.group(), kind.kind.as_str()) {
            ("apps", "Deployment") if spec["paused"] == true => Some(Self::OnceResumed),
            ("apps", "StatefulSet" | "DaemonSet") if spec["updateStrategy"]["type"] == "OnDelete" => {
                Some(Self::OnDelete)
            }
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => Some(Self::NewPodTemplate),
            (group, _) if schema::is_builtin_group(group) => None,
            _ => Some(Self::UpToItsController),
        }
    }
}

/// Says that a workload is scaled down. It reads as a sentence after the object's name.
pub fn lost_pods(planned: &Planned) -> Option<String> {
    let before = &planned.before.as_ref()?["spec"];
    let after = &planned.after.as_ref()?["spec"];
    if !before["template"]["spec"]["containers"].is_array() {
        return None;
    }
    ["replicas", "parallelism"].into_iter().find_map(|field| {
        let old = before[field].as_u64()?;
        let new = after[field].as_u64()?;
        (new < old).then(|| format!("would lose pods, because `{field}` goes from {old} to {new}"))
    })
}

/// Of the containers that keep running: an init container that has ended is not run again for a new image.
fn images(pod: &Object) -> Vec<&Json> {
    let init_containers = json::items(&pod["spec"]["initContainers"]).iter();
    let sidecars = init_containers.filter(|container| container["restartPolicy"] == "Always");
    let containers = json::items(&pod["spec"]["containers"]).iter().chain(sidecars);
    containers.map(|container| &container["image"]).collect()
}

impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Recreated => "would restart, because it is recreated",
            Self::NewImage => "would restart, because an image changes",
            Self::NewPodTemplate => "would restart, because its pod template changes",
            Self::OnceResumed => "would restart once it is no longer paused, because its pod template changes",
            Self::OnDelete => "gets a new pod template, which reaches each pod only when you delete that pod",
            Self::UpToItsController => "may restart, because its pod template changes",
            Self::Unknown => "may restart: the API server cannot try out all of its update beforehand",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workload(api_version: &str, kind: &str, mut spec: Json, image: &str) -> Object {
        spec["template"] = json!({"spec": {"containers": [{"image": image}]}});
        Object::new(json!({"apiVersion": api_version, "kind": kind, "spec": spec}))
    }

    fn update(before: Object, after: Object) -> Planned {
        Planned {
            before: Some(before),
            after: Some(after),
            ..Planned::default()
        }
    }

    #[test]
    fn a_new_pod_template_restarts_what_rolls_by_itself() {
        let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
        for (api_version, kind, spec, restart) in [
            ("apps/v1", "Deployment", json!({}), Some(Restart::NewPodTemplate)),
            ("apps/v1", "StatefulSet", json!({}), Some(Restart::NewPodTemplate)),
            ("apps/v1", "DaemonSet", json!({}), Some(Restart::NewPodTemplate)),
            (
                "apps/v1",
                "Deployment",
                json!({"paused": true}),
                Some(Restart::OnceResumed),
            ),
            ("apps/v1", "StatefulSet", on_delete, Some(Restart::OnDelete)),
            ("apps/v1", "Deployment", json!({"replicas": 0}), None),
            ("apps/v1", "ReplicaSet", json!({}), None),
            (
                "argoproj.io/v1alpha1",
                "Rollout",
                json!({}),
                Some(Restart::UpToItsController),
            ),
        ] {
            let with = |image| workload(api_version, kind, spec.clone(), image);
            assert_eq!(Restart::of(&update(with("a"), with("b"))), restart, "{kind} {spec}");
            assert_eq!(Restart::of(&update(with("a"), with("a"))), None, "{kind} {spec}");
        }
    }

    #[test]
    fn the_same_pod_template_is_no_comfort_if_the_object_is_recreated_or_was_not_fully_tried() {
        let deployment = || workload("apps/v1", "Deployment", json!({}), "a");
        let mut planned = update(deployment(), deployment());
        planned.is_patched = true;
        assert_eq!(Restart::of(&planned), Some(Restart::Unknown));
        planned.is_deleted = true;
        assert_eq!(Restart::of(&planned), Some(Restart::Recreated));
    }

    #[test]
    fn a_workload_loses_pods_only_when_it_is_scaled_down() {
        for (api_version, kind, field) in [
            ("apps/v1", "Deployment", "replicas"),
            ("batch/v1", "Job", "parallelism"),
        ] {
            let sized = |size: u64| workload(api_version, kind, json!({field: size}), "a");
            let lost = |size| lost_pods(&update(sized(3), sized(size)));
            assert_eq!(
                lost(0),
                Some(format!("would lose pods, because `{field}` goes from 3 to 0"))
            );
            assert_eq!(lost(3), None);
            assert_eq!(lost(4), None);
        }
    }

    #[test]
    fn a_pod_restarts_for_a_new_image_of_a_running_container() {
        let pod = |[main, sidecar, init]: [&str; 3]| {
            Object::new(json!({"apiVersion": "v1", "kind": "Pod", "spec": {
                "containers": [{"image": main}],
                "initContainers": [{"image": sidecar, "restartPolicy": "Always"}, {"image": init}],
            }}))
        };
        let restart = |images| Restart::of(&update(pod(["a", "a", "a"]), pod(images)));
        assert_eq!(restart(["b", "a", "a"]), Some(Restart::NewImage));
        assert_eq!(restart(["a", "b", "a"]), Some(Restart::NewImage));
        assert_eq!(restart(["a", "a", "b"]), None);
    }
}
