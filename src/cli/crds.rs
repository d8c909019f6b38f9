//! `operule crds`.

use clap::Args;

use super::{
    Outcome,
    output::{self, Format},
};
use crate::{directory::Loader, engine::crds};

#[derive(Args)]
pub struct Crds {
    /// The output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

impl Crds {
    pub fn execute(self, loader: &Loader) -> Outcome {
        let directory = super::load_all(loader)?;
        output::print_objects(
            &directory
                .needed_crds()
                .into_iter()
                .map(crds::marked)
                .collect::<Vec<_>>(),
            self.output,
        );
        Ok(())
    }
}
