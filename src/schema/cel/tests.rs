use serde_json::{Value, json};

use super::*;

fn schema() -> Value {
    let port = json!({"type": "object", "properties": {"number": {"type": "integer"}}});
    json!({"type": "object", "properties": {
        "size": {"type": "integer"},
        "share": {"type": "number"},
        "name": {"type": "string"},
        "dry-run": {"type": "boolean"},
        "since": {"type": "string", "format": "date-time"},
        "ports": {"type": "array", "items": port},
        "tags": {"type": "array", "items": {"type": "string"}, node::LIST_TYPE: "set"},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    }})
}

fn verdicts(rule: &str, value: Value, old: Option<Value>) -> (Vec<String>, Vec<String>) {
    let mut schema = schema();
    add_rule(&mut schema, json!({"rule": rule}));
    let verdicts = run_rules(&value, old.as_ref(), &schema);
    let messages = |findings: Vec<Finding>| findings.into_iter().map(|finding| finding.message).collect();
    (messages(verdicts.broken), messages(verdicts.unchecked))
}

#[test]
fn rules_that_would_not_compile_say_why() {
    for (rule, wanted) in [
        ("self.size >", "the rule is not CEL, at its column 12"),
        ("self.size = 1", "the rule is not CEL"),
        ("", "the rule is not CEL"),
        ("self.sise > 0", "there is no such field (did you mean `size`?)"),
        ("self.ports.all(p, p.numbr > 0)", "did you mean `number`?"),
        ("self.?nme.hasValue()", "did you mean `name`?"),
        ("spec.size > 0", "unknown name `spec`"),
        ("self.name != admin", "unknown name `admin`"),
        ("self.size > '1'", "uses `>` on an integer and a string"),
        ("self.share == 1", "uses `==` on a number and an integer"),
        ("self.name.size > 1", "reads `size` of a string"),
        ("self.size", "the rule must be a boolean, and is an integer"),
        ("self.name && true", "what `&&` is given must be a boolean"),
        ("self.size.all(x, true)", "loops over an integer"),
    ] {
        let said = check(rule, &schema()).unwrap_err().to_string();
        assert!(said.contains(wanted), "{rule}: {said}");
    }
}

#[test]
fn what_the_checker_does_not_know_is_no_mistake() {
    for rule in [
        "self.share > 1 && self.dry__dash__run",
        "self.labels.anything == 'a' && self.labels['b'] == 'c'",
        "self.labels.all(key, value, key != value)",
        "cel.bind(n, self.size, n > 0)",
        "sets.contains(self.tags, ['a']) && quantity(self.name).isInteger()",
        "self.since < timestamp('2030-01-01T00:00:00Z')",
        "type(self.size) == int && self.?size.orValue(1) > 0",
    ] {
        assert_eq!(check(rule, &schema()), Ok(()), "{rule}");
    }
}

#[test]
fn a_rule_without_a_sure_verdict_neither_passes_nor_fails() {
    let value = json!({"name": "1Gi", "since": "2030-01-01T01:00:00+02:00", "tags": ["a", "b"], "size": 1});
    for (rule, why) in [
        ("quantity(self.name).isInteger()", "only a cluster knows"),
        ("!isURL(self.name)", "only a cluster knows `isURL`"),
        ("self.since < self.since", "times"),
        ("self.tags == ['b', 'a']", "without their order"),
        ("type(a.B{c: 1}) == int", "typed object"),
        ("self.name == null", "null"),
        ("self.name.reverse() == 'iG1'", "`reverse`"),
        ("string(1e21) == '1e+21'", "spells a number"),
        (
            &format!("self.name{} != ''", ".replace('', 'aaaaaaaaaa')".repeat(20)),
            "too long",
        ),
    ] {
        let (broken, unchecked) = verdicts(rule, value.clone(), None);
        assert!(broken.is_empty(), "{rule}: {broken:?}");
        assert!(
            unchecked.len() == 1 && unchecked[0].contains(why),
            "{rule}: {unchecked:?}"
        );
    }
}

#[test]
fn no_message_quotes_a_value() {
    let value = json!({"name": "hunter2(", "labels": {}});
    for rule in [
        "self.labels[self.name] == ''",
        "int(self.name) > 0",
        "'a'.matches(self.name)",
        "dyn(self.name) > 1",
    ] {
        let said = format!("{:?}", verdicts(rule, value.clone(), None));
        assert!(said.contains("the rule") && !said.contains("hunter"), "{said}");
    }
}

#[test]
fn deep_rules_are_refused_and_do_not_overflow_the_stack() {
    for rule in [
        format!("{}true{}", "(".repeat(5000), ")".repeat(5000)),
        format!("1{} > 0", " + 1".repeat(5000)),
        format!("{}1{} == []", "[".repeat(5000), "]".repeat(5000)),
    ] {
        let checking = std::thread::Builder::new().stack_size(crate::template::STACK_BYTES);
        let checked = checking.spawn(move || check(&rule, &schema())).unwrap();
        assert!(checked.join().unwrap().is_err());
    }
}

#[test]
fn references_are_found_outside_strings_and_comments() {
    let rule = "has ( self.a.b ) && x.self.c == r'\\' + 'self\\'' // oldSelf\n || self.?d.size() > \"\"\"self\"\"\"";
    let shown: String = tokens(rule)
        .iter()
        .map(|token| match token {
            Token::Text(text) => (*text).to_owned(),
            Token::Reference(it) => format!("<{}{}>", it.steps.len(), if it.is_presence_test { "?" } else { "" }),
        })
        .collect();
    assert_eq!(
        shown,
        "<2?> && x.self.c == r'\\' + 'self\\'' || <1>.size() > \"\"\"self\"\"\""
    );
    assert!(!is_transition(rule));
}
