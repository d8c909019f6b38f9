//! The keys, certificates, tokens and kubeconfigs of one sandbox.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::{Value, json};

use super::Error;

// Files in the sandbox's directory, which only its owner can enter.
pub(super) const AUTHORITY: &str = "ca.crt";
pub(super) const SERVING_CERTIFICATE: &str = "serving.crt";
pub(super) const SERVING_KEY: &str = "serving.key";
pub(super) const ACCOUNT_SIGNING_KEY: &str = "service-accounts.key";
pub(super) const ACCOUNT_PUBLIC_KEY: &str = "service-accounts.pub";
pub(super) const TOKENS: &str = "tokens.csv";
pub(super) const CONTROLLER_KUBECONFIG: &str = "controller-manager.kubeconfig";

pub(super) const CONTROLLER_USER: &str = "system:kube-controller-manager";

pub(super) struct Credentials {
    directory: PathBuf,
    ca_pem: String,
    pub(super) ca_der: Vec<u8>,
    pub(super) ca_file: PathBuf,
    pub(super) admin_token: String,
    pub(super) controller_token: String,
}

impl Credentials {
    /// Makes new credentials, and writes those that the servers read into `directory`.
    pub(super) fn generate(directory: &Path) -> Result<Credentials, Error> {
        let mut authority = CertificateParams::default();
        authority
            .distinguished_name
            .push(DnType::CommonName, "operule-sandbox-ca");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut serving = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        serving.distinguished_name.push(DnType::CommonName, "operule-sandbox");
        serving.use_authority_key_identifier_extension = true;
        let serving_key = KeyPair::generate()?;
        let account_key = KeyPair::generate()?;

        let admin_token = random_token()?;
        let controller_token = random_token()?;
        let tokens = format!(
            "{admin_token},admin,admin,system:masters\n{controller_token},{CONTROLLER_USER},controllers,system:masters\n"
        );
        let ca_file = directory.join(AUTHORITY);
        for (path, content) in [
            (ca_file.clone(), authority.pem()),
            (
                directory.join(SERVING_CERTIFICATE),
                serving.signed_by(&serving_key, &authority)?.pem(),
            ),
            (directory.join(SERVING_KEY), serving_key.serialize_pem()),
            (directory.join(ACCOUNT_SIGNING_KEY), account_key.serialize_pem()),
            (directory.join(ACCOUNT_PUBLIC_KEY), account_key.public_key_pem()),
            (directory.join(TOKENS), tokens),
        ] {
            fs::write(&path, content).map_err(Error::io("write", &path))?;
        }
        Ok(Credentials {
            directory: directory.into(),
            ca_pem: authority.pem(),
            ca_der: authority.der().to_vec(),
            ca_file,
            admin_token,
            controller_token,
        })
    }

    pub(super) fn admin_kubeconfig(&self, url: &str) -> Result<PathBuf, Error> {
        self.write_kubeconfig("kubeconfig", url, json!({"token": self.admin_token}), "default")
    }

    pub(super) fn controller_kubeconfig(&self, url: &str) -> Result<PathBuf, Error> {
        self.write_kubeconfig(
            CONTROLLER_KUBECONFIG,
            url,
            json!({"token": self.controller_token}),
            "default",
        )
    }

    pub(super) fn impersonating_kubeconfig(
        &self,
        url: &str,
        user: &str,
        groups: &[&str],
        namespace: &str,
    ) -> Result<PathBuf, Error> {
        if user.is_empty() {
            // Clients would read it as no impersonation, and act as admin.
            return Err(Error::Credentials("the user to impersonate has an empty name".into()));
        }
        let name = format!("{:016x}.kubeconfig", fastrand::u64(..));
        self.write_kubeconfig(
            &name,
            url,
            json!({"token": self.admin_token, "as": user, "as-groups": groups}),
            namespace,
        )
    }

    fn write_kubeconfig(&self, name: &str, url: &str, user: Value, namespace: &str) -> Result<PathBuf, Error> {
        const NAME: &str = "operule-sandbox";
        let authority = BASE64_STANDARD.encode(&self.ca_pem);
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": NAME, "cluster": {"server": url, "certificate-authority-data": authority}}],
            "users": [{"name": NAME, "user": user}],
            "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME, "namespace": namespace}}],
            "current-context": NAME,
        });
        let path = self.directory.join(name);
        // A temporary file has mode 0600 from the start.
        let mut file = tempfile::NamedTempFile::new_in(&self.directory).map_err(Error::io("create", &path))?;
        file.write_all(format!("{kubeconfig:#}\n").as_bytes())
            .map_err(Error::io("write", &path))?;
        file.persist(&path)
            .map_err(|failure| Error::io("create", &path)(failure.error))?;
        Ok(path)
    }
}

fn random_token() -> Result<String, Error> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::Credentials("the system gave no random bytes".into()))?;
    Ok(hex::encode(bytes))
}
