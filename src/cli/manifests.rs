//! `operule manifests`.

use std::path::PathBuf;

use clap::Args;
use regex::Regex;

use super::{
    Failure, Outcome,
    check::CheckArgs,
    output::{self, Format},
};
use crate::{
    deploy::Installation,
    diagnostic::Diagnostic,
    directory::{Directory, Loader},
    engine::Share,
    object::selector::{is_label_value, is_qualified_name},
    schema::is_dns_label,
};

#[derive(Args)]
pub struct Manifests {
    /// The operator's container image
    #[arg(long, value_parser = parse_image)]
    image: String,
    /// The operator's own namespace
    #[arg(long, short, default_value = "operule-system", value_parser = parse_namespace)]
    namespace: String,
    /// Handle only the parents in this namespace, with Roles in place of ClusterRoles
    #[arg(long, value_name = "NAMESPACE", value_parser = parse_namespace)]
    watch_namespace: Option<String>,
    /// Handle only the parents with these labels, such as `tier=gold,env!=test`
    #[arg(long, short = 'l', value_parser = parse_selector)]
    selector: Option<String>,
    /// The name of this installation. Installations that share a namespace need different names
    #[arg(long, default_value = "operule", value_parser = parse_name)]
    name: String,
    /// The directory of the rules that are deployed now. Fail on a breaking change to their kinds, and keep the
    /// permissions that they need
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    #[command(flatten)]
    checks: CheckArgs,
    /// Leave out the CRDs
    #[arg(long)]
    no_crds: bool,
    /// Leave out the fixed objects in install/
    #[arg(long)]
    no_install: bool,
    /// Leave out the operator's Namespace
    #[arg(long)]
    no_namespace: bool,
    /// The output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

fn accept(text: &str, is_valid: bool, expected: &str) -> Result<String, String> {
    if is_valid {
        Ok(text.to_owned())
    } else {
        Err(format!("expected {expected}"))
    }
}

fn parse_image(text: &str) -> Result<String, String> {
    let is_valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic());
    accept(text, is_valid, "an image such as registry.example.com/operule:0.1.0")
}

fn parse_namespace(text: &str) -> Result<String, String> {
    accept(text, is_dns_label(text), "up to 63 lower-case letters, digits and `-`")
}

/// The names of a Service and of pods start with it.
fn parse_name(text: &str) -> Result<String, String> {
    let is_valid = is_dns_label(text) && text.len() <= 40 && text.starts_with(|c: char| c.is_ascii_lowercase());
    accept(
        text,
        is_valid,
        "up to 40 lower-case letters, digits and `-`, starting with a letter",
    )
}

/// A slip would otherwise show only in the log of a pod that handles nothing.
fn parse_selector(text: &str) -> Result<String, String> {
    // `!KEY`, or `KEY` with an optional comparison or set; then a comma or the end.
    let term = r"^ *(?:! *([^ ,]+)|([^ ,=!<>]+)(?: *(?:==?|!=|<|>)([^,]*)| +(?:not)?in *\(([^)]*)\))?) *(,|$)";
    let term = Regex::new(term).map_err(|error| error.to_string())?;
    let mut rest = text;
    while let Some(found) = term.captures(rest) {
        let key = found.get(1).or(found.get(2)).map_or("", |key| key.as_str());
        let values = found.get(3).or(found.get(4)).map_or("", |values| values.as_str());
        let has_valid_values = values.split(',').all(|value| is_label_value(value.trim_matches(' ')));
        if !is_qualified_name(key) || !has_valid_values {
            break;
        }
        if found[5].is_empty() {
            return Ok(text.to_owned());
        }
        rest = &rest[found[0].len()..];
    }
    Err("expected a label selector such as `tier=gold,env notin (test,dev),!legacy`".to_owned())
}

impl Manifests {
    pub fn execute(self, loader: &Loader) -> Outcome {
        let directory = super::load(loader)?;
        let mut findings = self.checks.run(loader, &directory);
        let mut earlier = Directory::default();
        if let Some(root) = &self.against {
            let (earlier_loader, loaded) = super::load_earlier(loader, root)?;
            findings = findings.against(&directory, &earlier_loader, &loaded);
            earlier = loaded;
        }
        if !findings.errors.is_empty() {
            return Err(Failure::Errors(findings.errors));
        }
        if directory.rules.is_empty() {
            return Err(Diagnostic::new("there is no rule to deploy")
                .help("add a rule file to rules/")
                .into());
        }
        // The check has read these too, and found no error.
        let (fixed, _) = loader.objects("install", if self.no_install { &[] } else { &directory.rules });
        let installation = Installation {
            share: Share {
                name: self.name,
                home: self.namespace,
                namespaces: self.watch_namespace.as_deref().unwrap_or_default().into(),
                selector: self.selector.unwrap_or_default(),
            },
            image: self.image,
            has_namespace: !self.no_namespace,
            has_crds: !self.no_crds,
            is_selection: !loader.only.is_empty(),
            fixed,
            earlier,
        };
        let manifests = installation.manifests(&directory, &loader.read()?.snapshot)?;
        for warning in &findings.warnings {
            eprintln!("warning: {}", output::one_line(&warning.to_string()));
        }
        for note in &manifests.notes {
            eprintln!("note: {}", output::one_line(note));
        }
        output::print_objects(&manifests.objects, self.output);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_read_as_the_api_server_reads_them() {
        for good in ["a", "!a", "a=b", "a == b, c!=", "a.io/b in (c, d),e notin(f)", "a>1"] {
            assert!(parse_selector(good).is_ok(), "{good}");
        }
        for bad in [
            "",
            "a,",
            "=b",
            "a=b=c",
            "a b",
            "a in b",
            "a in (b",
            "!a=b",
            "a=$(HOME)",
            "a: b",
            "a=b\n",
        ] {
            assert!(parse_selector(bad).is_err(), "{bad}");
        }
    }
}
