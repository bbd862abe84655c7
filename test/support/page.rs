//! Types the commands of a page of the docs, letter for letter.

use std::fs;
use std::process::Output;

use super::lab::Lab;
use super::{PATIENCE, ROOT, printed};

pub struct Page<'a> {
    lab: &'a Lab,
    /// Each with whether it has succeeded.
    commands: Vec<(String, bool)>,
    /// What the reader's shell has: the page's own `export` lines, and what its prose says to set.
    shell: Vec<String>,
}

impl<'a> Page<'a> {
    /// The commands of the `##` sections that `is_wanted`. What comes before the first has no title.
    pub fn of(lab: &'a Lab, file: &str, is_wanted: impl Fn(&str) -> bool) -> Self {
        let (mut title, mut is_shell, mut commands) = ("", false, Vec::new());
        let text = fs::read_to_string(format!("{ROOT}/docs/{file}")).unwrap();
        for line in text.lines() {
            title = line.strip_prefix("## ").unwrap_or(title);
            match line.trim() {
                fence if fence.starts_with("```") => is_shell = fence == "```sh",
                command if is_shell && is_wanted(title) => commands.push((command.to_owned(), false)),
                _ => {}
            }
        }
        let shell = commands.extract_if(.., |(command, _)| command.starts_with("export ")).map(|it| it.0).collect();
        assert!(!commands.is_empty());
        Self { lab, commands, shell }
    }

    pub fn set(&mut self, assignment: &str) {
        self.shell.push(format!("export {assignment}"));
    }

    /// The arguments of `lab` for the one command that has these words.
    pub fn line(&self, node: &str, words: &str) -> Vec<String> {
        let mut fitting: Vec<_> = self.commands.iter().map(|it| &it.0).filter(|it| it.contains(words)).collect();
        fitting.dedup();
        assert_eq!(fitting.len(), 1, "{words:?} is in {fitting:?}");
        let script = format!("cd\n{}\n{}", self.shell.join("\n"), fitting[0]);
        ["on", node, "timeout", &(2 * PATIENCE.as_secs()).to_string(), "bash", "-ec", &script].map(Into::into).into()
    }

    pub fn attempt(&mut self, node: &str, words: &str, answer: &str) -> Output {
        let line = self.line(node, words);
        let output = self.lab.feed(&line.iter().map(String::as_str).collect::<Vec<_>>(), answer);
        self.commands.iter_mut().filter(|it| it.0.contains(words)).for_each(|it| it.1 |= output.status.success());
        output
    }

    #[track_caller]
    pub fn run(&mut self, node: &str, words: &str) -> String {
        let output = self.attempt(node, words, "yes\n");
        assert!(output.status.success(), "{words:?} failed on {node}:\n{}", printed(&output));
        printed(&output)
    }

    #[track_caller]
    pub fn assert_all_have_run(&self) {
        assert_eq!(self.commands.iter().filter(|it| !it.1).collect::<Vec<_>>(), Vec::<&(String, bool)>::new());
    }
}
