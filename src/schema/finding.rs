//! What a check found, and the suggestions that go with it.

use std::fmt;

/// One thing that is wrong, and where.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// Map keys and list indexes, from the root of what was checked.
    pub path: Vec<String>,
    /// What is wrong.
    pub message: String,
    /// A suggestion, or what to do.
    pub help: Option<String>,
}

impl Finding {
    pub(super) fn new(path: &[impl AsRef<str>], message: impl Into<String>) -> Self {
        Self { path: path.iter().map(|step| step.as_ref().to_owned()).collect(), message: message.into(), help: None }
    }

    /// Whether it is about a field's name, presence or type, and so holds whatever the values are.
    pub fn is_about_shape(&self) -> bool {
        ["unknown field", "missing required field", "expected "].iter().any(|start| self.message.starts_with(start))
    }

    /// A finding about the whole of what was checked, until `at` places it.
    pub(super) fn unplaced(message: impl Into<String>) -> Self {
        Self { path: Vec::new(), message: message.into(), help: None }
    }

    pub(super) fn at(self, path: &[impl AsRef<str>]) -> Self {
        Self { help: self.help, ..Self::new(path, self.message) }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Suggests the choice that `word` misspells, or lists the choices if they are few.
    pub(super) fn choose_from(self, word: &str, choices: &[&str]) -> Self {
        match closest(word, choices.iter().copied()) {
            Some(choice) => self.help(did_you_mean(choice)),
            None if (1..=12).contains(&choices.len()) => self.help(format!("choose from {}", quoted(choices))),
            None => self,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path.join("."))?;
        }
        f.write_str(&self.message)?;
        self.help.as_ref().map_or(Ok(()), |help| write!(f, " ({help})"))
    }
}

pub(super) fn did_you_mean(choice: &str) -> String {
    format!("did you mean `{choice}`?")
}

pub(super) fn quoted(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| format!("`{}`", word.as_ref())).collect::<Vec<_>>().join(", ")
}

/// The nearest choice, if it is near enough to be what was meant. Case is ignored.
pub(super) fn closest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.len() / 3).clamp(1, 4);
    choices
        .into_iter()
        .filter(|choice| choice.len().abs_diff(word.len()) <= allowed)
        .map(|choice| (strsim::osa_distance(&word, &choice.to_lowercase()), choice))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, choice)| choice)
}

/// `path` with one more step.
pub(super) fn below(path: &[String], step: &str) -> Vec<String> {
    [path, &[step.to_owned()]].concat()
}
