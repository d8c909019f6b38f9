//! What RE2 refuses.

/// Also for repeats within repeats, whose counts are multiplied.
pub const MOST_REPEATS: u32 = 1000;
pub const DEEPEST_GROUP: usize = 1000;

/// Why the API server refuses a pattern.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("RE2 has no escape `\\{0}`")]
    Escape(char),
    #[error("it ends in a backslash")]
    TrailingBackslash,
    #[error("a `[` is never closed")]
    UnclosedClass,
    #[error("a range in a class must go upwards, from one character to another")]
    Range,
    #[error("RE2 has no class `{0}`")]
    ClassName(String),
    #[error("its parentheses do not match")]
    Parentheses,
    #[error("after `(?`, RE2 takes only `:`, a name, or the flags i, m, s and U; it has no look-around")]
    Group,
    #[error("a group's name must be made of letters, digits and `_`")]
    GroupName,
    #[error("groups may be nested only {DEEPEST_GROUP} deep")]
    TooDeep,
    #[error("a repeat has nothing before it")]
    NothingToRepeat,
    #[error("a repeat follows another; put the first in parentheses")]
    DoubleRepeat,
    #[error("a repeat's least count is above its most")]
    BackwardRepeat,
    #[error("RE2 repeats at most {MOST_REPEATS} times, nested counts multiplied; limit the length with `maxLength`")]
    TooManyRepeats,
}
