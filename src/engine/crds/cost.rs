//! Explains the API server's refusal of a CEL rule that might cost too much to run.

use serde_json::Value as Json;

use crate::{
    cluster::ApiError,
    diagnostic::Diagnostic,
    directory::Origin,
    object::{crd::Crd, json},
    schema::{self, Step},
};

/// More fields than this are not named.
const MOST_NAMED: usize = 8;

/// One finding for each rule that the refusal blames for its cost.
pub fn costly_rules(refusal: &ApiError, crd: &Json, origin: &Origin) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for finding in refusal.costly_fields().filter_map(|field| explain(field, crd, origin)) {
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    findings
}

/// `field` is such as `spec.versions[0].schema.openAPIV3Schema.properties[spec].x-kubernetes-validations[1].rule`.
/// Where all versions have one schema, it starts with `spec.validation` instead.
fn explain(field: &str, crd: &Json, origin: &Origin) -> Option<Diagnostic> {
    let (outer, rest) = field.split_once(".openAPIV3Schema")?;
    let (route, rest) = rest.rsplit_once(".x-kubernetes-validations")?;
    let version = Crd::new(crd).versions().nth(index_in(outer).unwrap_or_default())?;
    let path = read_route(route)?;

    // Each list or map around the rule multiplies its cost.
    let mut unbounded = Vec::new();
    let mut node = version.schema()?;
    for (depth, step) in path.iter().enumerate() {
        unbounded.extend(missing_bound(node, &path[..depth]));
        node = below(node, step);
    }
    let rule = node["x-kubernetes-validations"][index_in(rest)?]["rule"].as_str()?;
    find_unbounded(node, rule, &mut path.clone(), &mut unbounded);
    unbounded.truncate(MOST_NAMED);

    let help = if unbounded.is_empty() {
        "lower the maxItems and maxLength of what it reads, or make it simpler".to_owned()
    } else {
        format!("bound what it reads, with {}", unbounded.join(", "))
    };
    let place = origin.place_of_rule(version.name(), &path, rule);
    let message = "the API server refuses this CEL rule, as its estimated cost is too high";
    Some(place.error(message).help(help))
}

/// The number in the first brackets.
fn index_in(text: &str) -> Option<usize> {
    text.split_once('[')?.1.split_once(']')?.0.parse().ok()
}

fn read_route(mut route: &str) -> Option<Vec<Step>> {
    let mut path = Vec::new();
    while !route.is_empty() {
        if let Some(rest) = route.strip_prefix(".items") {
            path.push(Step::Items);
            route = rest;
        } else if let Some(rest) = route.strip_prefix(".additionalProperties") {
            path.push(Step::Values);
            route = rest;
        } else {
            let (name, rest) = route.strip_prefix(".properties[")?.split_once(']')?;
            path.push(Step::Field(name.to_owned()));
            route = rest;
        }
    }
    Some(path)
}

fn below<'a>(node: &'a Json, step: &Step) -> &'a Json {
    match step {
        Step::Field(name) => &node["properties"][name],
        Step::Items => &node["items"],
        Step::Values => &node["additionalProperties"],
    }
}

/// Among `node` and the fields below it that `rule` names.
fn find_unbounded(node: &Json, rule: &str, path: &mut Vec<Step>, found: &mut Vec<String>) {
    found.extend(missing_bound(node, path));
    let named = json::entries(&node["properties"]).filter(|(name, _)| schema::rule_selects(rule, name));
    let named = named.map(|(name, _)| Step::Field(name.clone()));
    for step in named.chain([Step::Items, Step::Values]) {
        let inner = below(node, &step);
        if inner.is_object() {
            path.push(step);
            find_unbounded(inner, rule, path, found);
            path.pop();
        }
    }
}

fn missing_bound(node: &Json, path: &[Step]) -> Option<String> {
    let marker = match json::text(&node["type"]) {
        "array" => "maxItems",
        "string" if node["enum"].is_null() => "maxLength",
        "object" if node["additionalProperties"].is_object() => "maxProperties",
        _ => return None,
    };
    node[marker]
        .is_null()
        .then(|| format!("{marker} on `{}`", Step::join(path)))
}
