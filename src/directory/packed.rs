//! A rules directory packed into ConfigMaps, which a pod sees together in one flat folder.
//!
//! The key `2.rules__a.yaml` is what part 2 holds of `rules/a.yaml`; a file may go on in the next part. Every part also
//! has a stamp, such as `2.part`, with the number of parts and the revision of the whole. Only the parts that the first
//! stamp counts are read, and only once their stamps all agree.

use std::{collections::BTreeMap, fs, path::Path};

use crate::{diagnostic::Diagnostic, object::json};

/// A pod mounts this many, so that the directory can grow with no change to the Deployment.
pub const MAX_PARTS: usize = 8;
/// The key of the parameters, in the first part.
pub const VALUES: &str = "values.yaml";
/// Well within a ConfigMap's 1 MiB, since the API server adds to it.
const PART_BYTES: usize = 768 << 10;
const MAX_KEY_BYTES: usize = 253;

/// The data of one ConfigMap.
pub type Part = BTreeMap<String, String>;

fn stamp_key(part: usize) -> String {
    format!("{part}.part")
}

/// A key may hold only letters, digits, `-`, `.` and `_`.
fn escape(path: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'/' => "__".to_owned(),
        b'-' | b'.' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("_{byte:02X}"),
    };
    path.bytes().map(escaped).collect()
}

fn unescape(key: &str) -> String {
    let percent_encoded = key.replace("__", "/").replace('_', "%");
    percent_encoding::percent_decode_str(&percent_encoded)
        .decode_utf8_lossy()
        .into_owned()
}

/// `files` are paths with their text, and `values` is a values file.
pub fn pack(files: &[(&str, &str)], values: &str) -> Result<Vec<Part>, Diagnostic> {
    let too_large = |what: &str, bytes: usize| {
        Diagnostic::new(format!(
            "{what} take more than the {} KiB that fit in their ConfigMaps",
            bytes >> 10
        ))
        .help("deploy fewer rules at once, with --rule and a --name for each Deployment")
    };
    let mut room = PART_BYTES
        .checked_sub(values.len())
        .ok_or_else(|| too_large("the parameters", PART_BYTES))?;
    let mut parts = Vec::new();
    let mut part = Part::from([(VALUES.to_owned(), values.to_owned())]);
    for &(path, mut rest) in files {
        loop {
            let key = format!("{}.{}", parts.len(), escape(path));
            if key.len() > MAX_KEY_BYTES {
                return Err(Diagnostic::new(format!("the path {path} is too long for a ConfigMap")).help("shorten it"));
            }
            // The key is stored again among the managed fields.
            if let Some(free) = room.checked_sub(2 * key.len() + 16) {
                let (piece, later) = rest.split_at(rest.floor_char_boundary(free));
                part.insert(key, piece.to_owned());
                room = free - piece.len();
                rest = later;
                if rest.is_empty() {
                    break;
                }
            }
            parts.push(std::mem::take(&mut part));
            room = PART_BYTES;
            if parts.len() == MAX_PARTS {
                return Err(too_large(
                    "the rules, templates, charts and CRDs",
                    MAX_PARTS * PART_BYTES,
                ));
            }
        }
    }
    parts.push(part);
    let revision = json::sha256(serde_json::json!(parts).to_string().as_bytes());
    let stamp = format!("{} {}", parts.len(), &revision[..12]);
    for (at, part) in parts.iter_mut().enumerate() {
        part.insert(stamp_key(at), stamp.clone());
    }
    Ok(parts)
}

pub fn is_packed(root: &Path) -> bool {
    root.join(stamp_key(0)).exists()
}

/// The bytes of each file, by its path.
pub fn unpack(root: &Path) -> Result<BTreeMap<String, Vec<u8>>, Diagnostic> {
    let unreadable = |cause| Diagnostic::new(format!("cannot read the ConfigMaps in {}: {cause}", root.display()));
    // The kubelet swaps this folder in one step, and only then links the new keys beside it.
    let folder = root.join("..data").canonicalize().unwrap_or_else(|_| root.to_owned());
    let stamp = |part| fs::read_to_string(folder.join(stamp_key(part)));
    let first = stamp(0).map_err(unreadable)?;
    let count = first.split(' ').next().and_then(|count| count.parse().ok());
    let count = count.filter(|count| (1..=MAX_PARTS).contains(count));
    let Some(count) = count.filter(|count| (1..*count).all(|part| stamp(part).is_ok_and(|stamp| stamp == first)))
    else {
        let error = Diagnostic::new(format!(
            "the ConfigMaps in {} are not all of one revision",
            root.display()
        ));
        return Err(error.help("this is normal during an update; if it persists, apply `operule manifests` again"));
    };
    let keys = fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let keys: Vec<_> = keys.map_err(unreadable)?;
    let mut files = BTreeMap::<_, Vec<u8>>::new();
    for prefix in (0..count).map(|part| format!("{part}.")) {
        for (key, escaped) in keys
            .iter()
            .filter_map(|key| Some((key, key.to_str()?.strip_prefix(&prefix)?)))
        {
            files
                .entry(unescape(escaped))
                .or_default()
                .extend(fs::read(folder.join(key)).map_err(unreadable)?);
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lay_out(root: &Path, parts: &[Part]) {
        parts
            .iter()
            .flatten()
            .for_each(|(key, text)| fs::write(root.join(key), text).unwrap());
    }

    #[test]
    fn any_path_becomes_a_valid_key_and_comes_back() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let path: String = (0..random.usize(1..12))
                .filter_map(|_| random.choice(["a", "_", "/", "%", ".", "5F", " ", "é"]))
                .collect();
            let key = escape(&path);
            assert!(
                key.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)),
                "{key}"
            );
            assert_eq!(unescape(&key), path);
        }
    }

    #[test]
    fn a_file_larger_than_a_config_map_is_split_between_characters() {
        let (root, large) = (tempfile::tempdir().unwrap(), "€".repeat(600_000));
        let files = [
            ("crds/empty.yaml", ""),
            ("crds/large.yaml", &large),
            ("rules/a.yaml", "a"),
        ];
        let parts = pack(&files, "{}").unwrap();
        assert_eq!(parts.len(), 3);
        assert!(
            parts
                .iter()
                .all(|part| part.values().map(String::len).sum::<usize>() < 1 << 20)
        );
        lay_out(root.path(), &parts);
        let unpacked = unpack(root.path()).unwrap();
        assert!(files.iter().all(|(path, text)| unpacked[*path] == text.as_bytes()));
    }

    #[test]
    fn what_cannot_fit_is_refused() {
        let error = |files: &[(&str, &str)], values: &str| pack(files, values).unwrap_err().message;
        assert!(error(&[("a", &"a".repeat(MAX_PARTS * PART_BYTES))], "").contains("6144 KiB"));
        assert!(error(&[], &"a".repeat(PART_BYTES + 1)).contains("the parameters"));
        assert!(error(&[(&"a/".repeat(90), "")], "").contains("too long"));
    }
}
