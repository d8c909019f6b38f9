//! A chart that is fit to hand to Helm.

use std::{collections::VecDeque, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tokio::sync::Semaphore;

use super::{
    Manifest,
    archive::{self, Allowance, Fault, Files},
    confine::confine,
    traits::Traits,
};
use crate::{
    diagnostic::Source,
    object::{canonical, json},
};

const RUNS_AT_ONCE: usize = 2;
/// Enough for a command that takes several passes over a parent. The operator keeps what it needs itself.
const REMEMBERED_RENDERS: usize = 4;

/// A chart as one text, in which form it travels in ConfigMaps and stored revisions. That form never changes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Packed {
    /// A `.tgz`, in base64.
    Archive(String),
    /// The same, of a folder's files. Its `.helmignore` has yet to be applied.
    Folder(String),
    /// Why the chart cannot be used.
    Refused(String),
}

impl Packed {
    pub fn into_source(self, path: &str) -> Arc<Source> {
        Source::new(path, serde_json::json!(self).to_string())
    }
}

pub struct Chart {
    /// Changes with any file.
    pub digest: String,
    pub files: Files,
    pub traits: Traits,
    pub(super) runs: Semaphore,
    /// By the digest of their orders, the latest first.
    recent: Mutex<VecDeque<(String, Arc<Manifest>)>>,
}

impl Chart {
    /// From the text of a [`Packed`]. An error reads as the end of a sentence about the chart.
    pub fn open(source: &Source) -> Result<Self, String> {
        let packed = serde_json::from_str(&source.text).map_err(|_| "is not as Operule packed it".to_owned())?;
        let opened = match packed {
            Packed::Refused(cause) => return Err(cause),
            Packed::Folder(archive) => Self::unpack(&archive, |_| {}),
            // Helm is given a folder, and would apply this to what was packaged in spite of it.
            Packed::Archive(archive) => Self::unpack(&archive, |files| drop(files.remove(".helmignore"))),
        };
        opened.map_err(|fault| fault.to_string())
    }

    fn unpack(encoded: &str, prepare: impl Fn(&mut Files)) -> Result<Self, Fault> {
        let archive = BASE64_STANDARD.decode(encoded).map_err(std::io::Error::other)?;
        let mut allowance = Allowance::default();
        let mut files = archive::unpack(&archive, &mut allowance)?;
        prepare(&mut files);
        let all = confine(&mut files, &mut allowance)?;
        // It would render nothing, and so have every release pruned.
        if !all
            .keys()
            .any(|path| path.starts_with("templates/") || path.contains("/templates/"))
        {
            return Err(Fault::NoTemplates);
        }
        let sums: Json = all.iter().map(|(path, text)| (path, json::sha256(text))).collect();
        Ok(Self {
            digest: json::sha256(canonical::text(&sums).as_bytes()),
            traits: Traits::of(&all),
            files,
            runs: Semaphore::new(RUNS_AT_ONCE),
            recent: Mutex::default(),
        })
    }

    pub(super) fn recall(&self, order: &str) -> Option<Arc<Manifest>> {
        let recent = self.recent.lock();
        let (_, manifest) = recent.iter().find(|(digest, _)| digest == order)?;
        Some(manifest.clone())
    }

    pub(super) fn remember(&self, order: String, manifest: Arc<Manifest>) {
        let mut recent = self.recent.lock();
        recent.push_front((order, manifest));
        recent.truncate(REMEMBERED_RENDERS);
    }
}
