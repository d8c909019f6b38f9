//! Objects at rest in a cache. Those of one watch are much alike, so each is kept as its difference from a model.

use std::sync::Arc;

use lz4_flex::block;
use parking_lot::Mutex;

use crate::object::{Object, WeakObject, json};

/// Packing an object reads all of the model.
const MODEL_BYTES: usize = 8 << 10;
/// Then the next object becomes the model, since a reload changes them all in the same way.
const USES_OF_A_MODEL: usize = 500;
/// One old object keeps its whole model in memory.
const MOST_MODELS: usize = 64;

#[derive(Default)]
pub struct Packer {
    models: Mutex<Models>,
}

#[derive(Default)]
struct Models {
    /// The newest last.
    all: Vec<Arc<[u8]>>,
    uses_left: usize,
}

pub struct Stored {
    packed: Box<[u8]>,
    model: Arc<[u8]>,
    /// So that whoever reads it meanwhile shares the tree that is in use.
    tree: Mutex<WeakObject>,
}

impl Models {
    fn for_packing(&mut self, text: &[u8]) -> Arc<[u8]> {
        if self.uses_left == 0 {
            self.uses_left = USES_OF_A_MODEL;
            self.all.retain(|model| Arc::strong_count(model) > 1);
            if self.all.len() < MOST_MODELS {
                self.all.push(text[..text.len().min(MODEL_BYTES)].into());
            }
        }
        self.uses_left -= 1;
        self.all.last().cloned().unwrap_or_default()
    }
}

impl Packer {
    pub fn pack(&self, text: &str) -> Stored {
        let model = self.models.lock().for_packing(text.as_bytes());
        // A copy, since shrinking in place would pin the whole buffer.
        let packed = block::compress_prepend_size_with_dict(text.as_bytes(), &model)
            .as_slice()
            .into();
        Stored {
            packed,
            model,
            tree: Mutex::default(),
        }
    }
}

impl Stored {
    pub fn text(&self) -> Option<String> {
        String::from_utf8(block::decompress_size_prepended_with_dict(&self.packed, &self.model).ok()?).ok()
    }

    pub fn open(&self) -> Option<Object> {
        let mut known = self.tree.lock();
        if let Some(object) = known.upgrade() {
            return Some(object);
        }
        let object = Object::new(json::parse(&self.text()?)?);
        *known = object.downgrade();
        Some(object)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;
    use crate::testing;

    proptest! {
        #![proptest_config(testing::config(300))]

        #[test]
        fn any_object_comes_back_whatever_the_model(
            objects in vec((testing::json(), select(vec![0, 3, MODEL_BYTES, 10 * MODEL_BYTES])), 4),
        ) {
            let packer = Packer::default();
            for (value, padding) in objects {
                let padded = if padding == 0 { value } else { [value, "é".repeat(padding).into()].into() };
                let text = padded.to_string();
                prop_assert_eq!(packer.pack(&text).open().map(|tree| tree.to_json()), json::parse(&text));
            }
        }
    }

    #[test]
    fn an_object_like_the_first_takes_little_room() {
        let (packer, mut rng) = (Packer::default(), fastrand::Rng::with_seed(1));
        let shared: String = std::iter::repeat_with(|| rng.alphanumeric()).take(3000).collect();
        let sizes = ["a", "b"].map(|name| packer.pack(&format!(r#"["{name}","{shared}"]"#)).packed.len());
        assert!(sizes[1] < 100, "{sizes:?}");
    }

    #[test]
    fn the_model_follows_a_change_of_all_objects() {
        let (packer, mut rng) = (Packer::default(), fastrand::Rng::with_seed(1));
        let old = packer.pack("{}");
        let added: String = std::iter::repeat_with(|| rng.alphanumeric()).take(3000).collect();
        let sizes =
            Vec::from_iter((0..=USES_OF_A_MODEL).map(|n| packer.pack(&format!(r#"["{added}",{n}]"#)).packed.len()));
        assert!(sizes[0] > 2000 && sizes[USES_OF_A_MODEL] < 100, "{sizes:?}");
        assert_eq!(old.open().unwrap().to_json(), serde_json::json!({}));
    }

    #[test]
    fn objects_that_never_change_hold_a_bounded_number_of_models() {
        let packer = Packer::default();
        let all = (0..2 * MOST_MODELS * USES_OF_A_MODEL).map(|n| packer.pack(&n.to_string()));
        let kept: Vec<Stored> = all
            .filter(|stored| stored.open().unwrap().to_json().as_u64().unwrap() % 100 == 0)
            .collect();
        let models = std::collections::BTreeSet::from_iter(kept.iter().map(|stored| &stored.model));
        assert_eq!(models.len(), MOST_MODELS);
    }

    #[test]
    fn a_tree_is_shared_while_in_use_and_not_kept() {
        let stored = Packer::default().pack("{}");
        assert!(stored.open().unwrap().is_same(&stored.open().unwrap()));
        assert!(stored.tree.lock().upgrade().is_none());
    }
}
