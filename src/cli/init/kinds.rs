//! The kinds that a chart gives with its example's values, and those that other values would turn on.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use crate::{
    helm::{Chart, Manifest},
    object::Kind,
    schema,
};

static IDENTITY: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?m)^(apiVersion|kind): *["']?([A-Za-z0-9./-]*)"#).ok());
static TEST_HOOK: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"helm\.sh/hook["']? *: *["']?test"#).ok());

pub struct Kinds {
    pub listed: BTreeSet<Kind>,
    /// The optional ones that reach beyond the parent's namespace. It is for the administrator to allow them.
    pub withheld: BTreeSet<Kind>,
}

pub fn find(chart: &Chart, manifest: &Manifest) -> Kinds {
    let mut kinds = Kinds {
        listed: manifest.objects.iter().map(|rendered| rendered.object.kind()).collect(),
        withheld: BTreeSet::new(),
    };
    let is_template = |path: &str| path.contains("templates/") && (path.ends_with(".yaml") || path.ends_with(".yml"));
    for (_, contents) in chart.files.iter().filter(|(path, _)| is_template(path)) {
        for kind in written_kinds(&String::from_utf8_lossy(contents)) {
            if kinds.listed.iter().any(|known| known.is(kind.group(), &kind.kind)) {
                continue;
            }
            if schema::builtin(&kind.api_version, &kind.kind).is_some_and(|builtin| !builtin.namespaced) {
                kinds.withheld.insert(kind);
            } else {
                kinds.listed.insert(kind);
            }
        }
    }
    kinds
}

fn written_kinds(template: &str) -> Vec<Kind> {
    let mut kinds = Vec::new();
    for document in template.split("\n---") {
        if TEST_HOOK.iter().any(|hook| hook.is_match(document)) {
            continue;
        }
        let found = Vec::from_iter(IDENTITY.iter().flat_map(|identity| identity.captures_iter(document)));
        let values_of = |field: &'static str| found.iter().filter(move |it| &it[1] == field).map(|it| &it[2]);
        let versions = Vec::from_iter(values_of("apiVersion"));
        kinds.extend(values_of("kind").filter_map(|name| kind_named(name, &versions)));
    }
    kinds
}

/// A template often chooses among versions of a built-in kind, of which a present cluster has only the stable one.
fn kind_named(name: &str, versions: &[&str]) -> Option<Kind> {
    let is_custom = |version: &&&str| {
        let group = version.split_once('/').map(|(group, _)| group);
        group.is_some_and(|group| group.contains('.') && !schema::is_builtin_group(group))
    };
    if let Some(version) = versions.iter().find(is_custom) {
        return (!name.is_empty() && !name.ends_with("List")).then(|| Kind::new(version, name));
    }
    let (version, _) = schema::builtin_kinds().find(|(_, kind)| *kind == name)?;
    Some(Kind::new(version, name))
}
