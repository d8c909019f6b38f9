//! `operule init`.

mod chart;
mod kinds;
mod values;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum, builder::PossibleValuesParser};
use include_dir::{Dir, include_dir};

use super::{
    Failure, Outcome,
    output::{self, print},
    schema::Subject,
};
use crate::{diagnostic::Diagnostic, directory::files::CHARTS};

static STARTER: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/cli/starter");
/// A rules directory for each bundle, gathered by `build.rs`.
static BUNDLES: Dir = include_dir!("$OUT_DIR/bundles");

/// Where the starter's files tell editors to look.
const SCHEMA_FOLDER: &str = ".operule";

/// Contents by path within the directory.
type Files = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Args)]
pub struct Init {
    /// Write this shipped bundle instead of the starter rule; repeatable
    #[arg(long = "bundle", value_name = "NAME", value_parser = bundle_names())]
    bundles: Vec<String>,
    #[command(flatten)]
    chart: chart::FromChart,
}

fn bundle_names() -> PossibleValuesParser {
    PossibleValuesParser::new(BUNDLES.dirs().filter_map(|bundle| bundle.path().to_str()))
}

fn gather(folder: &Dir, root: &Path, files: &mut Files) {
    for file in folder.files() {
        files.insert(
            file.path().strip_prefix(root).unwrap_or(file.path()).to_owned(),
            file.contents().to_owned(),
        );
    }
    for folder in folder.dirs() {
        gather(folder, root, files);
    }
}

impl Init {
    fn files(&self, of_chart: Option<Files>) -> Files {
        let mut files = Files::new();
        for bundle in self.bundles.iter().filter_map(|name| BUNDLES.get_dir(name)) {
            gather(bundle, bundle.path(), &mut files);
        }
        if self.bundles.is_empty() {
            match of_chart {
                Some(of_chart) => files = of_chart,
                None => gather(&STARTER, STARTER.path(), &mut files),
            }
            for subject in Subject::value_variants() {
                files.insert(
                    Path::new(SCHEMA_FOLDER).join(subject.file_name()),
                    subject.text().into(),
                );
            }
        }
        files
    }

    pub fn execute(self, root: &Path) -> Outcome {
        let (of_chart, warning) = self.chart.files()?.map(|it| (it.files, it.warning)).unzip();
        let (existing, new): (Files, Files) = self
            .files(of_chart)
            .into_iter()
            .partition(|(path, _)| root.join(path).symlink_metadata().is_ok());
        let differs = |path: &Path, contents: &[u8]| fs::read(root.join(path)).ok().as_deref() != Some(contents);
        // Half of one version beside half of another would not work, but another version's schemas do no harm.
        let clashes = existing
            .iter()
            .filter(|(path, contents)| !path.starts_with(SCHEMA_FOLDER) && differs(path, contents));
        let clashes: Vec<String> = clashes.map(|(path, _)| root.join(path).display().to_string()).collect();
        if !clashes.is_empty() {
            let error = Diagnostic::new(format!(
                "nothing was written, as it would overwrite {}",
                clashes.join(", ")
            ));
            return Err(error
                .help("move what is in the way, or name another folder with --dir")
                .into());
        }
        for path in shown_paths(&existing) {
            print(&format!("kept   {}\n", path.display()));
        }
        for (path, contents) in &new {
            create(&root.join(path), contents)
                .map_err(|error| Failure::new(format!("cannot write {}: {error}", root.join(path).display())))?;
        }
        for path in shown_paths(&new) {
            print(&format!("wrote  {}\n", path.display()));
        }
        if let Some(warning) = warning.flatten() {
            eprintln!("warning: {}", output::one_line(&warning.to_string()));
        }
        let there = if root == Path::new(".") {
            String::new()
        } else {
            format!(", in {}", root.display())
        };
        print(&format!(
            "\nNext{there}: `operule check`, `operule test`, and `operule dev` to see it run.\n"
        ));
        Ok(())
    }
}

/// A chart stands for all its files.
fn shown_paths(files: &Files) -> BTreeSet<PathBuf> {
    let shown = |path: &PathBuf| {
        let steps = if path.starts_with(CHARTS) { 2 } else { usize::MAX };
        path.iter().take(steps).collect()
    };
    files.keys().map(shown).collect()
}

fn create(path: &Path, contents: &[u8]) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create_new(path)?.write_all(contents)
}
