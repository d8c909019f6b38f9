//! Reading and writing the text of CEL rules. The crate's parser expands macros, and cannot print a tree again.

use std::{fmt, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::schema::node::{self, Type};

const RESERVED: &[&str] = &[
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

/// One lexeme: a comment, a raw string, a string, a word, a run of spaces, or any other character.
static LEXEME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r#"(?xs)
        //[^\n]*
        | [bB]?[rR] (?: """.*?""" | '''.*?''' | "[^"]*" | '[^']*' )
        | [bB]? (?: """(?:\\.|[^\\])*?""" | '''(?:\\.|[^\\])*?''' | "(?:\\.|[^\\"])*" | '(?:\\.|[^\\'])*' )
        | [0-9A-Za-z_]+
        | [\ \t\r\n]+
        | ."#;
    Regex::new(pattern).ok()
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    New,
    Old,
}

impl Variable {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "self",
            Self::Old => "oldSelf",
        }
    }

    fn named(word: &str) -> Option<Self> {
        [Self::New, Self::Old].into_iter().find(|it| it.name() == word)
    }
}

#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    Text(&'a str),
    Reference(Reference<'a>),
}

/// `self.a.b`, `oldSelf.?a` or `has(self.a)`.
#[derive(Debug, PartialEq)]
pub struct Reference<'a> {
    pub variable: Variable,
    pub steps: Vec<Step<'a>>,
    pub is_presence_test: bool,
}

#[derive(Debug, PartialEq)]
pub struct Step<'a> {
    pub name: &'a str,
    pub is_optional: bool,
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operator = if self.is_optional { ".?" } else { "." };
        write!(f, "{operator}{}", self.name)
    }
}

/// A lexeme that is neither space nor comment.
struct Word<'a> {
    text: &'a str,
    follows_space: bool,
}

/// A rule as its references and the text between them. Comments and line breaks become a space.
pub fn tokens(rule: &str) -> Vec<Token<'_>> {
    let words = words(rule);
    let texts: Vec<&str> = words.iter().map(|word| word.text).collect();
    let mut tokens = Vec::new();
    let mut position = 0;
    while let Some(word) = words.get(position) {
        if word.follows_space && position > 0 {
            tokens.push(Token::Text(" "));
        }
        let is_field_name = matches!(texts[..position], [.., "."] | [.., ".", "?"]);
        match reference(&texts[position..]).filter(|_| !is_field_name) {
            Some((reference, rest)) => {
                tokens.push(Token::Reference(reference));
                position = texts.len() - rest.len();
            }
            None => {
                tokens.push(Token::Text(word.text));
                position += 1;
            }
        }
    }
    tokens
}

fn words(rule: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    let mut follows_space = false;
    for lexeme in LEXEME.iter().flat_map(|lexeme| lexeme.find_iter(rule)) {
        let text = lexeme.as_str();
        let is_space = text.trim().is_empty() || text.starts_with("//");
        if !is_space {
            words.push(Word { text, follows_space });
        }
        follows_space = is_space;
    }
    words
}

/// The reference that `words` start with, and the words after it.
fn reference<'a, 'w>(words: &'w [&'a str]) -> Option<(Reference<'a>, &'w [&'a str])> {
    let ["has", "(", inner @ ..] = words else {
        return selection(words);
    };
    let (mut reference, [")", rest @ ..]) = selection(inner)? else {
        return None;
    };
    reference.is_presence_test = true;
    Some((reference, rest))
}

fn selection<'a, 'w>(words: &'w [&'a str]) -> Option<(Reference<'a>, &'w [&'a str])> {
    let (first, mut rest) = words.split_first()?;
    let mut reference = Reference {
        variable: Variable::named(first)?,
        steps: Vec::new(),
        is_presence_test: false,
    };
    loop {
        let (name, is_optional, after) = match rest {
            [".", "?", name, after @ ..] => (name, true, after),
            // A method, not a field.
            [".", _, "(", ..] => return Some((reference, rest)),
            [".", name, after @ ..] => (name, false, after),
            _ => return Some((reference, rest)),
        };
        reference.steps.push(Step { name, is_optional });
        rest = after;
    }
}

/// Whether the rule compares a value with the one before, and so runs only on updates.
pub fn is_transition(rule: &str) -> bool {
    let reads_old = |token: &Token<'_>| matches!(token, Token::Reference(it) if it.variable == Variable::Old);
    tokens(rule).iter().any(reads_old)
}

/// A field's name as Kubernetes spells it in CEL, if it has such a spelling.
pub fn identifier(name: &str) -> Option<String> {
    if RESERVED.contains(&name) {
        return Some(format!("__{name}__"));
    }
    let reachable = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c));
    reachable.then(|| {
        name.replace("__", "__underscores__")
            .replace('.', "__dot__")
            .replace('-', "__dash__")
            .replace('/', "__slash__")
    })
}

/// Since Kubernetes 1.31 a reserved word such as `namespace` also names its field as it stands.
pub fn spellings(name: &str) -> impl Iterator<Item = String> {
    let as_it_stands = RESERVED.contains(&name).then(|| name.to_owned());
    identifier(name).into_iter().chain(as_it_stands)
}

/// The field of an object that CEL calls `word`.
pub fn field_named<'a>(schema: &'a Value, word: &str) -> Option<(&'a String, &'a Value)> {
    node::properties(schema).find(|(name, _)| spellings(name).any(|spelling| spelling == word))
}

/// `value` as CEL, of the type that a field of this schema has there.
pub fn literal(value: &Value, schema: &Value) -> String {
    match value {
        _ if Type::of(schema) == Type::IntOrString => format!("dyn({value})"),
        Value::String(_) if schema["format"] == "date-time" => format!("timestamp({value})"),
        Value::Number(number) if Type::of(schema) == Type::Number => {
            format!("({:?})", number.as_f64().unwrap_or_default())
        }
        Value::Number(number) => format!("({number})"),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(|item| literal(item, &schema["items"])).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) => {
            let entries = fields.iter().filter_map(|(key, value)| entry(key, value, schema));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Null | Value::Bool(_) | Value::String(_) => value.to_string(),
    }
}

/// The values of a map literal must be of one type, so an object's fields are each `dyn`.
fn entry(key: &str, value: &Value, schema: &Value) -> Option<String> {
    if let Some(values) = node::map_values(schema) {
        return Some(format!("{}: {}", Value::from(key), literal(value, values)));
    }
    let field = schema["properties"].get(key)?;
    Some(format!(
        "{}: dyn({})",
        Value::from(identifier(key)?),
        literal(value, field)
    ))
}
