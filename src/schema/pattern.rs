//! A schema's `pattern`, as the API server reads it: with Go's `regexp`, whose syntax is RE2's.
//!
//! The regex crate reads the same text differently. Its `\w` and `\b` are not ASCII, it has no limit on repeats, and it
//! nests classes. So a pattern is parsed here, and written out again in a form that can mean only one thing.

mod class;
mod cursor;
mod error;
#[cfg(test)]
mod tests;

use regex::Regex;

use self::{
    class::literal,
    cursor::Cursor,
    error::{DEEPEST_GROUP, Error, MOST_REPEATS},
};

pub fn check(pattern: &str) -> Result<(), Error> {
    translate(pattern).map(drop)
}

/// `None` if the API server refuses the pattern, or if it is too large for the regex crate.
pub fn compile(pattern: &str) -> Option<Regex> {
    Regex::new(&translate(pattern).ok()?).ok()
}

fn translate(pattern: &str) -> Result<String, Error> {
    let mut parser = Parser {
        cursor: Cursor::new(pattern),
        group: Group::default(),
        enclosing: Vec::new(),
    };
    let mut follows_repeat = false;
    while !parser.cursor.is_at_end() {
        let repeat = Repeat::read(&mut parser.cursor)?;
        match &repeat {
            Some(_) if follows_repeat => return Err(Error::DoubleRepeat),
            Some(repeat) => parser.group.repeat_last(repeat)?,
            None => parser.read_term()?,
        }
        follows_repeat = repeat.is_some();
    }
    if !parser.enclosing.is_empty() {
        return Err(Error::Parentheses);
    }
    Ok(parser.group.close().text)
}

/// Those that decide whether a text matches. Greed does not.
#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multi_line: bool,
    dot_matches_newline: bool,
}

/// What a repeat can apply to.
struct Term {
    text: String,
    /// The largest product of nested counts within it.
    repeats: u32,
}

#[derive(Default)]
struct Group {
    flags: Flags,
    /// The terms of each alternative before the current one.
    earlier: Vec<Vec<Term>>,
    terms: Vec<Term>,
}

impl Group {
    fn repeat_last(&mut self, repeat: &Repeat) -> Result<(), Error> {
        let term = self.terms.last_mut().ok_or(Error::NothingToRepeat)?;
        term.repeats = match repeat.most {
            Some(0) => 1,
            most => term.repeats.saturating_mul(most.unwrap_or(repeat.least).max(1)),
        };
        if term.repeats > MOST_REPEATS {
            return Err(Error::TooManyRepeats);
        }
        let most = repeat.most.map(|most| most.to_string()).unwrap_or_default();
        term.text = format!("(?:{}){{{},{most}}}", term.text, repeat.least);
        Ok(())
    }

    fn close(mut self) -> Term {
        self.earlier.push(self.terms);
        let joined = |terms: &Vec<Term>| terms.iter().map(|term| term.text.as_str()).collect::<String>();
        let alternatives: Vec<String> = self.earlier.iter().map(joined).collect();
        let repeats = self.earlier.iter().flatten().map(|term| term.repeats).max();
        Term {
            text: format!("(?:{})", alternatives.join("|")),
            repeats: repeats.unwrap_or(1),
        }
    }
}

struct Repeat {
    least: u32,
    most: Option<u32>,
}

impl Repeat {
    fn read(cursor: &mut Cursor<'_>) -> Result<Option<Self>, Error> {
        let mut ahead = *cursor;
        let (least, most) = match ahead.next() {
            Some('*') => (0, None),
            Some('+') => (1, None),
            Some('?') => (0, Some(1)),
            // A brace that starts no counts is an ordinary character.
            Some('{') => match Self::counts(&mut ahead) {
                Some(counts) => counts,
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        if most.is_some_and(|most| most < least) {
            return Err(Error::BackwardRepeat);
        }
        ahead.skip("?");
        *cursor = ahead;
        Ok(Some(Self { least, most }))
    }

    fn counts(cursor: &mut Cursor<'_>) -> Option<(u32, Option<u32>)> {
        let least = cursor.number()?;
        if cursor.skip(",}") {
            return Some((least, None));
        }
        let most = if cursor.skip(",") { cursor.number()? } else { least };
        cursor.skip("}").then_some((least, Some(most)))
    }
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    group: Group,
    enclosing: Vec<Group>,
}

impl Parser<'_> {
    fn push(&mut self, text: &str) {
        let text = if self.group.flags.ignores_case {
            format!("(?i:{text})")
        } else {
            text.to_owned()
        };
        self.group.terms.push(Term { text, repeats: 1 });
    }

    fn read_term(&mut self) -> Result<(), Error> {
        if let Some(named) = class::named(&mut self.cursor)? {
            self.push(&named);
            return Ok(());
        }
        let flags = self.group.flags;
        match self.cursor.next() {
            Some('(') => self.open_group()?,
            Some(')') => {
                let outer = self.enclosing.pop().ok_or(Error::Parentheses)?;
                let inner = std::mem::replace(&mut self.group, outer);
                self.group.terms.push(inner.close());
            }
            Some('|') => self.group.earlier.push(std::mem::take(&mut self.group.terms)),
            Some('^') if flags.is_multi_line => self.push("(?m:^)"),
            Some('$') if flags.is_multi_line => self.push("(?m:$)"),
            Some('.') if flags.dot_matches_newline => self.push("(?s:.)"),
            Some(special @ ('^' | '$' | '.')) => self.push(&special.to_string()),
            Some('[') => {
                let class = class::bracketed(&mut self.cursor)?;
                self.push(&class);
            }
            Some('\\') => self.read_escape()?,
            Some(plain) => self.push(&literal(plain.into())),
            None => {}
        }
        Ok(())
    }

    fn read_escape(&mut self) -> Result<(), Error> {
        for (letter, anchor) in [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")] {
            if self.cursor.skip(letter) {
                self.push(anchor);
                return Ok(());
            }
        }
        if self.cursor.skip("Q") {
            while !self.cursor.skip(r"\E")
                && let Some(quoted) = self.cursor.next()
            {
                self.push(&literal(quoted.into()));
            }
            return Ok(());
        }
        let escaped = self.cursor.escaped()?;
        self.push(&literal(escaped));
        Ok(())
    }

    fn open_group(&mut self) -> Result<(), Error> {
        let mut flags = self.group.flags;
        if self.cursor.skip("?<=") || self.cursor.skip("?<!") {
            return Err(Error::Group);
        } else if self.cursor.skip("?P<") || self.cursor.skip("?<") {
            let name = self.cursor.until(">").unwrap_or_default();
            let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_word {
                return Err(Error::GroupName);
            }
        } else if self.cursor.skip("?") {
            flags = self.read_flags()?;
            if self.cursor.skip(")") {
                self.group.flags = flags;
                return Ok(());
            }
            if !self.cursor.skip(":") {
                return Err(Error::Group);
            }
        }
        if self.enclosing.len() == DEEPEST_GROUP {
            return Err(Error::TooDeep);
        }
        let inner = Group {
            flags,
            ..Group::default()
        };
        self.enclosing.push(std::mem::replace(&mut self.group, inner));
        Ok(())
    }

    fn read_flags(&mut self) -> Result<Flags, Error> {
        let is_flag = |c: char| "imsU".contains(c);
        let set = self.cursor.take_while(is_flag);
        let mut cleared = "";
        if self.cursor.skip("-") {
            cleared = self.cursor.take_while(is_flag);
            if cleared.is_empty() {
                return Err(Error::Group);
            }
        }
        let is_on = |was_on: bool, letter: char| (was_on || set.contains(letter)) && !cleared.contains(letter);
        let before = self.group.flags;
        Ok(Flags {
            ignores_case: is_on(before.ignores_case, 'i'),
            is_multi_line: is_on(before.is_multi_line, 'm'),
            dot_matches_newline: is_on(before.dot_matches_newline, 's'),
        })
    }
}
