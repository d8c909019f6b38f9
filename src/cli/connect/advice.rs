//! What to do about a cluster that cannot be reached.

use http::Uri;

use crate::cluster::ApiError;

const EXPIRED: &str = "renew the server's certificate, or correct this machine's clock";

/// rustls names each fault by a word of its own. It is stricter than Go, so kubectl accepts some of these.
const TLS_FAULTS: &[(&str, &str)] = &[
    (
        "CaUsedAsEndEntity",
        "the server's certificate is marked as an authority, which kubectl accepts and Operule cannot; \
         issue the server one with CA:FALSE",
    ),
    (
        "UnsupportedCertVersion",
        "a certificate is X.509 version 1, which kubectl accepts and Operule cannot; issue it again with an \
         extension, such as extendedKeyUsage, to make it version 3",
    ),
    (
        "UnsupportedSignatureAlgorithm",
        "a certificate is signed with an algorithm or a key that Operule cannot verify; use SHA-256 or stronger, and \
         RSA of at least 2048 bits, ECDSA or Ed25519",
    ),
    (
        "BadSignature",
        "the server or its authority has an RSA key of under 2048 bits, which kubectl accepts and Operule cannot, or \
         the kubeconfig's `certificate-authority` is another of the same name",
    ),
    (
        "UnknownIssuer",
        "the server's certificate is not signed by the kubeconfig's `certificate-authority`, or by one that this \
         system trusts if it names none",
    ),
    (
        "not valid for name",
        "use one of the certificate's names in `server`, or give it as `tls-server-name`",
    ),
    ("peer certificate: expired", EXPIRED),
    ("certificate expired", EXPIRED),
    ("KeyMismatch", "the client's key is not that of its certificate"),
    (
        "failed to parse private key",
        "the client's key must be unencrypted, and be RSA of at least 2048 bits, ECDSA or Ed25519",
    ),
];

pub fn on(error: &ApiError, proxy: Option<&Uri>) -> &'static str {
    if error.code == 401 {
        return "the API server does not accept these credentials; log in again, or check --context";
    }
    let message = error.message.to_lowercase();
    let is_about = |word: &str| error.code == 0 && message.contains(&word.to_lowercase());
    if let Some((_, advice)) = TLS_FAULTS.iter().find(|(word, _)| is_about(word)) {
        return advice;
    }
    let has_password = proxy
        .and_then(Uri::authority)
        .is_some_and(|authority| authority.as_str().contains('@'));
    if has_password && error.message.contains("SOCKS") {
        return "Operule cannot log in to a SOCKS proxy; use one that needs no password, or an HTTP proxy";
    }
    "check --kubeconfig and --context"
}
