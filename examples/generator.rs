//! Operule with one more generator, `hex-key`, which a rule names like the built-in ones:
//!
//! ```yaml
//! generate:
//!   - {hook: hex-key, key: signing-key, bytes: 32}
//! ```
//!
//! It takes every command of `operule`: `cargo run --example generator -- dev --dir DIR`.

use std::{process::ExitCode, time::SystemTime};

use operule::{Generated, Generator, Hooks};
use serde::Deserialize;
use serde_json::Value;

/// Random bytes in hexadecimal, like `openssl rand -hex`.
struct HexKey;

#[derive(Deserialize)]
struct Arguments {
    key: String,
    bytes: usize,
}

impl Arguments {
    fn read(arguments: &Value) -> Result<Self, String> {
        let arguments = Self::deserialize(arguments).map_err(|error| error.to_string())?;
        // An argument may come from a parent, so it is not trusted with the size of an allocation.
        if (16..=1024).contains(&arguments.bytes) {
            Ok(arguments)
        } else {
            Err("`bytes` must be from 16 to 1024".into())
        }
    }
}

impl Generator for HexKey {
    fn arguments(&self) -> &[&str] {
        &["key", "bytes"]
    }

    fn keys(&self, arguments: &Value) -> Result<Vec<String>, String> {
        Ok(vec![Arguments::read(arguments)?.key])
    }

    fn generate(&self, arguments: &Value, _now: SystemTime) -> Result<Generated, String> {
        let Arguments { key, bytes } = Arguments::read(arguments)?;
        let mut random = vec![0; bytes];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| "the system has no source of randomness")?;
        Ok([(key, hex::encode(random))].into())
    }
}

fn main() -> ExitCode {
    operule::main(Hooks::default().with("hex-key", HexKey))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_announced_key_gets_new_bytes_each_time() {
        let arguments = json!({"key": "signing-key", "bytes": 32});
        let make = || HexKey.generate(&arguments, SystemTime::now()).unwrap();
        assert_eq!(HexKey.keys(&arguments).unwrap(), ["signing-key"]);
        assert_eq!(hex::decode(&make()["signing-key"]).unwrap().len(), 32);
        assert_ne!(make(), make());
    }

    #[test]
    fn a_missing_or_unfit_size_is_refused() {
        for arguments in [
            json!({"key": "k"}),
            json!({"key": "k", "bytes": 8}),
            json!({"key": "k", "bytes": 1 << 30}),
        ] {
            assert!(HexKey.keys(&arguments).unwrap_err().contains("`bytes`"));
        }
    }
}
