use super::*;
use crate::engine::revision::testing::{load, rule};

fn revision() -> Revision {
    let body = "params: {password: {default: none}, size: {default: 1}}\n\
                children: {a: {apiVersion: v1, kind: ConfigMap, template: a.yaml.j2}}";
    let files = [
        ("rules/r.yaml", &*rule("r", body)),
        ("rules/other.yaml", &rule("other", "params: {token: {default: none}}")),
        ("templates/a.yaml.j2", "data: {a: {{ params.password }} }"),
        ("templates/unused.yaml.j2", "{}"),
        ("values.yaml", "{r: {password: 007}, other: {token: hidden}}"),
    ];
    load(&files).into_iter().find(|it| &*it.rule.name == "r").unwrap()
}

#[test]
fn a_revision_comes_back_from_its_archive_with_only_its_own_parameters() {
    let original = revision();
    let archive = Archive::unpack(&Archive::of(&original).pack()).unwrap();
    let names: Vec<&str> = archive.files.iter().map(|file| &*file.name).collect();
    assert_eq!(names, ["rules/other.yaml", "rules/r.yaml", "templates/a.yaml.j2"]);
    assert!(!format!("{archive:?}").contains("hidden"));

    let restored = archive.to_revision(&Generators::default()).unwrap();
    assert!(restored.is_same(&original));
    assert_eq!(*restored.rule.params, serde_json::json!({"password": "007", "size": 1}));
    assert_eq!(restored.settings, original.settings);
}

#[test]
fn no_cut_or_flipped_byte_gives_another_archive() {
    let archive = Archive::of(&revision());
    let bytes = archive.pack();
    for at in 0..bytes.len() {
        assert_eq!(Archive::unpack(&bytes[..at]), Err(Error::Damaged), "cut at {at}");
        let mut flipped = bytes.clone();
        flipped[at] ^= 0x10;
        assert!(
            Archive::unpack(&flipped).ok().is_none_or(|read| read == archive),
            "flipped at {at}"
        );
    }
}
