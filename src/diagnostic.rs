//! Errors that point into a file.

use std::{fmt, ops::Range, sync::Arc};

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report, Severity};
use serde_json::{Value as Json, json};

const LONGEST_SNIPPET: usize = 1_000;
/// More choices than this are not listed.
const LONGEST_LIST: usize = 24;
/// Comparing two words takes the product of their lengths.
const LONGEST_MISSPELLING: usize = 256;

/// A file's text, under the name that messages show.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            text: text.into(),
        })
    }

    pub fn place(self: &Arc<Self>, range: Range<usize>) -> Place {
        let start = self.text.floor_char_boundary(range.start);
        Place {
            source: self.clone(),
            range: start..self.text.floor_char_boundary(range.end).max(start),
        }
    }
}

/// A stretch of bytes in a [`Source`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

impl Place {
    /// Line and column, both from 1.
    pub fn position(&self) -> (usize, usize) {
        let before = &self.source.text[..self.range.start];
        let line = line_around(&self.source.text, self.range.start);
        (
            before.matches('\n').count() + 1,
            before[line.start..].chars().count() + 1,
        )
    }

    pub fn line_text(&self) -> &str {
        &self.source.text[line_around(&self.source.text, self.range.start)]
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            place: Some(self.clone()),
            ..Diagnostic::new(message)
        }
    }
}

/// The line of `text` that holds `offset`, without its line break.
pub fn line_around(text: &str, offset: usize) -> Range<usize> {
    let offset = text.floor_char_boundary(offset);
    let start = text[..offset].rfind('\n').map_or(0, |at| at + 1);
    start..text[offset..].find('\n').map_or(text.len(), |at| offset + at)
}

/// What is wrong, where, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub help: Option<String>,
    pub place: Option<Place>,
    /// The message as it was made, before any subject was put in front. One fault has one cause, whoever meets it.
    pub cause: Arc<str>,
    /// The template expression that gave no value, if that is what is wrong.
    pub expression: Option<Box<FailedExpression>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FailedExpression {
    pub kind: FailureKind,
    /// The names from outside the template that it reads, such as `spec`, in the order that they are written.
    pub reads: Vec<String>,
    /// The paths from outside that its values may come from. If it reads only the template's own variables, these are all
    /// that the template reads.
    pub sources: Vec<Vec<String>>,
    /// It met an undefined value, or `required` did.
    pub lacks_a_value: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// Its value is undefined.
    Undefined,
    /// Its value does not fit where it is used, or a filter refused it.
    Unfit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Colour {
    On,
    Off,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            cause: message.as_str().into(),
            message,
            help: None,
            place: None,
            expression: None,
        }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Says which object or field it is about.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Suggests the nearest of `known`, or lists them.
    pub fn suggest<S: AsRef<str>>(self, given: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<S> = known.into_iter().collect();
        let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        match nearest(given, known.iter().copied()) {
            Some(name) => self.help(did_you_mean(name)),
            None if known.is_empty() => self.help("none is defined"),
            None if known.len() > LONGEST_LIST => self.help("check the spelling"),
            None => self.help(format!("expected one of: {}", known.join(", "))),
        }
    }

    /// Several lines, with a snippet of the file.
    pub fn pretty(&self, colour: Colour) -> String {
        self.draw(Severity::Error, colour)
    }

    /// The same with the sign and the colour of a warning.
    pub(crate) fn pretty_warning(&self, colour: Colour) -> String {
        self.draw(Severity::Warning, colour)
    }

    fn draw(&self, severity: Severity, colour: Colour) -> String {
        let is_warning = severity == Severity::Warning;
        // Minified JSON is all one line.
        if self
            .place
            .as_ref()
            .is_some_and(|place| place.line_text().len() > LONGEST_SNIPPET)
        {
            return format!("{}: {self}\n", if is_warning { "warning" } else { "error" });
        }
        let prefix = if is_warning { "warning: " } else { "" };
        let mut diagnostic = MietteDiagnostic::new(format!("{prefix}{}", self.message)).with_severity(severity);
        diagnostic.help.clone_from(&self.help);
        let report = match &self.place {
            Some(place) => {
                let line = line_around(&place.source.text, place.range.start);
                let range = place.range.start..place.range.end.min(line.end);
                Report::new(diagnostic.with_label(LabeledSpan::underline(range)))
                    .with_source_code(NamedSource::new(&place.source.name, place.source.text.clone()))
            }
            None => Report::new(diagnostic),
        };
        let theme = if colour == Colour::On {
            GraphicalTheme::unicode()
        } else {
            GraphicalTheme::unicode_nocolor()
        };
        let mut text = String::new();
        match GraphicalReportHandler::new_themed(theme)
            .with_wrap_lines(false)
            .render_report(&mut text, &*report)
        {
            Ok(()) => text,
            Err(_) => format!("{self}\n"),
        }
    }

    pub fn to_json(&self) -> Json {
        let place = self.place.as_ref();
        json!({
            "file": place.map(|place| &place.source.name),
            "line": place.map(|place| place.position().0),
            "column": place.map(|place| place.position().1),
            "snippet": place.map(Place::line_text),
            "message": self.message,
            "help": self.help,
        })
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{}:{}: ", place.source.name, place.position().0)?;
        }
        f.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(f, " ({help})")?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}

/// Sorts by file, and within a file by position. What has no place comes first.
pub fn sort(diagnostics: &mut [Diagnostic]) {
    fn position(diagnostic: &Diagnostic) -> Option<(&str, usize)> {
        let place = diagnostic.place.as_ref()?;
        Some((&place.source.name, place.range.start))
    }
    diagnostics.sort_by(|a, b| position(a).cmp(&position(b)));
}

pub fn did_you_mean(choice: &str) -> String {
    format!("did you mean `{choice}`?")
}

/// The nearest choice, if it is near enough to be what was meant. Case is ignored.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > LONGEST_MISSPELLING {
        return None;
    }
    let word = word.to_lowercase();
    let allowed = (word.len() / 3).clamp(1, 4);
    let (distance, choice) = choices
        .into_iter()
        .filter(|choice| choice.len().abs_diff(word.len()) <= allowed)
        .map(|choice| (strsim::osa_distance(&word, &choice.to_lowercase()), choice))
        .min()?;
    (distance <= allowed).then_some(choice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagnostic_shows_file_line_snippet_and_suggestion() {
        let error = Source::new("rules/é.yaml", "a: é\nchildern: 2\n")
            .place(6..14)
            .error("unknown field");
        let error = error.suggest("childern", ["parent", "children"]);
        assert_eq!(
            error.to_string(),
            "rules/é.yaml:2: unknown field (did you mean `children`?)"
        );
        assert!(error.pretty(Colour::Off).contains("rules/é.yaml:2:1"));
        assert!(error.pretty(Colour::Off).contains("childern: 2"));
    }

    #[test]
    fn a_warning_does_not_look_like_an_error() {
        for text in ["a".to_owned(), "a".repeat(LONGEST_SNIPPET + 1)] {
            let finding = Source::new("rules/a.yaml", text).place(0..1).error("odd");
            let shown = finding.pretty_warning(Colour::Off);
            assert!(
                shown.contains("warning: ") && !shown.contains("error") && !shown.contains('×'),
                "{shown}"
            );
            let shown = finding.pretty(Colour::Off);
            assert!(shown.contains("error") || shown.contains('×'), "{shown}");
        }
    }

    #[test]
    fn a_place_never_splits_a_character() {
        assert_eq!(Source::new("a", "éé").place(1..99).range, 0..4);
    }
}
