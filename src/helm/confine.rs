//! Makes sure that nothing in a chart leads Helm out of it.

use std::path::Path;

use serde_json::Value as Json;

use super::archive::{self, Allowance, Fault, Files};
use crate::object::json;

const DEEPEST_SUBCHART: usize = 8;
/// Helm opens the file or the URL that one of these names.
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// The values of `$schema` that Helm knows, and does not fetch.
const DRAFTS: [&str; 6] = [
    "json-schema.org/schema",
    "json-schema.org/draft-04/schema",
    "json-schema.org/draft-06/schema",
    "json-schema.org/draft-07/schema",
    "json-schema.org/draft/2019-09/schema",
    "json-schema.org/draft/2020-12/schema",
];

/// Returns every file, with those of packaged subcharts below the path of their archive. In `files`, those archives are
/// packed anew, so that Helm finds in them only what was looked at here.
pub fn confine(files: &mut Files, allowance: &mut Allowance) -> Result<Files, Fault> {
    confine_at(files, allowance, 0)
}

fn confine_at(files: &mut Files, allowance: &mut Allowance, depth: usize) -> Result<Files, Fault> {
    if depth > DEEPEST_SUBCHART {
        return Err(Fault::TooLarge);
    }
    if !files.contains_key("Chart.yaml") {
        return Err(Fault::NoChart);
    }
    let mut all = Files::new();
    for (path, contents) in files {
        if is_subchart_archive(path) {
            let in_subchart = |fault| Fault::InSubchart(path.clone(), Box::new(fault));
            let mut subchart = archive::unpack(contents, allowance).map_err(in_subchart)?;
            let inner = confine_at(&mut subchart, allowance, depth + 1).map_err(in_subchart)?;
            *contents = archive::pack(&subchart)?;
            all.extend(inner.into_iter().map(|(name, text)| (format!("{path}/{name}"), text)));
            continue;
        }
        if is_values_schema(path) {
            check_schema(path, contents)?;
        }
        all.insert(path.clone(), contents.clone());
    }
    Ok(all)
}

fn is_subchart_archive(path: &str) -> bool {
    let path = path.to_lowercase();
    let folder = Path::new(&path).parent().unwrap_or(Path::new(""));
    folder.ends_with("charts") && path.ends_with(".tgz")
}

fn is_values_schema(path: &str) -> bool {
    Path::new(&path.to_lowercase()).ends_with("values.schema.json")
}

fn check_schema(file: &str, contents: &[u8]) -> Result<(), Fault> {
    let text = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(contents);
    if text.is_empty() {
        return Ok(());
    }
    let file = file.to_owned();
    match serde_json::from_slice(text).as_ref().map(outward_reference) {
        Ok(None) => Ok(()),
        Ok(Some(target)) => Err(Fault::RefersOut {
            file,
            target: target.to_owned(),
        }),
        Err(cause) => Err(Fault::BadSchema {
            file,
            cause: cause.to_string(),
        }),
    }
}

fn outward_reference(schema: &Json) -> Option<&str> {
    let mut references = REFERENCES.iter().filter_map(|keyword| schema[keyword].as_str());
    let mut inner = json::entries(schema).map(|(_, value)| value).chain(json::items(schema));
    references
        .find(|target| !target.starts_with('#'))
        .or_else(|| schema["$schema"].as_str().filter(|draft| !is_known_draft(draft)))
        .or_else(|| inner.find_map(outward_reference))
}

fn is_known_draft(url: &str) -> bool {
    let address = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"));
    address.is_some_and(|address| DRAFTS.contains(&address.trim_end_matches('#')))
}
