//! A seeded mutation fuzzer for the parsers, over the shipped rules and templates.
//!
//! `OPERULE_FUZZ_SECONDS` makes each target run that long, and `OPERULE_FUZZ_SEED` picks the first case.

mod mutate;
mod targets;

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use fastrand::Rng;

const HANG: Duration = Duration::from_secs(120);

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// Feeds `target` mutations of `corpus`, by default `quick_cases` of them. It panics
/// on a fault, and says whether it accepted the input.
fn fuzz(quick_cases: u64, corpus: Vec<String>, words: Vec<String>, target: fn(&str, &mut Rng) -> bool) {
    let first = setting("OPERULE_FUZZ_SEED").unwrap_or(0);
    let until = setting("OPERULE_FUZZ_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    // A stack overflow ends the process, and leaves this file with the input that caused it.
    let last_input = tempfile::Builder::new().prefix("operule-fuzz-").tempfile().unwrap();
    let (sender, cases) = mpsc::channel();
    let run = move || {
        let mut accepted = 0;
        for seed in (first..).take_while(|seed| until.map_or(seed - first < quick_cases, |end| Instant::now() < end)) {
            let mut rng = Rng::with_seed(seed);
            let input = mutate::case(&mut rng, &corpus, &words);
            let case = format!("OPERULE_FUZZ_SEED={seed}\n{input}");
            std::fs::write(&last_input, &case).unwrap();
            sender.send(case).unwrap();
            accepted += u64::from(target(&input, &mut rng));
        }
        accepted
    };
    let worker = std::thread::Builder::new().stack_size(crate::template::STACK_BYTES).spawn(run).unwrap();
    let (mut last, mut count) = (String::new(), 0);
    loop {
        match cases.recv_timeout(HANG) {
            Ok(case) => (last, count) = (case, count + 1),
            Err(RecvTimeoutError::Timeout) => panic!("this case hangs: {last}"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let accepted = worker.join().unwrap_or_else(|_| panic!("this case fails: {last}"));
    println!("{count} cases, {accepted} accepted");
    assert!(accepted > count / 100 && accepted < count, "the cases must reach both outcomes: {accepted} of {count}");
}
