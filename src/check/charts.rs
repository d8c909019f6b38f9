//! Reports a chart that cannot be used, and what a chart does differently here than under `helm install`.

use super::Findings;
use crate::{helm::Quirk, rule::Rule};

pub fn check(rule: &Rule, findings: &mut Findings) {
    for child in &rule.children {
        let Some(chart) = child.chart() else { continue };
        let opened = match &chart.opened {
            Ok(opened) => opened,
            Err(error) => {
                findings.errors.push(error.clone());
                continue;
            }
        };
        let place = rule.document.place(&["children", &child.id, "chart"]);
        for (quirk, file) in &opened.traits.quirks {
            let (message, help) = explain(*quirk);
            let warning = place.error(format!("{}/{file} {message}", chart.source.name));
            findings.warnings.push(warning.help(help));
        }
    }
}

fn explain(quirk: Quirk) -> (&'static str, &'static str) {
    match quirk {
        Quirk::Lookup => (
            "uses `lookup`, which finds nothing here",
            "where the chart relies on it, read the object as an input and pass the value in through `values`",
        ),
        Quirk::Crds => (
            "is in the chart's crds/, which are not installed",
            "install them beforehand, or copy them to the crds/ beside rules/",
        ),
        Quirk::UnrunHook => (
            "has a delete or rollback hook, which does not run",
            "if it matters, write it as a child with `cleanup`",
        ),
        Quirk::History => (
            "asks whether this is an install or an upgrade, and is always told \"install, revision 1\"",
            "before you take over a release that was upgraded, see with `operule diff` what would change",
        ),
        Quirk::Clock => (
            "reads the clock, so a later repair may render something else",
            "if that reaches a pod template, pass a fixed value in through `values`",
        ),
    }
}
