//! What still holds of a spec with a mistake in it. Work that does not depend on the mistake goes on.

use serde_json::{Map, Value, json};

use super::Invalid;
use super::spec::Spec;
use super::upkeep::Backup;

/// The sections that shape no manifest, but for `backup`.
const POLICY: [&str; 11] = [
    "rollout",
    "handoff",
    "guard",
    "kubeadm",
    "membership",
    "defrag",
    "certificates",
    "window",
    "driftPolicy",
    "managed",
    "revisionHistoryLimit",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Typo {
    pub invalid: Invalid,
    /// Unless the mistake is in it.
    pub backup: Option<Backup>,
}

/// Reads a spec as the API server holds it. Beside a `Typo`, only the sections that shape no manifest are in the
/// spec, and it is an error if those have a mistake too.
pub fn read(json: &Value) -> (Result<Spec, Invalid>, Option<Typo>) {
    let invalid = match Spec::from_json(json.clone()) {
        Ok(spec) => return (Ok(spec), None),
        Err(invalid) => invalid,
    };
    let only = |fields: &[&str]| {
        let given = fields.iter().filter_map(|field| Some(((*field).to_owned(), json.get(field)?.clone())));
        Spec::from_json(json!(given.collect::<Map<_, _>>()))
    };
    let backup = only(&["backup"]).ok().map(|spec| spec.backup);
    (only(&POLICY).map_err(|_| invalid.clone()), Some(Typo { invalid, backup }))
}
