//! Reads a chart from disk.

use std::{
    fs::File,
    io::{self, ErrorKind},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use walkdir::WalkDir;

use super::{
    Packed,
    archive::{self, Allowance, Fault, Files},
};

/// `path` is a chart's folder or its archive. An error means that nothing is known of the chart.
pub fn read(path: &Path) -> io::Result<Packed> {
    let packed = if path.metadata()?.is_dir() {
        let archive = files(path).and_then(|files| Ok(archive::pack(&files)?));
        archive.map(|archive| Packed::Folder(BASE64_STANDARD.encode(archive)))
    } else {
        let archive = Allowance::default().read(File::open(path)?);
        archive.map(|archive| Packed::Archive(BASE64_STANDARD.encode(archive)))
    };
    match packed {
        Ok(packed) => Ok(packed),
        Err(Fault::Damaged(unreadable)) => Err(unreadable),
        Err(fault) => Ok(Packed::Refused(fault.to_string())),
    }
}

pub fn files(folder: &Path) -> Result<Files, Fault> {
    let root = folder.canonicalize()?;
    let name_of = |path: &Path| path.strip_prefix(&root).unwrap_or(path).to_string_lossy().into_owned();
    let mut allowance = Allowance::default();
    let mut files = Files::new();
    let walk = WalkDir::new(&root).min_depth(1).follow_links(true).into_iter();
    for entry in walk.filter_entry(|entry| !is_litter(entry.path())) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(&root);
                let leads_nowhere = error.io_error().is_none_or(|cause| cause.kind() == ErrorKind::NotFound);
                if is_litter(path) {
                    continue;
                }
                if leads_nowhere && path.is_symlink() {
                    return Err(Fault::LinksOut(name_of(path)));
                }
                return Err(Fault::Damaged(error.into()));
            }
        };
        let name = name_of(entry.path());
        allowance.count_file()?;
        if entry.path_is_symlink() && !entry.path().canonicalize()?.starts_with(&root) {
            return Err(Fault::LinksOut(name));
        }
        if entry.file_type().is_file() {
            files.insert(name, allowance.read(File::open(entry.path())?)?);
        } else if !entry.file_type().is_dir() {
            return Err(Fault::NotAFile(name));
        }
    }
    Ok(files)
}

/// What editors, git and the kubelet leave in a folder. To count it would start a rollout whenever a file is opened.
fn is_litter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_swap_file = name.starts_with('.') && name.rsplit('.').next().is_some_and(|end| end.starts_with("sw"));
    let is_own_folder = name == ".git" || name.starts_with("..");
    is_swap_file || is_own_folder || name == ".DS_Store" || name.starts_with(".#") || name.ends_with(['~', '#'])
}
