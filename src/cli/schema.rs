//! `operule schema`.

use clap::{Args, ValueEnum};

use super::{Outcome, output::print};
use crate::{rule, scenario};

#[derive(Args)]
pub struct Schema {
    /// The kind of file to describe
    #[arg(value_enum, default_value_t)]
    subject: Subject,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Subject {
    /// The files in rules/
    #[default]
    Rule,
    /// The files in tests/rules/
    Scenario,
}

impl Subject {
    pub fn text(self) -> String {
        match self {
            Self::Rule => format!("{:#}\n", *rule::format::SCHEMA),
            Self::Scenario => format!("{:#}\n", *scenario::format::SCHEMA),
        }
    }

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Rule => "rule.schema.json",
            Self::Scenario => "scenario.schema.json",
        }
    }
}

impl Schema {
    pub fn execute(self) -> Outcome {
        print(&self.subject.text());
        Ok(())
    }
}
