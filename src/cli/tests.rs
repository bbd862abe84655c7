//! The examples in the docs and in `--help` must be ones that the program takes.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;
use crate::api::cluster::Document;
use crate::settings::spec::Spec;
use crate::settings::yaml;
use crate::sim::{self, Scenario};

fn docs() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = ["docs", "docs/contributing"].into_iter().flat_map(|folder| fs::read_dir(root.join(folder)).unwrap());
    let pages = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let pages = pages.chain(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name)));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Checks each command of ours in some lines of shell, and says how many there were.
fn check_commands(place: &str, lines: &str) -> usize {
    let mut count = 0;
    for command in
        lines.replace("\\\n", " ").lines().flat_map(|line| line.trim().split("  ").next().unwrap().split(" | "))
    {
        let words: Vec<_> = command.split_whitespace().take_while(|word| !word.starts_with(['>', '#'])).collect();
        if words.first().is_some_and(|word| word.rsplit('/').next() == Some("etcd-warden")) {
            count += 1;
            if let Err(error) = Cli::try_parse_from(&words).map(drop) {
                assert_eq!(error.exit_code(), 0, "{place}: {command}\n{error}");
            }
        }
    }
    count
}

#[test]
fn every_command_for_people_has_an_example_that_parses() {
    let mut rest = Vec::from_iter(Cli::command().get_subcommands().cloned());
    while let Some(command) = rest.pop() {
        let is_for_pods = command.is_hide_set() || command.get_about().unwrap().to_string().contains("in its pod");
        match command.get_after_help() {
            Some(examples) => assert!(check_commands(command.get_name(), &examples.to_string()) > 0),
            None if command.has_subcommands() => rest.extend(command.get_subcommands().cloned()),
            None => assert!(is_for_pods, "{} has no example", command.get_name()),
        }
    }
}

#[test]
fn the_commands_in_the_docs_parse() {
    let count = |(path, text): &(PathBuf, String)| -> usize {
        blocks(text, "sh").map(|block| check_commands(&path.to_string_lossy(), block)).sum()
    };
    assert!(docs().iter().map(count).sum::<usize>() > 20);
}

#[test]
fn the_specs_in_the_docs_are_valid_and_their_scenarios_pass() {
    let mut count = 0;
    for (path, text) in docs() {
        for block in blocks(&text, "yaml") {
            let mut json: serde_json::Value = yaml::parse(block).unwrap();
            let checked = match json["kind"].as_str() {
                Some("EtcdCluster") => Document::parse(block)
                    .and_then(|it| it.spec.unwrap_or_default().normalized().map(drop).map_err(|why| why.to_string())),
                None if json["spec"].is_object() => {
                    Spec::from_json(json["spec"].take()).map(drop).map_err(|why| why.to_string())
                }
                None if json["expect"].is_object() => {
                    Scenario::parse(block).and_then(|it| sim::run(&it, 0).failure.map_or(Ok(()), |it| Err(it.message)))
                }
                Some(_) | None => continue,
            };
            assert_eq!(checked, Ok(()), "{}:\n{block}", path.display());
            count += 1;
        }
    }
    assert!(count > 5);
}

#[test]
fn as_a_plugin_it_goes_by_kubectls_name_for_it() {
    let usage = grammar(Some("/usr/local/bin/kubectl-etcd_warden".into())).render_usage().to_string();
    assert!(usage.contains("kubectl etcd-warden"), "{usage}");
}
