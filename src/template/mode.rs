//! What a template gives, and the characters that stand around a value until it is filled in.

pub const OPEN: char = '\u{e000}';
pub const CLOSE: char = '\u{e001}';
pub const MARKS: [char; 2] = [OPEN, CLOSE];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The value that its output spells in YAML.
    Yaml,
    /// Its output.
    Text,
    /// The value of its one expression, or else its output.
    Scalar,
    /// Its output, with all values but parameters percent-encoded.
    Url,
}
