//! Reads the files of a rules directory.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
    sync::Arc,
};

use walkdir::WalkDir;

use super::packed;
use crate::{
    diagnostic::{Diagnostic, Source},
    yaml,
};

pub(super) type Contents = Result<Arc<Source>, Diagnostic>;

/// `rules/`, `templates/`, `crds/` and `charts/` at one moment, by path within the directory.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot(pub(super) BTreeMap<String, Contents>);

pub const CHARTS: &str = "charts";
pub const FOLDERS: [&str; 3] = ["rules", "templates", "crds"];

pub fn is_data(file: &str) -> bool {
    [".yaml", ".yml", ".json"]
        .iter()
        .any(|ending| file.to_ascii_lowercase().ends_with(ending))
}

/// Whether it is in `templates/` and is no template, so that only `file` can use it.
pub fn is_plain_file(file: &str) -> bool {
    file.starts_with("templates/") && !file.ends_with(".j2")
}

impl Snapshot {
    /// Reads a directory, or the ConfigMaps that it was packed into.
    pub fn read(root: &Path) -> Result<Self, Diagnostic> {
        let is_wanted = |file: &str| file.starts_with("templates/") || is_data(file);
        let rules = root.join("rules");
        match rules.metadata() {
            Ok(metadata) if metadata.is_dir() => {
                let files = FOLDERS
                    .iter()
                    .flat_map(|folder| read_folder(root, Path::new(folder), is_wanted));
                let mut files = files.collect();
                refuse_outside_links(root, &mut files);
                return Ok(Self(files));
            }
            Err(cause)
                if rules.is_symlink() || !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Err(unreadable(&rules.display().to_string(), &cause));
            }
            _ => {}
        }
        if !packed::is_packed(root) {
            let error = Diagnostic::new(format!("there is no rules/ folder in {}", root.display()));
            return Err(error.help("name the directory with --dir, or start one with `operule init`"));
        }
        let mut files = BTreeMap::new();
        for (file, bytes) in packed::unpack(root)? {
            if Path::new(&file).starts_with(CHARTS) {
                files.insert(file.clone(), Ok(Source::new(file, String::from_utf8_lossy(&bytes))));
            } else if is_wanted(&file) {
                files.insert(file.clone(), read_from(Ok(&*bytes), &file));
            }
        }
        Ok(Self(files))
    }

    pub fn of(files: impl IntoIterator<Item = Arc<Source>>) -> Self {
        Self(files.into_iter().map(|file| (file.name.clone(), Ok(file))).collect())
    }

    /// Every file that could be read.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.0.values().flatten()
    }

    pub fn folder<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a String, &'a Contents)> {
        self.0
            .iter()
            .filter(move |(file, _)| file.split('/').next() == Some(name))
    }

    /// Looks only among the files that were read, so no name can leave `templates/`.
    pub fn template(&self, name: &str) -> Contents {
        let path = format!("templates/{name}");
        if let Some(contents) = self.0.get(&path) {
            return contents.clone();
        }
        let mut known = Vec::new();
        for (file, contents) in self.folder("templates") {
            let is_unreadable_folder = contents.is_err() && Path::new(&path).starts_with(file);
            if is_unreadable_folder {
                return contents.clone();
            }
            known.extend(file.strip_prefix("templates/"));
        }
        let error = Diagnostic::new(if name.ends_with(".j2") {
            format!("there is no template `{name}` among the *.j2 files of templates/")
        } else {
            format!("there is no file `{name}` in templates/")
        });
        let same_file = known
            .iter()
            .find(|known| known.rsplit('/').next() == name.rsplit('/').next());
        Err(error.suggest(same_file.unwrap_or(&name), &known))
    }
}

/// `file` could otherwise copy whatever a link leads to into a child. A template may be a link to anywhere.
fn refuse_outside_links(root: &Path, files: &mut BTreeMap<String, Contents>) {
    let folder = root.join("templates").canonicalize().unwrap_or_default();
    for (name, contents) in files {
        let is_inside = || {
            root.join(name)
                .canonicalize()
                .is_ok_and(|path| path.starts_with(&folder))
        };
        if is_plain_file(name) && contents.is_ok() && !is_inside() {
            let error = Diagnostic::new(format!("{name} is a link that leads out of templates/"));
            *contents = Err(error.help("copy the file into templates/"));
        }
    }
}

/// The wanted files at any depth of `root/folder`, but for dot files and editor backups. A missing folder is empty. One
/// that cannot be read is an error under its own name.
pub fn read_folder(root: &Path, folder: &Path, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<String, Contents> {
    let top = root.join(folder);
    let name_of = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
    let walk = WalkDir::new(&top).follow_links(true).into_iter();
    let mut files = BTreeMap::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        match entry {
            Ok(entry) => {
                let name = name_of(entry.path());
                if entry.file_type().is_file() && is_wanted(&name) {
                    files.insert(name.clone(), read(entry.path(), &name));
                }
            }
            Err(error) => {
                // An error without a cause is a loop of links, whose files are read by their shorter paths.
                let Some(cause) = error.io_error() else { continue };
                let path = error.path().unwrap_or(&top);
                let name = name_of(path);
                // A link that leads nowhere may stand for a wanted file or for a folder.
                let is_lost_link = path.is_symlink() && (is_wanted(&name) || path.extension().is_none());
                if !is_hidden(path) && (cause.kind() != ErrorKind::NotFound || is_lost_link) {
                    files.insert(name.clone(), Err(unreadable(&name, cause)));
                }
            }
        }
    }
    files
}

pub(super) fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with(['.', '#', '~']))
}

pub(super) fn unreadable(name: &str, cause: &std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot read {name}: {cause}"))
}

pub fn read(path: &Path, name: &str) -> Contents {
    read_from(File::open(path), name)
}

pub fn read_from(input: std::io::Result<impl Read>, name: &str) -> Contents {
    let mut bytes = Vec::new();
    let read = input.and_then(|input| input.take(yaml::MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|cause| unreadable(name, &cause))?;
    Ok(Source::new(name, yaml::decode(name, &bytes)?))
}
