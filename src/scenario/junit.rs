//! Outcomes as JUnit XML, with one suite for each file.

use super::{Outcome, Verdict};

pub fn report(outcomes: &[Outcome<'_>]) -> String {
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n",
        totals(outcomes)
    );
    for suite in outcomes.chunk_by(|a, b| a.scenario.file() == b.scenario.file()) {
        let file = escape(suite.first().map_or("", |outcome| outcome.scenario.file()));
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(suite));
        for Outcome {
            scenario,
            verdict,
            took,
            unchecked,
        } in suite
        {
            let mut content = match verdict {
                Verdict::Passed => String::new(),
                Verdict::Skipped => "<skipped message=\"needs --sandbox\"/>".to_owned(),
                Verdict::Failed { faults, remarks } => {
                    let message = escape(faults.first().map_or("", |fault| &fault.error.message));
                    let text: Vec<String> = faults.iter().map(ToString::to_string).chain(remarks.clone()).collect();
                    format!("<failure message=\"{message}\">{}</failure>", escape(&text.join("\n")))
                }
            };
            if !unchecked.is_empty() {
                content += &format!("<system-out>{}</system-out>", escape(&unchecked.join("\n")));
            }
            let name = escape(&scenario.name);
            let time = took.as_secs_f64();
            xml += &format!(
                "    <testcase classname=\"{file}\" name=\"{name}\" time=\"{time:.3}\">{content}</testcase>\n"
            );
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn totals(outcomes: &[Outcome<'_>]) -> String {
    let failures = outcomes
        .iter()
        .filter(|outcome| matches!(outcome.verdict, Verdict::Failed { .. }))
        .count();
    let skipped = outcomes
        .iter()
        .filter(|outcome| matches!(outcome.verdict, Verdict::Skipped))
        .count();
    let time: f64 = outcomes.iter().map(|outcome| outcome.took.as_secs_f64()).sum();
    format!(
        "tests=\"{}\" failures=\"{failures}\" skipped=\"{skipped}\" time=\"{time:.3}\"",
        outcomes.len()
    )
}

fn escape(text: &str) -> String {
    // XML has no way at all to write these.
    let is_forbidden = |c: char| (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_forbidden, "\u{fffd}");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
