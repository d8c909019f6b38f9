//! What to write in place of a filter, a name or a piece of syntax from Helm or Ansible.

use regex::Regex;

const KEEPS_ITS_TYPE: &str = "leave it out: a list or map goes into the YAML as it is. For YAML as text, use `to_yaml`";
const CONDITION: &str = "a condition is written {% if spec.a %} ... {% else %} ... {% endif %}, and needs no `-`";
const MAKE_IT_ONCE: &str = "a render must always be the same; make the value once, with `generate` on a Secret";

/// Each with the names that it is for, between spaces.
const FILTERS: &[(&str, &str)] = &[
    (
        "quote squote",
        "leave it out: text stays text. For a number as text, write \"{{ x }}\" or use `string`; for a shell word, `shell_quote`",
    ),
    ("toYaml to_nice_yaml", KEEPS_ITS_TYPE),
    (
        "nindent",
        "leave it out: a value goes into the YAML as it is. Within text, use `indent`",
    ),
    ("toJson toRawJson mustToJson", "use `to_json`"),
    ("toPrettyJson to_nice_json", "use `tojson(indent=2)`"),
    ("fromYaml fromYamlArray", "use `from_yaml`"),
    ("fromJson fromJsonArray", "use `from_json`"),
    ("toString", "use `string`"),
    ("atoi int64", "use `int`"),
    ("float64", "use `float`"),
    (
        "printf",
        "use `format`, as in \"%s-%d\" | format(a, b), or join with `~`",
    ),
    ("len", "use `length`"),
    ("keys", "write m.keys()"),
    ("values", "write m.values()"),
    ("hasKey has contains", "use `in`, as in \"a\" in x"),
    ("hasPrefix", "write x is startingwith(\"a\")"),
    ("hasSuffix", "write x is endingwith(\"a\")"),
    ("empty", "write `not x`"),
    ("coalesce", "write `a or b`, or use `default`"),
    (
        "dig get pluck extract",
        "read through missing fields, as in x.a.b | default(1), or use `map(attribute=...)`",
    ),
    ("splitList", "use `split`"),
    ("sortAlpha", "use `sort`"),
    ("uniq", "use `unique`"),
    ("compact", "use `select`"),
    ("concat append", "join lists with `+`"),
    ("without", "use `difference`"),
    ("substr truncate", "use `trunc`, or a slice such as x[2:5]"),
    ("trimAll", "use `trim`, as in trim(\"-\")"),
    (
        "mergeOverwrite mustMergeOverwrite",
        "use `merge`, in which the later map wins",
    ),
    ("deepCopy", "leave it out: no filter changes its input"),
    ("regexMatch", "use `matches`"),
    ("regexFind", "use `regex_search`"),
    ("regexReplaceAll", "use `regex_replace`"),
    ("mandatory", "use `required`"),
    ("json_query", "use `jsonpath`"),
    ("hash checksum sha1 sha1sum md5 adler32sum", "use `sha256`"),
    ("human_to_bytes", "use `quantity`"),
    ("basename base", "write x | split(\"/\") | last"),
    ("random shuffle password_hash htpasswd to_uuid", MAKE_IT_ONCE),
    (
        "tpl",
        "data is never run as a template; put the text in a file of templates/, and `render` that",
    ),
];

const NAMES: &[(&str, &str)] = &[
    (
        "Values",
        "a parent's settings are in `spec`, and the administrator's in `params`",
    ),
    ("Release", "use `meta.name` and `meta.namespace`"),
    (
        "lookup query",
        "read another object with an entry under `inputs`, and a file of templates/ with file(\"NAME\")",
    ),
    (
        "include template",
        "put the shared part in a file of templates/, and write render(\"NAME.yaml.j2\")",
    ),
    ("if else with", CONDITION),
    (
        "end",
        "write {% if spec.a %} ... {% endif %}, or {% for x in spec.list %} ... {% endfor %}",
    ),
    ("toYaml", KEEPS_ITS_TYPE),
    ("now", "templates see the clock only through `reached`"),
    ("randAlphaNum randAlpha uuidv4 genCA genSelfSignedCert", MAKE_IT_ONCE),
    ("nil null", "write `none`"),
];

/// Each with a regular expression for the line of a syntax error. The first that matches counts.
const SYNTAX: &[(&str, &str)] = &[
    (
        r"\{\{.*\$(labels|value|externalLabels)\b|\{\{-?\s*\.(Labels|Annotations|CommonLabels|CommonAnnotations)\b",
        "if this is for another program, put it between {% raw %} and {% endraw +%}, or in a file of its own that file(\"NAME\") inserts",
    ),
    (r"\{\{-?\s*/\*", "a comment is written {# like this #}"),
    (r"\{\{-?\s*(if|else|end)\b", CONDITION),
    (
        r"\{\{-?\s*range\s",
        "a loop is written {% for x in spec.list %} ... {% endfor %}",
    ),
    (
        r"\{\{-?\s*with\s",
        "write {% if spec.a %} ... {% endif %}, and name the field in full within",
    ),
    (
        r"\{\{-?\s*(include|template|define)\s",
        "put the shared part in a file of templates/, and write {{ render(\"NAME.yaml.j2\") }}",
    ),
    (r"\{\{-?\s*\$\w+\s*:?=", "a variable is set with {% set name = value %}"),
    (r"\{\{.*\blookup\s", "read another object with an entry under `inputs`"),
    (r"\{\{.*\btoYaml\b", KEEPS_ITS_TYPE),
    (
        r"[\s({$-]\.Values\b",
        "write spec.NAME for .Values.NAME, with no dot in front",
    ),
    (
        r"[\s({$-]\.Release\b",
        "write meta.name for .Release.Name, and meta.namespace for .Release.Namespace",
    ),
    (
        r"[\s({$-]\.Files\b",
        "write file(\"NAME\") for the text of a file in templates/",
    ),
    (r"[\s({$-]\.Capabilities\b", "write served(\"GROUP/VERSION\", \"KIND\")"),
    (
        r"\{\{-?\s*[.$]",
        "a name has no `.` or `$` in front. If this is for another program, put it between {% raw %} and {% endraw +%}, or in a file of its own that file(\"NAME\") inserts",
    ),
    (
        r#"\{\{.*\|\s*\w+ +["'\d.$]"#,
        "a filter's arguments go in brackets, as in default(\"a\")",
    ),
];

fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    let (_, help) = table
        .iter()
        .find(|(names, _)| names.split(' ').any(|known| known == name))?;
    Some(help)
}

pub fn for_filter(name: &str) -> Option<&'static str> {
    look_up(FILTERS, name)
}

/// For a name or function that is not in scope.
pub fn for_name(name: &str) -> Option<&'static str> {
    look_up(NAMES, name)
}

/// For a line that is not Jinja.
pub fn for_syntax(line: &str) -> Option<&'static str> {
    let matches = |pattern: &str| Regex::new(pattern).is_ok_and(|regex| regex.is_match(line));
    SYNTAX
        .iter()
        .find(|(pattern, _)| matches(pattern))
        .map(|(_, help)| *help)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::template::Library;

    #[test]
    fn every_pattern_compiles_and_no_listed_filter_exists() {
        for (pattern, _) in SYNTAX {
            Regex::new(pattern).unwrap();
        }
        let library = Library::default();
        let mut state = library.environment.empty_state();
        for name in FILTERS.iter().flat_map(|(names, _)| names.split(' ')) {
            assert!(!state.perform_test("filter", &[name.into()]).unwrap(), "{name}");
        }
    }
}
