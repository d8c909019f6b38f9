//! `file(name)`. A render reads nothing from disk, so the files are found at load and become part of the rule.

use minijinja::{State, Value};

use super::{
    Library, Scope, fault,
    library::{Files, PlainFile},
    piece::Piece,
};

pub const NAME: &str = "file";
const NEEDS_LITERAL: &str = "`file` takes one name, as fixed text";

fn file(state: &State<'_, '_>, name: &str) -> Result<Value, minijinja::Error> {
    let scope = Scope::of(state)?;
    let file = scope.library().plain_files.get(name);
    Ok(file.ok_or_else(|| fault(NEEDS_LITERAL))?.value.clone())
}

impl Library {
    pub(super) fn add_plain_files(&mut self, piece: &Piece, files: Files<'_>) {
        if self.has_own_file || piece.usage.file_calls.is_empty() {
            return;
        }
        // Only now, so that elsewhere the name stays free for an optional argument of `render`.
        self.environment.add_function(NAME, file);
        for (arguments, range) in &piece.usage.file_calls {
            let place = piece.origin.locate(range);
            let [Some(name)] = arguments.as_slice() else {
                let help = r#"write it like file("shop/dashboard.json"), and choose between files with `if`"#;
                self.errors.push(place.error(NEEDS_LITERAL).help(help));
                continue;
            };
            match files(name) {
                Ok(source) => {
                    let value = Value::from(source.text.as_str());
                    self.plain_files.insert(name.clone(), PlainFile { source, value });
                }
                Err(mut error) => {
                    error.place.get_or_insert(place);
                    self.errors.push(error);
                }
            }
        }
    }
}
