use std::{fs, io::Write, os::unix::fs::symlink};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};

use super::*;
use crate::object::Kind;

const ABOUT: &str = "{apiVersion: v2, name: app, version: 1.0.0}";

/// With the paths as they are, which the builder would refuse.
fn archive_of(entries: &[(&str, EntryType, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, kind, contents) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        builder.append(&header, *contents).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn archive_with(path: &str, contents: &[u8]) -> Vec<u8> {
    archive_of(&[
        ("app/Chart.yaml", EntryType::Regular, ABOUT.as_bytes()),
        ("app/templates/empty.yaml", EntryType::Regular, b""),
        (path, EntryType::Regular, contents),
    ])
}

fn open(archive: &[u8]) -> Result<Chart, String> {
    Chart::open(&Packed::Archive(BASE64_STANDARD.encode(archive)).into_source("charts/app.tgz"))
}

fn open_folder(path: &std::path::Path) -> Result<Chart, String> {
    Chart::open(&folder::read(path).unwrap().into_source("charts/app"))
}

#[track_caller]
fn assert_refused(opened: Result<Chart, String>, cause: &str) {
    let error = opened.err().unwrap();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn an_archive_with_a_way_out_is_refused_also_as_a_subchart() {
    let schema = |text: &str| archive_with("app/values.schema.json", text.as_bytes());
    for (archive, cause) in [
        (archive_with("app/../../x", b""), "leaves its folder"),
        (archive_with("/etc/x", b""), "leaves its folder"),
        (archive_with("app\\..\\x", b""), "leaves its folder"),
        (archive_of(&[("app/x", EntryType::Symlink, b"")]), "is a link"),
        (archive_of(&[("app/x", EntryType::Link, b"")]), "is a link"),
        (archive_of(&[("app/x", EntryType::Regular, b"")]), "has no Chart.yaml"),
        (
            schema(r#"{"items": [{"$ref": "file:///x"}]}"#),
            "refers to \"file:///x\"",
        ),
        (schema(r#"{"$r\u0065f": "other.json#/a"}"#), "refers to"),
        (schema(r#"{"$dynamicRef": "https://a.example/x"}"#), "refers to"),
        (schema(r#"{"$schema": "https://a.example/schema"}"#), "refers to"),
        (schema("{"), "is not JSON"),
    ] {
        assert_refused(open(&archive), cause);
        assert_refused(open(&archive_with("app/charts/sub-1.0.0.tgz", &archive)), cause);
    }
    let inward = r##"{"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"$ref": {"$ref": "#/a"}}}"##;
    assert!(open(&schema(inward)).is_ok());
}

#[test]
fn an_archive_that_is_cut_at_any_byte_or_unpacks_to_too_much_is_refused() {
    let whole = archive_with("app/values.yaml", b"a: b");
    for length in 0..whole.len() {
        assert!(open(&whole[..length]).is_err(), "{length}");
    }
    let mut megabyte = GzEncoder::new(Vec::new(), Compression::fast());
    megabyte.write_all(&vec![0; 1 << 20]).unwrap();
    assert_refused(open(&megabyte.finish().unwrap().repeat(1000)), "holds more than 32 MiB");
}

#[test]
fn a_folder_has_its_archives_digest_whatever_editors_leave_and_no_link_out() {
    let root = tempfile::tempdir().unwrap();
    let app = root.path().join("app");
    fs::create_dir_all(app.join(".git")).unwrap();
    fs::write(app.join("Chart.yaml"), ABOUT).unwrap();
    assert_refused(open_folder(&app), "has no templates");
    fs::create_dir(app.join("templates")).unwrap();
    fs::write(app.join("templates/empty.yaml"), "").unwrap();
    for name in [
        "Chart.yaml",
        ".Chart.yaml.swp",
        "Chart.yaml~",
        ".git/HEAD",
        "../outside",
    ] {
        fs::write(app.join(name), ABOUT).unwrap();
    }
    symlink("nowhere", app.join(".#Chart.yaml")).unwrap();
    symlink("Chart.yaml", app.join("values.yaml")).unwrap();
    let packaged = open(&archive_with("./app/values.yaml", ABOUT.as_bytes())).unwrap();
    assert_eq!(open_folder(&app).unwrap().digest, packaged.digest);

    for target in ["../outside", "..", ".", "nowhere"] {
        symlink(target, app.join("link")).unwrap();
        assert_refused(open_folder(&app), "has the link \"link\"");
        fs::remove_file(app.join("link")).unwrap();
    }
}

fn digest(template: &str, values: Json, version: &str, kinds: &[(&str, &str)]) -> String {
    let mut capabilities = Capabilities {
        version: version.to_owned(),
        ..Capabilities::default()
    };
    for (api_version, kind) in kinds {
        capabilities.add(&Kind::new(api_version, kind));
    }
    let order = Order {
        chart: Arc::new(open(&archive_with("app/templates/a.yaml", template.as_bytes())).unwrap()),
        release: "a".to_owned(),
        namespace: "b".to_owned(),
        values,
        capabilities: Arc::new(capabilities),
    };
    order.digest()
}

#[test]
fn an_order_changes_only_with_the_capabilities_that_its_chart_or_values_can_see() {
    let asks = r#"{{ .Capabilities.APIVersions.Has "a.example/v1" }}"#;
    let lists = "{{ range .Capabilities.APIVersions }}{{ end }}";
    for (template, values, sees) in [
        ("a: b", json!({}), [false, false, false]),
        (asks, json!({}), [true, true, false]),
        ("{{ tpl .Values.a . }}", json!({"a": asks}), [true, true, false]),
        (lists, json!({}), [true, true, true]),
    ] {
        let digest = |version, kinds| digest(template, values.clone(), version, kinds);
        let others = [
            digest("v1.35.0", &[]),
            digest("v1.34.0", &[("a.example/v1", "A")]),
            digest("v1.34.0", &[("b.example/v1", "B")]),
        ];
        assert_eq!(others.map(|other| other != digest("v1.34.0", &[])), sees, "{template}");
    }
}

#[test]
fn a_difference_names_its_fields_and_no_value() {
    let secret = |name: &str, value: &str| {
        let object = json!({"kind": "Secret", "metadata": {"name": name}, "data": {"a": value, "b": "", "c": value}});
        Manifest::parse(&format!("---\n# Source: app/templates/s.yaml\n{object}\n")).unwrap()
    };
    let difference = |other: Manifest| secret("s", "one").check_same_as(&other).unwrap_err().message;
    assert_eq!(secret("s", "one").check_same_as(&secret("s", "one")), Ok(()));
    assert_eq!(
        difference(secret("s", "two")),
        "two runs of Helm differ in `data.a`, `data.c` of the Secret s, from app/templates/s.yaml"
    );
    assert!(difference(secret("t", "one")).contains("`metadata.name` of the Secret, from"));
    assert!(difference(Manifest::parse("").unwrap()).ends_with("the number of objects"));
}

#[test]
fn a_release_name_is_never_a_flag() {
    assert!(["a", "a-1.b", &"a".repeat(53)].into_iter().all(is_release_name));
    assert!(
        !["", "-a", "--set", "a.", "A", "a b", &"a".repeat(54)]
            .into_iter()
            .any(is_release_name)
    );
}

#[test]
fn a_packed_chart_keeps_its_stored_form_and_its_digests() {
    let pinned: Json = serde_json::from_str(include_str!("../../tests/fixtures/pinned/record.json")).unwrap();
    let source = crate::diagnostic::Source::new("charts/app", pinned["chart"].to_string());
    let order = Order {
        chart: Arc::new(Chart::open(&source).unwrap()),
        release: "w".to_owned(),
        namespace: "pinned".to_owned(),
        values: json!({"size": 3}),
        capabilities: Arc::default(),
    };
    assert_eq!(order.chart.digest, pinned["chartDigest"]);
    assert_eq!(order.digest(), pinned["orderDigest"]);
}
