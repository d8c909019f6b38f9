//! What an `http` input sends beside its URL, and how it reads the reply.

use http::{
    HeaderName, HeaderValue,
    header::{ACCEPT, CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, USER_AGENT},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::json;

/// How the reply is read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Format {
    /// The input is the parsed reply. This is the default.
    #[default]
    Json,
    /// The input is the reply's UTF-8 text.
    Text,
}

impl Format {
    /// No error quotes the reply.
    pub fn read(self, reply: &[u8]) -> Result<Json, String> {
        let reply = reply.strip_prefix("\u{feff}".as_bytes()).unwrap_or(reply);
        match self {
            Self::Json => serde_json::from_slice(reply)
                .map_err(|cause| format!("the reply is not JSON: {cause}; for plain text, give `format: text`")),
            Self::Text => str::from_utf8(reply)
                .map(Json::from)
                .map_err(|_| "the reply is not UTF-8 text".to_owned()),
        }
    }
}

/// Neither its errors nor its `Debug` form show a value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Headers(Vec<(HeaderName, HeaderValue)>);

impl Headers {
    /// From a map. An entry that is null is left out.
    pub fn parse(map: &Json) -> Result<Self, String> {
        if !map.is_object() && !map.is_null() {
            return Err("`headers` must be a map".to_owned());
        }
        let mut headers: Vec<(HeaderName, HeaderValue)> = Vec::new();
        for (name, value) in json::entries(map).filter(|(_, value)| !value.is_null()) {
            let name = Self::parse_name(name)?;
            if headers.iter().any(|(earlier, _)| *earlier == name) {
                return Err(format!("the header `{name}` is given twice"));
            }
            let text = json::scalar_text(value).ok_or_else(|| format!("the header `{name}` must be text"))?;
            // A token that was read from a file into a Secret often ends in a line break.
            let mut value = HeaderValue::from_str(text.trim())
                .map_err(|_| format!("the header `{name}` holds a line break or another control character"))?;
            value.set_sensitive(true);
            headers.push((name, value));
        }
        Ok(Self(headers))
    }

    pub fn parse_name(name: &str) -> Result<HeaderName, String> {
        // Not quoted, since a slip can put a whole "Name: value" here.
        let name = HeaderName::try_from(name).map_err(|_| "a header's name is one word, such as X-Api-Key")?;
        if [HOST, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name) {
            return Err(format!("the header `{name}` cannot be set"));
        }
        Ok(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        self.0.iter().cloned()
    }

    /// The texts to keep out of messages: each value, and what follows a scheme such as `Bearer`.
    pub fn secrets(&self) -> Vec<&str> {
        let mut secrets = Vec::new();
        for (_, value) in self.0.iter().filter(|(name, _)| name != ACCEPT && name != USER_AGENT) {
            let text = str::from_utf8(value.as_bytes()).unwrap_or_default();
            secrets.push(text);
            secrets.extend(text.split_once(' ').map(|(_, credentials)| credentials));
        }
        secrets
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_error_or_debug_form_shows_a_value() {
        for bad in [
            json!("canary"),
            json!({"A": "canary\r\nB: 1"}),
            json!({"A": ["canary"]}),
            json!({"A: canary": "1"}),
            json!({"A": "canary", "a": "canary"}),
            json!({"Host": "canary"}),
        ] {
            assert!(!Headers::parse(&bad).unwrap_err().contains("canary"), "{bad}");
        }
        let headers = Headers::parse(&json!({"A": "Bearer canary\n", "Accept": "text/plain", "B": null})).unwrap();
        assert!(!format!("{headers:?}").contains("canary"));
        assert_eq!(headers.secrets(), ["Bearer canary", "canary"]);
    }

    #[test]
    fn a_reply_is_read_in_its_format_without_a_byte_order_mark() {
        assert_eq!(Format::Json.read(b"\xef\xbb\xbf[1]"), Ok(json!([1])));
        assert_eq!(Format::Text.read(b"\xef\xbb\xbf[1]\n"), Ok(json!("[1]\n")));
        assert!(Format::Json.read(b"up").unwrap_err().contains("format: text"));
        assert!(Format::Text.read(b"\xff").is_err());
    }
}
