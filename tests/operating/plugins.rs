//! `exec` credential plugins.

use std::time::Duration;

use crate::{certificates::client_certificate, *};

/// Notes each run, and prints the file `reply`.
const PLUGIN: &str = r#"cd "$HERE" && echo "$KUBERNETES_EXEC_INFO" >> runs && cat reply"#;
const API_VERSION: &str = "client.authentication.k8s.io/v1";

fn with_plugin(status: Value) -> Setup {
    let env = json!([{"name": "HERE", "value": "FOLDER"}]);
    let exec = json!({
        "apiVersion": API_VERSION, "command": "sh", "args": ["-c", PLUGIN], "env": env,
        "interactiveMode": "IfAvailable", "provideClusterInfo": true,
    });
    let setup = Setup::new(json!({}), json!({"exec": exec}));
    setup.dir.edit("kubeconfig", "FOLDER", setup.dir.path());
    reply(&setup, status);
    setup
}

fn reply(setup: &Setup, status: Value) {
    let credential = json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status});
    setup.dir.write("reply", &credential.to_string());
}

fn runs(setup: &Setup) -> usize {
    setup.dir.read("runs").lines().count()
}

#[test]
fn a_plugin_runs_once_and_is_told_of_the_cluster() {
    let setup = with_plugin(json!({"token": PLANE.sandbox().token()}));
    setup.works();
    assert_eq!(runs(&setup), 1);
    let spec = json!({"interactive": false, "cluster": {"server": PLANE.sandbox().url()}});
    assert_match(
        &yaml(&setup.dir.read("runs")),
        json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "spec": spec}),
    );
}

#[test]
fn a_plugin_that_is_missing_or_fails_is_named() {
    let exec = json!({"apiVersion": API_VERSION, "command": "./absent-login", "installHint": "Install it with\n  make login\n"});
    Setup::new(json!({}), json!({"exec": exec}))
        .fails_with(&["absent-login` was not found: Install it with make login"]);
    Setup::new(json!({}), json!({"exec": exec, "token": PLANE.sandbox().token()})).works();

    let script = "echo the session is over >&2; echo hunter2; exit 3";
    let exec = json!({"apiVersion": API_VERSION, "command": "sh", "args": ["-c", script], "interactiveMode": "Never"});
    let said = Setup::new(json!({}), json!({"exec": exec}))
        .fails_with(&["the session is over", "`sh` failed (exit status: 3)"]);
    assert!(!said.contains("hunter2"), "{said}");

    let refused = with_plugin(json!({"token": "wrong"}));
    refused.fails_with(&["does not accept these credentials"]);
    assert_eq!(runs(&refused), 2);
}

#[test]
fn a_token_without_an_expiry_is_renewed_once_it_is_refused() {
    let t = PLANE.test();
    t.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}");
    t.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": t.namespace},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": t.namespace, "name": "a"}],
    }));
    let path = t.path("ServiceAccount", "a") + "/token";
    let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
    let issued = PLANE
        .request("POST", &path, Some(("application/json", &request)))
        .unwrap();
    let setup = with_plugin(json!({"token": issued["status"]["token"]}));
    let _operator = setup.run(&t);
    assert_serves(&t, "before");
    assert_eq!(runs(&setup), 1);

    reply(&setup, json!({"token": PLANE.sandbox().token()}));
    t.delete("ServiceAccount", "a");
    t.eventually("the plugin runs again", || runs(&setup) > 1);
    assert_serves(&t, "after");
    assert_eq!(runs(&setup), 2);
}

fn certificate_status(life: Duration) -> Value {
    let (certificate, key) = client_certificate(life);
    json!({"clientCertificateData": certificate, "clientKeyData": key})
}

#[test]
fn a_certificate_is_renewed_at_the_expiry_that_the_plugin_gives() {
    let t = PLANE.test();
    let mut status = certificate_status(Duration::from_secs(3600));
    status["expirationTimestamp"] = (jiff::Timestamp::now() + Duration::from_secs(2)).to_string().into();
    let setup = with_plugin(status);
    let _operator = setup.run(&t);
    let before = runs(&setup);
    reply(&setup, certificate_status(Duration::from_secs(3600)));
    t.eventually("the plugin runs again", || runs(&setup) > before);
    assert_serves(&t, "after");
    let renewed = runs(&setup);
    assert_serves(&t, "later");
    assert_eq!(runs(&setup), renewed);
}

#[test]
fn a_certificate_that_runs_out_unannounced_is_renewed_once_it_is_refused() {
    let t = PLANE.test();
    let setup = with_plugin(certificate_status(Duration::from_secs(12)));
    let _operator = setup.run(&t);
    reply(&setup, certificate_status(Duration::from_secs(3600)));
    t.eventually("the plugin runs again", || runs(&setup) > 1);
    assert_serves(&t, "after");
    assert_eq!(runs(&setup), 2);
}
