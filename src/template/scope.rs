//! The names that templates see during one pass, and evaluation within them.

use std::{
    collections::{BTreeMap, HashMap},
    fmt, io,
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;
use minijinja::{
    Environment, ErrorKind, State, Value,
    value::{Enumerator, Kwargs, Object},
};
use parking_lot::Mutex;
use serde_json::{Map, Value as Json};

use super::{
    Error, Library, PieceId, Trace, ValueTemplate,
    budget::{self, Budget, Exceeded},
    convert::{from_json, omit, timestamp, to_json},
    fault,
    fill::{Holes, KeyPlace, Output},
    flaw::Flaw,
    lets::LetValues,
    value::{Lets, Shape},
};
use crate::{
    diagnostic::Place,
    object::{json::scalar_text, nulls},
};

/// Under this name, which no template can spell, functions find the scope that they were called in.
const ITSELF: &str = "#scope";

/// Cheap to clone. Clones share everything but the names added by [`Scope::with`].
#[derive(Clone)]
pub struct Scope {
    shared: Arc<Shared>,
    locals: Vec<(&'static str, Value)>,
    /// The arguments of the `render` call that is running.
    arguments: Vec<(String, Value)>,
}

struct Shared {
    library: Arc<Library>,
    lets: Arc<Lets>,
    budget: Budget,
    trace: Trace,
    now: Timestamp,
    names: Mutex<HashMap<&'static str, Value>>,
    let_values: Mutex<LetValues>,
    wake_at: Mutex<Option<Timestamp>>,
    /// Set when an unreadable entry is read, because some filters swallow the error itself.
    unreadable: Arc<Mutex<Option<Error>>>,
}

/// A map in which an entry may be unreadable.
#[derive(Debug)]
struct Fallible {
    entries: BTreeMap<String, Result<Value, Error>>,
    unreadable: Arc<Mutex<Option<Error>>>,
}

impl Object for Fallible {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match self.entries.get(key.as_str()?)? {
            Ok(value) => Some(value.clone()),
            Err(error) => {
                *self.unreadable.lock() = Some(error.clone());
                Some(failing_value(error.clone()))
            }
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.entries.keys().map(|key| Value::from(key.as_str())).collect())
    }
}

/// A value that fails whatever uses it.
fn failing_value(error: Error) -> Value {
    minijinja::Error::from(error).into()
}

impl Scope {
    pub fn new(library: Arc<Library>, lets: Arc<Lets>, now: Timestamp) -> Self {
        let shared = Shared {
            library,
            lets,
            now,
            budget: Budget::default(),
            trace: Trace::default(),
            names: Mutex::default(),
            let_values: Mutex::default(),
            wake_at: Mutex::default(),
            unreadable: Arc::default(),
        };
        Self {
            shared: Arc::new(shared),
            locals: Vec::new(),
            arguments: Vec::new(),
        }
    }

    pub fn set(&self, name: &'static str, value: Value) {
        self.shared.names.lock().insert(name, value);
        self.shared.let_values.lock().note_set(name);
    }

    /// Sets a map whose failed entries fail whatever reads them.
    pub fn set_fallible(&self, name: &'static str, entries: BTreeMap<String, Result<Value, Error>>) {
        self.set(
            name,
            Value::from_object(Fallible {
                entries,
                unreadable: self.shared.unreadable.clone(),
            }),
        );
    }

    /// With one more name, which `let` values do not see.
    pub fn with(&self, name: &'static str, value: Value) -> Self {
        let mut scope = self.clone();
        scope.locals.push((name, value));
        scope
    }

    /// The earliest time that `reached` was asked about and has not come.
    pub fn wake_at(&self) -> Option<Timestamp> {
        *self.shared.wake_at.lock()
    }

    pub fn refill_budget(&self) {
        self.shared.budget.refill();
        self.shared.let_values.lock().forget_errors();
    }

    pub fn trace(&self) -> &Trace {
        &self.shared.trace
    }

    pub fn library(&self) -> &Library {
        &self.shared.library
    }

    /// What a piece gives, as data. `None` if it is `omit` or empty. The nulls that `keep_nulls` has marked are still
    /// [marks](nulls).
    pub fn json(&self, id: PieceId) -> Result<Option<Json>, Error> {
        Ok(self.run(id)?.into_json()?)
    }

    /// What a piece gives, where that may be undefined.
    pub fn value(&self, id: PieceId) -> Result<Value, Error> {
        let output = self.run(id)?;
        match output.lone_hole() {
            Some(hole) => Ok(hole.value.clone()),
            None => Ok(output.into_json()?.map_or_else(omit, from_json)),
        }
    }

    pub fn is_true(&self, id: PieceId) -> Result<bool, Error> {
        Ok(self.value(id)?.is_true())
    }

    /// The items of a list, or the `{key, value}` pairs of a map. Undefined and null have none.
    pub fn items(&self, id: PieceId) -> Result<Vec<Value>, Error> {
        let value = self.value(id)?;
        let fail = |flaw: Flaw| Error::from(self.library().piece(id).site_error(0, &flaw));
        if value.is_undefined() {
            return Ok(Vec::new());
        }
        let pair = |(key, value): (String, Json)| serde_json::json!({"key": key, "value": value});
        match to_json(&value, &self.shared.budget).map_err(fail)? {
            None | Some(Json::Null) => Ok(Vec::new()),
            Some(mark) if nulls::is_mark(&mark) => Ok(Vec::new()),
            Some(Json::Array(items)) => Ok(items.into_iter().map(from_json).collect()),
            Some(Json::Object(map)) => Ok(map.into_iter().map(pair).map(from_json).collect()),
            Some(_) => Err(fail(Flaw::NotCollection)),
        }
    }

    /// The template line that writes `path` in what a YAML template gives.
    pub fn locate(&self, id: PieceId, path: &[String]) -> Place {
        match self.run(id).ok().and_then(|output| output.locate_path(path)) {
            Some(KeyPlace::Exact(place)) => place,
            Some(KeyPlace::Enclosing(place)) => self.locate_in_rendered(id, &place, path).unwrap_or(place),
            None => self.library().place(id).clone(),
        }
    }

    /// Where the last key of `path` is written in a template that the line at `call` renders.
    fn locate_in_rendered(&self, id: PieceId, call: &Place, path: &[String]) -> Option<Place> {
        let library = self.library();
        let line = call.line_text();
        let key = format!("{}:", path.last().map_or("", String::as_str));
        let mut rendered = library
            .usage(id)
            .dependencies
            .iter()
            .filter(|used| line.contains(&used.name));
        rendered.find_map(|used| {
            let origin = &library.piece_named(&used.name)?.origin;
            let at = origin.text.find(&key)?;
            Some(origin.locate(&(at..at + key.len())))
        })
    }

    pub(super) fn run(&self, id: PieceId) -> Result<Output<'_>, Error> {
        let Shared {
            library,
            budget,
            unreadable,
            ..
        } = &*self.shared;
        let piece = library.piece(id);
        let over_budget = |limit: Exceeded| Error::from(piece.origin.locate(&(0..0)).error(limit.to_string()));
        let _level = budget.enter().map_err(over_budget)?;

        let read_by_caller = unreadable.lock().take();
        let started = Instant::now();
        let mut text = Bounded(Vec::new());
        let template = library.environment.get_template(&piece.name);
        let context = Value::from_object(self.clone());
        let rendered = template.and_then(|template| template.render_captured_to(context, &mut text));
        let read_here = std::mem::replace(&mut *unreadable.lock(), read_by_caller);

        let mut rendered = match rendered {
            Ok(rendered) => rendered,
            Err(error) => {
                // A failed render does not say how much fuel it used, so its time stands in.
                budget.burn(match error.kind() {
                    ErrorKind::OutOfFuel => budget::FUEL,
                    _ => started.elapsed().as_micros() as u64,
                });
                if error.kind() == ErrorKind::WriteFailure {
                    return Err(over_budget(Exceeded::Text));
                }
                let failed = error.name().and_then(|name| library.piece_named(name));
                return Err(failed.unwrap_or(piece).explain(&error));
            }
        };
        let holes = rendered.with_state_mut(|state| {
            settle_fuel(state, budget);
            state
                .get_extension_mut::<Holes>()
                .map(std::mem::take)
                .unwrap_or_default()
        });
        if let Some(error) = read_here {
            return Err(error);
        }
        budget.write(text.0.len()).map_err(over_budget)?;
        let text = String::from_utf8(text.0).unwrap_or_default();
        Ok(Output {
            library,
            piece,
            text,
            holes,
            budget,
        })
    }

    fn let_value(&self, name: &str, template: &ValueTemplate) -> Result<Value, Error> {
        if let Some(known) = self.shared.let_values.lock().get(name) {
            return known;
        }
        let without_locals = Self {
            shared: self.shared.clone(),
            locals: Vec::new(),
            arguments: Vec::new(),
        };
        let read_before = self.shared.let_values.lock().begin();
        let value = template.value(&without_locals);
        self.shared.let_values.lock().end(name, value.clone(), read_before);
        value
    }

    /// The scope that a filter or function was called in.
    pub(super) fn of(state: &State<'_, '_>) -> Result<Arc<Self>, minijinja::Error> {
        state
            .lookup(ITSELF)
            .and_then(|scope| scope.downcast_object())
            .ok_or_else(|| fault("no scope"))
    }

    pub(super) fn budget(&self) -> &Budget {
        &self.shared.budget
    }
}

// Here and not beside its type, since a scope evaluates its `let` values in turn.
impl ValueTemplate {
    /// `None` if it is `omit`.
    pub fn json(&self, scope: &Scope) -> Result<Option<Json>, Error> {
        let mut value = self.marked_json(scope)?;
        if let Some(value) = &mut value {
            nulls::unmark_all(value);
        }
        Ok(value)
    }

    fn marked_json(&self, scope: &Scope) -> Result<Option<Json>, Error> {
        match &self.shape {
            Shape::Literal(value) => Ok(Some(value.clone())),
            Shape::Piece(id) => scope.json(*id),
            Shape::List(items) => {
                let mut list = Vec::new();
                for item in items {
                    list.extend(item.marked_json(scope)?);
                }
                Ok(Some(list.into()))
            }
            Shape::Map(entries) => Ok(Some(Self::map(entries, scope)?.into())),
        }
    }

    /// The keys that `<<` brings yield to those that are written.
    fn map(entries: &[(Self, Self)], scope: &Scope) -> Result<Map<String, Json>, Error> {
        let mut merged = Map::new();
        let mut written = Map::new();
        for (key, template) in entries {
            let Some(value) = template.marked_json(scope)? else {
                continue;
            };
            if key.is_merge_key() {
                match value {
                    Json::Null => {}
                    Json::Object(map) => merged = map,
                    _ => return Err(template.place.error("`<<` needs a map").into()),
                }
                continue;
            }
            let Some(name) = key.text(scope)? else { continue };
            if written.insert(name, value).is_some() {
                return Err(key.place.error("this key is given twice").into());
            }
        }
        merged.append(&mut written);
        Ok(merged)
    }

    /// The value made a string. `None` if it is `omit`.
    pub fn text(&self, scope: &Scope) -> Result<Option<String>, Error> {
        let Some(value) = self.json(scope)? else {
            return Ok(None);
        };
        match scalar_text(&value) {
            Some(text) => Ok(Some(text)),
            None => Err(self.place.error("this must be text, not a list, map or null").into()),
        }
    }

    /// The value for other templates to use, so it may be undefined.
    fn value(&self, scope: &Scope) -> Result<Value, Error> {
        match &self.shape {
            Shape::Piece(id) => scope.value(*id),
            _ => Ok(self.marked_json(scope)?.map_or_else(omit, from_json)),
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scope")
    }
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if name == ITSELF {
            return Some(Value::from_dyn_object(self.clone()));
        }
        if let Some((_, value)) = self.arguments.iter().find(|(argument, _)| argument == name) {
            return Some(value.clone());
        }
        if let Some(template) = self.shared.lets.get(name) {
            return Some(self.let_value(name, template).unwrap_or_else(failing_value));
        }
        if let Some((_, value)) = self.locals.iter().rfind(|(local, _)| *local == name) {
            return Some(value.clone());
        }
        self.shared.let_values.lock().note_read(name);
        self.shared.names.lock().get(name).cloned()
    }
}

/// The output of one render.
struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > budget::TEXT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Charges the budget with what this render has used since it was last charged.
fn settle_fuel(state: &mut State<'_, '_>, budget: &Budget) {
    struct Charged(u64);
    let used = state.fuel_levels().map_or(0, |(used, _)| used);
    let charged = state.get_or_insert_extension(Charged(0));
    budget.burn(used.saturating_sub(charged.0));
    charged.0 = used;
}

pub fn register(environment: &mut Environment<'static>) {
    environment.add_function("render", render);
    environment.add_function("reached", reached);
    environment.add_filter("reached", reached);
}

fn render(state: &mut State<'_, '_>, name: &str, given: Kwargs) -> Result<Value, minijinja::Error> {
    let caller = Scope::of(state)?;
    settle_fuel(state, caller.budget());
    let id = caller
        .library()
        .file(name)
        .ok_or_else(|| fault("a template must be named by a literal string"))?;
    let argument = |name: &str| Ok((name.to_owned(), given.get::<Value>(name)?));
    let arguments = given.args().map(argument).collect::<Result<_, minijinja::Error>>()?;
    Ok(Scope {
        arguments,
        ..Scope::clone(&caller)
    }
    .value(id)?)
}

fn reached(state: &State<'_, '_>, time: &Value) -> Result<bool, minijinja::Error> {
    let scope = Scope::of(state)?;
    let time = timestamp(time)?;
    if time > scope.shared.now {
        let mut wake_at = scope.shared.wake_at.lock();
        *wake_at = Some(wake_at.map_or(time, |earlier| earlier.min(time)));
    }
    Ok(time <= scope.shared.now)
}
