//! Seeded generators for property tests.

use fastrand::Rng;
use serde_json::Value as Json;

/// Text that YAML, Jinja or a shell could take for syntax.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "", " ", "a", "no", "yes", "null", "~", "0644", "1e3", "1_000", ": ", "- ", " #", "\n", "\r", "\t", "\"", "'", "\\",
    "{{ 7*7 }}", "{% if", "{# ", "}", "{", "[", "]", ",", "<<", "&a", "*a", "!!str", "|", ">", "---", "\n---\n", "$(x)",
    "`", "\u{7f}", "\u{85}", "\u{2028}", "\u{feff}", "\u{e000}0\u{e001}", "\u{e000}", "é", "😀", "%", "@", "\u{1}",
];

pub fn random_text(rng: &mut Rng) -> String {
    (0..rng.usize(0..4)).map(|_| FRAGMENTS[rng.usize(..FRAGMENTS.len())]).collect()
}

pub fn random_json(rng: &mut Rng, depth: usize) -> Json {
    match rng.usize(..if depth == 0 { 7 } else { 10 }) {
        0 => Json::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u32(..64)).into(),
        3 => (f64::from(rng.i16(..)) + 0.25).into(),
        4..=6 => random_text(rng).into(),
        7 => (0..rng.usize(..4)).map(|_| random_json(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4)).map(|_| (random_text(rng), random_json(rng, depth - 1))).collect(),
    }
}
