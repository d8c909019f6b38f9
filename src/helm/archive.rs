//! A chart's files in a `.tgz`. Nothing is unpacked to disk here, so no path in an archive decides where anything goes.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::{Component, Path},
};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use tar::{EntryType, Header};

/// The contents of each file, by its path within the chart.
pub type Files = BTreeMap<String, Vec<u8>>;

pub const MOST_BYTES: u64 = 32 << 20;
const MOST_FILES: usize = 20_000;

/// What is left for a chart and the archives of its subcharts together.
pub struct Allowance {
    bytes: u64,
    files: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            bytes: MOST_BYTES,
            files: MOST_FILES,
        }
    }
}

impl Allowance {
    pub fn read(&mut self, input: impl Read) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        input.take(self.bytes + 1).read_to_end(&mut bytes)?;
        self.bytes = self.bytes.checked_sub(bytes.len() as u64).ok_or(Fault::TooLarge)?;
        Ok(bytes)
    }

    pub fn count_file(&mut self) -> Result<(), Fault> {
        self.files = self.files.checked_sub(1).ok_or(Fault::TooLarge)?;
        Ok(())
    }
}

/// It reads as the end of a sentence about the chart.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("is damaged ({0}); fetch or package it again")]
    Damaged(#[from] io::Error),
    #[error("holds more than {} MiB or {MOST_FILES} files; remove what its templates do not need", MOST_BYTES >> 20)]
    TooLarge,
    #[error("has the path {0:?}, which leaves its folder; package it again with `helm package`")]
    Escapes(String),
    #[error("has {0:?}, which is a link or a special file; put a plain file in its place")]
    NotAFile(String),
    #[error("has the link {0:?}, which does not lead to a file of the chart; put a copy in its place")]
    LinksOut(String),
    #[error("has no Chart.yaml; a chart is the folder that holds that file, or what `helm package` makes of it")]
    NoChart,
    #[error("has no templates, as if it were only half copied; copy it again")]
    NoTemplates,
    #[error(
        "refers to {target:?} in {file}, and a chart may not reach beyond itself; \
         copy that schema into the file, or remove the file"
    )]
    RefersOut { file: String, target: String },
    #[error("has a {file} that is not JSON ({cause}); correct or remove it")]
    BadSchema { file: String, cause: String },
    #[error("has a subchart {0} that {1}")]
    InSubchart(String, Box<Fault>),
}

pub fn unpack(archive: &[u8], allowance: &mut Allowance) -> Result<Files, Fault> {
    // Whole, since only the end of the stream shows that it is undamaged.
    let tar = allowance.read(MultiGzDecoder::new(archive))?;
    let mut files = Files::new();
    for entry in tar::Archive::new(tar.as_slice()).entries()? {
        let mut entry = entry?;
        let written = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        match entry.header().entry_type() {
            EntryType::Regular => {}
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            _ => return Err(Fault::NotAFile(written)),
        }
        allowance.count_file()?;
        let mut contents = Vec::new();
        entry.read_to_end(&mut contents)?;
        let path = within_chart(&written).ok_or(Fault::Escapes(written))?;
        if !path.is_empty() {
            files.insert(path, contents);
        }
    }
    Ok(files)
}

/// The path below the archive's one top folder.
fn within_chart(written: &str) -> Option<String> {
    // Helm reads a backslash as a separator.
    if written.contains(['\\', '\0']) {
        return None;
    }
    let mut steps = Vec::new();
    for component in Path::new(written).components() {
        match component {
            Component::Normal(step) => steps.push(step.to_str()?),
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(steps.get(1..)?.join("/"))
}

/// The same files give the same bytes.
pub fn pack(files: &Files) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, contents) in files {
        let mut header = Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("chart/{path}"), contents.as_slice())?;
    }
    archive.into_inner()?.finish()
}
