//! Examines a node, with or without a keeper on it, and changes nothing.

mod assumptions;
mod disk_speed;

use std::path::Path;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::api_server::ApiServer;
use super::manifests::Manifests;
use super::process::{self, Tracker};
use super::{findings, reading, trust};
use crate::api::UNDO_ON_A_NODE;
use crate::api::report::{Database, Report};
use crate::code::Code;
use crate::etcd::metrics::Vitals;
use crate::etcd::{EtcdClient, own_client, questions};
use crate::ids::{MemberId, NodeName};
use crate::node::data::{ASIDE_START, Data};
use crate::node::link::Link;
use crate::node::{STATE_DIR, disk};
use crate::pki;
use crate::settings::config::{KUBERNETES_REQUEST_BYTES, MemberConfig, is_unit};
use crate::settings::upkeep::Certificates;
use crate::step::reason::Reason;
use crate::wire::journal::{Journal, Peer, Reading};
use crate::wire::messages::KeeperStatus;

const KEEPER_ANSWERS_WITHIN: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Grade {
    Ok,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub topic: &'static str,
    pub grade: Grade,
    pub message: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, topic: &'static str, grade: Grade, message: impl ToString) {
        self.0.push(Finding { topic, grade, message: message.to_string() });
    }

    fn judge(&mut self, topic: &'static str, result: Result<String, String>) {
        match result {
            Ok(message) => self.add(topic, Grade::Ok, message),
            Err(message) => self.add(topic, Grade::Failed, message),
        }
    }
}

pub async fn examine(node: &NodeName, manifest_dir: &Path) -> Vec<Finding> {
    let mut found = Findings::default();
    assumptions::check_kubelet(&mut found, node).await;
    let journal = super::stored_journal().unwrap_or_else(|why| {
        found.add("journal", Grade::Failed, Reason::JournalDamaged(why));
        Journal::default()
    });
    let has_way_back = journal.member.as_ref().is_some_and(|member| member.probation.is_some());
    let mut report = Report::default();
    let config = match journal.member.as_ref().filter(|_| !journal.released) {
        Some(member) => {
            report = ask_keeper(&mut found).await;
            let is_moved = report.problem.as_ref().is_some_and(|problem| problem.reason == Code::Moved);
            let edit = if is_moved { read_manifest(node, manifest_dir).await.ok() } else { None };
            Some(edit.map_or_else(|| member.good.config.clone(), |edit| edit.config))
        }
        None => try_adoption(&mut found, node, manifest_dir).await,
    };
    if let Some(config) = &config {
        look_at_files(&mut found, config, journal.certificates);
        if let Some(etcd) = Tracker::default().find(&config.host_path_of("data-dir").unwrap_or_default(), "") {
            assumptions::check_traces(&mut found, process::Pid(etcd.id.pid));
        }
        if let Some(vitals) = Vitals::of(config).await {
            let (grade, verdict) = disk_speed::judge(&vitals);
            found.add("disk speed", grade, verdict);
        }
        // A detour that is open has the table to itself.
        if report.step.is_none() {
            assumptions::check_kernel(&mut found);
        }
        if config.max_request_bytes() < KUBERNETES_REQUEST_BYTES {
            let remedy = format!("`etcd-warden repair --set max-request-bytes={KUBERNETES_REQUEST_BYTES}`");
            let size = config.max_request_bytes();
            found.add(
                "settings",
                Grade::Failed,
                format!("max-request-bytes ({size}) is too small for Kubernetes; run {remedy}"),
            );
        }
        let is_adopted = journal.member.is_some() && !journal.released;
        let known = journal.member.map(|member| member.roster).unwrap_or_default();
        // The other members may be at new addresses too, so their silence is no cause for `recover`.
        if check_address(&mut found, config) {
            let serving = ask_members(&mut found, config, known, &report.corrupt).await;
            assumptions::check_port(&mut found, &serving, is_adopted).await;
        }
    }
    let readiness = async { Some(ApiServer::find()?.readiness().await) };
    match readiness.await {
        Some(Some(true)) => found.add("API server", Grade::Ok, "it is ready"),
        Some(None) => found.add(
            "API server",
            Grade::Warning,
            "it refuses to say whether it is ready; try `kubectl get --raw /readyz`",
        ),
        Some(Some(false)) => {
            let undo = if has_way_back { format!(". {UNDO_ON_A_NODE}") } else { String::new() };
            found.add("API server", Grade::Warning, format!("it is not ready; if etcd serves, read its log{undo}"));
        }
        None => found.add("API server", Grade::Warning, "none is running here; if one should be, restart the kubelet"),
    }
    found.0
}

/// Says whether the node has every address that the member listens on.
fn check_address(found: &mut Findings, config: &MemberConfig) -> bool {
    let Some(lost) = super::address::lost(config) else { return true };
    let new = super::address::successor_of(lost).map_or("ADDRESS".into(), |it| it.to_string());
    let remedy = format!(
        "give it back, or run `etcd-warden member move --local {new}`. If most members have moved, add `--peer NAME=ADDRESS` for each other one"
    );
    found.add("address", Grade::Failed, format!("the node no longer has {lost}, on which etcd listens; {remedy}"));
    false
}

async fn ask_keeper(found: &mut Findings) -> Report {
    let asked = async { Link::to_keeper().await?.receive::<KeeperStatus>().await };
    let Ok(Ok(KeeperStatus { report, .. })) = tokio::time::timeout(KEEPER_ANSWERS_WITHIN, asked).await else {
        found.add("keeper", Grade::Failed, "it does not answer; check the kubelet, and `crictl ps -a`");
        return Report::default();
    };
    let (told, has_problem) = (report.clone(), report.problem.is_some());
    found.judge("keeper", report.problem.map_or(Ok("the node is adopted".into()), |problem| Err(problem.message)));
    let warnings = [
        report.step.map(|step| format!("a step is under way: {}", step.message)),
        report.failure.map(|failure| format!("revision {} failed here: {}", failure.revision, failure.message)),
        report.relapse.map(|failure| format!("revision {} failed here: {}", failure.revision, failure.message)),
        report.way_back.filter(|way_back| way_back.due).map(|way_back| {
            format!(
                "the member is still on the failed revision {}; `etcd-warden repair --undo` goes back",
                way_back.revision
            )
        }),
        report.held.then(|| "the member is stopped; run `etcd-warden member start`".into()),
        report.drift.filter(|_| !has_problem).map(|drift| match drift.newer_image {
            Some(image) => Reason::NewerImage(image).to_string(),
            None => "the manifest is not the last good one; `etcd-warden repair` puts that back".into(),
        }),
    ];
    warnings
        .into_iter()
        .flatten()
        .chain(report.warnings.into_iter().map(|it| it.message))
        .for_each(|warning| found.add("keeper", Grade::Warning, warning));
    told
}

async fn read_manifest(node: &NodeName, manifest_dir: &Path) -> Result<Reading, String> {
    let mut folder = Manifests::new(manifest_dir, Path::new(STATE_DIR));
    let mut manifests =
        folder.read(None).map_err(|error| format!("{error:#}; run this as root, or pass --manifest-dir"))?;
    if manifests.is_empty() {
        manifests.push(reading::find_unit().ok_or_else(|| Reason::NoManifest.to_string())??);
    }
    let files: Vec<_> = manifests.iter().map(|manifest| manifest.file.as_str()).collect();
    let [file] = files[..] else { return Err(Reason::TwoManifests(files.join(" and ")).to_string()) };
    reading::read(node, &folder.path(file), folder.written_at(file)).await
}

async fn try_adoption(found: &mut Findings, node: &NodeName, manifest_dir: &Path) -> Option<MemberConfig> {
    let reading = read_manifest(node, manifest_dir)
        .await
        .inspect_err(|why| found.add("adoption", Grade::Failed, format!("the node cannot be adopted: {why}")))
        .ok()?;
    let how = if is_unit(&reading.path) { ", with handoff.mode WaitForLegacy" } else { "" };
    found.add("adoption", Grade::Ok, format!("the node can be adopted from {}{how}", reading.path));
    reading.notes.iter().for_each(|note| found.add("adoption", Grade::Warning, note));
    Some(reading.config)
}

fn look_at_files(found: &mut Findings, config: &MemberConfig, policy: Option<Certificates>) {
    let data = Data::of(config);
    let dir = data.dir.display().to_string();
    let empty = (!data.has_log()).then(|| Reason::NoData(dir.clone()));
    let fault = empty
        .or_else(|| data.fault().map(Reason::DiskFault))
        .or_else(|| findings::missing_file(config).map(Reason::MissingFile));
    found.judge(
        "disk",
        fault.map_or_else(
            || Ok(format!("{dir} has {} MiB to spare", data.room().unwrap_or(0) >> 20)),
            |fault| Err(fault.to_string()),
        ),
    );
    for name in disk::names_in(&data.dir).unwrap_or_default().iter().filter(|name| name.starts_with(ASIDE_START)) {
        found.add(
            "disk",
            Grade::Warning,
            format!("{dir}/{name} holds data that was set aside; delete it once you are sure"),
        );
    }
    let now = Timestamp::now().as_second();
    let mut all = pki::sweep(config, None, Certificates { renew: false, ..policy.unwrap_or_default() }, now);
    trust::correct(&mut all, &trust::old_cas(config, false), now);
    for certificate in all.iter().filter(|certificate| certificate.warning.is_some()) {
        let has_ended = crate::api::seconds(&certificate.not_after).is_none_or(|end| end < now);
        found.add(
            "certificates",
            if has_ended { Grade::Failed } else { Grade::Warning },
            certificate.warning.clone().unwrap_or_default(),
        );
    }
    if let Some(first) = all.iter().map(|it| &it.not_after).min().filter(|_| all.iter().all(|it| it.warning.is_none()))
    {
        found.add("certificates", Grade::Ok, format!("the first ends at {first}"));
    }
}

/// Returns the other members that serve.
async fn ask_members(found: &mut Findings, config: &MemberConfig, known: Vec<Peer>, corrupt: &[MemberId]) -> Vec<Peer> {
    let Some(etcd) = own_client(config) else { return Vec::new() };
    let own = etcd.ask().await;
    let refusal = if own.is_none() { etcd.certificate_fault().await } else { None };
    let listed = async { questions::roster(etcd.client().await.ok()?).await };
    let roster = if own.is_some() { listed.await } else { None }.unwrap_or(known);
    found.judge(
        "member",
        match &own {
            Some(own) if own.serves => {
                Ok(format!("{} of cluster {} serves, on etcd {}", own.id, own.cluster, own.version))
            }
            Some(_) => Err("it answers, but serves no linearizable read; look at the other members first".into()),
            None => Err(refusal.clone().unwrap_or_else(|| {
                let remedy = "read its log. If no other check has failed, `etcd-warden repair` starts it again";
                format!("it does not answer at {}; {remedy}", etcd.endpoint)
            })),
        },
    );
    if let Some(own) = &own {
        let database = Database { size: own.db_size, used: own.db_used, quota: config.quota() };
        database.warning().into_iter().for_each(|warning| found.add("database", Grade::Warning, warning));
        if own.alarms.contains("NOSPACE") {
            found.add(
                "alarm",
                Grade::Failed,
                "NOSPACE is raised; run `etcd-warden repair --defrag`, or --set a larger quota",
            );
        }
        if own.alarms.contains("CORRUPT") {
            let named: Vec<_> = roster
                .iter()
                .filter(|peer| own.corrupt.contains(&peer.id) || corrupt.contains(&peer.id))
                .map(Peer::label)
                .collect();
            found.add(
                "alarm",
                Grade::Failed,
                format!("CORRUPT names [{}]; run `etcd-warden member replace --local` there", named.join(", ")),
            );
        }
    }
    let voters: Vec<_> = roster.iter().filter(|peer| !peer.learner).collect();
    let ask = async |peer: &&Peer| {
        let etcd = EtcdClient { endpoint: peer.endpoint().unwrap_or(etcd.endpoint.clone()), ..etcd.clone() };
        etcd.ask().await.is_some_and(|answer| answer.serves && answer.id == peer.id)
    };
    let serving = join_all(voters.iter().map(ask)).await;
    let down: Vec<_> =
        voters.iter().zip(&serving).filter(|(_, serves)| !**serves).map(|(peer, _)| peer.label()).collect();
    match down.len() {
        _ if voters.is_empty() => {}
        0 => found.add("cluster", Grade::Ok, format!("all {} voter(s) serve", voters.len())),
        count if count < voters.len() => {
            found.add("cluster", Grade::Warning, format!("{} not serving; run this there", down.join(" and ")))
        }
        // They may all be serving the connections that they have.
        _ if refusal.is_some() => {
            found.add("cluster", Grade::Failed, "no member can be asked from here; fix the certificates first")
        }
        _ => found.add("cluster", Grade::Failed, Reason::NoQuorum),
    }
    let is_other = |peer: &Peer| own.as_ref().is_none_or(|own| own.id != peer.id);
    voters
        .into_iter()
        .zip(serving)
        .filter(|(peer, serves)| *serves && is_other(peer))
        .map(|(peer, _)| peer.clone())
        .collect()
}
