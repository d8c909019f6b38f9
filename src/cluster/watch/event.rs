//! One line of a watch.

use serde_json::{Value as Json, value::RawValue};

use crate::{
    cluster::{ApiError, Result, encoded::Encoded},
    object::json,
};

pub enum Event<'a> {
    Changed(Encoded<'a>),
    Deleted(Encoded<'a>),
    Bookmark(Encoded<'a>),
}

#[derive(serde::Deserialize)]
struct Envelope<'a> {
    r#type: &'a str,
    object: &'a RawValue,
}

/// The type and the object's text. As the API server spells an event, they are found without a look at the object.
fn split(line: &str) -> Option<(&str, &str)> {
    let usual = line.strip_prefix(r#"{"type":""#).and_then(|rest| {
        let (name, rest) = rest.split_once('"')?;
        Some((name, rest.strip_prefix(r#","object":"#)?.trim_end().strip_suffix('}')?))
    });
    usual.or_else(|| json::parse(line).map(|event: Envelope<'_>| (event.r#type, event.object.get())))
}

impl<'a> Event<'a> {
    /// An event that reports an error is returned as that.
    pub fn read(line: &'a [u8]) -> Result<Self> {
        let (name, text) = str::from_utf8(line)
            .ok()
            .and_then(split)
            .ok_or_else(ApiError::unreadable)?;
        let object = Encoded::new(text).ok_or_else(ApiError::unreadable)?;
        match name {
            "ADDED" | "MODIFIED" => Ok(Self::Changed(object)),
            "DELETED" => Ok(Self::Deleted(object)),
            "BOOKMARK" => Ok(Self::Bookmark(object)),
            _ => {
                let status: Json = json::parse(text).unwrap_or_default();
                let code = status["code"].as_u64().and_then(|code| code.try_into().ok());
                Err(ApiError::from_status(code.unwrap_or(500), &status))
            }
        }
    }

    /// The version to resume from.
    pub fn version(&self) -> &str {
        let (Self::Changed(object) | Self::Deleted(object) | Self::Bookmark(object)) = self;
        &object.metadata.resource_version
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_reads_the_same_in_either_order_of_its_fields() {
        let object = r#"{"metadata":{"resourceVersion":"7"},"data":{"type":"\"}"}}"#;
        let usual = format!("{{\"type\":\"DELETED\",\"object\":{object}}}\n");
        let other = format!("{{\"object\": {object}, \"type\": \"DELETED\"}}\n");
        for line in [&usual, &other] {
            let event = Event::read(line.as_bytes()).unwrap();
            assert!(matches!(&event, Event::Deleted(read) if read.text == object) && event.version() == "7");
        }
        assert!(Event::read(&usual.as_bytes()[..usual.len() - 2]).is_err());
    }
}
