//! Renders parents from files with no cluster, for `render` and `check`.

use jiff::Timestamp;

use crate::{
    cluster::memory::InMemory,
    diagnostic::Diagnostic,
    directory::Directory,
    object::{Object, crd},
    pass::{self, Memory, Mode, Options, Report},
    plan::State,
    rule::Rule,
    schema,
    template::Error,
    yaml::Document,
};

/// Some objects, in a cluster in memory that has the directory's CRDs.
pub struct Offline<'a> {
    directory: &'a Directory,
    cluster: InMemory,
    objects: Vec<(Document, Object)>,
}

/// One parent under one rule.
pub struct Render<'a> {
    pub rule: &'a Rule,
    pub document: &'a Document,
    pub report: Report,
}

impl<'a> Offline<'a> {
    pub fn new(directory: &'a Directory, documents: Vec<Document>) -> Self {
        let cluster = InMemory::new(directory.all_crds().cloned(), Timestamp::now());
        let objects = documents.into_iter().map(|document| (cluster.insert(document.value.clone()), document));
        Self { objects: objects.map(|(object, document)| (document, object)).collect(), directory, cluster }
    }

    /// What the API server would refuse in the objects whose CRD is in the directory.
    pub fn invalid_objects(&self) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for (document, object) in &self.objects {
            let Some(schema) = crd::schema(self.directory.all_crds(), &object.kind()) else { continue };
            let mut value = document.value.clone();
            schema::apply_defaults(&mut value, schema);
            let findings = schema::validate(&value, schema)
                .into_iter()
                .filter(|finding| finding.path.first().is_none_or(|top| top != "status"));
            errors.extend(findings.map(|finding| Diagnostic {
                help: finding.help,
                ..document.key_place(&finding.path).error(format!("{}: {}", object.key(), finding.message))
            }));
        }
        errors
    }

    pub async fn render(&self) -> Vec<Render<'_>> {
        let (options, mut renders) = (Options { mode: Mode::Render, ..Options::default() }, Vec::new());
        for (document, object) in &self.objects {
            for rule in self.directory.rules.iter().filter(|rule| rule.parent == object.kind()) {
                let parent = self.cluster.state().objects.get(&object.key()).cloned().unwrap_or_else(|| object.clone());
                let report = pass::run(rule, parent, &self.cluster, &options, &mut Memory::default()).await;
                renders.push(Render { rule, document, report });
            }
        }
        renders
    }
}

impl Render<'_> {
    /// `error`, saying which parent it is about.
    pub fn about_parent(&self, error: Diagnostic) -> Diagnostic {
        Diagnostic { message: format!("{}: {}", self.report.parent.key(), error.message), ..error }
    }

    /// Why the parent could not be rendered whole.
    pub fn errors(&self) -> Vec<Diagnostic> {
        let from_templates = self.report.errors.iter().cloned().map(Error::into_diagnostic);
        let is_shown = |message: &str| self.report.errors.iter().any(|error| error.to_string() == message);
        let others =
            self.report.problems.iter().filter(|problem| {
                problem.reason == "Invalid" && problem.child.is_none() && !is_shown(&problem.message)
            });
        let others = others.map(|problem| self.document.place(&["kind"]).error(&problem.message));
        from_templates.chain(others).map(|error| self.about_parent(error)).collect()
    }

    /// What was left out for another reason.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let parent = self.report.parent.key();
        let waiting = self
            .report
            .children
            .iter()
            .filter(|child| child.state == State::Waiting && self.report.problems.is_empty());
        let skipped = self.report.skipped.map(|reason| format!("{parent} is left alone because {reason}"));
        waiting.map(move |child| format!("{parent}: `{}` is not rendered: {}", child.id, child.message)).chain(skipped)
    }
}
