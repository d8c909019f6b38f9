//! One compiled template, and its errors in terms of the text as it was written.

use std::{collections::HashMap, error::Error as _, ops::Range, sync::Arc};

use minijinja::{ErrorKind, machinery, syntax::SyntaxConfig};
use parking_lot::Mutex;

use super::{
    Error,
    budget::Exceeded,
    counterparts,
    flaw::Flaw,
    mode::{MARKS, Mode},
    origin::Origin,
    rewrite::{MAX_ELIFS, MAX_LINE_BYTES, MAX_TAGS, Rewritten, Tokens, overlong_line, rewrite},
    usage::{Usage, analyse},
};
use crate::{
    diagnostic::{Diagnostic, FailedExpression, FailureKind, Place, line_around},
    yaml::Node,
};

#[derive(Debug)]
pub struct Piece {
    /// Its name in the environment.
    pub name: String,
    pub mode: Mode,
    pub origin: Origin,
    pub usage: Usage,
    pub rewritten: Rewritten,
    /// Parsed outputs. They hold markers and no data, so parents share them.
    pub trees: Mutex<HashMap<String, Arc<Node>>>,
}

impl Piece {
    pub fn compile(name: String, mode: Mode, origin: Origin, syntax: &SyntaxConfig) -> Result<Self, Diagnostic> {
        let text = &origin.text;
        let syntax_error = |error| syntax_error(&origin, &error);
        check_text(&origin, mode)?;
        let tokens = Tokens::new(text, syntax.clone()).map_err(syntax_error)?;
        check_tokens(&origin, &tokens)?;
        let usage = analyse(&machinery::parse(text, &name, syntax.clone()).map_err(syntax_error)?);
        check_usage(&origin, &usage, mode)?;
        let rewritten = rewrite(text, tokens, &usage, mode);
        Ok(Self {
            name,
            mode,
            origin,
            usage,
            rewritten,
            trees: Mutex::default(),
        })
    }

    /// Stands in for a piece that did not compile, so that the rest can still be checked.
    pub fn empty(name: String, mode: Mode, place: Place) -> Self {
        let origin = Origin::new("", place);
        Self {
            name,
            mode,
            origin,
            usage: Usage::default(),
            rewritten: Rewritten::default(),
            trees: Mutex::default(),
        }
    }

    /// An error in the `{{ }}` numbered `site`.
    pub fn site_error(&self, site: usize, flaw: &Flaw) -> Diagnostic {
        let range = self.rewritten.sites.get(site).cloned().unwrap_or_default();
        let expression = self.origin.text.get(range.clone()).unwrap_or_default();
        let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut error = self.origin.locate(&range).error(format!("`{expression}` {flaw}"));
        let kind = if *flaw == Flaw::Undefined {
            FailureKind::Undefined
        } else {
            FailureKind::Unfit
        };
        error.expression = Some(self.failed_expression(&range, kind, flaw));
        if flaw.comes_from_undefined() {
            return error.help("use `default(...)` or `optional`, or test it with `is defined`");
        }
        error
    }

    /// An error in a `{% %}`, whose expressions are not told apart.
    fn statement_error(&self, range: &Range<usize>, flaw: &Flaw) -> Diagnostic {
        let line = line_around(&self.origin.text, range.start);
        let statement = self.origin.text[line.clone()].trim();
        let message = match flaw {
            Flaw::Failed(detail) => format!("in `{statement}`: {detail}"),
            flaw => format!("in `{statement}`: a value {flaw}"),
        };
        let mut error = self.origin.locate(range).error(message);
        error.expression = Some(self.failed_expression(&line, FailureKind::Unfit, flaw));
        error
    }

    fn failed_expression(&self, range: &Range<usize>, kind: FailureKind, flaw: &Flaw) -> Box<FailedExpression> {
        let mut references: Vec<_> = self.usage.references_in(range).collect();
        references.sort_by_key(|reference| reference.range.start);
        let reads = references.iter().map(|reference| reference.name().to_owned()).collect();
        if references.is_empty() {
            references.extend(&self.usage.references);
        }
        Box::new(FailedExpression {
            kind,
            reads,
            sources: references.iter().map(|reference| reference.path.clone()).collect(),
            lacks_a_value: flaw.comes_from_undefined() || *flaw == Flaw::Required,
        })
    }

    /// The engine's error, in terms of the text as it was written.
    pub fn explain(&self, error: &minijinja::Error) -> Error {
        let range = error.range().unwrap_or(0..0);
        let range = self.rewritten.original(range.start)..self.rewritten.original(range.end);
        let place = || self.origin.locate(&range);
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        match causes.find_map(|cause| cause.downcast_ref::<Error>()) {
            Some(Error::Refused(refusal)) if refusal.place.is_none() => {
                let mut error = place().error(&refusal.message);
                let site = self.rewritten.tags.iter().position(|tag| tag.contains(&range.start));
                let is_required = |site: &&Range<usize>| {
                    let mut filters = self.usage.filters.iter();
                    filters.any(|(name, at)| name == "required" && site.contains(&at.start))
                };
                if let Some(site) = site.and_then(|site| self.rewritten.sites.get(site)).filter(is_required) {
                    error.expression = Some(self.failed_expression(site, FailureKind::Unfit, &Flaw::Required));
                }
                return Error::Refused(error);
            }
            Some(inner) => return inner.clone(),
            None => {}
        }
        if error.kind() == ErrorKind::OutOfFuel {
            return place()
                .error(Exceeded::Fuel.to_string())
                .help("look for a runaway loop")
                .into();
        }
        let flaw = match error.source().and_then(|cause| cause.downcast_ref::<Flaw>()) {
            Some(flaw) => flaw.clone(),
            None => Flaw::Failed(error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)),
        };
        match self.rewritten.tags.iter().position(|tag| tag.contains(&range.start)) {
            Some(site) => self.site_error(site, &flaw).into(),
            None => self.statement_error(&range, &flaw).into(),
        }
    }
}

fn syntax_error(origin: &Origin, error: &minijinja::Error) -> Diagnostic {
    let range = error.range().unwrap_or(0..0);
    let line = &origin.text[line_around(&origin.text, range.start)];
    let help = if line.contains('\u{a0}') {
        "this line has a no-break space; replace it with a plain one"
    } else {
        counterparts::for_syntax(line).unwrap_or("check the brackets, quotes and end tags")
    };
    let message = format!("template syntax: {}", error.detail().unwrap_or("error"));
    origin.locate(&range).error(message).help(help)
}

fn check_text(origin: &Origin, mode: Mode) -> Result<(), Diagnostic> {
    if mode != Mode::Text
        && let Some(at) = origin.text.find(MARKS)
    {
        let error = origin
            .locate(&(at..at + 3))
            .error("U+E000 and U+E001 are reserved in templates");
        return Err(error.help("write it inside an expression, as {{ \"\\ue000\" }}"));
    }
    if let Some(at) = overlong_line(&origin.text) {
        let error = origin
            .locate(&(at..at))
            .error(format!("a line with a tag may have {MAX_LINE_BYTES} bytes"));
        return Err(error.help("put the long text in a file of its own, and insert that with `file`"));
    }
    Ok(())
}

fn check_tokens(origin: &Origin, tokens: &Tokens<'_>) -> Result<(), Diagnostic> {
    if let Some(range) = tokens.overlong_tag() {
        let error = origin.locate(&range).error("this expression is too long");
        return Err(error.help("split it with `set` or `let`"));
    }
    if let Some(range) = tokens.excess_tag() {
        let message = format!("a template may have {MAX_TAGS} tags, {MAX_ELIFS} of them `elif`");
        let error = origin.locate(&range).error(message);
        return Err(error.help("split it with `render`, or look the value up in a map"));
    }
    if let Some(range) = tokens.false_comment() {
        let error = origin.locate(&range).error("a comment starts with `{#` and a space");
        return Err(error.help("add the space or, for the text itself, write {{ \"{#\" }}"));
    }
    Ok(())
}

fn check_usage(origin: &Origin, usage: &Usage, mode: Mode) -> Result<(), Diagnostic> {
    if mode != Mode::Text
        && let Some((tag, range)) = usage.text_only_tags.first()
    {
        let error = origin
            .locate(range)
            .error(format!("`{tag}` works only in text templates"));
        return Err(error.help("put the shared part in a file and use {{ render(\"file.yaml.j2\") }}"));
    }
    if let Some(range) = usage.computed_names.first() {
        let error = origin
            .locate(range)
            .error("a template must be named by a literal string");
        return Err(error.help("choose with `if`"));
    }
    Ok(())
}
