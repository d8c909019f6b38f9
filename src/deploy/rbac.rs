//! The least rights that the engine needs to run a rule.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::Installation;
use crate::{
    cluster::Namespaces,
    diagnostic::Diagnostic,
    directory::Directory,
    engine::records,
    object::{Kind, Object, json},
    rule::Rule,
    schema,
    template::ValueTemplate,
};

const GROUP: &str = "rbac.authorization.k8s.io";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
/// On each rule's roles and bindings, so that they can be found once the rule is gone.
const RULE_LABEL: &str = "operule.dev/rule";
const WATCH: &[&str] = &["list", "watch"];

/// The verbs for each group and resource.
type Rights = BTreeMap<(String, String), BTreeSet<&'static str>>;

/// The policy rules for each namespace.
type Policies = BTreeMap<Namespaces, Vec<Json>>;

/// A kind as RBAC knows it.
struct Resource {
    group: String,
    plural: String,
    is_namespaced: bool,
}

struct Derivation<'a> {
    rule: &'a Rule,
    directory: &'a Directory,
    /// The namespace of the parents.
    watched: &'a Namespaces,
    /// By namespace.
    rights: BTreeMap<Namespaces, Rights>,
    notes: &'a mut BTreeSet<String>,
}

/// The Role for the Lease, the ledger and the stored revisions, with its binding.
pub fn own_role(installation: &Installation) -> Vec<Json> {
    let share = &installation.share;
    let lease = [share.object_name("leader")];
    let books = ["ledger", records::PURPOSE].map(|purpose| share.object_name(purpose));
    // Neither `create` nor a watch by label can be limited to a name, and the names of revisions are not known yet.
    let rules = vec![
        json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"]}),
        json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": lease, "verbs": ["get", "update"]}),
        json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "list", "watch"]}),
        json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": books, "verbs": ["get", "update"]}),
        json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["create", "delete", "get", "update"]}),
        json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]}),
    ];
    bound_role(installation, &share.name, &Namespaces::Only(share.home.clone()), rules).into()
}

/// The right to create each of these objects by its name, with its binding.
pub fn deferred_roles(installation: &Installation, directory: &Directory, objects: &[Object]) -> Vec<Json> {
    let share = &installation.share;
    let mut policies = Policies::new();
    for object in objects {
        let kind = object.kind();
        let resource = schema::describe_or_guess(directory.known_crds(), &kind);
        // A Role could not be applied before its namespace is there.
        let namespace = match share.namespaces {
            Namespaces::All => Namespaces::All,
            Namespaces::Only(_) => object.namespace().into(),
        };
        policies.entry(namespace).or_default().push(json!({
            "apiGroups": [kind.group()],
            "resources": [resource.plural],
            "resourceNames": [object.name()],
            "verbs": ["create", "get", "patch"],
        }));
    }
    let name = format!("{}:{}", share.home, share.name);
    policies
        .into_iter()
        .flat_map(|(namespace, rules)| bound_role(installation, &name, &namespace, rules))
        .collect()
}

/// For each rule, and each of the earlier ones: one ClusterRole or, with a watched namespace, a Role there and what
/// reaches beyond it; each with its binding.
pub fn rule_roles(
    installation: &Installation,
    directory: &Directory,
    notes: &mut BTreeSet<String>,
) -> Result<Vec<Json>, Diagnostic> {
    let share = &installation.share;
    let mut by_rule: IndexMap<&str, Policies> = IndexMap::new();
    for rule in &directory.rules {
        by_rule.insert(&rule.name, derive(rule, directory, &share.namespaces, notes)?);
    }
    let earlier = &installation.earlier;
    for rule in &earlier.rules {
        let needed = derive(rule, earlier, &share.namespaces, &mut BTreeSet::new())?;
        if add_missing(by_rule.entry(&rule.name).or_default(), needed) {
            notes.insert(format!(
                "the rule {} keeps rights that only its earlier version needs; a later deploy takes them away",
                rule.name
            ));
        }
    }

    let mut objects = Vec::new();
    for (rule, policies) in by_rule {
        // Installations in two namespaces may have one name.
        let name = format!("{}:{}:{rule}", share.home, share.name);
        for (namespace, rules) in policies {
            for mut object in bound_role(installation, &name, &namespace, rules) {
                object["metadata"]["labels"][RULE_LABEL] = json!(rule);
                objects.push(object);
            }
        }
    }
    Ok(objects)
}

fn derive(
    rule: &Rule,
    directory: &Directory,
    watched: &Namespaces,
    notes: &mut BTreeSet<String>,
) -> Result<Policies, Diagnostic> {
    let mut derivation = Derivation {
        rule,
        directory,
        watched,
        rights: BTreeMap::new(),
        notes,
    };
    derivation.parent()?;
    derivation.children();
    derivation.inputs();
    Ok(derivation.policies())
}

/// Returns whether anything was missing.
fn add_missing(policies: &mut Policies, needed: Policies) -> bool {
    let mut has_added = false;
    for (namespace, rules) in needed {
        let granted = policies.entry(namespace).or_default();
        for rule in rules {
            if !granted.iter().any(|other| covers(other, &rule)) {
                granted.push(rule);
                has_added = true;
            }
        }
    }
    has_added
}

/// Whether two policy rules differ at most in that `granted` has more verbs.
fn covers(granted: &Json, needed: &Json) -> bool {
    let targets = ["apiGroups", "resources", "resourceNames", "nonResourceURLs"];
    let has_verb = |verb| json::items(&granted["verbs"]).contains(verb);
    targets.iter().all(|key| granted[key] == needed[key]) && json::items(&needed["verbs"]).iter().all(has_verb)
}

fn bound_role(installation: &Installation, name: &str, namespace: &Namespaces, rules: Vec<Json>) -> [Json; 2] {
    let kind = match namespace {
        Namespaces::All => "ClusterRole",
        Namespaces::Only(_) => "Role",
    };
    let share = &installation.share;
    let binding = json!({
        "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": share.name, "namespace": share.home}],
    });
    [
        (kind.to_owned(), json!({"rules": rules})),
        (format!("{kind}Binding"), binding),
    ]
    .map(|(kind, body)| {
        let mut object = installation.object(API_VERSION, &kind, name, body);
        json::merge_patch(&mut object["metadata"], &json!({"namespace": namespace.name()}));
        object
    })
}

impl Derivation<'_> {
    fn parent(&mut self) -> Result<(), Diagnostic> {
        let rule = self.rule;
        let watched = self.watched;
        let parent = self.resource(&rule.parent);
        if !parent.is_namespaced && *watched != Namespaces::All {
            let message = format!(
                "a {} is in no namespace, so --watch-namespace would find none",
                rule.parent.kind
            );
            let error = rule.document.place(&["parent", "kind"]).error(message);
            return Err(error.help("leave the flag out, or choose the other rules with --rule"));
        }
        self.grant(watched, &parent, "", &["get", "list", "watch", "patch"]);
        if rule.status.is_some() || !rule.condition_types().is_empty() {
            self.grant(watched, &parent, "/status", &["patch"]);
        }
        if rule.delete_when.is_some() {
            self.grant(watched, &parent, "", &["delete"]);
        }
        // An owner reference that blocks its owner's deletion takes this right.
        if !rule.children.is_empty() {
            self.grant(watched, &parent, "/finalizers", &["update"]);
        }
        let events = self.resource(&Kind::new("v1", "Event"));
        self.grant(watched, &events, "", &["create", "patch"]);
        Ok(())
    }

    fn children(&mut self) {
        let children = &self.rule.children;
        let mut kinds = Vec::new();
        for (at, child) in children.iter().enumerate() {
            kinds.extend(child.kinds.iter().map(|kind| (at, child, kind)));
        }
        for (at, child, kind) in kinds {
            let resource = self.resource(kind);
            let namespace = self.namespace_of(&resource, child.namespace.as_ref());
            self.grant(&namespace, &resource, "", WATCH);
            self.grant(&namespace, &resource, "", &["get", "create", "patch", "delete"]);
            if children.iter().any(|other| other.owner == Some(at)) {
                self.grant(&namespace, &resource, "/finalizers", &["update"]);
            }
            if resource.group == GROUP && self.rule.rbac.is_empty() {
                self.notes.insert(format!(
                    "the rule {} makes roles or bindings, which can grant only what the operator has; list more under `rbac`",
                    self.rule.name
                ));
            }
        }
    }

    fn inputs(&mut self) {
        let rule = self.rule;
        for (at, input) in rule.inputs.iter().enumerate() {
            let Some(resource) = input.kind().map(|kind| self.resource(kind)) else {
                continue;
            };
            let namespace = self.namespace_of(&resource, input.namespace());
            self.grant(&namespace, &resource, "", WATCH);
            self.grant(&namespace, &resource, "", &["get"]);
            if rule.patches.iter().any(|patch| patch.input == Some(at)) {
                self.grant(&namespace, &resource, "", &["patch"]);
            }
        }
    }

    fn resource(&mut self, kind: &Kind) -> Resource {
        let resource = schema::describe(self.directory.known_crds(), kind).unwrap_or_else(|| {
            let guessed = schema::guess(kind);
            self.notes.insert(format!(
                "{kind} has no CRD here, so it is taken to be namespaced, with the plural `{}`; if not, run `operule schemas pull` or put its CRD in schemas/",
                guessed.plural
            ));
            guessed
        });
        Resource {
            group: kind.group().to_owned(),
            plural: resource.plural,
            is_namespaced: resource.namespaced,
        }
    }

    /// Where the objects of a child or input may be.
    fn namespace_of(&self, resource: &Resource, written: Option<&ValueTemplate>) -> Namespaces {
        if !resource.is_namespaced || *self.watched == Namespaces::All {
            return Namespaces::All;
        }
        match written {
            Some(template) => self
                .rule
                .fixed_namespace(template)
                .map_or(Namespaces::All, Namespaces::Only),
            None => self.watched.clone(),
        }
    }

    fn grant(&mut self, namespace: &Namespaces, resource: &Resource, subresource: &str, verbs: &[&'static str]) {
        let key = (resource.group.clone(), format!("{}{subresource}", resource.plural));
        self.rights
            .entry(namespace.clone())
            .or_default()
            .entry(key)
            .or_default()
            .extend(verbs);
    }

    /// The rule's own `rbac` is included.
    fn policies(self) -> Policies {
        let (for_urls, for_resources): (Vec<_>, Vec<_>) = self
            .rule
            .rbac
            .iter()
            .cloned()
            .partition(|extra| extra.get("nonResourceURLs").is_some());
        let mut policies = BTreeMap::new();
        for (namespace, rights) in &self.rights {
            let derived = rights.iter();
            let mut rules: Vec<Json> = derived
                .map(|((group, plural), verbs)| json!({"apiGroups": [group], "resources": [plural], "verbs": verbs}))
                .collect();
            // To grant a right, the operator must hold it where the role or binding is made.
            let grants_rights = rights
                .iter()
                .any(|((group, _), verbs)| group == GROUP && verbs.contains("create"));
            if namespace == self.watched || grants_rights {
                rules.extend(for_resources.iter().cloned());
            }
            policies.insert(namespace.clone(), rules);
        }
        for extra in for_urls {
            policies.entry(Namespaces::All).or_default().push(extra);
        }
        if let Namespaces::Only(watched) = self.watched
            && policies.contains_key(&Namespaces::All)
        {
            let rule = &self.rule.name;
            self.notes.insert(format!(
                "the rule {rule} reaches beyond the namespace {watched}, so it also has a ClusterRole"
            ));
        }
        policies
    }
}
