//! `operule completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Outcome, output::print};

#[derive(Args)]
#[command(after_help = "For example, in ~/.bashrc: source <(operule completions bash)")]
pub struct Completions {
    /// The shell to write the script for
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Outcome {
        // The generator panics on a closed pipe, so it is not given stdout.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "operule", &mut script);
        print(&String::from_utf8_lossy(&script));
        Ok(())
    }
}
