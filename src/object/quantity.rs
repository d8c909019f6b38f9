//! Kubernetes resource quantities.

/// The number that `500m`, `1Gi` or `1e3` stands for.
pub fn parse(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = &text[..text.len() - suffix.len()];
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32);
    if let Some(power) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        let value = number.parse::<f64>().ok()? * 1024f64.powi(power + 1);
        return value.is_finite().then_some(value);
    }
    let exponent = match position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some(power) => 3 * (power - 3),
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    // Parsing the exponent with the digits rounds once, so `100m` equals `0.1`.
    format!("{number}e{exponent}")
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn suffixes_scale() {
        let cases = [
            ("100m", 0.1),
            ("1.5Gi", 1_610_612_736.0),
            ("2k", 2e3),
            ("1e3", 1e3),
            ("1E", 1e18),
            ("-.5", -0.5),
        ];
        for (text, value) in cases {
            assert_eq!(parse(text), Some(value));
        }
    }

    #[test]
    fn anything_else_is_no_quantity() {
        for text in [
            "", "lots", "1K", "1 Gi", "Gi", "1.2.3", "1e", "1e9999", "--1", "inf", "1é",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
