//! `operule render`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::Args;

use super::{
    Failure, Outcome,
    output::{self, Format},
};
use crate::{
    diagnostic::Diagnostic,
    directory::{self, Loader, files},
    offline::Offline,
    yaml::Document,
};

#[derive(Args)]
pub struct Render {
    /// Files or folders with parents, and with objects that serve as inputs and live children; `-` is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

fn read(path: &Path) -> Result<Vec<Document>, Diagnostic> {
    let sources = match path {
        _ if path == Path::new("-") => vec![files::read_from(Ok(std::io::stdin()), "standard input")],
        _ if path.is_dir() => files::read_folder(Path::new(""), path, files::is_data)
            .into_values()
            .collect(),
        _ => vec![files::read(path, &path.display().to_string())],
    };
    let documents = sources.into_iter().map(|source| directory::read_objects(&source?));
    Ok(documents.collect::<Result<Vec<_>, _>>()?.concat())
}

impl Render {
    pub fn execute(self, loader: &Loader) -> Outcome {
        let directory = super::load_all(loader)?;
        let documents = self
            .files
            .iter()
            .map(|path| read(path))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        let offline = Offline::new(&directory, documents);
        let review = offline.review_objects();
        for unchecked in &review.unchecked {
            eprintln!("note: {}", output::one_line(&unchecked.to_string()));
        }
        let mut errors = directory.schemas.errors.clone();
        errors.extend(review.refusals);
        let renders = offline.render();
        if renders.is_empty() {
            let kinds: Vec<String> = directory.rules.iter().map(|rule| rule.parent.to_string()).collect();
            return Err(Diagnostic::new("the files hold no parent")
                .help(format!("the rules are for {}", kinds.join(", ")))
                .into());
        }
        let mut objects = Vec::new();
        let unserved: BTreeSet<_> = renders
            .iter()
            .flat_map(|render| offline.unserved_kinds(render.rule))
            .collect();
        for kind in unserved {
            eprintln!("note: {kind} is taken not to be served, as neither schemas/ nor the files have its CRD");
        }
        for render in renders {
            let (gaps, faults): (Vec<_>, Vec<_>) = render.errors().into_iter().partition(|error| render.is_gap(error));
            let mut notes: Vec<String> = render.notes().collect();
            // The rule's own `when` has failed, so no child tells of it.
            if render.report.children.is_empty() {
                notes.extend(gaps.iter().map(ToString::to_string));
            }
            if !gaps.is_empty() && faults.is_empty() && !notes.is_empty() {
                notes.push("only a cluster fills that in; to supply it, add the live object to the files".to_owned());
            }
            errors.extend(faults);
            for note in notes {
                eprintln!("note: {}", output::one_line(&note));
            }
            objects.extend(
                render
                    .report
                    .children
                    .into_iter()
                    .filter_map(|child| Some(child.rendered?.body)),
            );
        }
        if errors.is_empty() {
            output::print_objects(&objects, self.output);
            return Ok(());
        }
        Err(Failure::Errors(errors))
    }
}
