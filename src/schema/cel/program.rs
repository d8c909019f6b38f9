//! Parsing and running one expression with the `cel` crate.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, ExecutionError, IdedExpr, Value as Cel, extractors::This};
use parking_lot::Mutex;

use crate::schema::{finding::Finding, pattern};

const MOST_REMEMBERED: usize = 1024;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // This fails only for a function that is declared twice. Rules that need one would be reported as not checked.
    let _ = environment.add_extension(cel::extensions::strings);
    Arc::new(environment)
});

/// Parsing takes far longer than running, and each rule is run for each object.
static PARSED: LazyLock<Mutex<HashMap<String, Arc<IdedExpr>>>> = LazyLock::new(Mutex::default);

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Holds,
    Broken,
    /// It stops with an error, for which the API server refuses the object too.
    Failed(String),
    /// Why there is no verdict.
    Unknown(String),
}

pub(super) fn parse(rule: &str) -> Result<Arc<IdedExpr>, Finding> {
    if let Some(expression) = PARSED.lock().get(rule) {
        return Ok(expression.clone());
    }
    let expression = ENVIRONMENT.parser().parse(rule).map_err(|errors| {
        let Some(error) = errors.errors.first() else {
            return Finding::unplaced("the rule is not CEL");
        };
        // What follows "expecting" is a list of the grammar's own names.
        let cause = error.msg.split(" expecting ").next().unwrap_or_default();
        Finding::unplaced(format!("the rule is not CEL, at its column {}: {cause}", error.pos.1))
            .help("write an expression such as `self.min <= self.max && self.name != 'admin'`")
    })?;
    let expression = Arc::new(expression);
    let mut parsed = PARSED.lock();
    if parsed.len() >= MOST_REMEMBERED {
        parsed.clear();
    }
    parsed.insert(rule.to_owned(), expression.clone());
    Ok(expression)
}

pub(super) fn run(expression: &IdedExpr, new: Cel, old: Option<Cel>) -> Outcome {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    let _ = context.add_function("matches", matches);
    context.add_variable_from_value("self", new);
    if let Some(old) = old {
        context.add_variable_from_value("oldSelf", old);
    }
    // No message quotes a value: it may be secret.
    let failed = |cause: &str| Outcome::Failed(cause.to_owned());
    match context.resolve(expression) {
        Ok(Cel::Bool(true)) => Outcome::Holds,
        Ok(Cel::Bool(false)) => Outcome::Broken,
        Ok(_) => Outcome::Unknown("it does not give a boolean".to_owned()),
        Err(ExecutionError::NoSuchKey(_)) => failed("it reads a field or key that is not there"),
        Err(ExecutionError::IndexOutOfBounds(_)) => failed("it reads past the end of a list"),
        Err(ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_)) => failed("it divides by zero"),
        Err(ExecutionError::Overflow(..)) => failed("a number overflows"),
        Err(ExecutionError::UndeclaredReference(name)) => Outcome::Unknown(format!("only a cluster knows `{name}`")),
        Err(ExecutionError::NoSuchOverload(call)) => {
            Outcome::Unknown(format!("only a cluster knows this use of `{}`", call.function()))
        }
        Err(ExecutionError::FunctionError { function, .. }) => Outcome::Unknown(format!("`{function}` gave no answer")),
        Err(_) => Outcome::Unknown("it cannot be evaluated without a cluster".to_owned()),
    }
}

/// The crate's own reads patterns as Rust does, and the API server as Go does.
fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    match pattern::compile(&pattern) {
        Some(regex) => Ok(regex.is_match(&text)),
        None => Err(ExecutionError::function_error("matches", "not a pattern")),
    }
}
