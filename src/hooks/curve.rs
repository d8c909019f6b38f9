//! `curve-cert`: a ZeroMQ CURVE key pair, as a certificate file in ZPL.

use std::time::SystemTime;

use aws_lc_rs::agreement::{PrivateKey, X25519};
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Generated, Generator, random_bytes, read_arguments};

pub struct CurveCert;

#[derive(Deserialize)]
#[serde(default)]
struct Arguments {
    key: String,
    hostname: String,
}

impl Default for Arguments {
    fn default() -> Self {
        Self {
            key: "curve.cert".to_owned(),
            hostname: String::new(),
        }
    }
}

impl Generator for CurveCert {
    fn arguments(&self) -> &[&str] {
        &["key", "hostname"]
    }

    fn keys(&self, arguments: &Json) -> Result<Vec<String>, String> {
        Ok(vec![read_arguments::<Arguments>(arguments)?.key])
    }

    fn generate(&self, arguments: &Json, _: SystemTime) -> Result<Generated, String> {
        let Arguments { key, hostname } = read_arguments(arguments)?;
        let file = certificate(&hostname, &random_bytes()?)?;
        Ok([(key, file)].into())
    }
}

fn certificate(hostname: &str, secret: &[u8; 32]) -> Result<String, String> {
    if hostname.contains(|c: char| c == '"' || c.is_control()) {
        return Err("`hostname` cannot hold quotes or control characters, for which ZPL has no escape".to_owned());
    }
    let private = PrivateKey::from_private_key(&X25519, secret).ok();
    let public = private
        .and_then(|key| key.compute_public_key().ok())
        .ok_or("cannot derive the public key")?;
    let public = z85::encode(public.as_ref());
    let secret = z85::encode(secret);
    Ok(format!(
        "metadata\n    name = \"flux-cert-generator\"\n    keygen.hostname = \"{hostname}\"\n\
         curve\n    public-key = \"{public}\"\n    secret-key = \"{secret}\"\n"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_public_key_is_that_of_rfc_7748() {
        let secret = hex::decode("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a").unwrap();
        let public = hex::decode("8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a").unwrap();
        let file = certificate("a-0", &secret.try_into().unwrap()).unwrap();
        assert!(file.contains(&format!("\ncurve\n    public-key = \"{}\"\n", z85::encode(public))));
        assert_eq!(
            z85::encode([0x86, 0x4f, 0xd2, 0x6f, 0xb5, 0x59, 0xf7, 0x5b]),
            "HelloWorld"
        );
    }

    #[test]
    fn a_hostname_cannot_add_lines() {
        assert!(certificate("a\"\ncurve", &[1; 32]).is_err());
    }
}
