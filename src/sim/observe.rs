//! What a keeper can see of the ground truth.

use super::clock::Actor;
use super::keeper::Process;
use super::pod::{FLAW_FLAG, Flaw, Pod};
use super::site::{Machine, State};
use super::world::World;
use crate::api::report::Preflight;

use crate::ids::Millis;
use crate::settings::config::MemberConfig;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;
use crate::step::observation::{self, ApiServer, Background, Clients, Detour, Observation};
use crate::step::preflight::{self, Findings};
use crate::wire::journal::{Journal, ManifestFile, Phase, ProcessId, Reading};

const PREFLIGHT_TAKES: std::ops::RangeInclusive<Millis> = 1_000..=3_000;

/// The preflight pod.
pub struct PreflightPod {
    config: MemberConfig,
    answers_at: Millis,
    has_answered: bool,
    /// With the database's size that it was judged for.
    verdict: Option<(u64, Preflight)>,
}

impl World {
    pub fn observe(&mut self, node: usize, keeper: &Process) -> Observation {
        let preflight = self.run_preflight(node, keeper);
        let (machine, journal, now) = (&self.site.machines[node], &*keeper.journal, self.clock.now);
        let boot = machine.boots.to_string();
        let mut seen = Observation {
            now,
            date: now,
            exit: machine.kubelet.exit.clone(),
            is_live: machine.answering().map(|_| true),
            db_size: machine.db_size,
            clients: try_as_client(machine, keeper).filter(|_| self.site.serves(node)),
            api_server: if self.site.is_api_ready(node) { ApiServer::Ready } else { ApiServer::Unready },
            standby_installed: false,
            standby_waits: self.site.is_syncing(node),
            reading: None,
            manifests: list_manifests(machine, journal),
            process: machine.process.as_ref().map(|process| observation::Process {
                id: ProcessId { boot: boot.clone(), pid: 100, started: process.started },
                stamp: process.pod.stamp.clone(),
                work: if matches!(process.state, State::Loading { .. }) { now - process.started } else { 0 },
            }),
            boot,
            starts: machine.kubelet.starts,
            last_error: machine.last_error.map(Into::into),
            pod_lingers: machine.kubelet.has_stale_pod(machine.manifest.as_ref()),
            kubelet_syncing: self.site.is_syncing(node),
            kubeadm_running: machine.is_kubeadm_running,
            has_data: machine.has_data(),
            disk_fault: machine.is_disk_full.then(|| "the disk is full".into()),
            missing_file: None,
            survey: self.survey(node, keeper),
            second_cluster: self.second_cluster(node, journal),
            api_ready: journal.step().is_some() && self.site.is_api_ready(node),
            detour: keeper.detour.clone(),
            preflight,
            old_image_held: self.keepers[node]
                .preflight_pod
                .as_ref()
                .is_some_and(|preflight_pod| preflight_pod.has_answered),
            defrag: match (keeper.defragmenting == Some(journal.steps), machine.defragments_until) {
                (false, _) => Background::NotStarted,
                (true, Some(_)) => Background::Running,
                (true, None) => Background::Finished(Ok(())),
            },
            ..Observation::default()
        };
        if let Some(rebuild) = journal.rebuild() {
            self.look_at_rebuild(node, keeper, rebuild, &mut seen);
        }
        if let Some(member) = &journal.member {
            crate::step::handoff::set_apart(member, &mut seen);
        }
        if let Some(found) = seen
            .manifest()
            .filter(|_| journal.rebuild().is_none() && crate::step::needs_reading(journal, &seen.manifests))
        {
            seen.reading = machine.files().find(|pod| pod.file == found.file).map(|pod| read(pod, machine, now));
        }
        // Only what kubeadm writes is read as an edit: the model has no member that is moved by hand.
        if let Some(found) = seen.manifest().filter(|_| crate::step::moved::is_edited(journal, &seen)) {
            let pod = machine.files().find(|pod| pod.file == found.file && pod.stamp.is_none());
            seen.edit = pod.and_then(|pod| read(pod, machine, now).ok());
        }
        seen
    }

    fn run_preflight(&mut self, node: usize, keeper: &Process) -> Option<Preflight> {
        let slot = &mut self.keepers[node].preflight_pod;
        let wanted = preflight::wanted(&keeper.journal, &keeper.inbox).filter(|_| keeper.journal.rebuild().is_none());
        slot.take_if(|preflight_pod| Some(&preflight_pod.config) != wanted);
        let (config, member) = (wanted?, keeper.journal.member.as_ref()?);
        let preflight_pod = slot.get_or_insert_with(|| PreflightPod {
            config: config.clone(),
            answers_at: self.clock.after(PREFLIGHT_TAKES),
            has_answered: false,
            verdict: None,
        });
        if self.clock.now < preflight_pod.answers_at {
            self.clock.wake_at(Actor::Keeper(node), preflight_pod.answers_at);
        } else if !preflight_pod.has_answered && self.site.is_syncing(node) {
            (preflight_pod.has_answered, preflight_pod.verdict) = (true, None);
        }
        let db_size = self.site.machines[node].db_size;
        preflight_pod.verdict.take_if(|(judged_for, _)| *judged_for != db_size);
        let (_, verdict) = preflight_pod.verdict.get_or_insert_with(|| {
            let etcd = preflight_pod.has_answered.then(|| try_flags(config));
            let findings = Findings {
                etcd,
                has_etcdctl: true,
                db_size,
                auth_enabled: Some(false),
                v2_data: Some(Ok(Default::default())),
                ..Findings::default()
            };
            (db_size, preflight::judge(config, member, &findings))
        });
        Some(verdict.clone())
    }
}

fn try_as_client(machine: &Machine, keeper: &Process) -> Option<Clients> {
    let step = keeper.journal.step().filter(|_| !matches!(keeper.detour, Detour::Open | Detour::Draining))?;
    let unreached = (machine.answering()?.flaw == Some(Flaw::Unusable)).then(|| "https://127.0.0.1:2379".to_owned());
    Some(Clients {
        unreached: unreached.into_iter().collect(),
        large_write: (step.phase == Phase::Gating).then_some(Ok(())),
    })
}

/// `etcd FLAGS --version`.
fn try_flags(config: &MemberConfig) -> Result<String, String> {
    if Flaw::named(config.flag(FLAW_FLAG)) == Some(Flaw::FailsPreflight) {
        return Err(format!("invalid value for flag -{FLAW_FLAG}"));
    }
    config.version().map(|version| format!("etcd Version: {version}")).ok_or_else(|| "no such file".into())
}

/// A keeper finds a unit through its process, and from then on looks only at the one that it adopted.
fn list_manifests(machine: &Machine, journal: &Journal) -> Vec<ManifestFile> {
    let knows_unit = |unit: &Pod| match &journal.member {
        Some(member) => member.original.file == unit.file,
        None => machine.beside.is_none() && machine.process.is_some(),
    };
    let listed = machine.files().filter(|pod| !pod.is_service() || knows_unit(pod));
    let mut manifests: Vec<_> = listed
        .map(|pod| ManifestFile {
            file: pod.file.clone(),
            text: pod.text.clone(),
            image: (!pod.is_service()).then(|| pod.config.image.clone()),
        })
        .collect();
    manifests.sort_by(|a, b| a.file.cmp(&b.file));
    manifests
}

fn read(pod: &Pod, machine: &Machine, now: Millis) -> Result<Reading, String> {
    if pod.is_service() && machine.answering().is_none() {
        return Err("the etcd on the host does not say its version; check that it serves".into());
    }
    let path = if pod.is_service() { pod.file.clone() } else { format!("/etc/kubernetes/manifests/{}", pod.file) };
    let node = &machine.name;
    let base = pod.base(node);
    let config = resolve(&Spec::default(), node, Some(&base)).map_err(|invalid| invalid.to_string())?;
    let runs = machine.process.as_ref().is_some_and(|process| *process.pod == *pod);
    Ok(Reading { path, base, notes: Vec::new(), config, runs, age: now - machine.written_at })
}
