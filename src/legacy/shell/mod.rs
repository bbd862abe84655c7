//! Reads a wrapper script up to the program that it starts. Nothing is run.

mod scope;
mod syntax;

use self::scope::{Scope, assignment};
use self::syntax::{Command, Word, too_clever};
use super::launch::{Fault, Launch, Reader, file_name};
use super::view::{View, absolute, check_path, folder_of};

/// Ends a file that sources itself.
const MAX_SOURCED_FILES: usize = 16;
/// With all that it sources. A parsed script takes many times its size.
const MAX_SCRIPT_BYTES: usize = 256 << 10;
const WITHOUT_EFFECT: [&str; 4] = [":", "echo", "printf", "true"];
/// These prepare the node, and leave etcd's settings alone.
const CHORES: [&str; 7] = ["chmod", "chown", "mkdir", "sleep", "touch", "ulimit", "umask"];
const KEYWORDS: [&str; 11] = ["if", "for", "while", "until", "case", "eval", "function", "trap", "read", "{", "!"];

/// Replaces `launch`, which starts the shell, with the program that `script` starts. `arguments` begin at `$0`.
pub fn read(
    reader: &mut Reader,
    view: &View,
    launch: &mut Launch,
    script: &str,
    arguments: Vec<String>,
) -> Result<(), Fault> {
    let scope = Scope::new(launch.env.clone(), arguments);
    let mut shell = Shell { reader, view, scope, working_dir: launch.working_dir.clone(), sourced: 0, bytes: 0 };
    let command = shell.script(script);
    launch.env = shell.scope.environment();
    launch.working_dir = shell.working_dir;
    launch.command = command?.ok_or_else(|| "the script starts no program; end it with `exec etcd ...`".to_owned())?;
    Ok(())
}

struct Shell<'a, 'b> {
    reader: &'a mut Reader<'b>,
    view: &'a View,
    scope: Scope,
    working_dir: Option<String>,
    sourced: usize,
    bytes: usize,
}

enum Outcome {
    Succeeded,
    Failed,
    Started { command: Vec<String>, replaces_shell: bool },
}

impl Shell<'_, '_> {
    fn script(&mut self, script: &str) -> Result<Option<Vec<String>>, Fault> {
        self.bytes += script.len();
        if self.bytes > MAX_SCRIPT_BYTES {
            return Err(too_clever("more than 256 KiB of text").into());
        }
        // Red Hat's units ask for what Go does by itself.
        let commands = syntax::parse(&script.replace("GOMAXPROCS=$(nproc)", ""))?;
        let mut has_failed = false;
        for (index, command) in commands.iter().enumerate() {
            if command.needs_success && has_failed {
                continue;
            }
            let at = format!("line {}", command.line);
            match self.command(command).map_err(|fault| fault.at(&at))? {
                Outcome::Succeeded => has_failed = false,
                Outcome::Failed => has_failed = true,
                Outcome::Started { command, replaces_shell } if replaces_shell || index + 1 == commands.len() => {
                    return Ok(Some(command));
                }
                Outcome::Started { command, .. } => {
                    let program = command.first().map_or("", String::as_str);
                    return Err(Fault::from(too_clever(&format!("`{program}` and then further commands"))).at(&at));
                }
            }
        }
        Ok(None)
    }

    fn command(&mut self, command: &Command) -> Result<Outcome, Fault> {
        let count = command.words.iter().take_while(|word| assignment(word).is_some()).count();
        let (assignments, words) = command.words.split_at(count);
        let Some((first, rest)) = words.split_first() else {
            self.assign(assignments, false)?;
            return Ok(Outcome::Succeeded);
        };
        let name = self.scope.text(self.reader, first)?;
        let is_listed = |list: &[&str]| list.contains(&file_name(&name));
        match name.as_str() {
            "export" => self.assign(rest, true)?,
            "readonly" => self.assign(rest, false)?,
            "set" => self.set(rest)?,
            "unset" => self.fields(rest)?.iter().for_each(|name| self.scope.unset(name)),
            "cd" => self.working_dir = Some(self.path(rest)?),
            "." | "source" => return self.source(rest),
            "[" | "test" => return self.test(rest),
            _ if is_listed(&KEYWORDS) => return Err(too_clever(&format!("`{name}`")).into()),
            _ if is_listed(&WITHOUT_EFFECT) && command.outputs.is_empty() => {}
            _ if is_listed(&WITHOUT_EFFECT) => return Err(too_clever(&format!("`{name}` to write a file")).into()),
            _ if is_listed(&CHORES) => self.reader.note(format!("the script's `{name}` is not carried over")),
            _ => {
                let replaces_shell = name == "exec";
                // The shell expands the arguments before it makes the assignments in front of them.
                let started = self.fields(if replaces_shell { rest } else { words })?;
                self.assign(assignments, true)?;
                for output in &command.outputs {
                    let file = self.scope.text(self.reader, output)?;
                    self.reader.note(format!("etcd's output no longer goes to {file}, but to the pod's log"));
                }
                if !started.is_empty() {
                    return Ok(Outcome::Started { command: started, replaces_shell });
                }
            }
        }
        Ok(Outcome::Succeeded)
    }

    fn fields(&mut self, words: &[Word]) -> Result<Vec<String>, Fault> {
        let fields: Result<Vec<_>, _> = words.iter().map(|word| self.scope.fields(self.reader, word)).collect();
        Ok(fields?.concat())
    }

    fn assign(&mut self, words: &[Word], exports: bool) -> Result<(), Fault> {
        for word in words {
            let text = self.scope.text(self.reader, word)?;
            if text.starts_with('-') || assignment(word).is_none() && text.contains(char::is_whitespace) {
                return Err(too_clever("an option or a list in `export`").into());
            }
            let (name, value) = text.split_once('=').map_or((text.as_str(), None), |(name, value)| (name, Some(value)));
            if name == "IFS" {
                return Err(too_clever("IFS").into());
            }
            if let Some(value) = value {
                self.scope.set(name, value.to_owned());
            }
            if exports {
                self.scope.export(name);
            }
        }
        Ok(())
    }

    fn set(&mut self, words: &[Word]) -> Result<(), Fault> {
        let mut options = self.fields(words)?.into_iter();
        while let Some(option) = options.next() {
            if !option.starts_with(['-', '+']) || option == "--" {
                return Err(too_clever("`set` to change its arguments").into());
            }
            let long = if option.contains('o') { options.next() } else { None };
            if option.contains('a') || long.as_deref() == Some("allexport") {
                self.scope.exports_all = option.starts_with('-');
            }
        }
        Ok(())
    }

    fn path(&mut self, words: &[Word]) -> Result<String, Fault> {
        let path = self.fields(words)?.into_iter().next().unwrap_or_default();
        let whole = absolute(self.working_dir.as_deref(), &path);
        check_path(whole.as_deref().unwrap_or_default())?;
        whole.ok_or_else(|| {
            Fault::Missing(format!("{path:?} is relative to a folder that is not known; write it from `/`"))
        })
    }

    fn source(&mut self, words: &[Word]) -> Result<Outcome, Fault> {
        let path = self.path(words)?;
        self.sourced += 1;
        if self.sourced > MAX_SOURCED_FILES {
            return Err(too_clever(&format!("more than {MAX_SOURCED_FILES} sourced files")).into());
        }
        let text = self.view.read(self.reader.files, &path).map_err(Fault::unreadable)?;
        self.reader.note(format!("{path} is no longer sourced; its values are now fixed"));
        match self.script(&text).map_err(|fault| fault.at(&path))? {
            None => Ok(Outcome::Succeeded),
            Some(command) => {
                let program = command.first().map_or("", String::as_str);
                Err(Fault::from(too_clever(&format!("`{program}` in a sourced file"))).at(&path))
            }
        }
    }

    /// Only `[ -f FILE ]`, which guards an optional file of variables.
    fn test(&mut self, words: &[Word]) -> Result<Outcome, Fault> {
        let fields = self.fields(words)?;
        let fields: Vec<_> = fields.iter().map(String::as_str).collect();
        let (["-e" | "-f" | "-r", _] | ["-e" | "-f" | "-r", _, "]"]) = fields[..] else {
            return Err(too_clever("a test other than for a file").into());
        };
        let path = self.path(words.get(1..).unwrap_or_default())?;
        let on_host = self.view.on_host(&path).map_err(Fault::unreadable)?;
        if self.reader.files.list(folder_of(&on_host)).iter().any(|name| name == file_name(&on_host)) {
            return Ok(Outcome::Succeeded);
        }
        self.reader.note(format!("the script looks for {on_host}, which is not there"));
        Ok(Outcome::Failed)
    }
}
