//! Servers and a directory that cannot outlive this process.
//!
//! Each is guarded by a small shell that reads a pipe. The kernel closes our end however we die, so no destructor
//! or signal handler has to run. The shells have process groups of their own, out of reach of the terminal's Ctrl-C.

use std::{
    fs::{self, File, Permissions},
    io::{self, PipeWriter},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use super::Error;

const SHELL: &str = "/bin/sh";

/// Removes the directory `$1` when standard input ends.
const GUARD_DIRECTORY: &str = r#"trap '' HUP INT TERM; read -r _; command -p rm -rf -- "$1""#;

/// Runs `$@`, kills it when standard input ends, and exits with its status.
/// SIGKILL loses nothing, since the data is thrown away, and spares the API server's minute of draining watches.
const GUARD_SERVER: &str = r#"exec 3<&0
"$@" </dev/null >&2 3<&- &
server=$!
{ read -r _ <&3; kill -KILL "$server"; } &
reader=$!
wait "$server"
status=$?
kill -KILL "$reader" 2>/dev/null
wait "$reader" 2>/dev/null
exit "$status""#;

/// A shell that cleans up when its standard input ends. Dropping it waits for that.
struct Guard(Child);

impl Guard {
    fn command(script: &str) -> Command {
        let mut command = Command::new(SHELL);
        command.args(["-c", script, "operule-sandbox"]).process_group(0);
        command
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // `wait` first closes the child's standard input, if we hold it.
        if let Err(error) = self.0.wait() {
            tracing::warn!(%error, "cannot wait for the sandbox to clean up");
        }
    }
}

/// A private temporary directory. Drop its servers first: dropping it waits until they have ended.
pub(super) struct Directory {
    path: PathBuf,
    /// Every server's guard holds a copy, so nothing can still be writing when the directory is removed.
    in_use: PipeWriter,
    _guard: Guard,
}

impl Directory {
    pub(super) fn create() -> Result<Directory, Error> {
        let directory = tempfile::Builder::new()
            .prefix("operule-sandbox-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(Error::io("create a directory in", &std::env::temp_dir()))?;
        let (released, in_use) = io::pipe().map_err(Error::io("open a pipe to", Path::new(SHELL)))?;
        let guard = Guard::command(GUARD_DIRECTORY)
            .arg(directory.path())
            .stdin(released)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(Error::io("run", Path::new(SHELL)))?;
        Ok(Directory {
            path: directory.keep(),
            in_use,
            _guard: Guard(guard),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `program` in this directory, with its output in `NAME.log`. The arguments tell it to listen on `port`.
    pub(super) fn spawn(
        &self,
        name: &'static str,
        program: &Path,
        args: &[String],
        port: u16,
    ) -> Result<Server, Error> {
        let log = self.path.join(format!("{name}.log"));
        let mut command = Guard::command(GUARD_SERVER);
        command
            .arg(program)
            .args(args)
            .current_dir(&self.path)
            .stdin(Stdio::piped())
            .stdout(self.in_use.try_clone().map_err(Error::io("open a pipe to", program))?)
            .stderr(File::create(&log).map_err(Error::io("create", &log))?);
        // etcd takes these as flags, and refuses to start if one repeats a flag of ours.
        for (key, _) in std::env::vars_os().filter(|(key, _)| key.as_encoded_bytes().starts_with(b"ETCD_")) {
            command.env_remove(key);
        }
        if cfg!(target_arch = "aarch64") {
            // Without it, etcd 3.4 does not start on Arm.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let guard = Guard(command.spawn().map_err(Error::io("run", program))?);
        Ok(Server { name, port, log, guard })
    }
}

/// A running server. Dropping it kills the server and waits until it is gone.
pub(super) struct Server {
    name: &'static str,
    port: u16,
    log: PathBuf,
    guard: Guard,
}

impl Server {
    pub(super) fn port(&self) -> u16 {
        self.port
    }

    pub(super) fn exit_status(&mut self) -> Result<Option<ExitStatus>, Error> {
        self.guard.0.try_wait().map_err(|cause| Error::Io {
            action: format!("check on {}", self.name),
            cause,
        })
    }

    /// An error that says what became of the server and quotes its log.
    pub(super) fn failure(&self, outcome: String) -> Error {
        match fs::read(&self.log) {
            Ok(log) => Error::program(self.name, outcome, &log),
            Err(error) => Error::io("read", &self.log)(error),
        }
    }
}
