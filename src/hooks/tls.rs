//! `self-signed-tls`: a server certificate signed by a one-off CA, as client-go's `GenerateSelfSignedCertKey` makes it.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_RSA_SHA256, RsaKeySize, SanType, SerialNumber,
};
use serde::Deserialize;
use serde_json::Value as Json;
use time::OffsetDateTime;
use x509_parser::{
    asn1_rs::{Any, FromDer},
    pem::parse_x509_pem,
};

use super::{Generated, Generator, random_bytes, read_arguments};
use crate::object::duration;

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
/// Allows for clocks that differ.
const BACKDATING: Duration = Duration::from_secs(3600);
/// A certificate that was due for renewal sooner would be made again at every pass.
const SHORTEST_USE: Duration = Duration::from_secs(2);

pub struct SelfSignedTls;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    common_name: String,
    #[serde(default)]
    dns_names: Vec<String>,
    valid_for: Option<String>,
    renew_before: Option<String>,
}

struct Times {
    backdating: Duration,
    /// From the backdated start.
    valid_for: Duration,
    renew_before: Option<Duration>,
}

impl Arguments {
    fn times(&self) -> Result<Times, String> {
        let valid_for = duration::parse(self.valid_for.as_deref().unwrap_or("365d"))?;
        let renew_before = self.renew_before.as_deref().map(duration::parse).transpose()?;
        let backdating = BACKDATING.min(valid_for / 10);
        if backdating + SHORTEST_USE + renew_before.unwrap_or_default() > valid_for {
            return Err("`validFor` is too short, or `renewBefore` is more than nine tenths of it".to_owned());
        }
        Ok(Times {
            backdating,
            valid_for,
            renew_before,
        })
    }

    /// What the leaf and its CA have in common. `suffix` tells their names apart.
    fn certificate_params(&self, suffix: &str, now: OffsetDateTime) -> Result<CertificateParams, String> {
        let times = self.times()?;
        let name = format!("{}{suffix}@{}", self.common_name, now.unix_timestamp());
        let positive_serial = (u64::from_be_bytes(random_bytes()?) >> 1).max(1);
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = now - times.backdating;
        params.not_after = params.not_before + times.valid_for;
        params.serial_number = Some(SerialNumber::from(positive_serial));
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        Ok(params)
    }
}

impl Generator for SelfSignedTls {
    fn arguments(&self) -> &[&str] {
        &["commonName", "dnsNames", "validFor", "renewBefore"]
    }

    fn keys(&self, arguments: &Json) -> Result<Vec<String>, String> {
        read_arguments::<Arguments>(arguments)?.times()?;
        Ok(vec![CERTIFICATE.to_owned(), KEY.to_owned()])
    }

    fn generate(&self, arguments: &Json, now: SystemTime) -> Result<Generated, String> {
        let arguments: Arguments = read_arguments(arguments)?;
        let now = OffsetDateTime::from(now);
        let ca = arguments.certificate_params("-ca", now)?;
        let mut leaf = arguments.certificate_params("", now)?;
        for host in std::iter::once(&arguments.common_name).chain(&arguments.dns_names) {
            leaf.subject_alt_names.push(alternative_name(host)?);
        }
        let (chain, key) = sign(leaf, ca).map_err(|error| format!("cannot make the certificate: {error}"))?;
        let key = pkcs1(&key).ok_or("cannot encode the key")?;
        Ok([(CERTIFICATE.to_owned(), chain), (KEY.to_owned(), key)].into())
    }

    fn renew_at(&self, arguments: &Json, current: &Generated) -> Option<SystemTime> {
        let arguments: Arguments = read_arguments(arguments).ok()?;
        let renew_before = arguments.times().ok()?.renew_before?;
        let (_, pem) = parse_x509_pem(current.get(CERTIFICATE)?.as_bytes()).ok()?;
        let expiry = pem.parse_x509().ok()?.validity().not_after.to_datetime();
        SystemTime::from(expiry).checked_sub(renew_before)
    }
}

/// The PEM of the leaf followed by that of its CA, and the leaf's key.
fn sign(mut leaf: CertificateParams, mut ca: CertificateParams) -> Result<(String, KeyPair), rcgen::Error> {
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages.push(KeyUsagePurpose::KeyCertSign);
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    // "CA: false" by hand, because rcgen would add a subject key id with it.
    let mut not_a_ca = CustomExtension::from_oid_content(&[2, 5, 29, 19], vec![0x30, 0]);
    not_a_ca.set_criticality(true);
    leaf.custom_extensions.push(not_a_ca);
    let new_key = || KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048);
    let leaf_key = new_key()?;
    let ca_key = new_key()?;
    let ca_pem = ca.self_signed(&ca_key)?.pem();
    let leaf_pem = leaf.signed_by(&leaf_key, &Issuer::new(ca, ca_key))?.pem();
    Ok((leaf_pem + &ca_pem, leaf_key))
}

fn alternative_name(host: &str) -> Result<SanType, String> {
    if let Some(address) = ipv4(host).map(IpAddr::from).or_else(|| host.parse().ok()) {
        return Ok(SanType::IpAddress(address));
    }
    host.try_into()
        .map(SanType::DnsName)
        .map_err(|_| format!("the host name {host:?} is not ASCII"))
}

/// Kubernetes reads leading zeros as decimal, which Rust refuses.
fn ipv4(host: &str) -> Option<Ipv4Addr> {
    if host.contains('+') {
        return None;
    }
    let octets: Vec<u8> = host.split('.').map(|octet| octet.parse().ok()).collect::<Option<_>>()?;
    let octets: [u8; 4] = octets.try_into().ok()?;
    Some(octets.into())
}

/// The key as `RSA PRIVATE KEY`, which is the third field of its PKCS#8 form.
fn pkcs1(key: &KeyPair) -> Option<String> {
    let (_, info) = Any::from_der(key.serialized_der()).ok()?;
    let (rest, _version) = Any::from_der(info.data).ok()?;
    let (rest, _algorithm) = Any::from_der(rest).ok()?;
    let (_, inner) = Any::from_der(rest).ok()?;
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    Some(pem::encode_config(
        &pem::Pem::new("RSA PRIVATE KEY", inner.data),
        config,
    ))
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{KeyPair as _, RsaKeyPair};
    use serde_json::json;

    use super::*;

    #[test]
    fn the_key_matches_the_leaf_and_renewal_is_due_before_it_expires() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_900_000_000);
        let arguments = json!({"commonName": "a", "validFor": "10d", "renewBefore": "1d"});
        let made = SelfSignedTls.generate(&arguments, now).unwrap();
        let key = RsaKeyPair::from_der(pem::parse(&made[KEY]).unwrap().contents()).unwrap();
        let (_, leaf) = parse_x509_pem(made[CERTIFICATE].as_bytes()).unwrap();
        assert_eq!(
            leaf.parse_x509().unwrap().public_key().subject_public_key.as_ref(),
            key.public_key().as_ref()
        );
        assert_eq!(
            SelfSignedTls.renew_at(&arguments, &made),
            Some(now + Duration::from_secs(9 * 86_400 - 3600))
        );
        assert_eq!(SelfSignedTls.renew_at(&json!({"commonName": "a"}), &made), None);
    }

    #[test]
    fn a_certificate_that_would_be_due_at_once_is_refused() {
        assert!(
            SelfSignedTls
                .keys(&json!({"commonName": "a", "validFor": "1h", "renewBefore": "1h"}))
                .is_err()
        );
    }

    #[test]
    fn addresses_are_told_from_names() {
        assert_eq!(
            alternative_name("192.000.2.01"),
            Ok(SanType::IpAddress([192, 0, 2, 1].into()))
        );
        assert!(matches!(alternative_name("::1"), Ok(SanType::IpAddress(_))));
        assert!(matches!(alternative_name("1.2.3.999"), Ok(SanType::DnsName(_))));
    }
}
