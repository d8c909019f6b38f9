//! The import rules of docs/architecture.md hold in the source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// A module may import only those before it.
const LAYERS: [&str; 24] = [
    "backoff",
    "diagnostic",
    "object",
    "yaml",
    "helm",
    "schema",
    "hooks",
    "plan",
    "template",
    "rule",
    "eval",
    "directory",
    "cluster",
    "sync",
    "pass",
    "sandbox",
    "offline",
    "check",
    "engine",
    "deploy",
    "scenario",
    "bench",
    "cli",
    "harness",
];

/// What a module may not name although it comes before it, or is another crate.
const FORBIDDEN: [(&str, &[&str]); 4] = [
    ("plan", &["tokio", "kube"]),
    ("eval", &["tokio", "kube"]),
    ("cluster", &["rule", "template", "eval", "directory"]),
    ("sync", &["rule", "template", "eval", "directory"]),
];

/// Each module's path, such as `pass/prune`, with its code. Tests and comments are left out.
fn modules() -> BTreeMap<String, String> {
    fn read(root: &Path, folder: &Path, found: &mut BTreeMap<String, String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                read(root, &path, found);
            } else if let Some(name) = path.strip_prefix(root).unwrap().to_str().unwrap().strip_suffix(".rs") {
                found.insert(name.to_owned(), fs::read_to_string(&path).unwrap());
            }
        }
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut texts = BTreeMap::new();
    read(&root, &root, &mut texts);

    let mut only_in_tests = Vec::new();
    for (module, text) in &mut texts {
        let mut code = String::new();
        let mut lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        while let Some(line) = lines.next() {
            if line != "#[cfg(test)]" {
                code += &format!("{line}\n");
                continue;
            }
            let item = lines.next().unwrap();
            match item.strip_suffix(';').and_then(|item| item.split_once("mod ")) {
                Some((_, name)) if module == "lib" => only_in_tests.push(name.to_owned()),
                Some((_, name)) => only_in_tests.push(format!("{module}/{name}")),
                None if item.ends_with('{') => _ = lines.find(|line| line.starts_with('}')),
                None => {}
            }
        }
        *text = code;
    }
    texts.retain(|module, _| !only_in_tests.iter().any(|test| Path::new(module).starts_with(test)));
    texts
}

/// The names that follow `root::`, also within braces.
fn names_after(code: &str, root: &str) -> BTreeSet<String> {
    let word = |text: &str| {
        text.trim_start()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect()
    };
    let mut names = BTreeSet::new();
    for rest in code.split(&format!("{root}::")).skip(1) {
        if !rest.starts_with('{') {
            names.insert(word(rest));
            continue;
        }
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match depth {
                0 => break,
                1 if c == '{' || c == ',' => _ = names.insert(word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

#[test]
fn a_layer_imports_only_those_below_it() {
    let mut broken = Vec::new();
    for (module, code) in modules() {
        let layer = module.split('/').next().unwrap();
        if ["lib", "main"].contains(&layer) {
            continue;
        }
        let level = LAYERS
            .iter()
            .position(|known| *known == layer)
            .unwrap_or_else(|| panic!("{layer} is no layer"));
        let mut imported = names_after(&code, "crate");
        imported.extend(
            ["tokio", "kube"]
                .map(String::from)
                .into_iter()
                .filter(|name| code.contains(&format!("{name}::"))),
        );
        let forbidden = FORBIDDEN
            .iter()
            .filter(|(of, _)| *of == layer)
            .flat_map(|(_, names)| *names);
        let off_limits = LAYERS[level + 1..].iter().chain(forbidden);
        broken.extend(
            off_limits
                .filter(|name| imported.contains(**name))
                .map(|name| format!("{module} uses {name}")),
        );
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn no_modules_of_one_folder_import_each_other_in_a_circle() {
    let modules = modules();
    let defines = |code: &str, name: &str| {
        let items = ["struct", "enum", "trait", "type", "const", "fn"].map(|item| format!(" {item} {name}"));
        let mut public = code.lines().filter(|line| line.starts_with("pub"));
        public.any(|line| {
            items.iter().any(|item| {
                line.split_once(item)
                    .is_some_and(|(_, rest)| rest.starts_with([' ', '<', '(', ':', ';']))
            })
        })
    };
    let mut imports: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (module, code) in &modules {
        let Some((folder, _)) = module.rsplit_once('/') else {
            continue;
        };
        let names = names_after(code, "super");
        for (sibling, sibling_code) in modules.iter().filter(|(other, _)| *other != module) {
            let Some(name) = sibling
                .strip_prefix(&format!("{folder}/"))
                .filter(|name| !name.contains('/'))
            else {
                continue;
            };
            // The folder's own module may pass a sibling's item on.
            let is_passed_on =
                |item: &String| !modules.contains_key(&format!("{folder}/{item}")) && defines(sibling_code, item);
            if names.contains(name) || names.iter().any(is_passed_on) {
                imports.entry(module).or_default().insert(sibling);
            }
        }
    }
    assert!(imports["pass/prune"].contains("pass/delete"), "imports are not found");
    // What is left when the modules that import nothing, or that nothing imports, are taken away is in a circle.
    loop {
        let before = imports.clone();
        let is_imported = |module: &str| before.values().any(|used| used.contains(module));
        imports.retain(|module, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && is_imported(module)
        });
        if imports == before {
            break;
        }
    }
    assert!(imports.is_empty(), "{imports:?}");
}

#[test]
fn only_the_deletion_decision_leads_to_a_delete() {
    for (module, code) in modules() {
        // A scenario and the simulated node play users and controllers, on a control plane of their own.
        let plays_a_part = module.starts_with("scenario") || module.starts_with("sandbox");
        let sends_delete =
            code.contains("Method::DELETE") || code.contains("\"DELETE\"") || code.contains("DeleteParams");
        assert!(
            !sends_delete || plays_a_part || module.starts_with("cluster/api"),
            "{module} sends a DELETE"
        );
        assert!(
            !code.contains("Deletion::scripted") || plays_a_part,
            "{module} deletes without a decision"
        );
    }
}
