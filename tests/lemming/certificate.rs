//! What the generated Secret holds.

use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use x509_parser::prelude::{GeneralName, Pem, X509Certificate};

use super::*;

const DAY: i64 = 24 * 60 * 60;

/// The PEM blocks under a key of the Secret.
fn blocks(t: &Test, key: &str) -> Vec<Pem> {
    let text = BASE64_STANDARD
        .decode(t.get("Secret", "lemming-tls")["data"][key].as_str().unwrap())
        .unwrap();
    Pem::iter_from_buffer(&text).map(Result::unwrap).collect()
}

fn alternative_names<'a>(certificate: &'a X509Certificate) -> &'a [GeneralName<'a>] {
    &certificate
        .subject_alternative_name()
        .unwrap()
        .unwrap()
        .value
        .general_names
}

fn public_key<'a>(certificate: &'a X509Certificate) -> &'a [u8] {
    &certificate.public_key().subject_public_key.data
}

#[test]
fn case_03_the_secret_holds_a_leaf_its_authority_and_the_leafs_key() {
    let (t, _operator) = start_base();
    let (chain, keys) = (blocks(&t, "tls.crt"), blocks(&t, "tls.key"));
    assert_eq!(t.get("Secret", "lemming-tls")["data"].as_object().unwrap().len(), 2);
    assert_eq!((chain.len(), keys.len()), (2, 1));
    let (leaf, authority) = (chain[0].parse_x509().unwrap(), chain[1].parse_x509().unwrap());

    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key(&authority))
        .verify(leaf.tbs_certificate.as_ref(), &leaf.signature_value.data)
        .unwrap();
    assert_eq!(leaf.issuer(), authority.subject());
    assert_eq!((leaf.is_ca(), authority.is_ca()), (false, true));

    let created: i64 = leaf
        .subject()
        .to_string()
        .strip_prefix("CN=lemming@")
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(authority.subject().to_string(), format!("CN=lemming-ca@{created}"));
    assert_eq!(alternative_names(&leaf), [GeneralName::DNSName("lemming")]);
    assert!(leaf.extended_key_usage().unwrap().unwrap().value.server_auth);
    let (from, until) = (
        leaf.validity().not_before.timestamp(),
        leaf.validity().not_after.timestamp(),
    );
    assert_eq!((created - from, until - from), (60 * 60, 365 * DAY));
    assert!(leaf.validity().is_valid());

    assert_eq!(keys[0].label, "RSA PRIVATE KEY");
    assert_eq!(
        RsaKeyPair::from_der(&keys[0].contents).unwrap().public_key().as_ref(),
        public_key(&leaf)
    );
}

#[test]
fn case_04_an_address_is_certified_as_an_ip_and_the_key_size_is_ignored() {
    let (t, _operator) = start();
    create(
        &t,
        base_with("spec: {tls: {selfSigned: {commonName: 192.0.2.1, keySize: 4096}}}"),
    );
    let chain = blocks(&t, "tls.crt");
    let leaf = chain[0].parse_x509().unwrap();
    assert_eq!(alternative_names(&leaf), [GeneralName::IPAddress(&[192, 0, 2, 1])]);
    assert_eq!(leaf.public_key().parsed().unwrap().key_size(), 2048);
}
