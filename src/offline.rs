//! Renders parents from files with no cluster, for `render` and `check`.

mod render;

use jiff::Timestamp;

use self::render::Rendering;
use crate::{
    cluster::memory::InMemory,
    diagnostic::Diagnostic,
    directory::Directory,
    object::{Object, crd},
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
    pub report: Rendering,
}

impl<'a> Offline<'a> {
    pub fn new(directory: &'a Directory, documents: Vec<Document>) -> Self {
        let cluster = InMemory::new(directory.all_crds().cloned(), Timestamp::now());
        let objects = documents
            .into_iter()
            .map(|document| (cluster.insert(document.value.clone()), document));
        Self {
            objects: objects.map(|(object, document)| (document, object)).collect(),
            directory,
            cluster,
        }
    }

    /// What the API server would refuse in the objects whose CRD is in the directory.
    pub fn invalid_objects(&self) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for (document, object) in &self.objects {
            let Some(schema) = crd::schema(self.directory.all_crds(), &object.kind()) else {
                continue;
            };
            let mut value = document.value.clone();
            schema::apply_defaults(&mut value, schema);
            let findings = schema::validate(&value, schema)
                .into_iter()
                .filter(|finding| finding.path.first().is_none_or(|top| top != "status"));
            errors.extend(findings.map(|finding| {
                Diagnostic {
                    help: finding.help,
                    ..document
                        .key_place(&finding.path)
                        .error(format!("{}: {}", object.key(), finding.message))
                }
            }));
        }
        errors
    }

    pub fn render(&self) -> Vec<Render<'_>> {
        let mut renders = Vec::new();
        for (document, object) in &self.objects {
            for rule in self.directory.rules.iter().filter(|rule| rule.parent == object.kind()) {
                let parent = self.cluster.get(&object.key()).unwrap_or_else(|| object.clone());
                let report = render::render(rule, &parent, &self.cluster);
                renders.push(Render { rule, document, report });
            }
        }
        renders
    }
}

impl Render<'_> {
    /// `error`, saying which parent it is about.
    pub fn about_parent(&self, error: Diagnostic) -> Diagnostic {
        Diagnostic {
            message: format!("{}: {}", self.report.parent.key(), error.message),
            ..error
        }
    }

    /// Why the parent could not be rendered whole.
    pub fn errors(&self) -> Vec<Diagnostic> {
        let from_templates = self.report.errors.iter().cloned().map(Error::into_diagnostic);
        let refusal = self
            .report
            .refusal
            .iter()
            .map(|message| self.document.place(&["kind"]).error(message));
        from_templates
            .chain(refusal)
            .map(|error| self.about_parent(error))
            .collect()
    }

    /// What was left out for another reason.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let parent = self.report.parent.key();
        let waiting = self
            .report
            .children
            .iter()
            .filter(|child| child.verdict.state == State::Waiting && !self.report.has_problems);
        let skipped = self
            .report
            .skipped
            .map(|reason| format!("{parent} is left alone because {reason}"));
        waiting
            .map(move |child| format!("{parent}: `{}` is not rendered: {}", child.id, child.verdict.message))
            .chain(skipped)
    }
}
