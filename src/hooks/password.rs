//! `password`: random letters and digits.

use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value as Json;

use super::{Generated, Generator, random_bytes, read_arguments};

pub struct Password;

#[derive(Deserialize)]
#[serde(default)]
struct Arguments {
    key: String,
    length: usize,
}

impl Default for Arguments {
    fn default() -> Self {
        Self {
            key: "password".to_owned(),
            length: 32,
        }
    }
}

impl Generator for Password {
    fn arguments(&self) -> &[&str] {
        &["key", "length"]
    }

    fn keys(&self, arguments: &Json) -> Result<Vec<String>, String> {
        Ok(vec![read_arguments::<Arguments>(arguments)?.key])
    }

    fn generate(&self, arguments: &Json, _: SystemTime) -> Result<Generated, String> {
        let Arguments { key, length } = read_arguments(arguments)?;
        if !(1..=4096).contains(&length) {
            return Err("`length` must be from 1 to 4096".to_owned());
        }
        let mut password = String::new();
        while password.len() < length {
            // Keeping only the bytes that are letters or digits leaves each of them equally likely.
            password.extend(
                random_bytes::<256>()?
                    .into_iter()
                    .filter(u8::is_ascii_alphanumeric)
                    .map(char::from),
            );
        }
        password.truncate(length);
        Ok([(key, password)].into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn passwords_are_alphanumeric_of_the_given_length_and_differ() {
        let make = |length| Password.generate(&json!({"key": "k", "length": length}), SystemTime::now());
        let password = &make(300).unwrap()["k"];
        assert!(password.len() == 300 && password.chars().all(|c| c.is_ascii_alphanumeric()));
        assert_ne!(make(20), make(20));
        assert!(make(0).is_err());
    }
}
