//! From the bytes that editors save to text.

use crate::diagnostic::Diagnostic;

pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Decodes UTF-8 or UTF-16, drops a byte order mark and turns CRLF into LF.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, Diagnostic> {
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let message = format!("{name} is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Diagnostic::new(message).help("split it into several files"));
    }
    let refuse = |message: String| Diagnostic::new(message).help("save the file as UTF-8");
    let not_utf16 = || refuse(format!("{name}: not valid UTF-16"));
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes).ok_or_else(not_utf16)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes).ok_or_else(not_utf16)?,
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
            let line = bytes[..error.valid_up_to()]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count()
                + 1;
            refuse(format!("{name}:{line}: not valid UTF-8"))
        })?,
    };
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks::<2>() else {
        return None;
    };
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|text| !text.contains('\0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_from_windows_read_like_clean_ones() {
        let saved = "\u{feff}a: é\r\nb: 2\r\n";
        let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [saved.as_bytes(), &little, &little[2..], &big] {
            assert_eq!(decode("f", bytes).unwrap(), "a: é\nb: 2\n");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert!(
            decode("f", b"a: 1\nb: \xe9\n")
                .unwrap_err()
                .to_string()
                .starts_with("f:2: not valid UTF-8")
        );
    }
}
