//! What can go wrong with a sandbox.

use std::{io, path::Path};

/// Why a sandbox could not be installed, started or read. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or a process could not be handled.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being done, as a verb phrase.
        action: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The version to install is malformed.
    #[error("OPERULE_KUBERNETES_VERSION is {0:?}; set it to a full version such as 1.34.3")]
    Version(String),
    /// The servers are absent, and each way to install them failed for the reason given.
    #[error(
        "the sandbox needs etcd, kube-apiserver and kube-controller-manager, and could not install them:\n- {}\n\
         Put the three on PATH or in a directory named by KUBEBUILDER_ASSETS. \
         conda-forge has them in its packages etcd and kubernetes-server.",
        .0.join("\n- ")
    )]
    NotInstalled(Vec<String>),
    /// A file could not be fetched, or was not the published one.
    #[error("cannot download {url}: {cause}")]
    Download {
        /// The file's address.
        url: String,
        /// What went wrong.
        cause: String,
    },
    /// A program ended or hung before it had done its job.
    #[error("{program} {outcome}; its log ends with:\n{log}")]
    Program {
        /// The program's name.
        program: String,
        /// What became of it, as a verb phrase.
        outcome: String,
        /// The last lines that it wrote.
        log: String,
    },
    /// Keys, certificates or tokens could not be made.
    #[error("cannot make the sandbox's credentials: {0}")]
    Credentials(String),
    /// A client could not be set up.
    #[error("cannot make a client for the sandbox: {0}")]
    Client(Box<dyn std::error::Error + Send + Sync>),
    /// Requests were asked of a sandbox that does not record them.
    #[error("this sandbox keeps no audit log; start it with the `audit` option")]
    AuditOff,
}

impl Error {
    /// For `map_err`: says that `verb` failed on `path`.
    pub(super) fn io(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::Io {
            action: format!("{verb} {}", path.display()),
            cause,
        }
    }

    /// Quotes the end of a program's output.
    pub(super) fn program(program: &str, outcome: String, output: &[u8]) -> Error {
        const QUOTED_LINES: usize = 15;
        let output = String::from_utf8_lossy(output);
        let lines: Vec<_> = output.trim_end().lines().collect();
        let log = lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n");
        Error::Program {
            program: program.to_owned(),
            outcome,
            log,
        }
    }
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Error {
        Error::Credentials(error.to_string())
    }
}
