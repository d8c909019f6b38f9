//! The files of recordings, and which of them can share a cluster.

use std::{collections::BTreeMap, fs};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    bundle::{Bundle, Setup},
    support::{name, upstream},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    #[serde(skip)]
    pub name: String,
    pub parents: Vec<Value>,
    pub inputs: Vec<Value>,
    pub children: Vec<Value>,
}

pub fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap()
}

pub fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap()
}

/// As Operule prints it.
pub fn key(object: &Value) -> String {
    format!("{} {}/{}", kind(object), namespace(object), name(object))
}

impl Recording {
    fn all_of(bundle: &Bundle) -> Vec<Recording> {
        let mut recordings = Vec::new();
        for entry in fs::read_dir(upstream(&format!("{}/recorded", bundle.name))).unwrap() {
            let path = entry.unwrap().path();
            let Some(name) = path.file_name().unwrap().to_str().unwrap().strip_suffix(".json") else {
                continue;
            };
            let read = serde_json::from_slice(&fs::read(&path).unwrap());
            let recording: Recording = read.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            recordings.push(Recording {
                name: name.to_owned(),
                ..recording
            });
        }
        assert!(!recordings.is_empty(), "{} has no recordings", bundle.name);
        recordings.sort_by(|a, b| a.name.cmp(&b.name));
        recordings
    }

    /// Each comes after its owner.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        let is_owned_by_child = |child: &&Value| {
            let owner = &child["metadata"]["ownerReferences"][0]["uid"];
            self.children.iter().any(|other| other["metadata"]["uid"] == *owner)
        };
        let (dependents, children): (Vec<_>, Vec<_>) = self.children.iter().partition(is_owned_by_child);
        self.inputs
            .iter()
            .chain(&self.parents)
            .chain(children)
            .chain(dependents)
    }
}

/// Recordings that are replayed side by side, which saves most of the time.
pub struct Batch {
    pub setup: Setup,
    pub recordings: Vec<Recording>,
}

impl Batch {
    pub fn all_of(bundle: &Bundle) -> Vec<Batch> {
        let mut batches: Vec<Batch> = Vec::new();
        for recording in Recording::all_of(bundle) {
            let setup = (bundle.setup)(&recording.name);
            match batches
                .iter_mut()
                .find(|batch| batch.setup == setup && batch.has_room_for(&recording))
            {
                Some(batch) => batch.recordings.push(recording),
                None => batches.push(Batch {
                    setup,
                    recordings: vec![recording],
                }),
            }
        }
        batches
    }

    /// Only an input can be shared.
    fn has_room_for(&self, recording: &Recording) -> bool {
        let taken: BTreeMap<String, &Value> = self.objects().map(|object| (key(object), object)).collect();
        recording.objects().all(|object| match taken.get(&key(object)) {
            Some(other) => recording.inputs.contains(other),
            None => true,
        })
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.recordings.iter().flat_map(Recording::objects)
    }
}
