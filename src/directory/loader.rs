//! Reads the files of a directory at one moment, and compiles its rules.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Broken, Directory, bundle_of,
    files::{self, Snapshot},
    name_of, packed, parent_of, read_objects, read_rules,
    renames::Renames,
    schemas::Schemas,
};
use crate::{
    diagnostic::{Diagnostic, Source},
    hooks::Generators,
    rule::{self, Rule, Setting},
    yaml::{self, Document},
};

/// Shown for one rule.
const MAX_ERRORS: usize = 100;
/// Of a directory that keeps changing.
const MOST_READINGS: usize = 10;

/// Where the rules are, and how the administrator set them up.
#[derive(Debug, Clone)]
pub struct Loader {
    pub root: PathBuf,
    /// Names of rules or bundles; all if empty.
    pub only: Vec<String>,
    pub settings: Vec<Setting>,
    pub values_files: Vec<PathBuf>,
    pub generators: Generators,
}

/// All the text that a load depends on.
#[derive(Debug, Clone, PartialEq)]
pub struct Sources {
    pub snapshot: Snapshot,
    values: Vec<Arc<Source>>,
}

impl Sources {
    /// For files that are not on disk.
    pub fn of(files: impl IntoIterator<Item = Arc<Source>>) -> Self {
        Self {
            snapshot: Snapshot::of(files),
            values: Vec::new(),
        }
    }
}

impl Loader {
    /// Fails only if nothing at all can be known: no `rules/`, or unreadable values.
    pub fn load(&self) -> Result<Directory, Diagnostic> {
        let mut directory = self.compile(self.read()?)?;
        directory.schemas = Schemas::read(&self.root);
        Ok(directory)
    }

    /// For another version of the rules, at `root`. The rules and parameters that it does not have are left out.
    pub fn for_version_at(&self, root: PathBuf) -> Result<Self, Diagnostic> {
        let mut settings = Vec::new();
        for path in &self.values_files {
            settings.extend(read_values(&files::read(path, &path.display().to_string())?)?);
        }
        settings.extend(self.settings.iter().cloned());

        let snapshot = Snapshot::read(&root)?;
        let sources = snapshot.folder("rules").filter_map(|(_, source)| source.as_ref().ok());
        let rules: Vec<Document> = sources.flat_map(read_rules).flatten().collect();
        settings.retain(|setting| {
            let rule = rules.iter().find(|rule| name_of(rule) == Some(&setting.rule));
            rule.is_some_and(|rule| rule.value["params"].get(&setting.name).is_some())
        });
        Ok(Self {
            root,
            settings,
            values_files: Vec::new(),
            ..self.clone()
        })
    }

    pub fn read(&self) -> Result<Sources, Diagnostic> {
        // Two equal readings show that no checkout or ConfigMap update was half-way through.
        let mut sources = self.read_once();
        for _ in 0..MOST_READINGS {
            let again = self.read_once();
            if again == sources {
                break;
            }
            sources = again;
        }
        sources
    }

    /// When any of the directory's files was last written. ConfigMaps arrive whole, so they count as saved long ago.
    pub fn last_saved(&self, directory: &Directory) -> Timestamp {
        if packed::is_packed(&self.root) {
            return Timestamp::UNIX_EPOCH;
        }
        let paths = directory
            .files
            .iter()
            .map(|file| self.root.join(file))
            .chain(self.values_files.iter().cloned());
        let times = paths.filter_map(|path| Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok());
        times.max().unwrap_or(Timestamp::UNIX_EPOCH)
    }

    fn read_once(&self) -> Result<Sources, Diagnostic> {
        let values = self
            .values_files
            .iter()
            .map(|path| files::read(path, &path.display().to_string()));
        Ok(Sources {
            snapshot: Snapshot::read(&self.root)?.with_charts(&self.root),
            values: values.collect::<Result<_, _>>()?,
        })
    }

    pub fn compile(&self, sources: Sources) -> Result<Directory, Diagnostic> {
        let mut directory = Directory::default();
        for source in &sources.values {
            directory.settings.extend(read_values(source)?);
        }
        directory.settings.extend(self.settings.iter().cloned());
        directory.values = sources.values;
        directory.files = sources.snapshot.sources().map(|source| source.name.clone()).collect();
        directory.add_crds(&sources.snapshot);
        self.add_rules(&mut directory, &sources.snapshot);
        Ok(directory)
    }

    fn selects(&self, file: &str, rule: Option<&str>) -> bool {
        self.only.is_empty()
            || self
                .only
                .iter()
                .any(|name| name == bundle_of(file) || Some(name.as_str()) == rule)
    }

    fn add_rules(&self, directory: &mut Directory, snapshot: &Snapshot) {
        let mut documents = Vec::new();
        let mut unreadable = Vec::new();
        for (file, source) in snapshot.folder("rules") {
            match source.clone().and_then(|source| read_rules(&source)) {
                Ok(read) => documents.extend(read),
                Err(error) => unreadable.push(Broken::file(file, error)),
            }
        }
        directory.names = documents.iter().filter_map(name_of).map(str::to_owned).collect();
        directory.parents = documents.iter().map(parent_of).collect();
        for document in &documents {
            directory
                .rule_files
                .push((parent_of(document), document.source.clone()));
        }
        directory.renames = Renames::find(&documents, snapshot);
        self.compile_rules(directory, &documents, snapshot);
        directory.refuse_rival_schemas();

        let is_found = |name: &String| {
            directory.names.contains(name) || snapshot.folder("rules").any(|(file, _)| bundle_of(file) == name)
        };
        let missing: Vec<&String> = self.only.iter().filter(|name| !is_found(name)).collect();
        // An unreadable file may hold any rule, so while there is one no name is called unknown.
        if unreadable.is_empty() {
            let mut strays = Vec::new();
            for name in &missing {
                strays.push(Diagnostic::new(format!("there is no rule `{name}`")).suggest(name, &directory.names));
            }
            for setting in directory.stray_settings() {
                strays.push(setting.error("names no rule").suggest(&setting.rule, &directory.names));
            }
            directory.strays = strays;
        }
        for broken in unreadable {
            directory.names.insert(bundle_of(&broken.file).to_owned());
            if self.selects(&broken.file, None) || !missing.is_empty() {
                directory.broken.push(broken);
            }
        }
    }

    fn compile_rules(&self, directory: &mut Directory, documents: &[Document], snapshot: &Snapshot) {
        let templates = &|name: &str| snapshot.template(name);
        let settings = &directory.settings;
        let context = rule::Context {
            templates,
            charts: &|name| snapshot.chart(name),
            histories: &directory.renames.histories,
            crds: &directory.crds,
            rules: documents,
            settings,
            generators: &self.generators,
        };
        for document in documents {
            let name = name_of(document);
            if !self.selects(&document.source.name, name) {
                continue;
            }
            let is_twin =
                |other: &&Document| name.is_some() && name_of(other) == name && !std::ptr::eq(*other, document);
            let compiled = match documents.iter().find(is_twin) {
                Some(twin) => {
                    let message = format!("a rule in {} has the same name", twin.source.name);
                    Err(vec![
                        document
                            .place(&["metadata", "name"])
                            .error(message)
                            .help("rename or remove one of them"),
                    ])
                }
                None => rule::compile(document, &context, &mut directory.drafts),
            };
            match compiled {
                Ok(rule) => directory.rules.push(Arc::new(rule)),
                Err(mut errors) => {
                    if errors.len() > MAX_ERRORS {
                        let more = errors.split_off(MAX_ERRORS).len();
                        errors.push(
                            document
                                .place(&["metadata"])
                                .error(format!("this rule has {more} more errors")),
                        );
                    }
                    let file = document.source.name.clone();
                    directory.broken.push(Broken {
                        file,
                        rule: name.map(str::to_owned),
                        errors,
                    });
                }
            }
        }
    }

    /// The objects in `folder` (`examples` or `install`) that go with the loaded rules: those in `NAME.yaml` or under
    /// `NAME/`, for the name of each rule and of its bundle.
    pub fn objects(&self, folder: &str, rules: &[Arc<Rule>]) -> (Vec<Document>, Vec<Diagnostic>) {
        let names: BTreeSet<&str> = rules
            .iter()
            .flat_map(|rule| [&rule.name, bundle_of(rule.file())])
            .collect();
        let is_wanted = |file: &str| names.contains(bundle_of(file)) && files::is_data(file);
        let mut objects = Vec::new();
        let mut errors = Vec::new();
        for source in files::read_folder(&self.root, Path::new(folder), is_wanted).into_values() {
            match source.and_then(|source| read_objects(&source)) {
                Ok(read) => objects.extend(read),
                Err(error) => errors.push(error),
            }
        }
        (objects, errors)
    }
}

fn read_values(source: &Arc<Source>) -> Result<Vec<Setting>, Diagnostic> {
    let mut settings = Vec::new();
    for document in &yaml::documents(source)? {
        settings.extend(Setting::read(document)?);
    }
    Ok(settings)
}
