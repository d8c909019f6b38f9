//! Renders parents from files with no cluster, for `render` and `check`.

mod charts;
mod gaps;
mod render;

use jiff::Timestamp;

use self::render::Rendering;
pub use self::render::Served;
use crate::{
    cluster::memory::InMemory,
    diagnostic::Diagnostic,
    directory::Directory,
    object::{Kind, Object, crd, json},
    plan::State,
    rule::Rule,
    schema::{self, Finding},
    template::Error,
    yaml::Document,
};

/// Some objects, in a cluster in memory that has the directory's CRDs.
pub struct Offline<'a> {
    directory: &'a Directory,
    cluster: InMemory,
    objects: Vec<(Document, Object)>,
    served: Served,
}

/// One parent under one rule.
pub struct Render<'a> {
    pub rule: &'a Rule,
    pub document: &'a Document,
    pub report: Rendering,
}

#[derive(Default)]
pub struct Review {
    pub refusals: Vec<Diagnostic>,
    /// The CEL rules that only an API server can judge.
    pub unchecked: Vec<Diagnostic>,
}

impl<'a> Offline<'a> {
    pub fn new(directory: &'a Directory, documents: Vec<Document>) -> Self {
        let cluster = InMemory::new(directory.known_crds().cloned(), Timestamp::now());
        let objects = documents
            .into_iter()
            .map(|document| (cluster.insert(document.value.clone()), document));
        Self {
            objects: objects.map(|(object, document)| (document, object)).collect(),
            directory,
            cluster,
            served: Served::Defined,
        }
    }

    pub fn assuming(self, served: Served) -> Self {
        Self { served, ..self }
    }

    /// The kinds that a rule asks about, and that are taken not to be served.
    pub fn unserved_kinds<'r>(&self, rule: &'r Rule) -> impl Iterator<Item = &'r Kind> {
        rule.library
            .served_kinds()
            .keys()
            .filter(|kind| !self.served.has(kind, &self.cluster))
    }

    /// What the API server would say of the objects whose CRD is in the directory.
    pub fn review_objects(&self) -> Review {
        let mut review = Review::default();
        for (document, object) in &self.objects {
            let Some(schema) = crd::schema(self.directory.known_crds(), &object.kind()) else {
                continue;
            };
            let mut value = document.value.clone();
            json::remove(&mut value, &["status"]);
            schema::apply_defaults(&mut value, schema);
            let place = |finding: &Finding| Diagnostic {
                help: finding.help.clone(),
                ..document
                    .key_place(&finding.path)
                    .error(format!("{}: {}", object.key(), finding.message))
            };
            let admission = schema::admit(&value, None, schema);
            review.refusals.extend(admission.refusals.iter().map(place));
            review.unchecked.extend(admission.unchecked.iter().map(place));
        }
        review
    }

    pub fn render(&self) -> Vec<Render<'_>> {
        let mut renders = Vec::new();
        for (document, object) in &self.objects {
            for rule in self.directory.rules.iter().filter(|rule| rule.parent == object.kind()) {
                let parent = self.cluster.get(&object.key()).unwrap_or_else(|| object.clone());
                let report = render::render(rule, &parent, &self.cluster, self.served);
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

    /// Whether the error comes of a value that only a cluster would fill in.
    pub fn is_gap(&self, error: &Diagnostic) -> bool {
        gaps::is_gap(self.rule, &self.report, error)
    }

    /// What was left out for another reason.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let parent = self.report.parent.key();
        let has_faults = self.errors().iter().any(|error| !self.is_gap(error));
        let waiting = self
            .report
            .children
            .iter()
            .filter(move |child| child.verdict.state <= State::Waiting && child.rendered.is_none() && !has_faults);
        let skipped = self
            .report
            .skipped
            .map(|reason| format!("{parent} is left alone because {reason}"));
        waiting
            .map(move |child| format!("{parent}: `{}` is not rendered: {}", child.id, child.verdict.message))
            .chain(skipped)
    }
}
