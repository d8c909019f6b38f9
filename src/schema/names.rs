//! The names of a custom kind, checked as the API server checks them.

use super::{builtin::is_builtin_group, finding::Finding};

/// The lower-case English plural of a kind.
pub fn plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y') {
        Some(stem) if !stem.is_empty() && !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if singular.ends_with("endpoints") => singular,
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => format!("{singular}es"),
        _ => format!("{singular}s"),
    }
}

pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

fn is_name(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

/// Checks a plural, a short name or a version.
pub(super) fn check_name(name: &str, role: &str) -> Option<Finding> {
    if is_name(name) {
        return None;
    }
    let finding = Finding::unplaced(format!("`{name}` cannot be {role}"));
    Some(finding.help("use up to 63 lower-case letters, digits and `-`, starting with a letter"))
}

pub(super) fn check_kind(kind: &str) -> Option<Finding> {
    if is_name(&kind.to_ascii_lowercase()) && kind.len() + "List".len() <= 63 {
        return None;
    }
    let finding = Finding::unplaced(format!("`{kind}` cannot be a kind"));
    Some(finding.help("use up to 59 letters and digits, starting with a letter, such as `Website`"))
}

pub(super) fn check_group(group: &str) -> Option<Finding> {
    let reserved = [".k8s.io", ".kubernetes.io"]
        .iter()
        .any(|domain| format!(".{group}").ends_with(domain));
    let message = if group.is_empty() {
        "the apiVersion of a custom kind needs a group".to_owned()
    } else if reserved || is_builtin_group(group) {
        format!("the group `{group}` belongs to Kubernetes")
    } else if group.len() > 253 - ".".len() - 63 || !group.contains('.') || !group.split('.').all(is_dns_label) {
        format!("the group `{group}` is not a lower-case domain name with a dot")
    } else {
        return None;
    };
    Some(
        Finding::unplaced(message)
            .help("use an apiVersion such as `example.com/v1`, or remove `schema` if the kind exists"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals_follow_english() {
        let kinds = [
            "Website",
            "Policy",
            "Gateway",
            "Ingress",
            "Box",
            "Batch",
            "Mesh",
            "Path",
            "Endpoints",
        ];
        let plurals = [
            "websites",
            "policies",
            "gateways",
            "ingresses",
            "boxes",
            "batches",
            "meshes",
            "paths",
            "endpoints",
        ];
        assert_eq!(kinds.map(plural), plurals);
    }
}
