//! What preflight tries, and what its findings mean.

use serde::{Deserialize, Serialize};

use super::Inbox;
use crate::api::report::{Preflight, Verdict};
use crate::code::{Code, Notice};
use crate::ids::Millis;
use crate::settings::config::{KUBERNETES_REQUEST_BYTES, MemberConfig};
use crate::settings::spec::ProbeKind;
use crate::settings::version::{Version, remedy_for_pull};
use crate::wire::journal::{Journal, Member, Phase};

/// A slow registry can need minutes. Past this the user is told, though the kubelet keeps trying.
const PULL_PATIENCE: Millis = 600_000;

/// The settings to try. A step keeps its preflight pod running to the end, since that is what holds the old image.
pub fn wanted<'a>(journal: &'a Journal, inbox: &'a Inbox) -> Option<&'a MemberConfig> {
    let asked = inbox.orders.preflight.as_deref().filter(|_| journal.member.is_some() && !inbox.leave);
    let Some((step, goal)) = journal.step().and_then(|step| Some((step, &step.goal()?.config))) else {
        return asked;
    };
    let needs_own_preflight = !step.is_undoing() && matches!(step.phase, Phase::Waiting | Phase::Claimed);
    if needs_own_preflight { Some(goal) } else { asked.or(Some(goal)) }
}

/// The image that the member on probation would go back to, if the kubelet could otherwise collect it.
pub fn image_to_hold(member: &Member, date: Millis) -> Option<&String> {
    let probation = member.on_probation(date)?;
    let image = &probation.edited.as_ref().unwrap_or(&probation.previous).config.image;
    (*image != member.good.config.image).then_some(image)
}

/// Settings that the member has run on need no scratch member, which could only stand in the way of a repair.
pub fn needs_scratch(config: &MemberConfig, member: &Member) -> bool {
    let mut known = member.probation.iter().map(|probation| &probation.previous).chain([&member.good]);
    !known.any(|manifest| manifest.stamp == Some(config.stamp()))
}

fn minors(config: &MemberConfig, member: &Member) -> Option<(u32, u32)> {
    let minor = |config: &MemberConfig| config.version().map(|version| version.minor);
    minor(&member.upgraded.as_ref().unwrap_or(&member.good).config).zip(minor(config))
}

/// Whether etcd's own auth must be known to be off.
pub fn minds_auth(config: &MemberConfig, member: &Member) -> bool {
    minors(config, member) == Some((4, 5))
}

/// Whether the member must be known to have no data of the v2 API.
pub fn minds_v2(config: &MemberConfig, member: &Member) -> bool {
    minors(config, member) == Some((5, 6))
}

/// Whether the new etcd must first have run on a copy of the member's data.
pub fn minds_data(config: &MemberConfig, member: &Member) -> bool {
    minors(config, member).is_some_and(|(old, new)| new > old) && needs_scratch(config, member)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DataVerdict {
    Serves,
    Refused(String),
    /// A member that gives no snapshot may need the new version as its fix. The gate still stands.
    NotTried(String),
}

/// A key of the v2 API in each place that has one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct V2Data {
    pub stored: Option<String>,
    /// In a request that a starting etcd would apply again. Empty for a health check.
    pub logged: Option<String>,
}

fn v2_fault(config: &MemberConfig, found: &V2Data) -> Option<String> {
    const REMEDY: &str = "stop that API's clients, and delete their keys through it. This clears at the member's next raft \
                          snapshot. If you need enable-v2, or a lower snapshot-count, roll that out with a 3.5 image first";
    const HEALTH_CHECKS: &str = "etcd 3.6 exits on v2 requests in the member's log, such as health checks on 3.4 or under \
                                 enable-v2 leave. With enable-v2 off, this clears at the member's next raft snapshot. \
                                 For that, or a lower snapshot-count, roll out a 3.5 image first";
    let is_waived = config.flag("v2-deprecation") == Some("write-only-skip-check");
    match found {
        V2Data { stored: Some(key), .. } if !is_waived => {
            Some(format!("etcd 3.6 exits on data of the v2 API, such as {key}; {REMEDY}"))
        }
        V2Data { logged: Some(key), .. } if key.is_empty() => Some(HEALTH_CHECKS.into()),
        V2Data { logged, .. } => {
            Some(format!("etcd 3.6 exits on the v2 request for {} in the member's log; {REMEDY}", logged.as_ref()?))
        }
    }
}

pub fn v2_warning(config: &MemberConfig, found: &V2Data) -> Option<Notice> {
    let fault = v2_fault(config, found)?;
    Some(Notice::new(Code::V2Data, format!("`kubeadm upgrade` to Kubernetes 1.34 would fail here: {fault}")))
}

/// What was found out about some settings on this node.
#[derive(Debug, Default)]
pub struct Findings {
    /// How the image's etcd answered `FLAGS --version`: its output, as `Ok` if it exited with 0.
    pub etcd: Option<Result<String, String>>,
    /// The error on which the scratch member exited, if it did.
    pub refusal: Option<String>,
    pub has_etcdctl: bool,
    pub missing_file: Option<String>,
    /// A new listener that the node cannot give, and why.
    pub taken_port: Option<(String, String)>,
    pub db_size: u64,
    /// The most memory that the running member has needed, without what the kernel could have taken back.
    pub peak_memory: u64,
    /// `None` while no member has said.
    pub auth_enabled: Option<bool>,
    /// `None` until the member's files have been read.
    pub v2_data: Option<Result<V2Data, String>>,
    /// `None` while the trial runs.
    pub data: Option<DataVerdict>,
    pub waited: Millis,
}

pub fn judge(config: &MemberConfig, member: &Member, findings: &Findings) -> Preflight {
    let (verdict, message) = match (fault(config, member, findings), &findings.etcd) {
        (Some(fault), _) => (Verdict::Failed, fault),
        (None, None) => (Verdict::Running, format!("pulling and trying {}", config.image)),
        (None, Some(_)) if minds_auth(config, member) && findings.auth_enabled.is_none() => {
            (Verdict::Running, "no member has said whether etcd's own auth is on; check that they serve".into())
        }
        (None, Some(_)) if minds_v2(config, member) && findings.v2_data.is_none() => {
            (Verdict::Running, "looking for data of the v2 API".into())
        }
        (None, Some(_)) if minds_data(config, member) && findings.data.is_none() => {
            (Verdict::Running, format!("starting {} on a copy of the data", config.image))
        }
        (None, Some(_)) => (Verdict::Passed, String::new()),
    };
    Preflight { stamp: config.stamp(), verdict, message }
}

/// A quota that is already too small must not block the repairs that leave it as it is.
pub fn quota_fault(quota: u64, present: u64, db_size: u64) -> Option<String> {
    (quota < db_size && quota != present).then(|| {
        format!("quota-backend-bytes ({quota}) is below the database's size ({} MiB); raise it", db_size >> 20)
    })
}

/// A limit that the member has, or had before its revision, must not block a repair or the way back.
fn limit_fault(config: &MemberConfig, member: &Member, peak: u64) -> Option<String> {
    let earlier = member.probation.iter().map(|probation| &probation.previous);
    let known = || earlier.clone().chain([&member.good]).map(|manifest| &manifest.config);
    let limit = config.memory_limit().filter(|limit| known().all(|known| known.memory_limit() != Some(*limit)));
    if let Some(limit) = limit.filter(|limit| *limit < peak) {
        return Some(format!(
            "the memory limit of {} MiB is below the {} MiB that the member has needed since it started; raise resources.limits.memory. If that peak will not come again, roll out a restart without the limit first",
            limit >> 20,
            peak.div_ceil(1 << 20)
        ));
    }
    let size = config.max_request_bytes();
    (size < KUBERNETES_REQUEST_BYTES && known().all(|known| known.max_request_bytes() > size)).then(|| {
        format!(
            "max-request-bytes ({size}) is too small for Kubernetes; raise it to {KUBERNETES_REQUEST_BYTES} or more"
        )
    })
}

fn fault(config: &MemberConfig, member: &Member, findings: &Findings) -> Option<String> {
    if let Some(path) = &findings.missing_file {
        return Some(format!("{path} does not exist on the node; create it, or correct the setting that names it"));
    }
    if let Some((url, why)) = &findings.taken_port {
        return Some(format!("etcd cannot listen on {url}, since {why}; choose another, or free it"));
    }
    let too_small = quota_fault(config.quota(), member.good.config.quota(), findings.db_size);
    if let Some(fault) = too_small.or_else(|| limit_fault(config, member, findings.peak_memory)) {
        return Some(fault);
    }
    if findings.auth_enabled == Some(true) && minds_auth(config, member) {
        return Some(
            "etcd cannot go from 3.4 to 3.5 with its own auth enabled; run `etcdctl auth disable` first".into(),
        );
    }
    let v2_data = findings.v2_data.as_ref().filter(|_| minds_v2(config, member)).and_then(|found| match found {
        Ok(found) => v2_fault(config, found),
        Err(why) => Some(format!("it is not known whether the member has v2 data ({why}); this is tried again")),
    });
    v2_data.or_else(|| image_fault(config, findings)).or_else(|| match &findings.data {
        Some(DataVerdict::Refused(why)) if minds_data(config, member) => Some(format!(
            "{} does not start on a copy of the member's data: {why}. Use another release; this is tried again in 10 minutes",
            config.image
        )),
        Some(_) | None => None,
    })
}

/// What the image's own programs have against the settings.
pub fn image_fault(config: &MemberConfig, findings: &Findings) -> Option<String> {
    let image = &config.image;
    let output = match &findings.etcd {
        None if findings.waited < PULL_PATIENCE => return None,
        None => {
            return Some(format!(
                "{image} has not started; try `crictl pull` on the node, and {}",
                remedy_for_pull(image)
            ));
        }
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
    if let Some(error) = &findings.refusal {
        return Some(format!("the etcd in {image} does not start with these settings ({error}); correct them"));
    }
    (config.probe == ProbeKind::Etcdctl && !findings.has_etcdctl)
        .then(|| format!("{image} has no etcdctl for the readiness probe; set probe.type to Http"))
}
