//! What a user may ask of etcd, and how that becomes the settings of one member.

pub mod addresses;
pub mod base;
pub mod config;
mod defaults;
pub mod faults;
pub mod flags;
pub mod go;
pub mod listeners;
pub mod relocation;
pub mod resolve;
pub mod salvage;
pub mod spec;
pub mod text;
pub mod upgrade;
pub mod upkeep;
pub mod urls;
pub mod validate;
pub mod version;
pub mod window;
pub mod yaml;

#[cfg(test)]
mod fault_tests;
#[cfg(test)]
mod tests;

/// A setting that cannot be used. The message says what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Invalid {
    pub field: String,
    pub message: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

/// The candidate that `typed` most likely meant.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // No name is this long, and comparing it would be slow.
    let typed = (typed.len() <= 253).then(|| typed.to_lowercase())?;
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
