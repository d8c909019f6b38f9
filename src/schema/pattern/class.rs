//! RE2's classes of characters, each written as the regex crate reads it both inside and outside of brackets.

use regex::Regex;

use super::{cursor::Cursor, error::Error};

const PERL: [(&str, &str); 6] = [
    (r"\d", "[0-9]"),
    (r"\D", "[^0-9]"),
    (r"\s", r"[\t\n\f\r ]"),
    (r"\S", r"[^\t\n\f\r ]"),
    (r"\w", "[0-9A-Za-z_]"),
    (r"\W", "[^0-9A-Za-z_]"),
];
const POSIX: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
const CATEGORIES: &str =
    "C Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";
/// Any other name of four letters is a script's code, such as `Latn`, which RE2 does not take.
const SHORT_SCRIPTS: &str = "Ahom Cham Kawi Lisu Miao Modi Newa Thai Toto";
const NOTHING: &str = r"[^\p{Any}]";

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

pub fn literal(code: u32) -> String {
    range(code, code)
}

/// RE2 takes surrogates, which no text holds.
fn range(low: u32, high: u32) -> String {
    let low = char::from_u32(low).unwrap_or('\u{e000}');
    let high = char::from_u32(high).unwrap_or('\u{d7ff}');
    if low > high {
        return NOTHING.to_owned();
    }
    format!(r"[\x{{{:x}}}-\x{{{:x}}}]", u32::from(low), u32::from(high))
}

/// A class such as `\d` or `\p{Greek}`, if one comes next.
pub fn named(cursor: &mut Cursor<'_>) -> Result<Option<String>, Error> {
    for (escape, class) in PERL {
        if cursor.skip(escape) {
            return Ok(Some(class.to_owned()));
        }
    }
    let is_upper_case = cursor.skip(r"\P");
    if !is_upper_case && !cursor.skip(r"\p") {
        return Ok(None);
    }
    let written = match cursor.next() {
        Some('{') => cursor.until("}").unwrap_or_default().to_owned(),
        letter => letter.map(String::from).unwrap_or_default(),
    };
    let name = written.strip_prefix('^').unwrap_or(&written);
    let class = unicode(name).ok_or_else(|| Error::ClassName(format!(r"\p{{{name}}}")))?;
    let is_negated = is_upper_case != written.starts_with('^');
    Ok(Some(if is_negated { format!("[^{class}]") } else { class }))
}

fn unicode(name: &str) -> Option<String> {
    if name == "Cs" {
        return Some(NOTHING.to_owned());
    }
    if name == "Any" || is_among(name, CATEGORIES) {
        return Some(format!(r"\p{{{name}}}"));
    }
    // The regex crate knows the scripts, but takes them in any spelling.
    let is_capitalised = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_uppercase())
            && word.ends_with(|c: char| c.is_ascii_lowercase())
            && word.chars().all(|c| c.is_ascii_alphabetic())
    };
    let is_code = name.len() == 4 && !is_among(name, SHORT_SCRIPTS);
    let script = format!(r"\p{{sc={name}}}");
    (name.split('_').all(is_capitalised) && !is_code && Regex::new(&script).is_ok()).then_some(script)
}

/// The class that a `[` has opened.
pub fn bracketed(cursor: &mut Cursor<'_>) -> Result<String, Error> {
    let mut class = if cursor.skip("^") { "[^" } else { "[" }.to_owned();
    // A `]` that comes first is a member.
    loop {
        class += &member(cursor)?;
        if cursor.skip("]") {
            return Ok(class + "]");
        }
    }
}

fn member(cursor: &mut Cursor<'_>) -> Result<String, Error> {
    let mut ahead = *cursor;
    if ahead.skip("[:")
        && let Some(name) = ahead.until(":]")
    {
        if !is_among(name.strip_prefix('^').unwrap_or(name), POSIX) {
            return Err(Error::ClassName(format!("[:{name}:]")));
        }
        *cursor = ahead;
        return Ok(format!("[[:{name}:]]"));
    }
    if let Some(class) = named(cursor)? {
        return Ok(class);
    }
    let low = character(cursor)?;
    if cursor.is_at("-]") || !cursor.skip("-") {
        return Ok(literal(low));
    }
    let high = character(cursor)?;
    if high < low {
        return Err(Error::Range);
    }
    Ok(range(low, high))
}

fn character(cursor: &mut Cursor<'_>) -> Result<u32, Error> {
    match cursor.next().ok_or(Error::UnclosedClass)? {
        '\\' => cursor.escaped(),
        plain => Ok(plain.into()),
    }
}
