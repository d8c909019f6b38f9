//! The way from a template's offsets back to the file that it came from.

use std::ops::Range;

use crate::diagnostic::{Place, line_around};

/// A template's text, and the file or the scalar in a file that it was written as.
#[derive(Debug)]
pub struct Origin {
    pub text: String,
    pub place: Place,
    is_whole_file: bool,
}

impl Origin {
    pub fn new(text: &str, place: Place) -> Self {
        Self {
            is_whole_file: place.source.text == text,
            text: text.to_owned(),
            place,
        }
    }

    /// Quoting and indentation shift offsets, so within a scalar the text is looked up again.
    pub fn locate(&self, range: &Range<usize>) -> Place {
        let file = &self.place.source;
        if self.is_whole_file {
            return file.place(range.clone());
        }
        let needle = self.text_to_look_for(range);
        if needle.is_empty() {
            return self.place.clone();
        }
        let ends_before_it = |(at, _): &(usize, &str)| at + needle.len() <= range.start;
        let earlier_matches = self.text.match_indices(needle).take_while(ends_before_it).count();
        let scalar = &file.text[self.place.range.clone()];
        let Some((at, _)) = scalar.match_indices(needle).nth(earlier_matches) else {
            return self.place.clone();
        };
        let start = self.place.range.start + at;
        file.place(start..start + needle.len())
    }

    /// The part of `range` that is on its first line or, if that is blank, the whole line.
    fn text_to_look_for(&self, range: &Range<usize>) -> &str {
        let line = line_around(&self.text, range.start);
        let end = range.end.min(line.end).max(range.start);
        let exact = self.text.get(range.start..end).unwrap_or_default().trim();
        if exact.is_empty() {
            self.text[line].trim()
        } else {
            exact
        }
    }
}
