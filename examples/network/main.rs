//! Operule with a filter and a function for IPv4 networks, which the rule in `rules/` beside this file uses.
//!
//! It takes every command of `operule`: `cargo run --example network -- check --dir examples/network`.

use std::{net::Ipv4Addr, process::ExitCode};

use operule::Hooks;
use serde_json::Value;

/// The first address of a network such as `10.1.0.0/24`, and how many it has.
fn parse(network: &Value) -> Option<(u32, u64)> {
    let (address, prefix) = network.as_str()?.split_once('/')?;
    let address: Ipv4Addr = address.parse().ok()?;
    let host_bits = 32u32.checked_sub(prefix.parse().ok()?)?;
    let mask = u32::MAX.checked_shl(host_bits).unwrap_or(0);
    Some((address.to_bits() & mask, 1 << host_bits))
}

/// `{{ "10.1.0.0/24" | host(1) }}` is `10.1.0.1`.
fn host(network: &Value, arguments: &[Value]) -> Result<Value, String> {
    // The values come from a parent and may be anything. An error is shown to users, so it does not quote them.
    let (first, size) = parse(network).ok_or("not a network such as 10.1.0.0/24")?;
    let [number] = arguments else {
        return Err("`host` takes one argument".into());
    };
    match number.as_u64() {
        Some(number) if number < size => Ok(Ipv4Addr::from_bits(first + number as u32).to_string().into()),
        _ => Err("the network has no host of this number".into()),
    }
}

/// `{{ network_size("10.1.0.0/24") }}` is `256`.
fn network_size(arguments: &[Value]) -> Result<Value, String> {
    let [network] = arguments else {
        return Err("`network_size` takes one argument".into());
    };
    let (_, size) = parse(network).ok_or("not a network such as 10.1.0.0/24")?;
    Ok(size.into())
}

fn hooks() -> Hooks {
    Hooks::default()
        .with_filter("host", host)
        .with_function("network_size", network_size)
}

fn main() -> ExitCode {
    operule::main(hooks())
}

#[cfg(test)]
mod tests {
    use operule::{Failure, Rules};

    use super::*;

    const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/network");

    #[test]
    fn the_rules_pass_check_without_a_warning() -> Result<(), Failure> {
        assert_eq!(Rules::new(DIRECTORY, hooks()).check()?, Vec::<String>::new());
        Ok(())
    }

    #[test]
    fn the_scenarios_pass() -> Result<(), Failure> {
        assert_eq!(Rules::new(DIRECTORY, hooks()).test()?, 1);
        Ok(())
    }

    #[test]
    fn a_wrong_filter_fails_the_scenario() {
        let hooks = hooks().with_filter("host", |_, _| Ok("192.0.2.9".into()));
        let failure = Rules::new(DIRECTORY, hooks).test().unwrap_err().to_string();
        assert!(
            failure.contains("tests/rules/subnet/addresses.yaml") && failure.contains("192.0.2.9"),
            "{failure}"
        );
    }

    #[test]
    fn without_the_hooks_the_rule_does_not_load() {
        let failure = Rules::new(DIRECTORY, Hooks::default()).check().unwrap_err().to_string();
        assert!(failure.contains("unknown filter `host`"), "{failure}");
    }
}
