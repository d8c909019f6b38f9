//! Reads the files of a rules directory.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path, sync::Arc};

use walkdir::WalkDir;

use super::packed;
use crate::{
    diagnostic::{Diagnostic, Source},
    yaml,
};

type Contents = Result<Arc<Source>, Diagnostic>;

/// `rules/`, `templates/` and `crds/` at one moment, by path within the directory.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot(BTreeMap<String, Contents>);

pub const FOLDERS: [&str; 3] = ["rules", "templates", "crds"];

pub fn is_data(file: &str) -> bool {
    [".yaml", ".yml", ".json"].iter().any(|ending| file.to_ascii_lowercase().ends_with(ending))
}

impl Snapshot {
    /// Reads a directory, or the ConfigMaps that it was packed into.
    pub fn read(root: &Path) -> Result<Self, Diagnostic> {
        let is_wanted = |file: &str| if file.starts_with("templates/") { file.ends_with(".j2") } else { is_data(file) };
        if root.join("rules").is_dir() {
            return Ok(Self(
                FOLDERS.iter().flat_map(|folder| read_folder(root, Path::new(folder), is_wanted)).collect(),
            ));
        }
        if !packed::is_packed(root) {
            let error = Diagnostic::new(format!("there is no rules/ folder in {}", root.display()));
            return Err(error.help("name the directory with --dir, or start one with `operule init`"));
        }
        let files = packed::unpack(root)?.into_iter().filter(|(file, _)| is_wanted(file));
        Ok(Self(files.map(|(file, bytes)| (file.clone(), read_from(Ok(&*bytes), &file))).collect()))
    }

    /// Every file that could be read.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.0.values().flatten()
    }

    pub fn folder<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a String, &'a Contents)> {
        self.0.iter().filter(move |(file, _)| file.split('/').next() == Some(name))
    }

    /// Looks only among the files that were read, so no name can leave `templates/`.
    pub fn template(&self, name: &str) -> Contents {
        self.0.get(&format!("templates/{name}")).cloned().unwrap_or_else(|| {
            let known = self.folder("templates").filter_map(|(file, _)| file.strip_prefix("templates/"));
            let known: Vec<&str> = known.collect();
            let error = Diagnostic::new(format!("there is no template `{name}` among the *.j2 files of templates/"));
            let same_file = known.iter().find(|known| known.rsplit('/').next() == name.rsplit('/').next());
            Err(error.suggest(same_file.unwrap_or(&name), &known))
        })
    }
}

/// The wanted files at any depth of `root/folder`, but for dot files and editor backups. A missing folder is empty.
pub fn read_folder(root: &Path, folder: &Path, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<String, Contents> {
    let name_of = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '#', '~']));
    let walk = WalkDir::new(root.join(folder)).follow_links(true).into_iter();
    let mut files = BTreeMap::new();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_wanted(&name_of(entry.path())) => {
                let name = name_of(entry.path());
                files.insert(name.clone(), read(entry.path(), &name));
            }
            Ok(_) => {}
            Err(error) => {
                let cause = error.io_error().filter(|cause| cause.kind() != std::io::ErrorKind::NotFound);
                if let Some((cause, path)) = cause.zip(error.path()).filter(|(_, path)| !is_hidden(path)) {
                    files
                        .insert(name_of(path), Err(Diagnostic::new(format!("cannot read {}: {cause}", name_of(path)))));
                }
            }
        }
    }
    files
}

pub fn read(path: &Path, name: &str) -> Contents {
    read_from(File::open(path), name)
}

pub fn read_from(input: std::io::Result<impl Read>, name: &str) -> Contents {
    let mut bytes = Vec::new();
    let read = input.and_then(|input| input.take(yaml::MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|cause| Diagnostic::new(format!("cannot read {name}: {cause}")))?;
    Ok(Source::new(name, yaml::decode(name, &bytes)?))
}
