//! The objects that `helm template` prints.

use serde_json::Value as Json;

use super::{Failure, Hook};
use crate::{
    object::{Object, canonical, json},
    yaml,
};

const MOST_NAMED: usize = 6;
const SOURCE_COMMENT: &str = "\n# Source: ";

/// In Helm's order, and without the hooks that never run here.
#[derive(Debug)]
pub struct Manifest {
    pub objects: Vec<Rendered>,
    /// Changes with any object.
    pub digest: String,
}

#[derive(Debug)]
pub struct Rendered {
    pub object: Object,
    /// The chart's file that it comes from.
    pub file: String,
    pub hook: Option<Hook>,
}

impl Manifest {
    pub(super) async fn read(output: String) -> Result<Self, Failure> {
        let read = tokio::task::spawn_blocking(move || Self::parse(&output)).await;
        read.map_err(|_| Failure::passing("Helm's output could not be read"))?
    }

    pub fn parse(output: &str) -> Result<Self, Failure> {
        let unreadable = |error: yaml::Error| {
            let file = file_at(output, error.range.start);
            Failure::lasting(format!("cannot read what {file} gives: {}", error.without_data()))
        };
        let mut objects = Vec::new();
        let mut file = "the chart";
        let mut read_to = 0;
        for node in yaml::parse(output).map_err(unreadable)? {
            let start = output.floor_char_boundary(node.range.start).max(read_to);
            file = named_file(&output[read_to..start]).unwrap_or(file);
            read_to = start;
            for object in items_of(yaml::build_leniently(&node).map_err(unreadable)?) {
                objects.push(Rendered {
                    hook: Hook::of(&object),
                    object: Object::new(object),
                    file: file.to_owned(),
                });
            }
        }
        objects.retain(|rendered| rendered.hook.as_ref().is_none_or(|hook| !hook.occasions.is_empty()));
        let texts: String = objects.iter().map(|it| canonical::text(&it.object)).collect();
        Ok(Self {
            digest: json::sha256(texts.as_bytes()),
            objects,
        })
    }

    pub fn has_hooks(&self) -> bool {
        self.objects.iter().any(|rendered| rendered.hook.is_some())
    }

    /// The message names the field and not its values, which are often passwords.
    pub(super) fn check_same_as(&self, other: &Self) -> Result<(), Failure> {
        if self.digest == other.digest {
            return Ok(());
        }
        let pairs = self.objects.iter().zip(&other.objects);
        let mut places = Vec::from_iter(pairs.filter_map(|(one, other)| one.difference(other)));
        places.truncate(MOST_NAMED);
        if self.objects.len() != other.objects.len() {
            places = vec!["the number of objects".to_owned()];
        }
        let failure = Failure::lasting(format!("two runs of Helm differ in {}", places.join("; ")));
        Err(failure.help("pass the value in through `values`, from a `generate` child if it is a secret"))
    }
}

impl Rendered {
    fn difference(&self, other: &Self) -> Option<String> {
        let Self { object, file, .. } = self;
        let mut paths = differing_paths(object, &other.object);
        paths.truncate(MOST_NAMED);
        if paths.is_empty() {
            return None;
        }
        let fields = Vec::from_iter(paths.iter().map(|path| format!("`{}`", path.join("."))));
        // A random name would make each message a new one.
        let name = if object.name() == other.object.name() {
            format!(" {}", object.name())
        } else {
            String::new()
        };
        Some(format!(
            "{} of the {}{name}, from {file}",
            fields.join(", "),
            object.kind().kind
        ))
    }
}

fn file_at(output: &str, offset: usize) -> &str {
    named_file(&output[..output.floor_char_boundary(offset)]).unwrap_or("the chart")
}

/// The last file that a comment in `text` names.
fn named_file(text: &str) -> Option<&str> {
    text.rsplit_once(SOURCE_COMMENT)?.1.lines().next()
}

/// The objects that one document stands for.
pub fn items_of(mut document: Json) -> Vec<Json> {
    let is_list = json::text(&document["kind"]).ends_with("List") && document.get("items").is_some();
    if is_list {
        return match document["items"].take() {
            Json::Array(items) => items,
            _ => Vec::new(),
        };
    }
    if json::is_empty(&document) {
        return Vec::new();
    }
    vec![document]
}

/// The places at which two values differ. Where their keys or lengths do, that is the map or list itself.
fn differing_paths(one: &Json, other: &Json) -> Vec<Vec<String>> {
    if one == other {
        return Vec::new();
    }
    let fields = json::entries(one).filter_map(|(key, value)| Some((key.clone(), value, other.get(key)?)));
    let items = json::items(one).iter().zip(json::items(other)).enumerate();
    let items = items.map(|(index, (one, other))| (index.to_string(), one, other));
    let mut paths = Vec::new();
    for (step, one, other) in fields.chain(items) {
        let below = differing_paths(one, other).into_iter();
        paths.extend(below.map(|path| [vec![step.clone()], path].concat()));
    }
    if paths.is_empty() { vec![Vec::new()] } else { paths }
}
