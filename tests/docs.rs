//! The examples and links in the manual, and the cookbook, work as they are shown.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

#[path = "docs/guides.rs"]
mod guides;
#[path = "docs/hook.rs"]
mod hook;
mod support;

use std::{fs, path::PathBuf};

use regex::Regex;
use serde_json::Value;
use support::*;

const COOKBOOK: &str = "examples/cookbook";

struct Page {
    path: PathBuf,
    /// The lines outside code blocks.
    prose: Vec<String>,
    /// The language and text of each code block.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn read(path: &str) -> Page {
        let mut page = Page {
            path: repository().join(path),
            prose: Vec::new(),
            blocks: Vec::new(),
        };
        let text = fs::read_to_string(&page.path).unwrap();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let Some(language) = line.trim_start().strip_prefix("```") else {
                page.prose.push(line.to_owned());
                continue;
            };
            let indent = line.len() - line.trim_start().len();
            let body = lines.by_ref().take_while(|line| line.trim() != "```");
            let body = body.map(|line| format!("{}\n", line.get(indent..).unwrap_or_default()));
            page.blocks.push((language.to_owned(), body.collect()));
        }
        page
    }

    fn all() -> Vec<Page> {
        let names = fs::read_dir(repository().join("docs"))
            .unwrap()
            .map(|entry| entry.unwrap().file_name());
        let paths = names
            .map(|name| format!("docs/{}", name.display()))
            .filter(|path| path.ends_with(".md"));
        paths
            .chain(["README.md", "CONTRIBUTING.md", "tests/promises.md"].map(String::from))
            .map(|path| Page::read(&path))
            .collect()
    }

    fn links(&self) -> Vec<String> {
        let link = Regex::new(r"`[^`]*`|\]\(([^)]+)\)").unwrap();
        let found = self.prose.iter().flat_map(|line| link.captures_iter(line));
        found
            .filter_map(|link| Some(link.get(1)?.as_str().to_owned()))
            .collect()
    }

    /// As GitHub derives them from the headings.
    fn anchors(&self) -> Vec<String> {
        let headings = self.prose.iter().filter(|line| line.starts_with('#'));
        let words = headings.map(|line| line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-"));
        words
            .map(|words| words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""))
            .collect()
    }

    /// Each table as its rows of cells, the heading first.
    fn tables(&self) -> Vec<Vec<Vec<String>>> {
        let cells = |row: &String| {
            row.trim_matches(['|', ' '])
                .split(" | ")
                .map(|cell| cell.replace(r"\|", "|"))
                .collect()
        };
        let tables = self
            .prose
            .split(|line| !line.starts_with('|'))
            .filter(|rows| !rows.is_empty());
        tables
            .map(|rows| rows.iter().filter(|row| !row.starts_with("|--")).map(cells).collect())
            .collect()
    }
}

#[test]
fn every_rule_in_the_manual_passes_check() {
    let mut checked = 0;
    // The tutorial's rules need its other files, and it has a test of its own.
    for page in Page::all().iter().filter(|page| !page.path.ends_with("tutorial.md")) {
        let is_rule =
            |(language, text): &&(String, String)| language == "yaml" && text.starts_with("apiVersion: operule.dev/v1");
        for (_, rule) in page.blocks.iter().filter(is_rule) {
            let output = operule(&["check", "--dir", RulesDir::new(&[("rules/shown.yaml", rule)]).path()]);
            assert_eq!(
                output.code,
                0,
                "{}:\n{}{}",
                page.path.display(),
                output.stdout,
                output.stderr
            );
            checked += 1;
        }
    }
    assert!(checked >= 3, "only {checked} rules were found");
}

/// What `template` gives for `parent`, or the error.
fn render(template: &str, parent: &str) -> Result<Value, String> {
    let rule = r#"
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: sample}
parent: {apiVersion: example.com/v1, kind: Sample}
children:
  result:
    apiVersion: v1
    kind: ConfigMap
    inline: |
      data:
        json: {{ render("shown.yaml.j2") | to_json }}
"#;
    let directory = RulesDir::new(&[
        ("rules/sample.yaml", rule),
        ("templates/shown.yaml.j2", template),
        ("parent.yaml", parent),
    ]);
    let parent = directory.file("parent.yaml");
    let output = operule(&[
        "render",
        "--dir",
        directory.path(),
        "-f",
        parent.to_str().unwrap(),
        "-o",
        "json",
    ]);
    match output.code {
        0 => Ok(serde_json::from_str(output.json()["items"][0]["data"]["json"].as_str().unwrap()).unwrap()),
        _ => Err(output.stderr),
    }
}

#[test]
fn the_template_examples_give_what_the_page_shows() {
    let page = Page::read("docs/templates.md");
    let (parent, mut checked) = (&page.blocks[0].1, 0);
    for table in page.tables() {
        let [.., form, gives] = table[0].as_slice() else {
            continue;
        };
        for row in table[1..]
            .iter()
            .filter(|_| gives == "Gives" && ["Template", "Expression"].contains(&&**form))
        {
            let (source, shown) = (row[row.len() - 2].trim_matches('`'), &row[row.len() - 1]);
            let template = if form == "Template" {
                source.to_owned()
            } else {
                format!("{{{{ {source} }}}}")
            };
            let result = render(&template, parent);
            match shown.strip_prefix("Error: ") {
                // Only the message counts: the snippet under it quotes the template.
                Some(words) => {
                    let error = result.expect_err(source);
                    let message = error.trim_start().lines().next().unwrap();
                    assert!(message.contains(words.trim_matches('`')), "{source}: {error}");
                }
                None => assert_eq!(result, Ok(yaml(shown.trim_matches('`'))), "{source}"),
            }
            checked += 1;
        }
    }
    for pair in page.blocks.windows(2).filter(|pair| pair[0].0 == "jinja") {
        assert_eq!(render(&pair[0].1, parent), Ok(yaml(&pair[1].1)), "{}", pair[0].1);
        checked += 1;
    }
    assert!(checked >= 40, "only {checked} examples were found");
}

#[test]
fn relative_links_lead_to_files_and_headings() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links().iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.path.clone()
            } else {
                page.path.with_file_name(file)
            };
            let has_anchor = || {
                Page::read(target.to_str().unwrap())
                    .anchors()
                    .iter()
                    .any(|known| known == anchor)
            };
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_contents_lead_to_every_page() {
    let links = Page::read("docs/README.md").links();
    for entry in fs::read_dir(repository().join("docs")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".md") && name != "README.md" {
            assert!(links.contains(&name), "docs/README.md lacks {name}");
        }
    }
}

#[test]
fn every_test_that_the_promises_name_exists() {
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let page = read("tests/promises.md");
    let mention = Regex::new(r"`([a-z/_]+)::(\w+)`").unwrap();
    assert!(mention.is_match(&page));
    for (name, [file, test]) in mention.captures_iter(&page).map(|found| found.extract()) {
        let source = read(&format!("tests/{file}.rs"));
        assert!(source.contains(&format!("fn {test}(")), "there is no test {name}");
    }
}

#[test]
fn the_manual_has_every_command_and_flag() {
    let page = fs::read_to_string(repository().join("docs/commands.md")).unwrap();
    let (help, flag) = (operule(&["--help"]).success().stdout, Regex::new("--[a-z-]+").unwrap());
    let lines = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<&str> = commands.filter(|command| !["", "help"].contains(command)).collect();
    assert!(commands.contains(&"run"), "{help}");
    for command in commands {
        assert!(
            page.contains(&format!("`{command}`")),
            "docs/commands.md lacks `{command}`"
        );
        let help = operule(&[command, "--help"]).success().stdout;
        for name in flag
            .find_iter(&help)
            .map(|name| name.as_str())
            .filter(|name| *name != "--help")
        {
            let is_there = flag.find_iter(&page).any(|shown| shown.as_str() == name);
            assert!(is_there, "docs/commands.md lacks `{command} {name}`");
        }
    }
}

#[test]
fn the_cookbook_page_quotes_its_rules_faithfully() {
    let lines = |text: &str| {
        text.lines()
            .map(|line| format!("{}\n", line.trim()))
            .collect::<String>()
    };
    let files = fs::read_dir(repository().join(COOKBOOK).join("rules")).unwrap();
    let rules: Vec<String> = files
        .map(|file| lines(&fs::read_to_string(file.unwrap().path()).unwrap()))
        .collect();
    let page = Page::read("docs/cookbook.md");
    let excerpts: Vec<_> = page.blocks.iter().filter(|(language, _)| language == "yaml").collect();
    assert_eq!(excerpts.len(), rules.len());
    for (_, excerpt) in excerpts {
        let is_quoted = |rule: &String| lines(excerpt).split("# ...\n").all(|part| rule.contains(part));
        assert!(rules.iter().any(is_quoted), "no rule has:\n{excerpt}");
    }
}

#[test]
fn the_cookbook_passes_check() {
    operule(&["check", "--dir", COOKBOOK]).success();
}

#[test]
fn the_cookbook_examples_all_become_ready() {
    let output = operule(&["dev", "--once", "--dir", COOKBOOK]).success();
    assert!(
        output.stdout.contains("Settled: 7 ready, 0 in progress"),
        "{}",
        output.stdout
    );
}

#[test]
fn the_cookbook_scenarios_pass_in_memory() {
    operule(&["test", "--dir", COOKBOOK]).success();
}

#[test]
fn the_cookbook_scenarios_pass_on_a_control_plane() {
    operule(&["test", "--sandbox", "--dir", COOKBOOK]).success();
}

#[test]
fn the_helm_guide_leads_to_a_rule_whose_scenario_passes() {
    let page = Page::read("docs/helm.md");
    let block = |at: usize| page.blocks[at].1.as_str();
    let work = RulesDir::new(&[]);
    std::os::unix::fs::symlink(repository().join("examples"), work.file("examples")).unwrap();
    let run = |line: &str| {
        let words = line.split('#').next().unwrap().split_whitespace().skip(1);
        work.run(&Vec::from_iter(words)).success()
    };
    assert_has(&run(block(0)).stderr, &[block(2).trim()]);

    let written = work.read("caches/rules/cache.yaml");
    assert_has(&written, &Vec::from_iter(block(1).split("    # ...\n")));
    let children = &written[written.find("children:").unwrap()..written.find("\nparent:").unwrap()];
    work.edit("caches/rules/cache.yaml", children, block(3));
    let outputs = Vec::from_iter(block(4).lines().map(run));
    assert_has(&outputs[1].stdout, &["1 passed"]);
    assert_has(&run(block(5).lines().nth(1).unwrap()).stderr, &["must hold Helm"]);
}
