//! Files of `NAME=value` lines. dotenvy refuses `A=x y`, and takes an undefined `$B` for empty.

use std::iter::Peekable;
use std::str::Chars;

use super::launch::{Fault, Reader, Variables, check_size, is_variable_name};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// As `EnvironmentFile=` reads it: no `export`, no references, no comment after a value.
    Systemd,
    /// Nothing says who reads the file, so it is read as its writer meant it.
    Bare,
}

/// Whether some line sets one of etcd's variables.
pub fn is_env_file(text: &str) -> bool {
    text.lines().filter_map(|line| line.split_once('=')).any(|(name, _)| {
        let name = without_export(name.trim());
        name.starts_with("ETCD_") && is_variable_name(name)
    })
}

fn without_export(name: &str) -> &str {
    name.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).map_or(name, str::trim_start)
}

/// Adds the variables of the file at `path` to `env`.
pub fn read(reader: &mut Reader, path: &str, text: &str, dialect: Dialect, env: &mut Variables) -> Result<(), Fault> {
    let mut cursor = Cursor { chars: text.chars().peekable(), line: 1, dialect, expanded: 0 };
    loop {
        cursor.take_while(char::is_whitespace);
        let at = format!("line {}", cursor.line);
        match cursor.chars.peek() {
            None => return Ok(()),
            Some('#' | ';') => {
                cursor.take_while(|c| c != '\n');
                continue;
            }
            Some(_) => {}
        }
        let name = cursor.take_while(|c| c != '=' && c != '\n');
        let name = if dialect == Dialect::Bare { without_export(name.trim()) } else { name.trim() };
        let value =
            cursor.chars.next_if_eq(&'=').map(|_| cursor.value(env).map_err(|fault| fault.at(&at))).transpose()?;
        match (value.filter(|_| is_variable_name(name)), dialect) {
            (Some(value), Dialect::Systemd) if value.contains(" #") || value.contains("\t#") => {
                reader.note(format!("{path}, {at}: systemd takes the `#` and what follows as part of {name}"));
                env.insert(name.to_owned(), value);
            }
            (Some(value), Dialect::Systemd | Dialect::Bare) => drop(env.insert(name.to_owned(), value)),
            (None, Dialect::Systemd) => {
                reader.note(format!("{path}, {at}: systemd ignores this line, as it is not NAME=value"))
            }
            (None, Dialect::Bare) => {
                return Err(format!("{at}: write NAME=value, or name the unit or pod that uses this file").into());
            }
        }
    }
}

struct Cursor<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
    dialect: Dialect,
    /// The bytes that references have made so far.
    expanded: usize,
}

impl Cursor<'_> {
    fn next_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let c = self.chars.next_if(|c| wanted(*c))?;
        self.line += usize::from(c == '\n');
        Some(c)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.next_if(&wanted)).collect()
    }

    fn value(&mut self, env: &Variables) -> Result<String, Fault> {
        let is_bare = self.dialect == Dialect::Bare;
        let (mut value, mut quote, mut is_past_quotes) = (String::new(), None, false);
        loop {
            // Blanks count only within a value or its quotes.
            let blanks = if quote.is_none() { self.take_while(|c| c == ' ' || c == '\t') } else { String::new() };
            let Some(c) = self.next_if(|c| c != '\n' || quote.is_some()) else { break };
            if is_bare && c == '#' && !blanks.is_empty() {
                self.take_while(|c| c != '\n');
                break;
            }
            if is_past_quotes {
                value.push_str(&blanks);
            }
            match (quote, c) {
                (Some(open), _) if c == open => quote = None,
                (Some('\''), _) => value.push(c),
                // A quote in the middle of a value is an ordinary character, as in JSON.
                (None, '"' | '\'') if !is_past_quotes => quote = Some(c),
                (_, '\\') => match self.next_if(|_| true) {
                    None | Some('\n') => {}
                    Some(c) if quote.is_some() && !"$`\"\\".contains(c) => value.extend(['\\', c]),
                    Some(c) => value.push(c),
                },
                (_, '$' | '`') if is_bare => value.push_str(&self.reference(c, env)?),
                (_, _) => value.push(c),
            }
            is_past_quotes |= quote.is_none() && !"\"'".contains(c);
        }
        match quote {
            Some(quote) => Err(format!("a {quote} is never closed; close it").into()),
            None => Ok(value),
        }
    }

    fn reference(&mut self, start: char, env: &Variables) -> Result<String, Fault> {
        let is_braced = self.next_if(|c| c == '{').is_some();
        let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_command = start == '`' || name.is_empty() && self.chars.peek() == Some(&'(');
        if is_command || is_braced && self.next_if(|c| c == '}').is_none() {
            return Err("only a shell could work out this value; write it out".to_owned().into());
        }
        let value = if name.is_empty() {
            "$".to_owned()
        } else {
            env.get(&name).cloned().ok_or_else(|| Fault::undefined(&name))?
        };
        self.expanded += value.len();
        check_size(self.expanded)?;
        Ok(value)
    }
}
