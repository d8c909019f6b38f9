//! Installs CRDs. None is ever deleted, and only those that Operule installed are changed.

mod cost;
mod obstacles;

use std::{fmt::Display, sync::Arc};

use serde_json::{Value as Json, json};

pub use self::obstacles::{Obstacle, Survey};
use crate::{
    cluster::{ApiError, Change, Write, api::Api},
    diagnostic::{Diagnostic, Source},
    directory::Origin,
    object::{Kind, Object, crd::Crd, json, marks::MANAGER},
    plan::decide,
};

/// On the CRDs that Operule installed, with the hash of what it installed.
const MARK: &str = "operule.dev/crd-hash";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{}", listed(.0))]
    Breaking(Vec<Obstacle>),
    #[error("it stays as it is, since the objects that the change might harm cannot be listed: {0}")]
    Unlisted(ApiError),
    #[error("{}", listed(.0))]
    Costly(Vec<Diagnostic>),
}

impl Error {
    /// The same, in terms of the lines among `files` at which `crd` is written.
    pub fn placed(self, crd: &Json, files: &[Arc<Source>]) -> Self {
        let Some(origin) = Origin::find(files, crd) else {
            return self;
        };
        match self {
            Self::Breaking(mut obstacles) => {
                for obstacle in &mut obstacles {
                    obstacle.place_in(&origin);
                }
                Self::Breaking(obstacles)
            }
            Self::Api(refusal) => {
                let findings = cost::costly_rules(&refusal, crd, &origin);
                if findings.is_empty() {
                    Self::Api(refusal)
                } else {
                    Self::Costly(findings)
                }
            }
            other => other,
        }
    }
}

pub(super) fn listed(causes: &[impl Display]) -> String {
    causes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

pub fn kind() -> Kind {
    Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition")
}

/// `crd` with the mark that lets Operule update it later.
pub fn marked(crd: &Json) -> Json {
    let mut crd = crd.clone();
    json::drop_nulls(&mut crd);
    json::remove(&mut crd, &["status"]);
    let meta = &crd["metadata"];
    crd["metadata"] = json!({"name": meta["name"], "labels": meta["labels"], "annotations": meta["annotations"]});
    json::drop_nulls(&mut crd["metadata"]);
    *json::slot(&mut crd, &["metadata", "annotations", MARK]) = json::sha256(crd.to_string().as_bytes())[..24].into();
    crd
}

/// Whether Operule installed or printed this CRD, and so may change it.
pub fn is_ours(live: &Object) -> bool {
    live.annotation(MARK).is_some()
}

/// Fails if replacing the CRD `live` by `wanted` would harm objects that exist.
pub async fn refuse_harm(api: &Api, live: &Object, wanted: &Object) -> Result<(), Error> {
    let survey = Survey::of_update(live, wanted);
    let obstacles = survey.run(api, live).await.map_err(Error::Unlisted)?;
    if obstacles.is_empty() {
        Ok(())
    } else {
        Err(Error::Breaking(obstacles))
    }
}

/// What it takes to bring one CRD in the cluster up to date.
pub struct Installation {
    wanted: Object,
    step: Step,
}

enum Step {
    Create,
    /// With the guard that holds the write back if the CRD has changed since.
    Update(Json),
    UpToDate,
    NotOurs,
}

impl Installation {
    /// Writes nothing. Fails if the change would harm objects that exist.
    pub async fn plan(api: &Api, crd: &Json) -> Result<Self, Error> {
        let wanted = Object::new(marked(crd));
        let step = match api.get(&wanted.kind(), &wanted.key()).await? {
            None => Step::Create,
            Some(live) if !is_ours(&live) => Step::NotOurs,
            Some(live) if live.annotation(MARK) == wanted.annotation(MARK) => Step::UpToDate,
            Some(live) => {
                refuse_harm(api, &live, &wanted).await?;
                Step::Update(decide::guard(&live))
            }
        };
        Ok(Self { wanted, step })
    }

    /// A plan that the server has also accepted in a dry run.
    pub async fn tried(api: &Api, crd: &Json) -> Result<Self, Error> {
        let installation = Self::plan(api, crd).await?;
        if let Some(change) = installation.change() {
            let kind = installation.wanted.kind();
            let key = installation.wanted.key();
            api.write(&Write {
                kind: &kind,
                key: &key,
                change,
                manager: MANAGER,
                dry_run: true,
            })
            .await?;
        }
        Ok(installation)
    }

    pub fn creates(&self) -> bool {
        matches!(self.step, Step::Create)
    }

    /// The CRD, if it is going to be written.
    pub fn written(&self) -> Option<&Json> {
        match self.step {
            Step::Create | Step::Update(_) => Some(&self.wanted),
            Step::UpToDate | Step::NotOurs => None,
        }
    }

    fn change(&self) -> Option<Change> {
        match &self.step {
            Step::Create => Some(Change::Create(self.wanted.to_json())),
            Step::Update(guard) => {
                let mut body = self.wanted.to_json();
                json::merge_patch(&mut body, guard);
                Some(Change::Apply(body))
            }
            Step::UpToDate | Step::NotOurs => None,
        }
    }

    pub async fn carry_out(&self, api: &Api) -> Result<(), ApiError> {
        let kind = self.wanted.kind();
        let key = self.wanted.key();
        if let Some(change) = self.change() {
            api.write(&Write {
                kind: &kind,
                key: &key,
                change,
                manager: MANAGER,
                dry_run: false,
            })
            .await?;
            tracing::info!(crd = key.name, "CRD installed");
        } else if matches!(self.step, Step::NotOurs) {
            tracing::info!(crd = key.name, "CRD left as it is, since Operule did not install it");
        }
        Ok(())
    }
}

pub async fn install(api: &Api, crd: &Json) -> Result<(), Error> {
    let installation = Installation::plan(api, crd).await?;
    Ok(installation.carry_out(api).await?)
}

/// The kinds that `crd` serves.
pub fn kinds(crd: &Json) -> impl Iterator<Item = Kind> {
    Crd::new(crd).served_versions().map(|version| version.kind())
}
