//! Finds the programs that a sandbox runs.

use std::path::{Path, PathBuf};

pub(super) const ETCD: &str = "etcd";
pub(super) const API_SERVER: &str = "kube-apiserver";
pub(super) const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub(super) const KUBECTL: &str = "kubectl";

/// Absolute paths of the programs.
#[derive(Debug, PartialEq)]
pub(super) struct Binaries {
    pub(super) etcd: PathBuf,
    pub(super) api_server: PathBuf,
    pub(super) controller_manager: PathBuf,
    pub(super) kubectl: Option<PathBuf>,
}

impl Binaries {
    /// Takes each program from the first directory that has it, provided that all three servers are there.
    pub(super) fn find(directories: &[PathBuf]) -> Option<Binaries> {
        let find = |name: &str| directories.iter().find_map(|directory| executable(directory, name));
        Some(Binaries {
            etcd: find(ETCD)?,
            api_server: find(API_SERVER)?,
            controller_manager: find(CONTROLLER_MANAGER)?,
            kubectl: find(KUBECTL),
        })
    }
}

fn executable(directory: &Path, name: &str) -> Option<PathBuf> {
    // An empty directory name has no absolute form, so an empty variable does not mean the working directory.
    which::which(std::path::absolute(directory).ok()?.join(name)).ok()
}

#[cfg(test)]
mod tests {
    use std::{
        fs::{self, Permissions},
        os::unix::fs::PermissionsExt,
    };

    use super::*;

    #[test]
    fn each_program_comes_from_the_first_directory_where_it_is_executable() {
        let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let directories = [first.path().to_owned(), second.path().to_owned()];
        let add = |directory: usize, name: &str, mode| {
            let path = directories[directory].join(name);
            fs::write(&path, "").unwrap();
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            path
        };
        add(0, API_SERVER, 0o644);
        add(1, ETCD, 0o755);
        let (etcd, api_server) = (add(0, ETCD, 0o755), add(1, API_SERVER, 0o755));
        assert_eq!(Binaries::find(&directories), None);
        let controller_manager = add(1, CONTROLLER_MANAGER, 0o755);
        assert_eq!(
            Binaries::find(&directories),
            Some(Binaries {
                etcd,
                api_server,
                controller_manager,
                kubectl: None
            })
        );
    }
}
