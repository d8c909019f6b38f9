//! The `operule` command.

/// A pass makes thousands of small allocations, on which the C library's allocator spends a fifth of the CPU time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    operule::main(operule::Generators::default())
}
