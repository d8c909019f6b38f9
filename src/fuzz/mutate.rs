//! Makes one case from a corpus and a list of words.

use std::ops::Range;

use fastrand::Rng;

use crate::testing::random_text;

const LONGEST_CASE: usize = 64 << 10;
const NUMBERS: [&str; 9] =
    ["0", "-1", "0.5", "255", "65536", "4000000000", "9223372036854775807", "18446744073709551616", "1e308"];

fn pick<'a>(rng: &mut Rng, texts: &'a [String]) -> &'a str {
    &texts[rng.usize(..texts.len())]
}

/// A short stretch, half of the time of whole words.
fn stretch(rng: &mut Rng, text: &str) -> Range<usize> {
    let start = text.floor_char_boundary(rng.usize(..=text.len()));
    let longest = [0, 2, 8, 60][rng.usize(..4)];
    let end = text.floor_char_boundary(start + rng.usize(..=longest));
    match rng.bool() {
        true => start..end,
        false => {
            let in_word = |c: char| c.is_alphanumeric() || c == '_';
            text[..start].trim_end_matches(in_word).len()..text.len() - text[end..].trim_start_matches(in_word).len()
        }
    }
}

pub fn case(rng: &mut Rng, corpus: &[String], words: &[String]) -> String {
    let mut text = pick(rng, corpus).to_owned();
    let most = [1, 2, 6][rng.usize(..3)];
    for _ in 0..rng.usize(1..=most) {
        let range = stretch(rng, &text);
        let replacement = match rng.u8(..12) {
            0 => String::new(),
            1 => random_text(rng),
            2 | 3 => NUMBERS[rng.usize(..NUMBERS.len())].to_owned(),
            4 => text[range.clone()].repeat([2, 3, 140, 900][rng.usize(..4)]),
            5 => pick(rng, words).repeat([2, 140, 900][rng.usize(..3)]),
            6 | 7 => {
                let other = pick(rng, corpus);
                other[stretch(rng, other)].to_owned()
            }
            _ => pick(rng, words).to_owned(),
        };
        text.replace_range(range, &replacement);
        text.truncate(text.floor_char_boundary(LONGEST_CASE));
    }
    text
}
