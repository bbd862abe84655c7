//! etcd's flags: what each minor takes, and how it spells it.
//!
//! A flag is held under one *key* whatever its spelling: its name without `experimental-`.
//! A feature gate that was never a flag has the key `feature-gates/NAME`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::text::{TextMap, quantity};
use super::{go, nearest};

/// Flag names or keys, with their values.
pub type Flags = BTreeMap<String, String>;

const EXPERIMENTAL: &str = "experimental-";
pub const GATES_FLAG: &str = "feature-gates";
const GATE_KEY: &str = "feature-gates/";
const FIRST_MINOR_WITH_GATES: u32 = 6;
const FLAGS_TURNED_GATES: [(&str, &str); 6] = [
    ("initial-corrupt-check", "InitialCorruptCheck"),
    ("compact-hash-check-enabled", "CompactHashCheck"),
    ("enable-lease-checkpoint", "LeaseCheckpoint"),
    ("enable-lease-checkpoint-persist", "LeaseCheckpointPersist"),
    ("stop-grpc-service-on-defrag", "StopGRPCServiceOnDefrag"),
    ("txn-mode-write-with-shared-buffer", "TxnModeWriteWithSharedBuffer"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Count,
    Bytes,
    Duration,
    Text,
}

struct Spelling {
    kind: Kind,
    minors: std::ops::RangeInclusive<u32>,
}

static TABLE: LazyLock<BTreeMap<&'static str, Spelling>> = LazyLock::new(|| {
    let row = |line: &'static str| {
        let [name, kind, first, last] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let minor = |text: &str| text.strip_prefix("3.")?.parse().ok();
        let kinds =
            [("bool", Kind::Bool), ("count", Kind::Count), ("bytes", Kind::Bytes), ("duration", Kind::Duration)];
        let kind = kinds.iter().find(|(word, _)| *word == kind).map_or(Kind::Text, |(_, kind)| *kind);
        Some((name, Spelling { kind, minors: minor(first)?..=minor(last)? }))
    };
    include_str!("../../bindata/flags.txt").lines().filter(|line| !line.starts_with('#')).filter_map(row).collect()
});

/// Every spelling of every flag that some minor takes.
pub fn names() -> impl Iterator<Item = &'static str> {
    TABLE.keys().copied()
}

/// Whether a minor takes this very spelling.
pub fn is_taken(name: &str, minor: u32) -> bool {
    TABLE.get(name).is_some_and(|spelling| spelling.minors.contains(&minor))
}

/// The type of a flag, under any spelling. `None` for a flag that no minor takes.
pub fn kind(name: &str) -> Option<Kind> {
    let key = name.strip_prefix(EXPERIMENTAL).unwrap_or(name);
    TABLE.get(key).or_else(|| TABLE.get(format!("{EXPERIMENTAL}{key}").as_str())).map(|spelling| spelling.kind)
}

/// The flag that an `ETCD_*` variable sets.
pub fn for_variable(variable: &str) -> Option<String> {
    let name = variable.strip_prefix("ETCD_")?.to_lowercase().replace('_', "-");
    let is_read = variable == variable.to_uppercase() && name != "version";
    (is_read && TABLE.contains_key(name.as_str())).then_some(name)
}

fn plain(typed: &str) -> String {
    typed.trim().trim_start_matches('-').to_lowercase().replace('_', "-")
}

/// The key of a flag as a user typed it: leading dashes, capitals and underscores are forgiven.
pub fn known_key(typed: &str) -> Option<String> {
    let name = plain(typed);
    kind(&name).map(|_| name.strip_prefix(EXPERIMENTAL).unwrap_or(&name).to_owned())
}

/// The same, or else what was probably meant.
pub fn key(typed: &str) -> Result<String, String> {
    if let Some(key) = known_key(typed) {
        return Ok(key);
    }
    let name = plain(typed);
    if let Some((name, value)) = name.split_once('=').filter(|(name, _)| kind(name).is_some()) {
        return Err(format!("the name holds a value; write `{name}: {value}`"));
    }
    Err(match nearest(&name, names()) {
        Some(meant) => format!("etcd has no such flag; did you mean `{meant}`?"),
        None => "etcd has no such flag; `etcd --help` lists them".into(),
    })
}

/// Why a flag may not be set or removed in `args`.
pub fn protection(key: &str) -> Option<&'static str> {
    match key {
        "name" | "initial-advertise-peer-urls" => Some("it would change the member's identity"),
        "data-dir" | "wal-dir" => Some("it would part the member from its data"),
        "initial-cluster" | "initial-cluster-state" | "initial-cluster-token" | "force-new-cluster" => {
            Some("it could create a second cluster")
        }
        _ if key.starts_with("discovery") => Some("it could create a second cluster"),
        "config-file" => Some("etcd would then ignore every other flag"),
        "version" | "proxy" => Some("etcd would not run as a member"),
        "unsafe-no-fsync" => Some("acknowledged writes could be lost"),
        _ => None,
    }
}

/// Checks a value, and returns the entries that it stands for: several, for `feature-gates`.
pub fn entries(key: &str, value: &str) -> Result<Vec<(String, String)>, String> {
    if key != GATES_FLAG {
        return Ok(vec![(key.to_owned(), checked_value(kind(key).unwrap_or(Kind::Text), value)?)]);
    }
    let gate = |pair: &str| {
        let (gate, value) = pair.split_once('=').ok_or_else(|| format!("write {pair:?} as Name=true or Name=false"))?;
        let flag = FLAGS_TURNED_GATES.iter().find(|(_, name)| *name == gate.trim());
        let key = flag.map_or_else(|| format!("{GATE_KEY}{}", gate.trim()), |(flag, _)| (*flag).to_owned());
        Ok((key, checked_value(Kind::Bool, value.trim())?))
    };
    value.split(',').filter(|pair| !pair.trim().is_empty()).map(gate).collect()
}

/// Whether removing the flag `removed` removes the entry `key`.
pub fn is_covered_by(key: &str, removed: &str) -> bool {
    key == removed || removed == GATES_FLAG && (key.starts_with(GATE_KEY) || gate_of(key).is_some())
}

fn gate_of(key: &str) -> Option<&str> {
    let former_flag = FLAGS_TURNED_GATES.iter().find(|(flag, _)| *flag == key);
    former_flag.map(|(_, gate)| *gate).or_else(|| key.strip_prefix(GATE_KEY))
}

fn checked_value(kind: Kind, value: &str) -> Result<String, String> {
    if value.contains('\0') {
        return Err("a NUL character cannot be passed to a process; remove it".into());
    }
    let (checked, remedy) = match kind {
        Kind::Text => (Some(value.to_owned()), ""),
        Kind::Bool => (boolean(value).map(|value| value.to_string()), "true or false"),
        Kind::Count => (count(value), "a whole number"),
        Kind::Bytes => (count(value).or_else(|| bytes(value)), "a number of bytes, such as 8589934592 or 8Gi"),
        Kind::Duration => {
            (go::is_duration(value).then(|| value.to_owned()), "a duration with a unit, such as 5s or 1h30m")
        }
    };
    checked.ok_or_else(|| format!("{value:?} does not suit this flag; write {remedy}"))
}

/// Go's spellings, and those that kubectl turns into booleans.
fn boolean(value: &str) -> Option<bool> {
    match value.to_lowercase().as_str() {
        "true" | "t" | "1" | "y" | "yes" | "on" => Some(true),
        "false" | "f" | "0" | "n" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Go's spellings stay. Those that only kubectl takes for a whole number, like `1e4`, are written out.
fn count(value: &str) -> Option<String> {
    let digits = value.strip_prefix('+').unwrap_or(value).replace('_', "");
    if go::integer(&digits).is_some() || digits.parse::<i128>().is_ok() {
        return (!digits.starts_with('+')).then_some(digits);
    }
    whole(digits.parse().ok()?)
}

fn bytes(value: &str) -> Option<String> {
    // To Kubernetes `8000m` is 8 bytes, which nobody means.
    let size = value.strip_suffix("iB").map_or_else(|| value.to_owned(), |size| format!("{size}i"));
    whole(quantity(&size).filter(|_| !size.ends_with(['m', 'u']))?)
}

fn whole(number: f64) -> Option<String> {
    (number.fract() == 0.0 && number.abs() < 9e15).then(|| format!("{number:.0}"))
}

/// Writes keyed flags as the given minor takes them. An error names the key at fault.
pub fn spell(keyed: &Flags, minor: u32) -> Result<Flags, (String, String)> {
    let is_taken = |name: &str| is_taken(name, minor);
    let (mut spelt, mut gates) = (Flags::new(), Vec::new());
    for (key, value) in keyed {
        let experimental = format!("{EXPERIMENTAL}{key}");
        if let Some(gate) = gate_of(key).filter(|_| minor >= FIRST_MINOR_WITH_GATES) {
            gates.push(format!("{gate}={value}"));
        } else if key == "logger" && value == "capnslog" && minor > 4 {
            // Fatal from 3.5, which has one logger only.
        } else if is_taken(key) || kind(key).is_none() && gate_of(key).is_none() {
            // A flag in no table can only come from an adopted member, whose own build takes it.
            spelt.insert(key.clone(), value.clone());
        } else if is_taken(&experimental) {
            spelt.insert(experimental, value.clone());
        } else if let Some((name, value)) = successor(key, value, minor).map_err(|why| (key.clone(), why))? {
            spelt.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
    }
    if !gates.is_empty() {
        gates.sort();
        spelt.insert(GATES_FLAG.into(), gates.join(","));
    }
    Ok(spelt)
}

/// What stands in for a flag that a minor lacks: another flag, or nothing where it had no effect on data or clients.
fn successor<'a>(key: &str, value: &'a str, minor: u32) -> Result<Option<(&'static str, &'a str)>, String> {
    match (key, value) {
        ("debug", "true") => Ok(Some(("log-level", "debug"))),
        ("log-output", _) => Ok(Some(("log-outputs", value))),
        ("debug" | "log-package-levels", _) | ("enable-v2", "false") | ("enable-v2v3", "") => Ok(None),
        _ if key.starts_with("proxy") => Ok(None),
        _ => Err(format!("etcd 3.{minor} does not take this flag; take it out of args, or list it in removeArgs")),
    }
}

/// The reverse of `spell`. Flags in no table keep their name.
pub fn keyed<'a>(spelt: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Flags, (String, String)> {
    let mut keyed = Flags::new();
    for (name, value) in spelt {
        let key = known_key(name).unwrap_or_else(|| name.to_owned());
        keyed.extend(entries(&key, value).map_err(|why| (name.to_owned(), why))?);
    }
    Ok(keyed)
}

pub fn keyed_text(args: &TextMap) -> Result<Flags, (String, String)> {
    keyed(args.iter().map(|(name, value)| (name.as_str(), value.0.as_str())))
}

/// Keyed flags in a form that `keyed` reads back: gates that were never flags are joined into `feature-gates`.
pub fn as_typed(keyed: Flags) -> Flags {
    let (gates, mut typed): (Flags, Flags) = keyed.into_iter().partition(|(key, _)| key.starts_with(GATE_KEY));
    let gates: Vec<_> = gates.iter().map(|(key, value)| format!("{}={value}", &key[GATE_KEY.len()..])).collect();
    if !gates.is_empty() {
        typed.insert(GATES_FLAG.into(), gates.join(","));
    }
    typed
}
