//! The `operule` command.

fn main() -> std::process::ExitCode {
    operule::main(operule::Generators::default())
}
