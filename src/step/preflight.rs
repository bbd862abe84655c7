//! What preflight tries, and what its findings mean.

use super::Inbox;
use super::journal::{Journal, Phase};
use super::observation::Millis;
use crate::api::report::{Preflight, Verdict};
use crate::settings::config::MemberConfig;
use crate::settings::spec::ProbeKind;
use crate::settings::version::Version;

/// A slow registry can need minutes. Past this the user is told, though the kubelet keeps trying.
const PULL_PATIENCE: Millis = 600_000;

/// The settings to try. A step keeps its trial running to the end, since that is what holds the old image.
pub fn wanted<'a>(journal: &'a Journal, inbox: &'a Inbox) -> Option<&'a MemberConfig> {
    let asked = inbox.orders.preflight.as_ref().filter(|_| journal.member.is_some() && !inbox.leave);
    let Some((step, goal)) = journal.step.as_ref().and_then(|step| Some((step, &step.goal()?.config))) else {
        return asked;
    };
    let needs_own_trial = step.undoing.is_none() && matches!(step.phase, Phase::Waiting | Phase::Claimed);
    if needs_own_trial { Some(goal) } else { asked.or(Some(goal)) }
}

/// What was found out about some settings on this node.
#[derive(Debug, Default)]
pub struct Findings {
    /// How the image's etcd answered `FLAGS --version`: its output, as `Ok` if it exited with 0.
    pub etcd: Option<Result<String, String>>,
    pub has_etcdctl: bool,
    pub missing_file: Option<String>,
    pub db_size: u64,
    pub auth_enabled: bool,
    pub waited: Millis,
}

pub fn judge(config: &MemberConfig, good: &MemberConfig, findings: &Findings) -> Preflight {
    let (verdict, message) = match (fault(config, good, findings), &findings.etcd) {
        (Some(fault), _) => (Verdict::Failed, fault),
        (None, Some(_)) => (Verdict::Passed, String::new()),
        (None, None) => (Verdict::Running, format!("pulling and trying {}", config.image)),
    };
    Preflight { stamp: config.stamp(), verdict, message }
}

fn fault(config: &MemberConfig, good: &MemberConfig, findings: &Findings) -> Option<String> {
    let image = &config.image;
    if let Some(path) = &findings.missing_file {
        return Some(format!("{path} does not exist on the node; create it, or correct the setting that names it"));
    }
    // A quota that is already too small must not block the repairs that leave it as it is.
    if config.quota() < findings.db_size && config.quota() != good.quota() {
        let (quota, size) = (config.quota(), findings.db_size >> 20);
        return Some(format!("quota-backend-bytes ({quota}) is below the database's size ({size} MiB); raise it"));
    }
    let minor = |config: &MemberConfig| config.version().map(|version| version.minor);
    if findings.auth_enabled && (minor(good), minor(config)) == (Some(4), Some(5)) {
        return Some(
            "etcd cannot go from 3.4 to 3.5 with its own auth enabled; run `etcdctl auth disable` first".into(),
        );
    }
    let output = match &findings.etcd {
        None if findings.waited < PULL_PATIENCE => return None,
        None => return Some(format!("{image} has not started; check its name, and try `crictl pull` on the node")),
        Some(Err(output)) => {
            let line = output.lines().find(|line| !line.trim().is_empty()).unwrap_or("it printed nothing");
            return Some(format!("the etcd in {image} refuses these settings ({line}); correct args or the image"));
        }
        Some(Ok(output)) => output,
    };
    let found = output.lines().find_map(|line| line.strip_prefix("etcd Version:")?.trim().parse::<Version>().ok());
    if found != config.version() {
        let found = found.map_or_else(|| "no version".to_owned(), |version| version.to_string());
        return Some(format!("the etcd in {image} reports {found}, which is not its tag; use a rightly tagged image"));
    }
    (config.probe == ProbeKind::Etcdctl && !findings.has_etcdctl)
        .then(|| format!("{image} has no etcdctl for the readiness probe; set probe.type to Http"))
}
