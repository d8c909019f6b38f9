//! The marks by which Argo CD, Flux, Helm and kubectl know the objects that they applied.
//!
//! A template that passes on its parent's labels or annotations would make a child look like one of those objects, and
//! a tool that finds no such object in git prunes it.
//!
//! **Guarantee.** Only a child's own metadata is changed, never a selector or a pod template, and no object loses a label
//! that it has. A label that something may select by stays, and Argo CD is told to leave the object alone instead.

use serde_json::Value as Json;

use crate::object::{Object, json};

/// Argo CD's tracking label in its default setting, but also in everyday use.
const INSTANCE: &str = "app.kubernetes.io/instance";
const ARGO_INSTANCE: &str = "argocd.argoproj.io/instance";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

const LABELS: [&str; 7] = [
    INSTANCE,
    ARGO_INSTANCE,
    "applyset.kubernetes.io/part-of",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
];

const ANNOTATIONS: [&str; 5] = [
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/tracking-id",
    "kubectl.kubernetes.io/last-applied-configuration",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
];

/// The tracking marks of one parent.
#[derive(Default)]
pub struct Tracking {
    labels: Vec<Label>,
    annotations: Vec<(&'static str, String)>,
}

struct Label {
    key: &'static str,
    value: String,
    stays_on_all: bool,
    stays_on_pods: bool,
}

/// What is known of the child whose body is cleaned.
pub struct Recipient<'a> {
    pub live: Option<&'a Object>,
    pub is_pod: bool,
    pub is_never_updated: bool,
    /// Argo CD prunes no object that has an owner reference.
    pub has_owner: bool,
}

impl Tracking {
    /// `is_named` says whether the rule spells a key out, and so means to set it.
    pub fn of(parent: &Object, children: &[&Object], is_named: impl Fn(&str) -> bool) -> Self {
        let mut tracking = Self::default();
        for key in LABELS {
            let Some(value) = parent.label(key) else { continue };
            let mut label = Label {
                key,
                value: value.to_owned(),
                stays_on_all: is_named(key),
                stays_on_pods: false,
            };
            for child in children.iter().filter(|child| selects_others_by(child, key)) {
                if selects_only_pods(child) {
                    label.stays_on_pods = true;
                } else {
                    label.stays_on_all = true;
                }
            }
            tracking.labels.push(label);
        }
        for key in ANNOTATIONS {
            if let Some(value) = parent.annotation(key) {
                tracking.annotations.push((key, value.to_owned()));
            }
        }
        tracking
    }

    /// Whether `child`, which was written since, selects by a label that its siblings were made without.
    pub fn is_outdated_by(&self, child: &Object) -> bool {
        self.labels.iter().any(|label| {
            let stays = label.stays_on_all || (label.stays_on_pods && selects_only_pods(child));
            !stays && selects_others_by(child, label.key)
        })
    }

    /// Takes the parent's marks out of a child's body.
    pub fn disinherit(&self, body: &mut Json, child: &Recipient<'_>) {
        for (key, value) in &self.annotations {
            if body["metadata"]["annotations"][key] == **value {
                json::remove(body, &["metadata", "annotations", key]);
            }
        }
        for label in &self.labels {
            if body["metadata"]["labels"][label.key] != *label.value {
                continue;
            }
            if !label.stays_on(child) {
                json::remove(body, &["metadata", "labels", label.key]);
            } else if !child.has_owner && [INSTANCE, ARGO_INSTANCE].contains(&label.key) {
                hide_from_argo(body);
            }
        }
    }
}

impl Label {
    fn stays_on(&self, child: &Recipient<'_>) -> bool {
        let is_there = child.live.is_some_and(|live| live.label(self.key).is_some());
        let is_harmless = self.key == INSTANCE && child.has_owner;
        // A Pod that is never updated could not be given the label once a later Service turns out to select by it.
        let pod_needs_it = child.is_pod && (self.stays_on_pods || child.is_never_updated);
        self.stays_on_all || is_there || is_harmless || pod_needs_it
    }
}

fn selects_only_pods(object: &Object) -> bool {
    matches!(
        json::text(&object["kind"]),
        "Service" | "PodDisruptionBudget" | "NetworkPolicy"
    )
}

/// A workload selects only the pods of its own template.
fn selects_others_by(object: &Object, key: &str) -> bool {
    let spec = &object["spec"];
    let selectors = [
        &spec["selector"],
        &spec["selector"]["matchLabels"],
        &spec["podSelector"]["matchLabels"],
    ];
    spec["template"].is_null() && selectors.iter().any(|selector| selector.get(key).is_some())
}

/// Keeps Argo CD from pruning the object, from deleting it with its Application, and from calling it out of sync.
pub fn hide_from_argo(object: &mut Json) {
    add_sync_option(object, "Prune", "false");
    add_sync_option(object, "Delete", "false");
    annotate(object, "argocd.argoproj.io/compare-options", "IgnoreExtraneous");
}

/// What the object says itself wins.
pub fn add_sync_option(object: &mut Json, name: &str, value: &str) {
    let written = json::text(&object["metadata"]["annotations"][SYNC_OPTIONS]);
    let mut options: Vec<&str> = written.split(',').map(str::trim).collect();
    options.retain(|option| !option.is_empty());
    if options.iter().any(|option| option.split('=').next() == Some(name)) {
        return;
    }
    let added = format!("{name}={value}");
    options.push(&added);
    let options = options.join(",");
    *json::slot(object, &["metadata", "annotations", SYNC_OPTIONS]) = options.into();
}

/// What the object says itself wins.
pub fn annotate(object: &mut Json, key: &str, value: &str) {
    let slot = json::slot(object, &["metadata", "annotations", key]);
    if slot.is_null() {
        *slot = value.into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FLUX: &str = "kustomize.toolkit.fluxcd.io/name";
    const OWNED: Recipient<'_> = Recipient {
        live: None,
        is_pod: false,
        is_never_updated: false,
        has_owner: true,
    };
    const POD: Recipient<'_> = Recipient { is_pod: true, ..OWNED };

    fn tracked() -> Json {
        json!({"metadata": {
            "labels": {INSTANCE: "shop", FLUX: "apps", "team": "a"},
            "annotations": {"argocd.argoproj.io/tracking-id": "shop:a/B:c/d", "note": "b"},
        }})
    }

    fn cleaned(mut body: Json, siblings: &[Json], named: &str, child: &Recipient<'_>) -> Json {
        let siblings: Vec<Object> = siblings.iter().cloned().map(Object::new).collect();
        let tracking = Tracking::of(&Object::new(tracked()), &Vec::from_iter(&siblings), |key| key == named);
        tracking.disinherit(&mut body, child);
        body
    }

    fn keeps_flux_label(siblings: &[Json], child: &Recipient<'_>) -> bool {
        cleaned(tracked(), siblings, "", child)["metadata"]["labels"][FLUX].is_string()
    }

    #[test]
    fn copied_marks_leave_the_metadata_and_nothing_else() {
        let mut body = tracked();
        body["spec"] = json!({"selector": tracked()["metadata"]["labels"], "template": tracked()});
        let cleaned = cleaned(body.clone(), &[], "", &OWNED);
        let left = json!({"labels": {INSTANCE: "shop", "team": "a"}, "annotations": {"note": "b"}});
        assert_eq!(cleaned, json!({"metadata": left, "spec": body["spec"]}));
    }

    #[test]
    fn a_value_that_is_not_the_parents_stays() {
        let body = json!({"metadata": {"labels": {FLUX: "other"}}});
        assert_eq!(cleaned(body.clone(), &[], "", &OWNED), body);
    }

    #[test]
    fn without_an_owner_the_instance_label_goes_or_argo_is_told_to_keep_the_object() {
        let ownerless = Recipient {
            has_owner: false,
            ..OWNED
        };
        let left = json!({"labels": {"team": "a"}, "annotations": {"note": "b"}});
        assert_eq!(cleaned(tracked(), &[], "", &ownerless)["metadata"], left);

        let named = cleaned(tracked(), &[], INSTANCE, &ownerless);
        assert_eq!(named["metadata"]["labels"][INSTANCE], "shop");
        assert_eq!(
            named["metadata"]["annotations"][SYNC_OPTIONS],
            "Prune=false,Delete=false"
        );
    }

    #[test]
    fn a_label_stays_where_it_is_or_may_be_selected() {
        let live = Object::new(tracked());
        let existing = Recipient {
            live: Some(&live),
            ..OWNED
        };
        let frozen = Recipient {
            is_never_updated: true,
            ..POD
        };
        assert!(keeps_flux_label(&[], &existing) && keeps_flux_label(&[], &frozen));

        let service = [json!({"kind": "Service", "spec": {"selector": {FLUX: "apps"}}})];
        assert!(keeps_flux_label(&service, &POD) && !keeps_flux_label(&service, &OWNED));
        let selector = json!({"matchLabels": {FLUX: "apps"}});
        let monitor = json!({"kind": "ServiceMonitor", "spec": {"selector": selector}});
        assert!(keeps_flux_label(&[monitor], &OWNED));
        let workload = json!({"kind": "Deployment", "spec": {"selector": selector, "template": {}}});
        assert!(!keeps_flux_label(&[workload], &POD));
    }

    #[test]
    fn an_objects_own_sync_options_win() {
        let mut object = json!({"metadata": {"annotations": {SYNC_OPTIONS: "Replace=true, Prune=confirm"}}});
        hide_from_argo(&mut object);
        assert_eq!(
            object["metadata"]["annotations"][SYNC_OPTIONS],
            "Replace=true,Prune=confirm,Delete=false"
        );
    }
}
