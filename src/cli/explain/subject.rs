//! Finds the parent that `explain` is asked about.

use crate::{
    cli::Failure,
    cluster::dry::Ahead,
    diagnostic::Diagnostic,
    directory::Directory,
    object::{Key, Kind, Object, crd, marks::Seal},
    schema,
};

/// The kind in which a rule watches the object at `key`, if one does.
pub fn as_parent<'d>(directory: &'d Directory, key: &Key) -> Option<&'d Kind> {
    let mut kinds = directory.rules.iter().map(|rule| &rule.parent);
    kinds.find(|kind| key.is_of(kind))
}

/// The object that is named if it is a parent, or else the parent that it was made for.
pub async fn find_parent(
    api: &Ahead,
    directory: &Directory,
    (given, name): &(String, String),
    namespace: &str,
) -> Result<Object, Failure> {
    let kind = kind_named(directory, given)?;
    let is_namespaced = api.resource(kind).await?.namespaced;
    let key = kind.key(if is_namespaced { namespace } else { "" }, name);
    let missing = || Diagnostic::new(format!("there is no {key}")).help("check the name, and --namespace");
    let object = api.get(kind, &key).await?.ok_or_else(missing)?;
    if as_parent(directory, &key).is_some() {
        return Ok(object);
    }

    let seal = Seal::of(&object).ok_or_else(|| Failure::new(format!("{key} is neither a parent nor a child")))?;
    let unknown = || {
        Failure::new(format!(
            "{key} was made by the rule `{}`, which is not known here",
            seal.rule
        ))
    };
    let kind = as_parent(directory, &seal.parent).ok_or_else(unknown)?;
    let gone =
        || Diagnostic::new(format!("{key} was made for {}, which is gone", seal.parent)).help("see `operule orphans`");
    Ok(api.get(kind, &seal.parent).await?.ok_or_else(gone)?)
}

/// The kind that a name such as `website`, `websites` or `ws.example.com` means.
fn kind_named<'d>(directory: &'d Directory, given: &str) -> Result<&'d Kind, Failure> {
    let (word, group) = match given.split_once('.') {
        Some((word, group)) => (word, Some(group)),
        None => (given, None),
    };
    let is_meant = |kind: &&Kind| {
        let crd = crd::find(directory.known_crds(), kind).map(|version| version.crd);
        let mut aliases = crd.into_iter().flat_map(|crd| crd.short_names().chain([crd.plural()]));
        let is_builtin = schema::builtin(&kind.api_version, &kind.kind).is_some_and(|builtin| builtin.plural == word);
        let name = kind.kind.to_lowercase();
        let is_named = name == word || name == word.trim_end_matches('s') || aliases.any(|alias| alias == word);
        (is_named || is_builtin) && group.is_none_or(|group| group == kind.group())
    };
    let parents = directory.rules.iter().map(|rule| &rule.parent);
    let children = directory.rules.iter().flat_map(|rule| rule.child_kinds());
    let kinds = parents.chain(children);
    kinds.clone().find(is_meant).ok_or_else(|| {
        let error = Diagnostic::new(format!("no rule is for the kind `{given}`"));
        let names = std::collections::BTreeSet::from_iter(kinds.map(|kind| kind.kind.to_lowercase()));
        Failure::Usage(vec![error.suggest(word, names)])
    })
}
