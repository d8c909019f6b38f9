//! Rewrites a template's source so that every printed value passes through one of our filters.

use std::ops::Range;

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

use super::{
    Mode,
    usage::{Usage, bytes},
};
use crate::diagnostic::line_around;

/// Keeps the value aside and prints its marker.
pub const HOLE_FILTER: &str = "__hole";
/// Gives the value as text, and refuses what has no text.
pub const TEXT_FILTER: &str = "__text";
/// Copies a value on its way into a `namespace`.
pub const COPY_FILTER: &str = "__copy";

/// Operators and brackets in one tag. The compiler recurses once for each in a chain.
const MAX_TOKENS_IN_TAG: usize = 2_000;
/// In one template. The compiler recurses once for each in a chain.
pub const MAX_ELIFS: usize = 1_000;
pub const MAX_TAGS: usize = 10_000;
pub const MAX_LINE_BYTES: usize = 60_000;

#[derive(Debug, Default)]
pub struct Rewritten {
    pub source: String,
    /// Where each expression stands that a filter was given the number of.
    pub sites: Vec<Range<usize>>,
    /// Each `{{ ... }}`, braces included.
    pub tags: Vec<Range<usize>>,
    /// The offset in the original, and the length, of each insertion.
    insertions: Vec<(usize, usize)>,
}

impl Rewritten {
    /// The offset in the original of an offset in the rewritten source.
    pub fn original(&self, mut offset: usize) -> usize {
        for (at, length) in &self.insertions {
            if offset <= *at {
                break;
            }
            offset = offset.saturating_sub(*length).max(*at);
        }
        offset
    }
}

pub struct Tokens<'a>(Vec<(Token<'a>, Range<usize>)>);

impl<'a> Tokens<'a> {
    pub fn new(source: &'a str, syntax: SyntaxConfig) -> Result<Self, minijinja::Error> {
        let tokens = tokenize(source, false, syntax).map(|token| token.map(|(token, span)| (token, bytes(span))));
        tokens.collect::<Result<_, _>>().map(Self)
    }

    /// The start of a tag that is too long to compile safely.
    pub fn overlong_tag(&self) -> Option<Range<usize>> {
        let tags = self
            .0
            .split(|(token, _)| matches!(token, Token::VariableEnd | Token::BlockEnd));
        tags.into_iter()
            .find(|tag| tag.len() > MAX_TOKENS_IN_TAG)
            .map(|tag| tag[1].1.clone())
    }

    /// The first tag past `MAX_TAGS` or `MAX_ELIFS`.
    pub fn excess_tag(&self) -> Option<Range<usize>> {
        let mut tags = self
            .0
            .iter()
            .filter(|(token, _)| matches!(token, Token::VariableStart | Token::BlockStart));
        let mut elifs = self.0.iter().filter(|(token, _)| matches!(token, Token::Ident("elif")));
        elifs
            .nth(MAX_ELIFS)
            .or(tags.nth(MAX_TAGS))
            .map(|(_, range)| range.clone())
    }

    /// The value of each `{% set a.b = value %}`.
    fn stored_values(&self) -> impl Iterator<Item = Range<usize>> {
        let up_to_each_end = self.0.split_inclusive(|(token, _)| matches!(token, Token::BlockEnd));
        up_to_each_end.filter_map(|tokens| {
            let start = tokens
                .iter()
                .rposition(|(token, _)| matches!(token, Token::BlockStart))?;
            let [_, (Token::Ident("set"), _), rest @ .., (_, end)] = &tokens[start..] else {
                return None;
            };
            let target_end = rest
                .iter()
                .position(|(token, _)| matches!(token, Token::Assign | Token::Pipe))?;
            let (target, value) = rest.split_at(target_end);
            let (Token::Assign, equals_sign) = &value[0] else {
                return None;
            };
            let is_field = target.iter().any(|(token, _)| matches!(token, Token::Dot));
            is_field.then_some(equals_sign.end..end.start)
        })
    }

    /// Text that looks like a Jinja comment but is none here, since only `{#` and a space starts one.
    pub fn false_comment(&self) -> Option<Range<usize>> {
        self.0.iter().find_map(|(token, range)| {
            let Token::TemplateData(text) = token else { return None };
            let (at, _) = text.match_indices("{#").find(|(at, _)| !text[..*at].ends_with('$'))?;
            Some(range.start + at..range.start + at + 2)
        })
    }

    /// Whether what stands at `offset` is printed as it is, as within `raw`.
    pub fn is_text_at(&self, offset: usize) -> bool {
        let at = self.0.partition_point(|(_, token)| token.end <= offset);
        matches!(self.0.get(at), Some((Token::TemplateData(_), range)) if range.contains(&offset))
    }

    /// The offset of each line break that a tag takes away from the end of a line that prints something.
    pub fn swallowed_line_breaks(&self, source: &str) -> Vec<usize> {
        let mut found = Vec::new();
        let ends_in_tag =
            |at: &usize| matches!(source.as_bytes()[..*at], [.., before, b'%' | b'#', b'}'] if before != b'-');
        for at in source.match_indices('\n').map(|(at, _)| at).filter(ends_in_tag) {
            let line = line_around(source, at);
            let first = self.0.partition_point(|(_, token)| token.end <= line.start);
            let mut prints = false;
            let mut is_kept = false;
            for (token, range) in self.0[first..].iter().take_while(|(_, token)| token.start <= at) {
                is_kept |= range.contains(&at);
                match token {
                    Token::TemplateData(_) => {
                        let on_line = source.get(range.start.max(line.start)..range.end.min(at));
                        prints |= on_line.is_some_and(|text| !text.trim().is_empty());
                    }
                    Token::VariableEnd => prints = true,
                    // What came before these is not followed by the next line.
                    Token::Ident("endmacro" | "endset") => prints = false,
                    _ => {}
                }
            }
            if prints && !is_kept {
                found.push(at);
            }
        }
        found
    }

    /// The tokens within `range` that stand outside any bracket.
    fn outermost(&self, range: &Range<usize>) -> Vec<&(Token<'a>, Range<usize>)> {
        let first = self.0.partition_point(|(_, token)| token.start < range.start);
        let mut outermost = Vec::new();
        let mut depth = 0;
        for entry in self.0[first..].iter().take_while(|(_, token)| token.end <= range.end) {
            match entry.0 {
                Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
                Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
                _ if depth == 0 => outermost.push(entry),
                _ => {}
            }
        }
        outermost
    }

    fn lacks_else(&self, expression: &Range<usize>) -> bool {
        let last_keyword = self
            .outermost(expression)
            .into_iter()
            .rfind(|(token, range)| matches!(token, Token::Ident("if" | "else")) && self.follows_operand(range.start));
        matches!(last_keyword, Some((Token::Ident("if"), _)))
    }

    /// Only there is a word a keyword; elsewhere it is a name, as in `spec.if`.
    fn follows_operand(&self, offset: usize) -> bool {
        let before = &self.0[..self.0.partition_point(|(_, token)| token.start < offset)];
        match before {
            [.., (Token::Dot, _), (Token::Ident(_), _)] => true,
            [.., (Token::Ident("not"), _)] | [.., (Token::Ident("not"), _), (Token::Ident("in"), _)] => false,
            [.., (Token::Ident("if" | "else" | "and" | "or" | "in" | "is"), word)] => !self.follows_operand(word.start),
            [.., (Token::Ident(_), _)] => true,
            [.., (Token::ParenClose | Token::BracketClose | Token::BraceClose, _)] => true,
            [
                ..,
                (Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Int128(_) | Token::Float(_), _),
            ] => true,
            _ => false,
        }
    }
}

/// The start of a line that has a tag and is too long for minijinja, which counts columns in 16 bits.
pub fn overlong_line(source: &str) -> Option<usize> {
    let mut start = 0;
    let mut starts_inside_tag = false;
    for line in source.split_inclusive('\n') {
        let last_opening = ["{{", "{%", "{# "]
            .iter()
            .filter_map(|opening| line.rfind(opening))
            .max();
        if line.len() > MAX_LINE_BYTES && (starts_inside_tag || last_opening.is_some()) {
            return Some(start);
        }
        starts_inside_tag = match last_opening {
            Some(at) => !line[at..].contains('}'),
            None => starts_inside_tag && !line.contains('}'),
        };
        start += line.len();
    }
    None
}

/// Text to insert, by its offset in the original.
#[derive(Default)]
struct Insertions(Vec<(usize, String)>);

impl Insertions {
    /// Makes `(expression)|filter` of an expression. `ending` goes before the closing bracket.
    fn pipe(&mut self, expression: &Range<usize>, ending: &str, filter: &str) {
        self.0.push((expression.start, "(".to_owned()));
        self.0.push((expression.end, format!("{ending})|{filter}")));
    }

    fn apply(mut self, source: &str, rewritten: &mut Rewritten) {
        // Stable, so that of two endings at one offset the inner comes first.
        self.0.sort_by_key(|(at, _)| *at);
        let mut copied = 0;
        for (at, text) in self.0 {
            rewritten.source.push_str(source.get(copied..at).unwrap_or_default());
            rewritten.source.push_str(&text);
            rewritten.insertions.push((at, text.len()));
            copied = at;
        }
        rewritten.source.push_str(source.get(copied..).unwrap_or_default());
    }
}

/// Printed values become holes, except in a text template and in captures.
pub fn rewrite(source: &str, tokens: Tokens<'_>, usage: &Usage, mode: Mode) -> Rewritten {
    let mut insertions = Insertions::default();
    for whole in &usage.concatenations {
        let operator = tokens
            .outermost(whole)
            .into_iter()
            .rfind(|(token, _)| matches!(token, Token::Tilde));
        if let Some((_, tilde)) = operator {
            insertions.pipe(&(whole.start..tilde.start), "", TEXT_FILTER);
            insertions.pipe(&(tilde.end..whole.end), "", TEXT_FILTER);
        }
    }
    for value in tokens.stored_values() {
        insertions.pipe(&value, "", COPY_FILTER);
    }
    let mut rewritten = Rewritten::default();
    let mut opening = 0..0;
    let mut captures = usage.captures.iter().peekable();
    for (token, range) in &tokens.0 {
        match token {
            Token::VariableStart => opening = range.clone(),
            Token::VariableEnd => {
                let expression = opening.end..range.start;
                // Captures are in order of their starts, so one that has ended is not needed again.
                while captures.next_if(|capture| capture.end <= expression.start).is_some() {}
                let is_captured = captures
                    .peek()
                    .is_some_and(|capture| capture.contains(&expression.start));
                let filter = if mode == Mode::Text || is_captured {
                    TEXT_FILTER.to_owned()
                } else {
                    format!("{HOLE_FILTER}({})", rewritten.sites.len())
                };
                let ending = if tokens.lacks_else(&expression) {
                    " else omit"
                } else {
                    ""
                };
                insertions.pipe(&expression, ending, &filter);
                rewritten.sites.push(expression);
                rewritten.tags.push(opening.start..range.end);
            }
            _ => {}
        }
    }
    insertions.apply(source, &mut rewritten);
    rewritten
}
