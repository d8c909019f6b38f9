use super::*;
use crate::object::marks::Seal;
use crate::object::{json, marks::Marks};

fn object(kind: &str, namespace: &str, name: &str) -> Json {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name, "uid": name}})
}

fn parent() -> Object {
    Object::new(object("Parent", "home", "parent"))
}

fn sealed(mut body: Json, keep: Option<Keep>) -> Sealed {
    let object = Object::new(body.clone()).key();
    let seal = Seal {
        rule: "r".into(),
        id: "c".into(),
        parent: parent().key(),
        parent_uid: "parent".into(),
        object,
        owner_uid: None,
        keep,
    };
    Marks::new(seal, None).put_on(&mut body, None, None);
    Sealed::of(Object::new(body)).unwrap()
}

fn claim(keep: Option<Keep>) -> Object {
    sealed(object("PersistentVolumeClaim", "far", "data"), keep).object
}

fn good(parent: &Object) -> Evidence<'_> {
    let now = Timestamp::UNIX_EPOCH;
    Evidence {
        parent,
        is_latest: true,
        is_valid: true,
        hidden_field: None,
        is_shielded: false,
        not_before: now,
        now,
    }
}

fn prune(evidence: Evidence<'_>, keep: Option<Keep>) -> Case<'_> {
    Case::Change {
        cause: Cause::Unwanted { child: "c".into() },
        evidence,
        keep,
        doubt: None,
    }
}

fn kept(object: &Object, case: Case<'_>) -> Option<Kept> {
    decide(object, case, &Sheltered::default()).err()
}

#[test]
fn a_prune_needs_every_piece_of_evidence() {
    let parent = parent();
    let mut paused = parent.to_json();
    *json::slot(&mut paused, &["metadata", "annotations", marks::PAUSED]) = "true".into();
    let paused = Object::new(paused);
    let all = good(&parent);
    for (evidence, wanted) in [
        (all, None),
        (
            Evidence {
                is_latest: false,
                ..all
            },
            Some(Kept::Outdated),
        ),
        (Evidence { is_valid: false, ..all }, Some(Kept::ParentInvalid)),
        (
            Evidence {
                is_shielded: true,
                ..all
            },
            Some(Kept::Rollout),
        ),
        (Evidence { parent: &paused, ..all }, Some(Kept::ParentPaused)),
        (
            Evidence {
                hidden_field: Some("spec.a"),
                ..all
            },
            Some(Kept::HiddenField("spec.a".into())),
        ),
        (
            Evidence {
                not_before: Timestamp::MAX,
                ..all
            },
            Some(Kept::PruneDelay(Timestamp::MAX)),
        ),
    ] {
        assert_eq!(kept(&claim(None), prune(evidence, None)), wanted);
    }
}

#[test]
fn keep_counts_whether_the_rule_or_the_seal_says_it() {
    let parent = parent();
    let going = parent.clone().into_terminating(Timestamp::UNIX_EPOCH);
    for keep in [Keep::Unwanted, Keep::Always] {
        for (in_rule, in_seal) in [(Some(keep), None), (None, Some(keep))] {
            let claim = claim(in_seal);
            assert_eq!(kept(&claim, prune(good(&parent), in_rule)), Some(Kept::Keep(keep)));
            for case in [
                Case::Teardown {
                    parent: &going,
                    keep: in_rule,
                },
                Case::LeftBehind {
                    keep: in_rule,
                    was_seen_with_parent: true,
                    is_cleanup: false,
                },
                Case::Requested {
                    keep: in_rule,
                    is_named: false,
                },
            ] {
                assert_eq!(kept(&claim, case).is_some(), keep == Keep::Always);
            }
        }
    }
}

#[test]
fn neither_a_teardown_nor_a_sweep_goes_on_a_guess() {
    let claim = claim(None);
    assert_eq!(
        kept(
            &claim,
            Case::Teardown {
                parent: &parent(),
                keep: None
            }
        ),
        Some(Kept::NoEvidence)
    );
    let unseen = Case::LeftBehind {
        keep: None,
        was_seen_with_parent: false,
        is_cleanup: false,
    };
    assert_eq!(kept(&claim, unseen), Some(Kept::NoEvidence));
    assert_eq!(
        kept(
            &claim,
            Case::LeftBehind {
                keep: None,
                was_seen_with_parent: false,
                is_cleanup: true
            }
        ),
        None
    );
}

#[test]
fn nothing_is_pruned_that_would_take_the_parent_or_a_kept_object_with_it() {
    let parent = parent();
    let home = Object::new(object("Namespace", "", "home"));
    assert_eq!(kept(&parent, prune(good(&parent), None)), Some(Kept::HoldsParent));
    assert_eq!(kept(&home, prune(good(&parent), None)), Some(Kept::HoldsParent));

    let far = Object::new(object("Namespace", "", "far"));
    let claim = Sealed::of(claim(Some(Keep::Unwanted))).unwrap();
    let decision = decide(&far, prune(good(&parent), None), &Sheltered::among([&claim]));
    assert_eq!(decision.err(), Some(Kept::Shelters(claim.seal.object)));
}
