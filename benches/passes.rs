//! One pass over a settled example of each bundle, in memory. See docs/performance.md.
#![allow(clippy::unwrap_used, reason = "a benchmark stops at the first fault")]

use std::path::Path;

use operule::bench::Example;

/// As in the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    divan::main();
}

#[divan::bench(args = ["appworkload", "lemming", "minicluster", "virtualdc"], sample_count = 2000)]
fn settled_pass(bencher: divan::Bencher<'_, '_>, rule: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut example = runtime
        .block_on(Example::settle(Path::new(env!("CARGO_MANIFEST_DIR")), rule))
        .unwrap();
    bencher.bench_local(|| assert_eq!(runtime.block_on(example.pass()), Some(0)));
}
