//! Kubeconfigs as people and tools write them.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::*;

#[test]
fn a_token_file_may_end_in_a_newline_and_wins_over_a_token() {
    let setup = Setup::new(json!({}), json!({"tokenFile": "token", "token": "outdated"}));
    setup.dir.write("token", &format!("{}\n", PLANE.sandbox().token()));
    setup.works();
    setup.dir.remove("token");
    setup.fails_with(&["does not accept these credentials"]);
}

#[test]
fn a_token_that_cannot_be_used_is_named_and_not_shown() {
    let setup = Setup::new(json!({}), json!({"tokenFile": "token"}));
    setup.fails_with(&["cannot use the token file", "/token: No such file"]);
    setup.dir.write("token", "\n");
    setup.fails_with(&["the token is empty"]);
    let said = Setup::new(json!({}), json!({"token": "hunter2\nb"})).fails_with(&["line break"]);
    assert!(!said.contains("hunter2"), "{said}");
}

#[test]
fn the_stored_token_of_an_oidc_provider_is_used() {
    let config = json!({"id-token": format!("{}\n", PLANE.sandbox().token())});
    Setup::new(json!({}), json!({"auth-provider": {"name": "oidc", "config": config}})).works();
}

#[test]
fn empty_values_count_as_absent_and_base64_may_be_wrapped() {
    let mut authority = BASE64_STANDARD.encode(fs::read(PLANE.sandbox().ca_file()).unwrap());
    authority.insert(64, '\n');
    let cluster = json!({"certificate-authority": "", "certificate-authority-data": authority, "tls-server-name": "", "proxy-url": ""});
    let user = json!({"token": PLANE.sandbox().token(), "client-certificate": "", "client-key-data": "", "username": "", "password": ""});
    Setup::new(cluster, user).works();
}

#[test]
fn the_variable_may_list_absent_files_and_files_without_a_context() {
    let setup = Setup::of_admin(json!({}));
    setup.dir.write(
        "blank",
        "{current-context: '', clusters: null, contexts: [{name: y, context: {cluster: ''}}]}",
    );
    let files = format!("{0}/absent:{0}/blank:{0}/kubeconfig", setup.dir.path());
    Output::of(setup.command().env("KUBECONFIG", files)).success();

    setup.dir.remove("kubeconfig");
    setup.fails_with(&["cannot read ", "/kubeconfig: No such file"]);
}

#[test]
fn a_mistake_is_named() {
    Setup::of_admin(json!({"server": "127.0.0.1:1"})).fails_with(&["`server` does not start with https://"]);
    Setup::of_admin(json!({"certificate-authority": "absent.crt"})).fails_with(&["absent.crt"]);
    Setup::new(
        json!({}),
        json!({"client-certificate": "absent.crt", "client-key": "absent.key"}),
    )
    .fails_with(&["absent.crt"]);
    let setup = Setup::of_admin(json!({}));
    assert_has(
        &Output::of(setup.command().args(["--context", "other"])).stderr,
        &["has no context `other`"],
    );
}

#[test]
fn requests_name_the_program_and_the_field_managers_stay() {
    let t = PLANE.test();
    let dir = directory(&format!("{ONE_CHILD}\nstatus: {{a: b}}"));
    let _operator = t.run_dir(&dir, &[]);
    assert_serves(&t, "w");
    let managers = |object: Value| {
        let entries = object["metadata"]["managedFields"].as_array().unwrap().clone();
        let names = entries
            .iter()
            .map(|entry| entry["manager"].as_str().unwrap().to_owned());
        names
            .filter(|name| name.starts_with("operule"))
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(managers(t.get("ConfigMap", "w")), ["operule".to_owned()].into());
    assert_eq!(
        managers(t.wait_match("Widget", "w", "status: {a: b}")),
        ["operule/r".to_owned()].into()
    );

    let audit = fs::read_to_string(PLANE.sandbox().ca_file().with_file_name("audit.log")).unwrap();
    let entries = audit
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let ours = entries.filter(|entry| entry["impersonatedUser"]["username"] == *t.user);
    let agents: BTreeSet<String> = ours
        .map(|entry| entry["userAgent"].as_str().unwrap_or_default().to_owned())
        .collect();
    assert_eq!(agents, [format!("operule/{}", env!("CARGO_PKG_VERSION"))].into());
}
