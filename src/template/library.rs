//! All the templates and expressions of one rule.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
};

use minijinja::{Environment, Value};

use super::{Link, Mode, Usage, counterparts, origin::Origin, piece::Piece};
use crate::{
    diagnostic::{Diagnostic, Place, Source},
    object::{Kind, path::JsonPath},
};

/// Starts the names of the filters that only a rewritten template may use.
pub const INTERNAL: &str = "__";

/// A template or expression of a [`Library`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PieceId(usize);

/// Reads a file of `templates/`. An error without a place is shown where the file was named.
pub type Files<'a> = &'a dyn Fn(&str) -> Result<Arc<Source>, Diagnostic>;

/// A file that is used as it is.
#[derive(Debug)]
pub struct PlainFile {
    pub source: Arc<Source>,
    /// The same text, which renders share.
    pub value: Value,
}

#[derive(Debug)]
pub struct Library {
    pub(super) environment: Environment<'static>,
    pub(super) pieces: Vec<Piece>,
    files: HashMap<String, PieceId>,
    /// Those that `file` names.
    pub(super) plain_files: BTreeMap<String, PlainFile>,
    /// For suggestions.
    pub(super) filter_names: Vec<String>,
    /// A `let` named `params` hides the parameters behind something that a parent may set.
    pub(super) params_are_shadowed: bool,
    pub(super) served_kinds: BTreeMap<Kind, Place>,
    /// A hook has taken the name of that function.
    pub(super) has_own_served: bool,
    pub(super) has_own_file: bool,
    /// Faults of the pieces added so far. A library with any must not run.
    pub errors: Vec<Diagnostic>,
}

impl Library {
    pub(super) fn new(environment: Environment<'static>, filter_names: Vec<String>) -> Self {
        Self {
            environment,
            pieces: Vec::new(),
            files: HashMap::new(),
            plain_files: BTreeMap::new(),
            filter_names,
            params_are_shadowed: false,
            served_kinds: BTreeMap::new(),
            has_own_served: false,
            has_own_file: false,
            errors: Vec::new(),
        }
    }

    pub(super) fn piece(&self, id: PieceId) -> &Piece {
        &self.pieces[id.0]
    }

    pub(super) fn piece_named(&self, name: &str) -> Option<&Piece> {
        self.file(name).map(|id| self.piece(id))
    }

    pub fn file(&self, name: &str) -> Option<PieceId> {
        self.files.get(name).copied()
    }

    pub fn usage(&self, id: PieceId) -> &Usage {
        &self.piece(id).usage
    }

    pub fn usages(&self) -> impl Iterator<Item = &Usage> {
        self.pieces.iter().map(|piece| &piece.usage)
    }

    /// Whether all that `range` of a piece reads from outside is the administrator's parameters.
    ///
    /// This guards privileges, so it errs towards no: a `let`, a global function or another template is not looked into.
    pub(super) fn reads_only_params(&self, piece: &Piece, range: &Range<usize>) -> bool {
        let uses_a_template = piece
            .usage
            .dependencies
            .iter()
            .any(|used| range.contains(&used.range.start));
        let mut references = piece.usage.references_in(range);
        !uses_a_template && references.all(|used| used.name() == "params" && !self.params_are_shadowed)
    }

    /// Where a piece was written.
    pub fn place(&self, id: PieceId) -> &Place {
        &self.piece(id).origin.place
    }

    /// Where a part of a piece was written.
    pub fn locate(&self, id: PieceId, range: &Range<usize>) -> Place {
        self.piece(id).origin.locate(range)
    }

    /// The names that every template sees.
    pub fn globals(&self) -> impl Iterator<Item = &str> {
        self.environment.globals().map(|(name, _)| name)
    }

    /// The files of `templates/` in use, each once.
    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        let plain = self.plain_files.iter().filter(|(name, _)| self.file(name).is_none());
        self.template_sources().chain(plain.map(|(_, file)| &file.source))
    }

    /// Those of them that are rendered.
    pub fn template_sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.pieces
            .iter()
            .filter(|piece| self.files.contains_key(&piece.name))
            .map(|piece| &piece.origin.place.source)
    }

    /// Adds a template that is written at `place` in a rule file.
    pub fn add(&mut self, text: &str, place: Place, mode: Mode, files: Files<'_>) -> PieceId {
        self.insert(None, mode, Origin::new(text, place), files)
    }

    /// Adds a bare expression; `{{ }}` around it is accepted.
    pub fn add_expression(&mut self, text: &str, place: Place, files: Files<'_>) -> PieceId {
        let text = text.trim();
        let bare = text
            .strip_prefix("{{")
            .and_then(|rest| rest.strip_suffix("}}"))
            .unwrap_or(text);
        let id = self.add(&format!("{{{{ {bare} }}}}"), place.clone(), Mode::Scalar, files);
        if self.piece(id).rewritten.sites.len() > 1 {
            self.errors.push(
                place
                    .error("this must be one expression")
                    .help("join the parts with `and`, `or` or `~`"),
            );
        }
        id
    }

    /// Adds a file of `templates/`, which is named at `place`.
    pub fn add_file(&mut self, name: &str, place: &Place, files: Files<'_>) -> PieceId {
        if let Some(id) = self.file(name) {
            return id;
        }
        let source = read_template(name, files).unwrap_or_else(|mut error| {
            error.place.get_or_insert_with(|| place.clone());
            self.errors.push(error);
            Source::new(name, "")
        });
        let is_yaml = name.ends_with(".yaml.j2") || name.ends_with(".yml.j2");
        let mode = if is_yaml { Mode::Yaml } else { Mode::Text };
        let origin = Origin::new(&source.text, source.place(0..source.text.len()));
        self.insert(Some(name), mode, origin, files)
    }

    pub fn is_yaml(&self, id: PieceId) -> bool {
        self.piece(id).mode == Mode::Yaml
    }

    fn insert(&mut self, file: Option<&str>, mode: Mode, origin: Origin, files: Files<'_>) -> PieceId {
        let id = PieceId(self.pieces.len());
        let name = file.map_or_else(|| format!("#{}", id.0), str::to_owned);
        let place = origin.place.clone();
        let piece = Piece::compile(name.clone(), mode, origin, self.environment.syntax()).unwrap_or_else(|error| {
            self.errors.push(error);
            Piece::empty(name.clone(), mode, place)
        });
        if let Err(error) = self
            .environment
            .add_template_owned(name.clone(), piece.rewritten.source.clone())
        {
            self.errors.push(piece.explain(&error).into_diagnostic());
        }
        self.check_names(&piece);
        self.note_served_kinds(&piece);
        self.add_plain_files(&piece, files);
        let dependencies = piece.usage.dependencies.clone();
        self.pieces.push(piece);
        if file.is_some() {
            self.files.insert(name, id);
        }
        for dependency in dependencies {
            let place = self.locate(id, &dependency.range);
            let used = self.add_file(&dependency.name, &place, files);
            if dependency.link == Link::Splice && self.is_yaml(used) {
                let error = place.error("a YAML template cannot be part of a text template");
                self.errors.push(error.help("use {{ render(...) | to_yaml }}"));
            }
        }
        id
    }

    fn check_names(&mut self, piece: &Piece) {
        let mut state = self.environment.empty_state();
        // minijinja's tests `is filter` and `is test` say whether it knows a name.
        let mut is_known = |what: &str, name: &str| {
            !name.starts_with(INTERNAL) && state.perform_test(what, &[name.into()]).unwrap_or(false)
        };
        for (name, range) in &piece.usage.filters {
            if !is_known("filter", name) {
                let error = piece.origin.locate(range).error(format!("unknown filter `{name}`"));
                let known = self.filter_names.iter().map(String::as_str);
                self.errors.push(match counterparts::for_filter(name) {
                    Some(help) => error.help(help),
                    None => error.suggest(name, known),
                });
            }
        }
        for (name, range) in &piece.usage.tests {
            if !is_known("test", name) {
                let error = piece.origin.locate(range).error(format!("unknown test `{name}`"));
                self.errors.push(error.suggest(name, TESTS.split_whitespace()));
            }
        }
        for (path, range) in &piece.usage.json_paths {
            if let Err(cause) = JsonPath::parse(path) {
                self.errors.push(piece.origin.locate(range).error(cause));
            }
        }
    }
}

fn read_template(name: &str, files: Files<'_>) -> Result<Arc<Source>, Diagnostic> {
    if name.ends_with(".j2") {
        return files(name);
    }
    let error = Diagnostic::new(format!(
        "there is no template `{name}` among the *.j2 files of templates/"
    ));
    Err(match files(name) {
        Ok(_) => error.help(format!(
            "add .j2 to the file's name or, for its text as it is, write file({name:?})"
        )),
        Err(missing) => Diagnostic {
            help: missing.help,
            ..error
        },
    })
}

/// For suggestions.
const TESTS: &str = "undefined defined none boolean odd even divisibleby number integer float string sequence iterable \
    mapping startingwith endingwith lower upper sameas eq equalto ne lt le gt ge in true false matches";
