//! Certificates of clients and servers.

use std::{io::Write, net::TcpListener, sync::Arc, time::Duration};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, crypto::aws_lc_rs, pki_types::PrivateKeyDer};

use crate::*;

/// An authority whose clients the plane's API server accepts.
static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let authority = CertifiedIssuer::self_signed(authority_params(), KeyPair::generate().unwrap()).unwrap();
    // The API server reads this file again when it changes.
    let mut trusted = fs::File::options()
        .append(true)
        .open(PLANE.sandbox().ca_file())
        .unwrap();
    trusted.write_all(authority.pem().as_bytes()).unwrap();
    let setup = with_files(issue(&authority, Duration::from_secs(3600)));
    eventually("the authority is trusted", || {
        Output::of(&mut setup.command()).code == 0
    });
    authority
});

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, "authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn issue(authority: &CertifiedIssuer<'_, KeyPair>, life: Duration) -> (String, String) {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::OrganizationName, "system:masters");
    params.not_after = time::OffsetDateTime::now_utc() + life;
    let key = KeyPair::generate().unwrap();
    (params.signed_by(&key, authority).unwrap().pem(), key.serialize_pem())
}

/// An administrator's certificate and key.
pub fn client_certificate(life: Duration) -> (String, String) {
    issue(&AUTHORITY, life)
}

fn with_files((certificate, key): (String, String)) -> Setup {
    let setup = Setup::new(
        json!({}),
        json!({"client-certificate": "client.pem", "client-key": "client.pem"}),
    );
    setup.dir.write("client.pem", &(certificate + &key));
    setup
}

#[test]
fn certificate_files_are_read_again_after_a_refusal() {
    let t = PLANE.test();
    let life = Duration::from_secs(12);
    let first = client_certificate(life);
    let expired = std::time::Instant::now() + life + Duration::from_secs(1);
    let setup = with_files(first);
    let _operator = setup.run(&t);
    let (certificate, key) = client_certificate(Duration::from_secs(3600));
    setup.dir.write("client.pem", &(certificate + &key));
    t.eventually("the first certificate has run out", || {
        std::time::Instant::now() > expired
    });
    assert_serves(&t, "after");
}

#[test]
fn a_client_certificate_that_cannot_be_used_gets_its_cause() {
    let (certificate, _) = client_certificate(Duration::from_secs(3600));
    let other_key = KeyPair::generate().unwrap().serialize_pem();
    with_files((certificate, other_key.clone())).fails_with(&["key is not that of its certificate"]);

    // What `openssl x509 -req` before version 3.2 makes when it is given no extensions.
    let version_1 = include_str!("../fixtures/version-1.crt").to_owned();
    with_files((version_1, other_key)).fails_with(&["X.509 version 1"]);
}

#[test]
fn a_server_certificate_that_is_refused_gets_its_cause() {
    Setup::of_admin(json!({"tls-server-name": "other.example"}))
        .fails_with(&["other.example", "one of the certificate's names"]);

    let key = KeyPair::generate().unwrap();
    let certificate = authority_params().self_signed(&key).unwrap();
    let stranger = Setup::of_admin(json!({"certificate-authority": "ca.crt"}));
    stranger.dir.write("ca.crt", &certificate.pem());
    stranger.fails_with(&["not signed by the kubeconfig's `certificate-authority`"]);

    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.der().clone()],
            PrivateKeyDer::try_from(key.serialize_der()).unwrap(),
        )
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        ServerConnection::new(Arc::new(config))
            .unwrap()
            .complete_io(&mut stream)
            .ok();
    });
    let self_signed = Setup::of_admin(json!({"server": server, "certificate-authority": "ca.crt"}));
    self_signed.dir.write("ca.crt", &certificate.pem());
    self_signed.fails_with(&["marked as an authority"]);
}
