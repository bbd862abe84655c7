//! A shell's variables, and the expansion of words.

use std::collections::BTreeSet;

use super::syntax::{Fallback, Part, Word};
use crate::legacy::launch::{Fault, Reader, Variables, check_size, is_variable_name};

#[derive(Default)]
pub struct Scope {
    values: Variables,
    exported: BTreeSet<String>,
    /// `$0`, `$1` and so on.
    arguments: Vec<String>,
    /// `set -a`.
    pub exports_all: bool,
    /// The bytes that expansions have made so far.
    expanded: usize,
}

/// The name and the value, if `word` is `NAME=value`.
pub fn assignment(word: &Word) -> Option<(&str, Word)> {
    let (Part::Text { text, quoted: false }, rest) = word.split_first()? else { return None };
    let (name, start) = text.split_once('=').filter(|(name, _)| is_variable_name(name))?;
    let start = Part::Text { text: start.to_owned(), quoted: false };
    Some((name, std::iter::once(start).chain(rest.iter().cloned()).collect()))
}

impl Scope {
    pub fn new(env: Variables, arguments: Vec<String>) -> Self {
        Self { exported: env.keys().cloned().collect(), values: env, arguments, ..Self::default() }
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.values.insert(name.to_owned(), value);
        if self.exports_all {
            self.export(name);
        }
    }

    pub fn export(&mut self, name: &str) {
        self.exported.insert(name.to_owned());
    }

    pub fn unset(&mut self, name: &str) {
        self.values.remove(name);
        self.exported.remove(name);
    }

    /// What a program that the shell starts is given.
    pub fn environment(&self) -> Variables {
        self.values.clone().into_iter().filter(|(name, _)| self.exported.contains(name)).collect()
    }

    /// The word as one value, as on the right of `=`.
    pub fn text(&mut self, reader: &mut Reader, word: &[Part]) -> Result<String, Fault> {
        let part = |part: &Part| match part {
            Part::Text { text, .. } => Ok(text.clone()),
            Part::Variable { name, fallback, .. } => self.value(reader, name, fallback.as_ref()),
        };
        word.iter().map(part).collect()
    }

    /// The word as arguments: a variable outside quotes is split at blanks.
    pub fn fields(&mut self, reader: &mut Reader, word: &[Part]) -> Result<Vec<String>, Fault> {
        let (mut fields, mut current) = (Vec::new(), None::<String>);
        for part in word {
            let value = self.text(reader, std::slice::from_ref(part))?;
            let (pieces, keeps_empty): (Vec<&str>, bool) = match part {
                Part::Variable { quoted: false, .. } => (value.split([' ', '\t', '\n']).collect(), false),
                Part::Variable { name, .. } if name == "@" => {
                    (self.arguments.iter().skip(1).map(String::as_str).collect(), true)
                }
                Part::Variable { .. } | Part::Text { .. } => (vec![&value], true),
            };
            for (index, piece) in pieces.into_iter().enumerate() {
                if index > 0 {
                    fields.extend(current.take());
                }
                if keeps_empty || !piece.is_empty() {
                    current.get_or_insert_default().push_str(piece);
                }
            }
        }
        fields.extend(current);
        Ok(fields)
    }

    fn value(&mut self, reader: &mut Reader, name: &str, fallback: Option<&Fallback>) -> Result<String, Fault> {
        let known = match name.parse::<usize>() {
            Ok(position) => self.arguments.get(position).cloned(),
            Err(_) if name == "@" || name == "*" => Some(self.arguments.get(1..).unwrap_or_default().join(" ")),
            Err(_) => self.values.get(name).cloned(),
        };
        let value = match (known, fallback) {
            (None, _) if name == "HOSTNAME" => reader.host_name("$HOSTNAME")?,
            (Some(value), fallback) if !(value.is_empty() && fallback.is_some_and(|fallback| fallback.if_empty)) => {
                value
            }
            (_, Some(fallback)) => {
                let value = self.text(reader, &fallback.word)?;
                if fallback.assigns {
                    self.set(name, value.clone());
                }
                value
            }
            (_, None) => return Err(Fault::undefined(name)),
        };
        self.expanded += value.len();
        check_size(self.expanded)?;
        Ok(value)
    }
}
