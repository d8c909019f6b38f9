//! Creating, ordering and pruning children.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{support::*, *};

const ORDERED: &str = r#"
children:
  a: {apiVersion: v1, kind: ConfigMap, name: "{{ spec.first | default('a') }}", ready: live.data.done, inline: "{}"}
  b: {apiVersion: v1, kind: ConfigMap, name: b, after: [a], when: not spec.noB, inline: "data: {v: '{{ spec.v }}'}"}
status: {b: "{{ outcome.b.state }}"}"#;

#[test]
fn a_new_parent_costs_one_write_for_each_child_and_one_for_status() {
    let (t, _dir, mut operator) = start(
        r#"
children:
  maps: {apiVersion: v1, kind: ConfigMap, each: range(5), name: "m{{ item }}", inline: "data: {k: {{ spec.text }} }"}
status: {count: "{{ children.maps | length }}"}"#,
    );
    let (mark, text) = (t.settle(), "{{ 7*7 }}: \"no\"\n\u{7f}\u{85}\u{2028}😀");
    t.create(widget("w", json!({"text": text})));
    t.wait_match("Widget", "w", "status: {count: 5}");
    let settled = t.settle();
    assert_eq!((t.writes_since(mark).len(), t.gets_since(mark).len()), (6, 0));
    assert_eq!(t.get("ConfigMap", "m4")["data"]["k"], text);
    operator.restart();
    t.assert_silent_since(settled);
}

#[test]
fn after_holds_a_child_back_but_never_takes_it_away() {
    let (t, _dir, _operator) = start(ORDERED);
    t.create(widget("w", "v: 1"));
    t.wait_match("Widget", "w", "status: {b: waiting}");
    assert!(t.find("ConfigMap", "b").is_none());
    let a = t.patch("ConfigMap", "a", "data: {done: 'yes'}");
    let b = t.wait("ConfigMap", "b");
    t.patch("ConfigMap", "a", "data: {done: null}");
    t.wait_match("Widget", "w", "status: {b: waiting}");
    t.delete("ConfigMap", "a");
    t.wait_replaced(&a);
    t.patch("Widget", "w", "spec: {v: 2}");
    t.patch("Widget", "w", "spec: {noB: true}");
    t.settle();
    assert_untouched(&t, &b);
    t.patch("ConfigMap", "a", "data: {done: 'yes'}");
    t.wait_gone("ConfigMap", "b");
}

#[test]
fn a_renamed_childs_old_object_goes_once_the_new_one_and_its_followers_are_written() {
    let (t, _dir, _operator) = start(ORDERED);
    t.create(widget("w", "v: 1"));
    t.wait("ConfigMap", "a");
    let old = t.patch("ConfigMap", "a", "data: {done: 'yes'}");
    t.wait("ConfigMap", "b");
    let parent = t.patch("Widget", "w", "spec: {first: Not_Valid}");
    t.wait_event(&parent, "Not_Valid");
    t.patch("Widget", "w", "spec: {first: a2}");
    t.wait("ConfigMap", "a2");
    t.settle();
    assert_untouched(&t, &old);
    t.patch("ConfigMap", "a2", "data: {done: 'yes'}");
    t.wait_gone("ConfigMap", "a");
}

#[test]
fn items_are_pruned_only_while_every_name_is_known() {
    let (t, _dir, _operator) = start(
        r#"
children:
  maps: {apiVersion: v1, kind: ConfigMap, each: spec.maps, name: "{{ item.value.name }}", inline: "data: {k: {{ item.key }} }"}
status: {problem: "{{ problem | optional }}"}"#,
    );
    t.create(widget("w", "maps: {p: {name: one}, q: {name: two}}"));
    t.wait_match("ConfigMap", "two", "data: {k: q}");
    for (broken, message) in [
        ("{p: {name: null}, q: null}", "`item.value.name` is undefined"),
        ("text", "must be a list or a map"),
    ] {
        t.patch("Widget", "w", format!("spec: {{maps: {broken}}}"));
        t.wait_until("Widget", "w", |parent| {
            parent["status"]["problem"].to_string().contains(message)
        });
    }
    assert_no_delete(&t);
    t.patch("Widget", "w", "spec: {maps: {p: {name: one}, r: {name: one}}}");
    t.wait_until("Widget", "w", |parent| {
        parent["status"]["problem"].to_string().contains("named twice")
    });
    t.settle();
    assert_no_delete(&t);
    t.patch("Widget", "w", "spec: {maps: {r: null}}");
    t.wait_gone("ConfigMap", "two");
    assert_match(&t.get("ConfigMap", "one"), "data: {k: p}");
}

#[test]
fn a_failed_validation_touches_no_child_and_harms_no_other_parent() {
    let (t, _dir, _operator) = start(
        r#"
validate: [{test: spec.v > 0, message: "v is {{ spec.v }}"}]
children: {a: {apiVersion: v1, kind: ConfigMap, when: spec.v > 0, inline: "{}"}}
status: {problem: "{{ problem | optional }}", a: "{{ outcome.a.state }}"}"#,
    );
    t.create(widget("w", "v: 1"));
    let child = t.wait("ConfigMap", "w");
    t.patch("Widget", "w", "spec: {v: 0}");
    t.wait_match("Widget", "w", "status: {problem: v is 0, a: waiting}");
    t.create(widget("other", "v: 1"));
    t.wait("ConfigMap", "other");
    assert_untouched(&t, &child);
}

#[test]
fn a_runaway_template_makes_only_its_own_parent_invalid() {
    let (t, _dir, _operator) = start(
        r#"
children:
  a:
    apiVersion: v1
    kind: ConfigMap
    inline: |
      data: {k: "{% for a in range(spec.turns) %}{% for b in range(spec.turns) %}{{ spec.text }}{% endfor %}{% endfor %}"}
status: {a: "{{ outcome.a.state }}"}"#,
    );
    t.create(widget("loops", "{turns: 99999, text: ''}"));
    t.create(widget("writes", json!({"turns": 100, "text": "x".repeat(500_000)})));
    t.create(widget("fine", "{turns: 2, text: x}"));
    t.wait_match("ConfigMap", "fine", "data: {k: xxxx}");
    t.wait_match("Widget", "loops", "status: {a: invalid}");
    t.wait_match("Widget", "writes", "status: {a: invalid}");
}

#[test]
fn generated_values_are_made_once_and_can_be_used_by_the_template() {
    let (t, _dir, mut operator) = start(
        r#"
children:
  secret:
    apiVersion: v1
    kind: Secret
    generate: [{hook: password, key: pw, length: 20}, {hook: password, key: given}]
    inline: "stringData: {url: 'db://{{ generated.pw }}@{{ spec.host }}', given: mine}""#,
    );
    let text = |secret: &Value, key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
    };
    t.create(widget("w", "host: a"));
    let password = text(&t.wait("Secret", "w"), "pw");
    operator.restart();
    t.patch("Widget", "w", "spec: {host: b}");
    let secret = t.wait_until("Secret", "w", |secret| text(secret, "url").ends_with("@b"));
    assert_eq!(
        [text(&secret, "url"), text(&secret, "given")],
        [format!("db://{password}@b"), "mine".to_owned()]
    );
    assert!(password.len() == 20 && !t.logs().contains(&password));
}

#[test]
fn a_certificate_is_renewed_before_it_runs_out() {
    let (t, _dir, _operator) = start(
        "children: {tls: {apiVersion: v1, kind: Secret, generate: [{hook: self-signed-tls, commonName: a, validFor: 20s, renewBefore: 15s}]}}",
    );
    t.create(widget("w", "{}"));
    let first = t.wait("Secret", "w");
    let renewed = t.wait_until("Secret", "w", |secret| {
        secret["data"]["tls.crt"] != first["data"]["tls.crt"]
    });
    assert_eq!(uid(&renewed), uid(&first));
}

#[test]
fn a_refusal_that_quotes_secret_data_is_not_passed_on() {
    let (t, _dir, _operator) = start(
        r#"
inputs: {source: {apiVersion: v1, kind: Secret, name: source}}
children:
  secret: {apiVersion: v1, kind: Secret, inline: "data: {k: [{{ 'canary' ~ '-own' }}]}"}
  map: {apiVersion: v1, kind: ConfigMap, inline: "metadata: {labels: {k: {{ inputs.source.data.k | b64decode }} }}"}
status: {secret: "{{ outcome.secret.message }}", map: "{{ outcome.map.message }}"}"#,
    );
    t.create("{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {k: 'canary input!'}}");
    let parent = t.create(widget("w", "{}"));
    t.wait_event(&parent, "[redacted]");
    t.wait_event(&parent, "withheld");
    let published = format!("{} {:?} {}", t.get("Widget", "w"), t.events(&parent), t.logs());
    assert!(!published.contains("canary"), "{published}");
}

#[test]
fn a_childs_error_does_not_prune_what_is_made_from_it() {
    let (t, _dir, _operator) = start(
        r#"
children:
  one: {apiVersion: v1, kind: ConfigMap, name: "{{ spec.one }}", inline: "{}"}
  many: {apiVersion: v1, kind: ConfigMap, each: spec.many, name: "{{ item }}", inline: "{}"}
  ofOne: {apiVersion: v1, kind: Secret, when: children.one is defined, inline: "{}"}
  ofMany: {apiVersion: v1, kind: Secret, each: children.many, name: "{{ item.metadata.name }}", inline: "{}"}
status: {states: "{{ outcome.values() | map(attribute='state') | sort | join(' ') }}"}"#,
    );
    t.create(widget("w", "{one: a, many: [p, q]}"));
    t.wait_match("Widget", "w", "status: {states: ready ready ready ready}");
    t.patch("Widget", "w", "spec: {one: Not_Valid, many: [p, p, q]}");
    t.wait_match("Widget", "w", "status: {states: failed invalid ready ready}");
    assert_no_delete(&t);
}

#[test]
fn a_deeply_nested_parent_harms_no_other() {
    let (t, _dir, mut operator) =
        start("children: {a: {apiVersion: v1, kind: ConfigMap, inline: 'data: {k: {{ spec | to_json }} }'}}");
    let deep = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
    t.create(widget("deep", deep));
    operator.wait_log("nested more than");
    operator.restart();
    t.create(widget("plain", "{}"));
    t.wait("ConfigMap", "plain");
}
