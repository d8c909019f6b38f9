//! Reads the API server's audit log, to tell who asked for what.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use serde_json::{Value, json};

use super::{Error, credentials::CONTROLLER_USER};

/// One request to the API server. Parts that it does not have are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// The verb as RBAC names it: `get`, `list`, `watch`, `create`, `patch` and so on.
    pub verb: String,
    /// The plural resource name; empty for discovery and other paths without a resource.
    pub resource: String,
    /// The subresource, such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The HTTP status of the response.
    pub code: u16,
    /// Whether it was a dry run.
    pub dry_run: bool,
}

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver", CONTROLLER_USER]},
            // A deletion asks for a dry run in its body, which holds only options.
            {"level": "Request", "verbs": ["delete", "deletecollection"]},
            {"level": "Metadata"},
        ],
    })
}

pub(super) struct AuditLog {
    path: PathBuf,
    bytes_read: u64,
    /// Watches are logged when they start and again when they end. These are counted and still open.
    open: HashSet<String>,
    by_user: HashMap<String, Vec<Request>>,
}

impl AuditLog {
    pub(super) fn new(path: PathBuf) -> AuditLog {
        AuditLog {
            path,
            bytes_read: 0,
            open: HashSet::new(),
            by_user: HashMap::new(),
        }
    }

    pub(super) fn requests_by(&mut self, user: &str) -> Result<Vec<Request>, Error> {
        self.read_new_lines().map_err(Error::io("read", &self.path))?;
        Ok(self.by_user.get(user).cloned().unwrap_or_default())
    }

    fn read_new_lines(&mut self) -> io::Result<()> {
        let mut reader = BufReader::new(File::open(&self.path)?);
        reader.seek(SeekFrom::Start(self.bytes_read))?;
        let mut line = Vec::new();
        // A line without its end is still being written.
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            self.bytes_read += line.len() as u64;
            self.record(&serde_json::from_slice(&line)?);
            line.clear();
        }
        Ok(())
    }

    fn record(&mut self, event: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let id = text(&event["auditID"]);
        if event["stage"] == "ResponseStarted" {
            self.open.insert(id);
        } else if self.open.remove(&id) {
            return;
        }
        let user = event.get("impersonatedUser").unwrap_or(&event["user"]);
        let object = &event["objectRef"];
        let uri = text(&event["requestURI"]);
        let query = uri.split_once('?').map_or("", |(_, query)| query);
        let dry_run = query.split('&').any(|pair| pair == "dryRun=All") || event["requestObject"]["dryRun"][0] == "All";
        self.by_user.entry(text(&user["username"])).or_default().push(Request {
            verb: text(&event["verb"]),
            resource: text(&object["resource"]),
            subresource: text(&object["subresource"]),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            uri,
            code: event["responseStatus"]["code"]
                .as_u64()
                .and_then(|code| code.try_into().ok())
                .unwrap_or_default(),
            dry_run,
        });
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_request_counts_once_wherever_the_reads_cut_the_log() {
        let events = [
            ("1", "ResponseStarted", "watch"),
            ("2", "ResponseComplete", "get"),
            ("1", "ResponseComplete", "watch"),
        ];
        let lines = events.map(|(id, stage, verb)| {
            json!({"auditID": id, "stage": stage, "verb": verb, "user": {"username": "zoë"}}).to_string() + "\n"
        });
        for size in 1..100 {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            let mut log = AuditLog::new(file.path().into());
            for piece in lines.concat().as_bytes().chunks(size) {
                file.write_all(piece).unwrap();
                assert_eq!(log.requests_by("another").unwrap(), []);
            }
            let verbs: Vec<_> = log
                .requests_by("zoë")
                .unwrap()
                .into_iter()
                .map(|request| request.verb)
                .collect();
            assert_eq!(verbs, ["watch", "get"], "pieces of {size} bytes");
        }
    }
}
