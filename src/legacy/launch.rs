//! What every layout comes down to: how etcd is started, and what it sees.

use std::collections::{BTreeMap, BTreeSet};

use super::view::View;
use super::{Context, Files};
use crate::settings::base::Base;
use crate::settings::config::LATEST_TEMPLATE;
use crate::settings::faults::MAX_VALUE_BYTES;

pub type Variables = BTreeMap<String, String>;

/// One reading of one layout.
pub struct Reader<'a> {
    pub files: &'a dyn Files,
    pub context: &'a Context,
    notes: Vec<String>,
    /// The bytes that the references in a pod, or the specifiers in a unit, have made so far.
    pub expanded: usize,
}

impl<'a> Reader<'a> {
    pub fn new(files: &'a dyn Files, context: &'a Context) -> Self {
        Self { files, context, notes: Vec::new(), expanded: 0 }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Each note once, in order.
    pub fn into_notes(mut self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        self.notes.retain(|note| seen.insert(note.clone()));
        self.notes
    }

    /// What `reference` stands for, where it asks for the machine's name.
    pub fn host_name(&mut self, reference: &str) -> Result<String, Fault> {
        let filed = self.files.read("/etc/hostname").map(|text| clean(&text).trim().to_owned());
        let name = self.context.node.as_ref().map(ToString::to_string).or(filed.clone().ok());
        // Offline, /etc/hostname may be another machine's: it only completes the node's name.
        let is_fuller = |filed: &String| {
            name.as_ref().is_some_and(|name| filed.to_lowercase().split('.').next() == name.split('.').next())
        };
        let name = filed.ok().filter(is_fuller).or(name).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| Fault::Missing(format!("{reference} is the node's name; pass --node")))?;
        self.note(format!("assumed that {reference} is {name}"));
        Ok(name)
    }

    pub fn running_variable(&self, name: &str) -> Option<String> {
        self.context.running.as_ref()?.env.get(name).cloned()
    }
}

/// A program about to be started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub command: Vec<String>,
    pub env: Variables,
    pub working_dir: Option<String>,
}

pub struct Layout {
    /// What the layout says apart from etcd's own settings: image, resources, user, labels and annotations.
    pub surroundings: Base,
    pub view: View,
    /// As far as the files give it.
    pub launch: Launch,
    /// Why the files do not give all of the launch.
    pub gap: Option<String>,
}

impl Layout {
    pub fn on_host(launch: Launch) -> Self {
        let surroundings = Base { template_version: Some(LATEST_TEMPLATE), ..Base::default() };
        Self { surroundings, view: View::Host, launch, gap: None }
    }
}

/// Why a launch could not be worked out.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// A value or a file is not to be had. The running process can make up for it.
    Missing(String),
    Refused(String),
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Refused(cause)
    }
}

impl Fault {
    pub fn undefined(name: &str) -> Self {
        Self::Missing(format!("nothing defines ${name}; define it, or write its value out"))
    }

    pub fn unreadable(why: String) -> Self {
        Self::Missing(format!("{why}; put a copy of the node's files under --root, or write the values out"))
    }

    pub fn at(self, place: &str) -> Self {
        match self {
            Self::Missing(cause) => Self::Missing(format!("{place}: {cause}")),
            Self::Refused(cause) => Self::Refused(format!("{place}: {cause}")),
        }
    }

    /// The gap that an attempt left, or its refusal.
    pub fn gap(attempt: Result<(), Self>) -> Result<Option<String>, String> {
        match attempt {
            Ok(()) => Ok(None),
            Err(Self::Missing(cause)) => Ok(Some(cause)),
            Err(Self::Refused(cause)) => Err(cause),
        }
    }
}

/// `bytes` is what references have made in all, so values can neither double on every line nor fan out.
pub fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > MAX_VALUE_BYTES {
        Err("references expand to more than 128 KiB; write the values out".into())
    } else {
        Ok(())
    }
}

/// A file's text without what editors add.
pub fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn is_shell(program: &str) -> bool {
    ["sh", "bash", "dash", "ash"].contains(&file_name(program))
}

/// `etcd`, or a binary that carries its version, like `etcd-3.5.9`.
pub fn is_etcd(program: &str) -> bool {
    let suffix = file_name(program).strip_prefix("etcd");
    suffix.is_some_and(|suffix| suffix.chars().all(|c| c.is_ascii_digit() || "-_.v".contains(c)))
}
