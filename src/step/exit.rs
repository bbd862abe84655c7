//! Why etcd ended, and whether its manifest is to blame.

use super::observation::{Exit, Observation};
use crate::settings::config::MemberConfig;

/// 128 and the number of SIGKILL.
const KILLED: i32 = 137;
/// What SIGINT, SIGKILL and SIGTERM leave. As process 1, etcd answers the two that it can catch with 0.
const SIGNALLED: [i32; 4] = [0, 130, KILLED, 143];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Memory,
    Liveness,
    Itself,
    /// A signal, or something that is not known.
    Outside,
}

impl Exit {
    pub fn cause(&self, has_failed_liveness: bool) -> Cause {
        match self.code {
            _ if self.is_out_of_memory => Cause::Memory,
            Some(code) if !SIGNALLED.contains(&code) => Cause::Itself,
            Some(_) | None if has_failed_liveness => Cause::Liveness,
            Some(_) | None => Cause::Outside,
        }
    }

    pub fn describe(&self, cause: Cause, config: &MemberConfig, seen: &Observation) -> String {
        let code = self.code.map(|code| format!(" with code {code}")).unwrap_or_default();
        let limit = config.resources.limits.get("memory").map(|limit| &limit.0);
        let why = match (cause, limit) {
            (Cause::Memory, Some(limit)) => format!(", killed for lack of memory at its limit of {limit}"),
            (Cause::Memory, None) => ", killed because the node ran out of memory".into(),
            (Cause::Liveness, _) => ", killed for failing its liveness probe".into(),
            // Under a very small limit the runtime itself is killed as it sets the container up.
            (Cause::Itself | Cause::Outside, Some(limit)) if seen.last_error.is_none() && self.code >= Some(128) => {
                format!(", perhaps killed for lack of memory at its limit of {limit}")
            }
            (Cause::Outside, _) if self.code.is_some() => ", on a signal".into(),
            (Cause::Itself | Cause::Outside, _) => String::new(),
        };
        let text = format!("etcd exited{code}{why}");
        if cause == Cause::Memory { text } else { with_log(&text, seen) }
    }
}

pub fn with_log(text: &str, seen: &Observation) -> String {
    match &seen.last_error {
        Some(line) => format!("{text}; its last error: {line}"),
        None => text.to_owned(),
    }
}

/// A removal that costs the quorum shows in no member list, but the member's own etcd says so as it exits.
pub fn says_removed(seen: &Observation) -> bool {
    seen.last_error.as_ref().is_some_and(|line| line.contains("has been permanently removed"))
}

/// An etcd that may join writes a blank log in place of a lost one, and panics on the leader's first heartbeat.
pub fn says_log_lost(seen: &Observation) -> bool {
    seen.last_error.as_ref().is_some_and(|line| line.contains("raft log corrupted, truncated, or lost"))
}
