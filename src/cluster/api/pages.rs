//! Takes a page of a list apart as it arrives, so that memory follows the largest object and not the page.
//!
//! It assumes what holds for every Kubernetes list: `items` is the only array at the top, and holds only objects. It
//! checks no syntax, since each piece is parsed afterwards.

use serde_json::Value as Json;

use crate::{
    cluster::{ApiError, Result},
    object::json,
};

/// How many brackets are open around an item.
const ITEM_DEPTH: usize = 2;

#[derive(Default)]
pub struct PageReader {
    /// The page without its items.
    envelope: Vec<u8>,
    /// The part of an item that came in earlier chunks.
    item: Vec<u8>,
    depth: usize,
    is_in_items: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl PageReader {
    /// Gives `each` the items that this chunk completes.
    pub fn read(&mut self, chunk: &[u8], mut each: impl FnMut(&str) -> Option<()>) -> Result<()> {
        let mut item_start = 0;
        let mut next = 0;
        while let Some((at, byte)) = self.next_to_look_at(chunk, next) {
            next = at + 1;
            let was_in_item = self.is_in_item();
            let was_in_items = self.is_in_items;
            self.step(byte);
            if !was_in_items || !self.is_in_items {
                self.envelope.push(byte);
            } else if !was_in_item {
                item_start = at;
            } else if !self.is_in_item() {
                self.item.extend_from_slice(&chunk[item_start..=at]);
                str::from_utf8(&self.item)
                    .ok()
                    .and_then(&mut each)
                    .ok_or_else(ApiError::unreadable)?;
                self.item.clear();
            }
        }
        if self.is_in_item() {
            self.item.extend_from_slice(&chunk[item_start..]);
        }
        Ok(())
    }

    /// The list's `metadata`. A page that was cut short is an error.
    pub fn finish(self) -> Result<Json> {
        #[derive(serde::Deserialize)]
        struct Envelope {
            metadata: Json,
        }
        let envelope: Option<Envelope> = str::from_utf8(&self.envelope).ok().and_then(json::parse);
        envelope
            .map(|envelope| envelope.metadata)
            .ok_or_else(ApiError::unreadable)
    }

    /// Within an item, only the bytes that open or close something matter.
    fn next_to_look_at(&self, chunk: &[u8], from: usize) -> Option<(usize, u8)> {
        let mut rest = chunk.get(from..)?.iter();
        let skipped = if !self.is_in_item() || self.is_escaped {
            0
        } else if self.is_in_string {
            rest.position(|byte| matches!(byte, b'"' | b'\\'))?
        } else {
            rest.position(|byte| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']'))?
        };
        Some((from + skipped, *chunk.get(from + skipped)?))
    }

    fn is_in_item(&self) -> bool {
        self.is_in_items && self.depth > ITEM_DEPTH
    }

    fn step(&mut self, byte: u8) {
        if self.is_escaped {
            self.is_escaped = false;
            return;
        }
        match byte {
            b'"' => self.is_in_string = !self.is_in_string,
            b'\\' => self.is_escaped = true,
            _ if self.is_in_string => {}
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == ITEM_DEPTH {
                    self.is_in_items = byte == b'[';
                }
            }
            b'}' | b']' => {
                if self.depth == ITEM_DEPTH {
                    self.is_in_items = false;
                }
                self.depth = self.depth.saturating_sub(1);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index};
    use serde_json::json;

    use super::*;
    use crate::testing;

    fn read(text: &[u8], chunk_bytes: usize) -> Result<(Vec<String>, Json)> {
        let mut reader = PageReader::default();
        let mut items = Vec::new();
        for chunk in text.chunks(chunk_bytes) {
            reader.read(chunk, |item| {
                items.push(item.to_owned());
                Some(())
            })?;
        }
        Ok((items, reader.finish()?))
    }

    proptest! {
        #![proptest_config(testing::config(300))]

        #[test]
        fn any_page_comes_apart_however_it_is_chunked_and_never_if_it_is_cut_short(
            values in vec(testing::json(), 0..4),
            chunk_bytes in 1..200_usize,
            cut in any::<Index>(),
        ) {
            let items: Vec<Json> = values.into_iter().map(|value| json!({"a": value, "b": "\\\"]}é\\"})).collect();
            let metadata = json!({"continue": "[{\"", "other": [{"a": []}]});
            let page = json!({"apiVersion": "v1", "items": items, "metadata": metadata}).to_string().into_bytes();
            let expected = items.iter().map(Json::to_string).collect();
            prop_assert_eq!(read(&page, chunk_bytes), Ok((expected, metadata)));
            prop_assert!(read(&page[..cut.index(page.len())], 7).is_err());
        }
    }
}
