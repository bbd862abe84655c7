//! Flags that etcd parses, and with which it then exits or fails Kubernetes.

use std::collections::BTreeSet;

use super::config::{KUBERNETES_REQUEST_BYTES, MemberConfig};
use super::flags::{self, Flags, Kind};
use super::{go, listeners, nearest};

/// Linux passes no longer argument or variable.
pub const MAX_VALUE_BYTES: usize = 128 << 10;
const MAX_ELECTION_MS: i128 = 50_000;
/// Every other whole number is unsigned.
const SIGNED: [&str; 5] = [
    "backend-batch-limit",
    "compaction-batch-limit",
    "distributed-tracing-sampling-rate",
    "max-learners",
    "quota-backend-bytes",
];
const CHOICES: [(&str, &[&str]); 6] = [
    ("auto-compaction-mode", &["periodic", "revision", ""]),
    ("log-format", &["json", "console", ""]),
    ("log-level", &["debug", "info", "warn", "warning", "error", "dpanic", "panic", "fatal", ""]),
    ("logger", &["zap", "capnslog"]),
    ("tls-max-version", &["TLS1.2", "TLS1.3", ""]),
    ("tls-min-version", &["TLS1.2", "TLS1.3", ""]),
];
const CIPHER_SUITES: &str = include_str!("../../bindata/cipher-suites.txt");

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    /// The keys of the flags that bring it about.
    pub flags: Vec<String>,
    /// It holds the values, so a fault is equal only to one with the same cause.
    pub message: String,
    /// etcd would not start.
    pub is_fatal: bool,
}

impl Fault {
    pub fn fatal(flags: &[&str], message: impl Into<String>) -> Self {
        Self { flags: flags.iter().map(|flag| (*flag).to_owned()).collect(), message: message.into(), is_fatal: true }
    }

    pub fn harmful(flags: &[&str], message: impl Into<String>) -> Self {
        Self { is_fatal: false, ..Self::fatal(flags, message) }
    }
}

/// The faults of a member's flags in etcd 3.`minor`, however they are spelt.
pub fn in_minor(config: &MemberConfig, minor: u32) -> Vec<Fault> {
    let keyed = flags::keyed(config.flags.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    let keyed = keyed.unwrap_or_default();
    let mut faults: Vec<_> = keyed.iter().filter_map(|(key, value)| of_value(key, value)).collect();
    let given = Given(&keyed);
    let rules = [given.timing(), given.tls(), given.compaction(minor), given.leases(), given.logs(), given.tracing()];
    faults.extend(rules.into_iter().flatten().chain(of_requests(config)));
    faults.extend(listeners::faults(&keyed));
    faults
}

pub fn of(config: &MemberConfig) -> Vec<Fault> {
    config.version().map(|version| in_minor(config, version.minor)).unwrap_or_default()
}

/// The first fault that a change brings about. What a member runs with already must not block other changes.
pub fn first_new(before: Vec<Fault>, after: Vec<Fault>) -> Option<Fault> {
    let known = BTreeSet::from_iter(before);
    after.into_iter().find(|fault| !known.contains(fault))
}

fn of_value(key: &str, value: &str) -> Option<Fault> {
    let fatal = |remedy: &str| Some(Fault::fatal(&[key], format!("etcd does not start with {value:?}; {remedy}")));
    if key.len() + value.len() + "--experimental-=".len() >= MAX_VALUE_BYTES {
        return Some(Fault::fatal(&[key], "Linux passes no argument of 128 KiB or more; shorten it"));
    }
    match flags::kind(key) {
        Some(Kind::Count | Kind::Bytes) => {
            let range = match key {
                "max-concurrent-streams" => 0..=i128::from(u32::MAX),
                _ if SIGNED.contains(&key) => i128::from(i64::MIN)..=i128::from(i64::MAX),
                _ => 0..=i128::from(u64::MAX),
            };
            if !go::integer(value).is_some_and(|number| range.contains(&number)) {
                return fatal(&format!("write a number from {} to {}, with no 0 in front", range.start(), range.end()));
            }
        }
        Some(Kind::Duration) if key == "compact-hash-check-time" && !go::is_positive_duration(value) => {
            return fatal("write a duration above 0");
        }
        _ => {}
    }
    if key == "cipher-suites" {
        let suites = || CIPHER_SUITES.lines().filter(|line| !line.starts_with('#'));
        let unknown = value.split(',').find(|name| suites().all(|suite| suite != *name))?;
        let remedy = match nearest(unknown.trim(), suites()) {
            Some(meant) if meant == unknown.trim() => "leave out the blanks".into(),
            Some(meant) => format!("did you mean {meant}?"),
            None => "write Go's names, with commas between them, or take the flag out".into(),
        };
        return Some(Fault::fatal(&[key], format!("etcd knows no cipher suite {unknown:?}; {remedy}")));
    }
    let (_, choices) = CHOICES.iter().find(|(flag, _)| *flag == key)?;
    let is_choice = |choice: &&str| *choice == value || key == "log-level" && choice.eq_ignore_ascii_case(value);
    if choices.iter().any(is_choice) {
        return None;
    }
    fatal(&format!("write one of {}", choices.join(", ").trim_end_matches(", ")))
}

fn of_requests(config: &MemberConfig) -> Option<Fault> {
    let bytes = config.max_request_bytes();
    let message = format!(
        "with {bytes} bytes, etcd would refuse writes that the API server takes; \
         write at least {KUBERNETES_REQUEST_BYTES}, which is etcd's default"
    );
    (bytes < KUBERNETES_REQUEST_BYTES).then(|| Fault::harmful(&["max-request-bytes"], message))
}

struct Given<'a>(&'a Flags);

impl Given<'_> {
    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn number(&self, key: &str) -> Option<i128> {
        go::integer(self.text(key)?)
    }

    fn is_on(&self, key: &str) -> bool {
        self.text(key) == Some("true")
    }

    fn timing(&self) -> Option<Fault> {
        const BOTH: [&str; 2] = ["election-timeout", "heartbeat-interval"];
        let (election, heartbeat) = (self.number(BOTH[0]).unwrap_or(1000), self.number(BOTH[1]).unwrap_or(100));
        if heartbeat == 0 {
            Some(Fault::fatal(&BOTH[1..], "etcd does not start with 0; write milliseconds, such as 100"))
        } else if election > MAX_ELECTION_MS {
            let message = format!("etcd does not start with {election} ms; write at most {MAX_ELECTION_MS}");
            Some(Fault::fatal(&BOTH[..1], message))
        } else {
            let message = format!(
                "etcd does not start unless election-timeout ({election} ms) is at least five times \
                 heartbeat-interval ({heartbeat} ms); raise the first, or lower the second"
            );
            (election < 5 * heartbeat).then(|| Fault::fatal(&BOTH, message))
        }
    }

    fn tls(&self) -> Option<Fault> {
        if self.text("tls-min-version") != Some("TLS1.3") {
            None
        } else if self.text("tls-max-version") == Some("TLS1.2") {
            let message = "tls-min-version TLS1.3 is above tls-max-version TLS1.2; change one of them";
            Some(Fault::fatal(&["tls-min-version", "tls-max-version"], message))
        } else {
            let message = "etcd takes no cipher-suites with tls-min-version TLS1.3; remove one of them";
            self.text("cipher-suites").map(|_| Fault::fatal(&["cipher-suites", "tls-min-version"], message))
        }
    }

    fn compaction(&self, minor: u32) -> Option<Fault> {
        const BOTH: [&str; 2] = ["auto-compaction-mode", "auto-compaction-retention"];
        let retention = self.text(BOTH[1]).filter(|retention| !retention.is_empty()).unwrap_or("0");
        let is_count = retention.parse::<i64>().is_ok_and(|count| count >= 0);
        if !is_count && !go::is_duration(retention) {
            let message = format!("etcd does not start with {retention:?}; write a number, or a duration such as 24h");
            return Some(Fault::fatal(&BOTH[1..], message));
        }
        let needs_mode = minor >= 6 || !is_count && go::is_positive_duration(retention);
        (needs_mode && self.text(BOTH[0]) == Some("")).then(|| {
            Fault::fatal(&BOTH, "etcd does not start with no auto-compaction-mode; write periodic or revision")
        })
    }

    fn leases(&self) -> Option<Fault> {
        const BOTH: [&str; 2] = ["enable-lease-checkpoint-persist", "enable-lease-checkpoint"];
        let message = "enable-lease-checkpoint-persist needs enable-lease-checkpoint; turn both on, or both off";
        (self.is_on(BOTH[0]) && !self.is_on(BOTH[1])).then(|| Fault::fatal(&BOTH, message))
    }

    fn logs(&self) -> Option<Fault> {
        let outputs: BTreeSet<_> = self.text("log-outputs")?.split(',').collect();
        (outputs.len() > 1 && outputs.contains("default"))
            .then(|| Fault::fatal(&["log-outputs"], "etcd takes `default` only alone; write stderr in its place"))
    }

    fn tracing(&self) -> Option<Fault> {
        const BOTH: [&str; 2] = ["distributed-tracing-sampling-rate", "enable-distributed-tracing"];
        let rate = self.number(BOTH[0]).filter(|rate| self.is_on(BOTH[1]) && !(0..=1_000_000).contains(rate))?;
        Some(Fault::fatal(&BOTH, format!("{} is {rate}; write a number from 0 to 1000000", BOTH[0])))
    }
}
