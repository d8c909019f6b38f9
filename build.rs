//! Gathers the shipped bundles for `operule init --bundle`: each name in `rules/`, with its files in the other folders.
//!
//! `include_dir!` alone would miss a new file, and would take in all that shares those folders.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

const FOLDERS: [&str; 6] = ["rules", "templates", "crds", "examples", "install", "tests/rules"];
/// It also holds examples that belong to no bundle, whose edits should rebuild nothing.
const SHARED_FOLDER: &str = "examples";

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join("bundles");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    fs::create_dir_all(&out)?;
    watch(Path::new("src/cli/starter"));
    let rules = entries(Path::new("rules"))?;
    // Cargo runs a script again at every build while a path that it watches is missing.
    for folder in FOLDERS.map(Path::new).into_iter().filter(|folder| folder.is_dir()) {
        if folder != SHARED_FOLDER {
            watch(folder);
        }
        for path in entries(folder)? {
            if let Some(bundle) = path
                .file_stem()
                .filter(|name| rules.iter().any(|rule| rule.file_stem() == Some(name)))
            {
                watch(&path);
                copy(&path, &out.join(bundle))?;
            }
        }
    }
    Ok(())
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// Without dot files and editor backups.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_wanted = |name: &str| !name.starts_with(['.', '#']) && !name.ends_with('~');
    let listed = fs::read_dir(folder).map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))?;
    let mut paths = listed.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| is_wanted(&name.to_string_lossy())));
    Ok(paths)
}

fn copy(path: &Path, root: &Path) -> io::Result<()> {
    if path.is_dir() {
        return entries(path)?.iter().try_for_each(|entry| copy(entry, root));
    }
    fs::create_dir_all(root.join(path.parent().unwrap_or(path)))?;
    fs::copy(path, root.join(path)).map(drop)
}
