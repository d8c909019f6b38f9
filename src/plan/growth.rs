//! Planning for a child that is ten times as large takes about ten times as long.

use std::{hint::black_box, time::Instant};

use serde_json::{Value as Json, json};

use super::{clash, decide, managers, post, redact::Redactor};
use crate::object::{
    Kind, Object, fields,
    path::{self, JsonPath},
};

const SMALL: usize = 400;
/// By how much the cost for each item may grow.
const TOLERATED: f64 = 2.5;

/// Compares one large run with ten small ones, which a busy machine slows alike. Growth with the square would make the
/// large one take ten times as long as those together.
#[track_caller]
fn assert_linear<Input, Output>(what: &str, make: impl Fn(usize) -> Input, work: impl Fn(&Input) -> Output) {
    let seconds = |input: &Input, runs: usize| {
        let start = Instant::now();
        for _ in 0..runs {
            black_box(work(input));
        }
        start.elapsed().as_secs_f64()
    };
    let small = make(SMALL);
    let large = make(SMALL * 10);
    let mut best = f64::INFINITY;
    for _ in 0..5 {
        best = best.min(seconds(&large, 1) / seconds(&small, 10));
        if best < TOLERATED {
            break;
        }
    }
    assert!(best < TOLERATED, "{what}: the cost for each item grew {best:.1} times");
}

fn env(count: usize) -> Vec<Json> {
    (0..count)
        .map(|number| json!({"name": format!("E{number}"), "value": (number % 2).to_string()}))
        .collect()
}

/// An object with a long keyed list, and the set that holds all of it.
fn owned_list(count: usize) -> (Json, Json) {
    let member = |number| {
        (
            format!(r#"k:{{"name":"E{number}"}}"#),
            json!({".": {}, "f:name": {}, "f:value": {}}),
        )
    };
    let members: Json = (0..count).map(member).collect();
    (
        json!({"spec": {"env": env(count)}}),
        json!({"f:spec": {"f:env": members}}),
    )
}

#[test]
fn field_sets_are_read_in_linear_time() {
    assert_linear("drift", owned_list, |(live, set)| {
        assert!(!fields::has_drifted(live, live, Some(set), &[set]))
    });
    assert_linear("extract", owned_list, |(live, set)| {
        assert_eq!(fields::extract(live, set), *live)
    });
    assert_linear("repeats", owned_list, |(live, set)| {
        assert!(!fields::has_repeats(live, set))
    });
    assert_linear("release", owned_list, |(live, set)| {
        fields::remove_released(&mut live.clone(), set, &json!({}));
    });
}

#[test]
fn fields_are_taken_over_in_linear_time() {
    for manager in ["predecessor", "before-first-apply"] {
        let adopted = |count| {
            let (render, set) = owned_list(count);
            let entry = json!({"manager": manager, "operation": "Update", "fieldsV1": set});
            (Object::new(json!({"metadata": {"managedFields": [entry]}})), render)
        };
        assert_linear(manager, adopted, |(live, render)| {
            managers::transfer(live, render, &[]).unwrap()
        });
    }
    assert_linear("post", owned_list, |(body, _)| {
        post::body(&Kind::new("v1", "Pod"), body)
    });
}

#[test]
fn paths_move_their_matches_in_linear_time() {
    let versions = |count| {
        let reversed: Json = env(count).into_iter().rev().collect();
        (json!({"env": env(count)}), json!({"env": reversed}))
    };
    for text in ["$.env[*]", "$..value", "$.env[?@.value == '1']"] {
        let paths = [JsonPath::parse(text).unwrap()];
        assert_linear(text, versions, |(source, reversed)| {
            path::overlay(&paths, source, &mut reversed.clone());
            path::overlay(&paths, source, &mut json!({}));
            path::cut(&paths, &mut source.clone());
        });
    }
}

#[test]
fn a_refusal_of_every_item_is_answered_in_linear_time() {
    let refused = |count| {
        let fields: Vec<String> = (0..count).map(|index| format!("spec.env[{index}].name")).collect();
        (Object::new(owned_list(count).0), fields)
    };
    assert_linear("refusal", refused, |(live, fields)| {
        let fields = fields.iter().map(String::as_str);
        (
            clash::restore_items(fields.clone(), live, live),
            decide::clear_siblings(fields, live, live),
        )
    });
}

#[test]
fn a_message_for_each_secret_is_redacted_in_linear_time() {
    let passwords = |count| {
        (0..count)
            .map(|number| format!("password-{number}"))
            .collect::<Vec<_>>()
    };
    assert_linear("redact", passwords, |passwords| {
        let mut redactor = Redactor::default();
        for password in passwords {
            redactor.note_text(password);
            assert_eq!(redactor.redact(password), "[redacted]");
        }
    });
}
