//! The files that `schemas pull` writes. The first line of each has a checksum of the rest, so a file that someone wrote or
//! edited is told apart, and is never replaced.

use std::{fs, io, path::Path};

use serde_json::Value as Json;

use crate::{
    diagnostic::Diagnostic,
    directory::{files, schemas::FOLDER},
    object::{crd::Crd, json},
    yaml,
};

pub enum Pulled {
    Written,
    Unchanged,
}

fn heading(body: &str) -> String {
    let checksum = json::sha256(body.as_bytes());
    format!(
        "# From `operule schemas pull`, which replaces this file unless it is edited. Checksum {}",
        &checksum[..16]
    )
}

pub fn is_as_pulled(text: &str) -> bool {
    text.split_once('\n')
        .is_some_and(|(first, body)| first == heading(body))
}

/// The name comes from the cluster, so it is kept from leaving the folder.
pub fn name_for(crd: &Json) -> String {
    let name = Crd::new(crd).name();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    format!("{FOLDER}/{name}.yaml")
}

/// `name` is a path within the rules directory.
pub fn write(root: &Path, name: &str, crd: &Json) -> Result<Pulled, Diagnostic> {
    let body = yaml::to_string(crd);
    let text = format!("{}\n{body}", heading(&body));
    let path = root.join(name);
    if path.symlink_metadata().is_ok() {
        match files::read(&path, name) {
            Ok(present) if present.text == text => return Ok(Pulled::Unchanged),
            Ok(present) if is_as_pulled(&present.text) && !path.is_symlink() => {}
            _ => {
                let error = Diagnostic::new(format!("{name} is not as `schemas pull` wrote it, so it is left alone"));
                return Err(error.help("rename or remove it, and pull again"));
            }
        }
    }
    replace(&path, &text).map_err(|error| Diagnostic::new(format!("cannot write {name}: {error}")))?;
    Ok(Pulled::Written)
}

/// In one step, so that a pull that is stopped leaves no half of a file.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let draft = scratch.path().join("draft");
    fs::write(&draft, text)?;
    fs::rename(draft, path)
}
