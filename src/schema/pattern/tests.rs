//! The expected answers are those of Go's `regexp`.

use proptest::prelude::*;

use super::*;

#[test]
fn a_pattern_matches_what_it_does_in_go() {
    for (pattern, matching, other) in [
        (r"^\w{1,253}$", "a_1", "é"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^\d$", "7", "٣"),
        (r"^\s$", "\t", "\u{b}"),
        (r"a\b", "aé", "ab"),
        (r"^a{,2}$", "a{,2}", "aa"),
        (r"^a{01}$", "a{01}", "a"),
        (r"^[a&&b]$", "&", "c"),
        (r"^[a[b]]$", "[]", "b"),
        (r"^[]a]$", "]", "b"),
        (r"^[+--]$", ",", "a"),
        (r"^\Q.*\E+$", ".**", "ab"),
        (r"^\<\101\x42\x{43}\0$", "<ABC\0", "ABC"),
        (r"^(?i:a)b(?i)c|d$", "AbC", "ABC"),
        (r"(?m)^a$", "b\na\n", "ba"),
        (r"^(?s).(?-s).$", "\na", "a\n"),
        (r"^(?P<a>\p{Greek})(?<b>\PL)[[:^alpha:]]$", "α11", "α1a"),
    ] {
        let regex = compile(pattern).unwrap_or_else(|| panic!("{pattern}: {:?}", check(pattern)));
        assert!(regex.is_match(matching), "{pattern} {matching:?}");
        assert!(!regex.is_match(other), "{pattern} {other:?}");
    }
}

#[test]
fn what_go_refuses_is_refused() {
    for (pattern, error) in [
        (r"^.{1,1024}$", Error::TooManyRepeats),
        (r"(a{1,63}\.){1,20}", Error::TooManyRepeats),
        (r"a{2,1}", Error::BackwardRepeat),
        (r"a++", Error::DoubleRepeat),
        (r"(|*)", Error::NothingToRepeat),
        (r"(?x)a", Error::Group),
        (r"(?!a)", Error::Group),
        (r"(?<=a)b", Error::Group),
        (r"(?P<a.b>c)", Error::GroupName),
        (r"(a)\1", Error::Escape('1')),
        (r"\u0041", Error::Escape('u')),
        (r"[a-\d]", Error::Escape('d')),
        (r"[z-a]", Error::Range),
        (r"[]", Error::UnclosedClass),
        (r"a)", Error::Parentheses),
        (r"\p{Latn}", Error::ClassName(r"\p{Latn}".to_owned())),
        (r"[[:foo:]]", Error::ClassName("[:foo:]".to_owned())),
    ] {
        assert_eq!(check(pattern), Err(error), "{pattern}");
    }
}

proptest! {
    #![proptest_config(crate::testing::config(256))]

    #[test]
    fn a_short_pattern_that_is_accepted_can_be_matched_with(pattern in r"[-ab01,:^$.|*+?(){}\[\]\\dwQEpLix]{0,10}") {
        prop_assert_eq!(check(&pattern).is_ok(), compile(&pattern).is_some());
    }
}
