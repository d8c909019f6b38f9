//! The `operule` command.

/// A pass is mostly small allocations, on which the system's allocator spent a fifth of all CPU time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    operule::main(operule::Generators::default())
}
