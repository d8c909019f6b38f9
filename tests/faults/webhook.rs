//! A real admission webhook that rewrites what the operator sends.

use std::sync::Arc;

use base64::prelude::*;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};

use crate::{support::*, *};

const MIRROR: &str = "mirror.example/";

/// Points the first container at a mirror, and adds a sidecar.
async fn review(request: http::Request<Incoming>) -> hyper::Result<http::Response<Full<Bytes>>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes()).unwrap();
    let containers = review["request"]["object"]["spec"]["containers"].as_array().unwrap();
    let image = format!(
        "{MIRROR}{}",
        containers[0]["image"].as_str().unwrap().trim_start_matches(MIRROR)
    );
    let mut patch = vec![json!({"op": "replace", "path": "/spec/containers/0/image", "value": image})];
    if containers.len() == 1 {
        patch.push(json!({"op": "add", "path": "/spec/containers/-", "value": {"name": "sidecar", "image": "mesh"}}));
    }
    let reply = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": {
        "uid": review["request"]["uid"], "allowed": true,
        "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(json!(patch).to_string()),
    }});
    Ok(http::Response::builder()
        .header("content-type", "application/json")
        .body(reply.to_string().into())
        .unwrap())
}

/// Serves the webhook, and waits until the API server calls it for the Pods of the test's namespace.
fn install_webhook(t: &Test, operations: &[&str]) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(
        config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap(),
    ));
    let listener = SERVERS.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    SERVERS.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                let (stream, service) = (TokioIo::new(handshake.await.ok()?), hyper::service::service_fn(review));
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(stream, service)
                    .await
                    .ok()
            });
        }
    });
    t.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": t.namespace},
        "webhooks": [{
            "name": "mesh.test.example", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": operations}],
        }],
    }));
    let probe = object("Pod", "probe", "spec: {containers: [{name: c, image: a}]}");
    let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", t.namespace);
    eventually("the webhook is called", || {
        t.plane
            .request("POST", &path, Some(("application/json", &probe)))
            .unwrap()
            .to_string()
            .contains(MIRROR)
    });
}

fn a_rewritten_pod_is_left_alone(operations: &[&str]) {
    let t = PLANE.test();
    install_webhook(&t, operations);
    let dir = directory(
        r#"
children:
  pod:
    apiVersion: v1
    kind: Pod
    update: recreate
    inline: |
      metadata: {labels: {tier: {{ spec.tier }} }}
      spec: {containers: [{name: c, image: {{ spec.image }} }]}"#,
    );
    let rewritten = |image: &str| format!("spec: {{containers: [{{image: {MIRROR}{image}}}, {{name: sidecar}}]}}");
    let mut operator = t.run_dir(&dir, &[]);
    t.create(widget("w", "{image: a, tier: low}"));
    let (pod, settled) = (t.wait_match("Pod", "w", rewritten("a")), t.settle());
    operator.restart();
    t.assert_silent_since(settled);

    t.patch("Widget", "w", "spec: {tier: high}");
    let relabelled = t.wait_match("Pod", "w", "metadata: {labels: {tier: high}}");
    assert_eq!((uid(&relabelled), &relabelled["spec"]), (uid(&pod), &pod["spec"]));

    t.patch("Widget", "w", "spec: {image: b}");
    let (successor, settled) = (t.wait_replaced(&pod), t.settle());
    assert_match(&successor, rewritten("b"));
    operator.restart();
    t.assert_silent_since(settled);
    assert_eq!(t.get("Pod", "w"), successor);
}

#[test]
fn what_a_webhook_changes_at_creation_is_not_drift() {
    a_rewritten_pod_is_left_alone(&["CREATE"]);
}

#[test]
fn what_a_webhook_changes_in_every_write_is_not_drift() {
    a_rewritten_pod_is_left_alone(&["CREATE", "UPDATE"]);
}
