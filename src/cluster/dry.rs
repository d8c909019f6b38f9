//! A real cluster that is never written to, for `diff` and `explain`. Each write goes as a dry run, and its result is
//! laid over what is read afterwards.

mod ahead;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

pub use self::ahead::Ahead;
use super::{ApiError, Change, Cluster, ErrorKind, Poll, Result, Selection, Write, polls::Fetcher};
use crate::helm::Capabilities;
use crate::{
    object::{
        Key, Kind, Object, Resource, fields, json,
        marks::{LABEL, Seal},
    },
    plan::{managers, redact::Redactor},
};

/// What would become of one object.
#[derive(Clone, Default)]
pub struct Planned {
    pub before: Option<Object>,
    pub after: Option<Object>,
    pub is_deleted: bool,
    /// It was patched in a way that the server's later dry runs know nothing of.
    pub is_patched: bool,
}

pub struct DryRun {
    api: Ahead,
    fetcher: Fetcher,
    labelled: HashMap<Key, Object>,
    sealed: HashMap<Key, BTreeSet<Key>>,
    /// The kinds of children that could not be listed.
    unlisted: HashMap<Kind, ApiError>,
    lists: Mutex<HashMap<(Kind, String, String), Vec<Object>>>,
    served: Mutex<HashMap<Kind, Result<bool>>>,
    planned: Mutex<BTreeMap<Key, Planned>>,
    /// Knows every Secret that has passed through.
    pub redactor: Mutex<Redactor>,
}

impl DryRun {
    /// Lists the children of these kinds once: those of the parent with this UID, or else all.
    pub async fn new(
        api: Ahead,
        fetcher: Fetcher,
        kinds: BTreeSet<(Kind, String)>,
        parent_uid: Option<&str>,
    ) -> Result<Self> {
        let selector = parent_uid.map_or_else(|| LABEL.to_owned(), |uid| format!("{LABEL}={uid}"));
        let mut labelled = HashMap::new();
        let mut sealed: HashMap<Key, BTreeSet<Key>> = HashMap::new();
        let mut unlisted = HashMap::new();
        let mut redactor = Redactor::default();
        for (kind, namespace) in kinds {
            let objects = match api.list(&kind, &namespace, &selector).await {
                Err(error) if error.is_not_installed() => continue,
                Err(error) if error.kind != ErrorKind::Disconnected => {
                    unlisted.insert(kind, error);
                    continue;
                }
                listed => listed?,
            };
            for object in objects {
                if let Some(seal) = Seal::of(&object) {
                    sealed.entry(seal.parent).or_default().insert(seal.object);
                }
                redactor.note(&object);
                labelled.insert(object.key(), object);
            }
        }
        Ok(Self {
            api,
            fetcher,
            labelled,
            sealed,
            unlisted,
            lists: Mutex::default(),
            served: Mutex::default(),
            planned: Mutex::default(),
            redactor: Mutex::new(redactor),
        })
    }

    /// Why some kinds of children are left out.
    pub fn unlisted_kinds(&self) -> impl Iterator<Item = (&Kind, &ApiError)> {
        self.unlisted.iter()
    }

    pub fn planned(&self) -> BTreeMap<Key, Planned> {
        self.planned.lock().clone()
    }

    /// `real` as it would be by now.
    pub fn overlaid(&self, key: &Key, real: Option<&Object>) -> Option<Object> {
        if let Some(real) = real {
            self.redactor.lock().note(real);
        }
        self.planned
            .lock()
            .get(key)
            .map_or_else(|| real.cloned(), |planned| planned.after.clone())
    }

    fn plans_namespace(&self, name: &str) -> bool {
        self.planned
            .lock()
            .contains_key(&Kind::new("v1", "Namespace").key("", name))
    }

    /// The server's answer, mended where it cannot know of our earlier dry runs.
    async fn try_out(&self, write: &Write<'_>, planned: &Planned) -> Result<Option<Object>> {
        let send = async |change| {
            self.api
                .write(&Write {
                    change,
                    dry_run: true,
                    ..write.clone()
                })
                .await
        };
        let merged = |patch: &Json| {
            let mut object = planned.after.as_ref().map_or(Json::Null, Object::to_json);
            json::merge_patch(&mut object, patch);
            Ok(Some(Object::new(object)))
        };
        let is_imagined = planned.is_deleted || planned.is_patched || planned.before.is_none();
        match (&write.change, &planned.after) {
            (Change::Create(body), _) if planned.is_deleted => Ok(Some(Object::new(body.clone()))),
            (Change::Create(body), _) => match send(write.change.clone()).await {
                Err(error) if error.is_gone() && self.plans_namespace(&write.key.namespace) => {
                    Ok(Some(Object::new(body.clone())))
                }
                created => created,
            },
            (Change::Apply(body), _) if is_imagined => merged(&json!({"metadata": body["metadata"]})),
            // The pass asks what the server itself would keep of it.
            (Change::Merge(_), _) if write.dry_run && !is_imagined => send(write.change.clone()).await,
            (Change::Merge(patch) | Change::MergeStatus(patch) | Change::ApplyStatus(patch), _) => {
                if !is_imagined {
                    send(write.change.clone()).await?;
                }
                merged(patch)
            }
            (Change::Apply(_), Some(current)) => {
                let Some(applied) = send(write.change.clone()).await? else {
                    return Ok(None);
                };
                // Fields that were taken over from a predecessor or a POST and are not rendered would go too.
                let mut released = applied.to_json();
                fields::remove_released(
                    &mut released,
                    managers::applied_set(current),
                    managers::applied_set(&applied),
                );
                if released == *applied {
                    Ok(Some(applied))
                } else {
                    send(Change::Replace(released)).await
                }
            }
            // It follows an apply, of which the server knows nothing.
            (Change::JsonPatch(patch), Some(current)) if patch[0].get("value") == Some(&Json::Null) => {
                Ok(Some(with_replacements(current, patch)))
            }
            (Change::Delete { .. }, _) => Ok(None),
            _ => send(write.change.clone()).await,
        }
    }
}

/// `object` after a JSON patch that only replaces.
fn with_replacements(object: &Object, patch: &Json) -> Object {
    let mut patched = object.to_json();
    for operation in json::items(patch) {
        if let Some(value) = patched.pointer_mut(json::text(&operation["path"])) {
            value.clone_from(&operation["value"]);
        }
    }
    Object::new(patched)
}

#[async_trait]
impl Cluster for DryRun {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn resource(&self, kind: &Kind) -> Result<Resource> {
        self.api.resource(kind).await
    }

    async fn capabilities(&self) -> Result<Arc<Capabilities>> {
        self.api.capabilities().await.map(Arc::new)
    }

    async fn serves(&self, kind: &Kind) -> Result<bool> {
        if let Some(known) = self.served.lock().get(kind) {
            return known.clone();
        }
        let answer = self.api.serves(kind).await;
        self.served.lock().insert(kind.clone(), answer.clone());
        answer
    }

    fn lists(&self, kind: &Kind) -> Result<()> {
        self.unlisted.get(kind).cloned().map_or(Ok(()), Err)
    }

    fn labelled(&self, _: &Kind, key: &Key) -> Option<Object> {
        self.overlaid(key, self.labelled.get(key))
            .filter(|object| object.label(LABEL).is_some())
    }

    fn sealed(&self, parent: &Key) -> Vec<Object> {
        self.sealed
            .get(parent)
            .into_iter()
            .flatten()
            .filter_map(|key| self.overlaid(key, self.labelled.get(key)))
            .collect()
    }

    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<Object>> {
        Ok(self.overlaid(key, self.api.get(kind, key).await?.as_ref()))
    }

    async fn select(&self, selection: Selection<'_>) -> Result<Vec<Object>> {
        let keys = selection.selector.required_keys().collect::<Vec<_>>().join(",");
        let query = (
            selection.kind.clone(),
            selection.namespace.unwrap_or_default().to_owned(),
            keys,
        );
        let known = self.lists.lock().get(&query).cloned();
        let listed = match known {
            Some(listed) => listed,
            None => self.api.list(&query.0, &query.1, &query.2).await?,
        };
        self.lists.lock().insert(query, listed.clone());
        let current = listed
            .iter()
            .filter_map(|object| self.overlaid(&object.key(), Some(object)));
        Ok(current.filter(|object| selection.selector.matches(object)).collect())
    }

    async fn poll(&self, poll: Poll) -> std::result::Result<Arc<Json>, String> {
        self.fetcher.fetch(&poll).await.map(Arc::new)
    }

    async fn write(&self, write: Write<'_>) -> Result<Option<Object>> {
        let known = self.planned.lock().get(write.key).cloned();
        let mut planned = match (known, &write.change) {
            (Some(planned), _) => planned,
            (None, Change::Create(_) | Change::Post(_)) => Planned::default(),
            (None, _) => {
                let before = self.api.get(write.kind, write.key).await?;
                Planned {
                    after: before.clone(),
                    before,
                    ..Planned::default()
                }
            }
        };
        planned.after = self.try_out(&write, &planned).await?;
        planned.is_deleted |= matches!(write.change, Change::Delete { .. });
        planned.is_patched |= matches!(write.change, Change::JsonPatch(_));
        let after = planned.after.clone();
        for object in after.iter().chain(&planned.before) {
            self.redactor.lock().note(object);
        }
        if !write.dry_run {
            self.planned.lock().insert(write.key.clone(), planned);
        }
        Ok(after)
    }
}
