//! Strategies for property tests.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::Value as Json;

/// Text that YAML, Jinja or a shell could take for syntax.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "", " ", "a", "no", "yes", "null", "~", "0644", "1e3", "1_000", ": ", "- ", " #", "\n", "\r", "\t", "\"", "'", "\\",
    "{{ 7*7 }}", "{% if", "{# ", "}", "{", "[", "]", ",", "<<", "&a", "*a", "!!str", "|", ">", "---", "\n---\n", "$(x)",
    "`", "\u{7f}", "\u{85}", "\u{2028}", "\u{feff}", "\u{e000}0\u{e001}", "\u{e000}", "é", "😀", "%", "@", "\u{1}",
];

/// The same `cases` on every run. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more, or for others.
pub fn config(cases: u32) -> Config {
    let mut config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if std::env::var_os("PROPTEST_RNG_SEED").is_none() {
        config.rng_seed = RngSeed::Fixed(0);
    }
    config
}

/// A short text made of fragments that look like syntax.
pub fn text() -> impl Strategy<Value = String> + Clone {
    vec(select(FRAGMENTS), 0..4).prop_map(|fragments| fragments.concat())
}

/// Any value, nested up to three deep, with [`text`] for its strings and keys. No float in it is whole.
pub fn json() -> impl Strategy<Value = Json> + Clone {
    let scalar = prop_oneof![
        1 => Just(Json::Null),
        1 => any::<bool>().prop_map(Json::from),
        1 => (any::<i64>(), 0..64u32).prop_map(|(number, shift)| Json::from(number >> shift)),
        1 => any::<i16>().prop_map(|number| Json::from(f64::from(number) + 0.25)),
        3 => text().prop_map(Json::from),
    ];
    scalar.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            1 => vec(inner.clone(), 0..4).prop_map(Json::from),
            2 => vec((text(), inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}
