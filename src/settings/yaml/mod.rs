//! Reads YAML as kubectl does, within limits that make hostile files fail fast.

mod node;
mod typed;
mod write;

#[cfg(test)]
mod tests;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy, NonFiniteFloatPolicy, UserMessageFormatter};

use self::node::{Node, Parsed, Repeats};
pub use self::write::{quote, to_string};
use super::nearest;

/// The API server stores no object much larger.
pub const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// This and the next count what aliases stand for, too.
const MAX_VALUES: usize = 100_000;
const MAX_EXPANDED_BYTES: usize = 4 * MAX_BYTES;

/// Reads a file of exactly one document. Errors name the field, the line and the likely remedy.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    only(nodes(text, Repeats::Refused)?)
}

/// Reads the one object of this kind, which may stand in a List or among objects of other kinds.
pub fn object<T: DeserializeOwned>(text: &str, kind: &str) -> Result<T, String> {
    let documents = nodes(text, Repeats::Refused)?;
    let is_alone = matches!(&documents[..], [document] if !document.is_list());
    if is_alone || documents.is_empty() {
        return only(documents);
    }
    let objects: Vec<_> = documents.into_iter().flat_map(Node::objects).filter(|it| it.kind() == Some(kind)).collect();
    if objects.is_empty() {
        return Err(format!("the file holds no `kind: {kind}`; is it the right file?"));
    }
    only(objects)
}

/// The non-empty documents of a file.
pub fn documents(text: &str) -> Result<Vec<Value>, String> {
    nodes(text, Repeats::Refused)?.iter().map(typed::read).collect()
}

/// The objects of a file, with the items of each List in its place.
pub fn objects(text: &str) -> Result<Vec<Value>, String> {
    nodes(text, Repeats::Refused)?.into_iter().flat_map(Node::objects).map(|object| typed::read(&object)).collect()
}

/// What the kubelet reads: the first document, and of a repeated key the last.
pub fn first_document(text: &str) -> Result<Value, String> {
    nodes(text, Repeats::LastCounts)?.first().map_or(Ok(Value::Null), typed::read)
}

fn only<T: DeserializeOwned>(documents: Vec<Node>) -> Result<T, String> {
    match &documents[..] {
        [document] => typed::read(document),
        [] => Err("the file is empty".into()),
        _ => Err(format!("the file holds {} documents; give it one", documents.len())),
    }
}

fn nodes(text: &str, repeats: Repeats) -> Result<Vec<Node>, String> {
    if text.len() > MAX_BYTES {
        return Err("the file is larger than 1 MiB; is it the right file?".into());
    }
    let text = text.trim_start_matches('\u{feff}');
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_aliases: MAX_VALUES,
            max_anchors: MAX_VALUES,
            max_recorded_anchor_events: 2 * MAX_VALUES,
            max_recorded_anchor_bytes: MAX_EXPANDED_BYTES,
            max_total_scalar_bytes: MAX_EXPANDED_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        // kubectl merges in another order than the standard, so `Node` does it.
        merge_keys: MergeKeyPolicy::AsOrdinary,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        legacy_octal_numbers: true,
        reject_unsupported_tags: true,
        emit_comments: false,
        with_snippet: false,
    };
    let documents: Vec<Parsed> = serde_saphyr::from_str_multiple_with_options(text, options).map_err(describe)?;
    documents.into_iter().map(|document| Node::of(document, "", text, repeats)).collect()
}

fn describe(error: Error) -> String {
    let place = error.location().map(|at| format!(" at line {} column {}", at.line(), at.column())).unwrap_or_default();
    match error {
        Error::AliasError { error, .. } => describe(*error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("values are nested more than {MAX_DEPTH} deep{place}; is it the right file?")
        }
        Error::Budget { breach: BudgetBreach::Documents { .. }, .. } => {
            "the file holds too many documents; give it only those that are to be read".into()
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
            "with its aliases expanded, the file passes {MAX_VALUES} values or 4 MiB{place}; is it the right file?"
        ),
        Error::UnsupportedTag { tag, .. } => {
            format!("{tag} is read as a tag{place}; quote a value that starts with `!`")
        }
        other => explain(&other.render_with_formatter(&UserMessageFormatter)),
    }
}

/// Adds a remedy to a parser's message.
pub fn explain(message: &str) -> String {
    const SPACE: &str = "look there or above for a key that no plain space follows, or quote the value";
    const HINTS: [(&str, &str); 5] = [
        ("recursion limit", "values are nested too deeply; is it the right file?"),
        ("tabs ", "indent with spaces and not tabs"),
        ("unexpected character: ``", "leave out any ``` fence"),
        ("mapping values are not allowed", SPACE),
        ("simple key expect", SPACE),
    ];
    if let Some((_, hint)) = HINTS.iter().find(|(symptom, _)| message.contains(symptom)) {
        return format!("{message}: {hint}");
    }
    let suggestion = message.split_once("unknown field `").or_else(|| message.split_once("unknown variant `"));
    let suggestion = suggestion.and_then(|(_, rest)| {
        let mut quoted = rest.split('`').step_by(2);
        nearest(quoted.next()?, quoted)
    });
    suggestion.map_or_else(|| message.to_owned(), |name| format!("{message}; did you mean `{name}`?"))
}
