//! Results go to stdout and logs to stderr, with colour only on a terminal.

use std::io::{IsTerminal, Write, stderr, stdout};

use clap::ValueEnum;
use serde_json::{Value as Json, json};
use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

use super::screen;
use crate::{
    diagnostic::{Colour, Diagnostic},
    yaml,
};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Yaml,
    /// A v1 List
    Json,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum TextOrJson {
    #[default]
    Text,
    Json,
}

pub fn colour_of(stream: &impl IsTerminal) -> Colour {
    let is_allowed = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_allowed && stream.is_terminal() {
        Colour::On
    } else {
        Colour::Off
    }
}

/// `text` in an ANSI style, if stdout is a terminal.
pub fn paint(style: &str, text: &str) -> String {
    if colour_of(&stdout()) == Colour::On {
        format!("\x1b[{style}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

/// Text from the cluster as one line that cannot steer a terminal.
pub fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// `1 Pod`, `2 Ingresses`.
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 {
        return format!("1 {noun}");
    }
    if let Some(stem) = noun.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'o', 'u'])
    {
        return format!("{number} {stem}ies");
    }
    let ending = if noun.ends_with(['s', 'x']) { "es" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// A closed pipe, as after `| head`, is no error.
pub fn print(text: &str) {
    screen::above(|| stdout().lock().write_all(text.as_bytes())).ok();
}

pub fn print_json(value: &Json) {
    print(&format!("{value:#}\n"));
}

/// Rows of plain text as columns. The last cell of a row may be of any length, and painted.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter(|row| column + 1 < row.len()).map(|row| &row[column]);
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let mut text = String::new();
    for row in rows {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}"));
        text += cells.collect::<Vec<_>>().join("  ").trim_end();
        text.push('\n');
    }
    text
}

pub fn print_objects(objects: &[Json], format: Format) {
    match format {
        Format::Yaml => print(&objects.iter().map(yaml::to_string).collect::<Vec<_>>().join("---\n")),
        Format::Json => print(&format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": objects})
        )),
    }
}

pub fn complain(error: &Diagnostic) {
    let text = match error.place {
        Some(_) => format!("{}\n", error.pretty(colour_of(&stderr()))),
        None => format!("error: {error}\n"),
    };
    Log.write_all(text.as_bytes()).ok();
}

/// Standard error.
struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        screen::above(|| stderr().lock().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        stderr().flush()
    }
}

/// `RUST_LOG` sets the level. Libraries are held to warnings whatever it says: below that they log request bodies.
pub fn start_logging(format: TextOrJson, default_level: &str) {
    let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default_level));
    let ours = filter_fn(|event| {
        event.target().starts_with("operule")
            || (!event.target().starts_with("kube") && *event.level() <= tracing::Level::WARN)
    });
    let layer = tracing_subscriber::fmt::layer().with_writer(|| Log).with_target(false);
    let layer = match format {
        TextOrJson::Text => layer.with_ansi(colour_of(&stderr()) == Colour::On).boxed(),
        TextOrJson::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(ours))
        .with(level)
        .try_init()
        .ok();
}
