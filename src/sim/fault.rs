//! What each fault does, and how it ends.

use std::rc::Rc;

use super::clock::{Actor, SECOND};
use super::pod::{FLAW_FLAG, Flaw};
use super::scenario::Fault;
use super::script::{Cue, Deed};
use super::site::Rule;
use super::world::World;
use crate::ids::Millis;

const PROCESS_RESTARTS_IN: Millis = SECOND;
const FRAGMENTS: u64 = 400 << 20;
const USUAL_LENGTH: Millis = 30 * SECOND;

impl World {
    /// A fault that has nothing to strike yet waits until it has.
    pub fn can_strike(&self, fault: Fault, node: usize) -> bool {
        let (machine, keeper) = (&self.site.machines[node], &self.keepers[node]);
        let is_adopted = keeper.stored.member.as_ref().is_some_and(|member| member.identity.is_some());
        if matches!(fault, Fault::BadRevision(_)) {
            self.site.takes_writes()
        } else if fault == Fault::DetourPeerFails {
            matches!(machine.detour, Some(Rule::To(peer)) if peer != node)
        } else if fault == Fault::TornJournal {
            // In mid-step the journal holds the only way back, and nothing is promised without it.
            let is_sound = machine.manifest.as_ref().is_some_and(|pod| pod.flaw.is_none());
            is_adopted
                && is_sound
                && keeper.journal().step().is_none()
                && keeper.stored.step().is_none()
                && !keeper.stored.is_busy()
        } else if matches!(fault, Fault::EditManifest | Fault::BreakManifest | Fault::RemoveManifest) {
            is_adopted && !keeper.is_journal_torn && machine.manifest.as_ref().is_some_and(|pod| !pod.is_service())
        } else if fault == Fault::Drain {
            self.can_drain(node)
        } else if fault == Fault::LegacyReturns {
            machine.legacy.is_some() && machine.manifest.is_some() && machine.legacy_file().is_none()
        } else if fault == Fault::KubeadmUpgrade {
            machine.legacy.is_none() && machine.manifest.is_some() && !keeper.journal().is_busy() && self.can_join()
        } else {
            true
        }
    }

    pub fn inject(&mut self, fault: Fault, node: usize, lasts: Option<Millis>) {
        let (back_at, length) = (self.clock.now + lasts.unwrap_or(PROCESS_RESTARTS_IN), lasts.unwrap_or(USUAL_LENGTH));
        let node = match (fault, self.site.machines[node].detour) {
            (Fault::DetourPeerFails, Some(Rule::To(peer))) => peer,
            _ => node,
        };
        self.announce(fault, node, "");
        self.checker.fault_struck(fault, node);
        match fault {
            Fault::CrashOperator => self.restart_operator(0, Some(back_at)),
            Fault::CrashAgent => self.restart_agent(node, back_at),
            Fault::CrashKeeper => self.kill_keeper(node, back_at),
            Fault::CrashAfterWrite(number) => self.traps.push((self.writes + number, false)),
            Fault::RebootAfterWrite(number) => self.traps.push((self.writes + number, true)),
            Fault::KillEtcd => self.site.kill_etcd(node, &mut self.clock),
            Fault::SlowStart => self.site.machines[node].slow_start = length,
            Fault::BadRevision(flaw) => {
                let mut spec = self.api.wish.spec.clone().unwrap_or_default();
                spec.args.insert(FLAW_FLAG.into(), flaw.value().into());
                self.apply(spec);
            }
            Fault::LeaderChange if self.site.serves(node) => self.site.move_leader(node, &mut self.clock),
            Fault::LeaderChange => {}
            Fault::EditManifest => self.edit_manifest(node, "log-level", "warn"),
            Fault::BreakManifest => self.edit_manifest(node, FLAW_FLAG, Flaw::Crashes.value()),
            Fault::RemoveManifest => {
                if let Some(pod) = self.site.machines[node].manifest.clone() {
                    self.site.remove_file(node, &pod.file, &mut self.clock);
                    let machine = &mut self.site.machines[node];
                    machine.kubelet.has_heard_of_removal = machine.process.is_some() && !machine.kubelet.is_stopped;
                }
            }
            Fault::Drain => self.start_drain(node, length),
            Fault::NoSpace => {
                for machine in &mut self.site.machines {
                    machine.db_size = machine.manifest.as_ref().map_or(machine.db_size, |pod| pod.quota + 1);
                    machine.db_free = 0;
                }
            }
            Fault::WipeDisk => {
                self.site.machines[node].is_empty = true;
                self.site.kill_etcd(node, &mut self.clock);
            }
            Fault::LoseNode => {
                self.site.machines[node].is_gone = true;
                self.switch_power(node, false);
            }
            Fault::Fragmentation => {
                for machine in self.site.machines.iter_mut().filter(|machine| machine.db_free == 0) {
                    (machine.db_size, machine.db_free) = (machine.db_size + FRAGMENTS, FRAGMENTS);
                }
            }
            Fault::CaEndsIn(seconds) => {
                self.site.shorten_ca(self.clock.now + Millis::from(seconds) * SECOND, &mut self.clock)
            }
            Fault::LoseCaKey => self.site.machines[node].pki.has_key = false,
            Fault::Readdress => self.readdress(node),
            Fault::NewBuild => {
                self.build += 1;
                self.site.nodes().for_each(|node| self.restart_agent(node, back_at));
            }
            Fault::FailingBackups
            | Fault::RefusedWrites(_)
            | Fault::FailingEffects
            | Fault::HungJobs
            | Fault::StuckKubelet
            | Fault::SlowDisk
            | Fault::Reboot
            | Fault::PowerCut
            | Fault::Partition
            | Fault::StaleEvents
            | Fault::RepeatedEvents
            | Fault::DroppedEvents
            | Fault::TimedOutWrites
            | Fault::TwoOperators
            | Fault::FullDisk
            | Fault::LostDisk
            | Fault::TornJournal
            | Fault::StopKubelet
            | Fault::NoDetour
            | Fault::StuckTenant
            | Fault::LegacyReturns
            | Fault::KubeadmUpgrade
            | Fault::DetourPeerFails => {
                self.switch(fault, node, true);
                let at = self.clock.now + length;
                self.cues.push(Cue { field: String::new(), at, when: None, node: Some(node), deed: Deed::Heal(fault) });
                self.clock.wake_at(Actor::Script, at);
            }
        }
    }

    pub fn heal(&mut self, fault: Fault, node: usize) {
        self.announce(fault, node, " ends");
        // kubeadm wrote its manifest as it began, and a rebuild may have replaced that since.
        if fault != Fault::KubeadmUpgrade {
            self.checker.fault_struck(fault, node);
        }
        self.switch(fault, node, false);
        self.clock.wake_at(Actor::Kubelet(node), self.clock.now);
    }

    fn announce(&mut self, fault: Fault, node: usize, suffix: &str) {
        let is_everywhere = matches!(
            fault,
            Fault::CrashOperator
                | Fault::CrashAfterWrite(_)
                | Fault::RebootAfterWrite(_)
                | Fault::PowerCut
                | Fault::BadRevision(_)
                | Fault::StaleEvents
                | Fault::RepeatedEvents
                | Fault::DroppedEvents
                | Fault::TimedOutWrites
                | Fault::TwoOperators
                | Fault::NoSpace
                | Fault::NewBuild
                | Fault::CaEndsIn(_)
                | Fault::RefusedWrites(_)
                | Fault::FailingBackups
                | Fault::Fragmentation
        );
        let place = if is_everywhere { String::new() } else { format!(" on {}", self.site.machines[node].name) };
        self.clock.log("fault", format_args!("{fault:?}{place}{suffix}"));
    }

    /// Begins or ends a fault that lasts.
    fn switch(&mut self, fault: Fault, node: usize, is_on: bool) {
        let machine = &mut self.site.machines[node];
        match fault {
            Fault::Reboot | Fault::DetourPeerFails => self.switch_power(node, !is_on),
            Fault::PowerCut => self.site.nodes().for_each(|node| self.switch_power(node, !is_on)),
            Fault::Partition => machine.is_partitioned = is_on,
            Fault::FullDisk => machine.is_disk_full = is_on,
            Fault::SlowDisk => machine.is_disk_slow = is_on,
            Fault::FailingEffects => machine.do_effects_fail = is_on,
            Fault::HungJobs => machine.do_jobs_hang = is_on,
            Fault::StuckKubelet => machine.kubelet.is_stuck = is_on,
            Fault::RefusedWrites(refused) => self.api.weather.refuses = is_on.then_some(refused),
            Fault::StopKubelet => machine.kubelet.is_stopped = is_on,
            Fault::NoDetour => machine.lacks_nftables = is_on,
            Fault::StuckTenant => machine.tenant.is_stuck = is_on,
            Fault::KubeadmUpgrade => {
                machine.is_kubeadm_running = is_on;
                if is_on {
                    self.upgrade_by_kubeadm(node);
                }
            }
            Fault::LegacyReturns => match machine.legacy.clone() {
                Some(pod) if is_on => self.site.put_file(node, pod, &mut self.clock),
                Some(pod) if machine.beside.is_some() => self.site.remove_file(node, &pod.file, &mut self.clock),
                Some(_) | None => {}
            },
            Fault::FailingBackups => self.site.do_backups_fail = is_on,
            Fault::TimedOutWrites => self.api.weather.times_out = is_on,
            Fault::TwoOperators => self.restart_operator(1, is_on.then_some(self.clock.now)),
            Fault::StaleEvents => self.api.weather.is_stale = is_on,
            Fault::RepeatedEvents => self.api.weather.repeats = is_on,
            Fault::DroppedEvents => self.api.weather.drops = is_on,
            Fault::LostDisk => {
                machine.is_data_lost = is_on;
                if is_on {
                    self.site.kill_etcd(node, &mut self.clock);
                }
            }
            // It ends as the message advises: the file is moved away.
            Fault::TornJournal if is_on || self.keepers[node].is_journal_torn => {
                self.kill_keeper(node, self.clock.now + PROCESS_RESTARTS_IN);
                let keeper = &mut self.keepers[node];
                if keeper.stored.failure.is_some() && self.api.status.ledger.failures.is_empty() {
                    self.checker.record_lost(node);
                }
                (keeper.is_journal_torn, keeper.stored) = (is_on, Default::default());
                keeper.commands.abandon();
                self.known_pods.extend(self.site.machines[node].files().cloned());
            }
            Fault::TornJournal
            | Fault::CrashOperator
            | Fault::CrashAgent
            | Fault::CrashKeeper
            | Fault::CrashAfterWrite(_)
            | Fault::RebootAfterWrite(_)
            | Fault::KillEtcd
            | Fault::SlowStart
            | Fault::BadRevision(_)
            | Fault::LeaderChange
            | Fault::EditManifest
            | Fault::BreakManifest
            | Fault::RemoveManifest
            | Fault::Drain
            | Fault::WipeDisk
            | Fault::LoseNode
            | Fault::Fragmentation
            | Fault::NewBuild
            | Fault::CaEndsIn(_)
            | Fault::LoseCaKey
            | Fault::Readdress
            | Fault::NoSpace => {}
        }
        if !is_on && matches!(fault, Fault::RepeatedEvents | Fault::DroppedEvents) {
            self.api.expire_watches(&mut self.clock);
        }
    }

    fn switch_power(&mut self, node: usize, has_power: bool) {
        if has_power {
            self.site.machines[node].is_off = self.site.machines[node].is_gone;
            return self.clock.wake_at(Actor::Kubelet(node), self.clock.now);
        }
        self.kill_keeper(node, self.clock.now);
        self.restart_agent(node, self.clock.now);
        self.keepers[node].preflight_pod = None;
        self.keepers[node].commands.abandon();
        self.site.power_off(node);
    }

    fn edit_manifest(&mut self, node: usize, flag: &str, value: &str) {
        let edited = self.site.machines[node].manifest.as_ref().map(|pod| Rc::new(pod.edited(flag, value)));
        self.known_pods.extend(edited.clone());
        self.site.write_manifest(node, edited, &mut self.clock);
    }

    /// Counts a write by one of our processes, and kills the writer if a trap is set for it.
    /// Scheduled backups write for ever, so beside them only a write that `is_progress` keeps a run going.
    pub fn count_write(&mut self, writer: Actor, is_progress: bool) {
        if !is_progress && self.checker.has_schedule() {
            return;
        }
        self.writes += 1;
        self.last_activity = self.clock.now;
        let Some(&(_, takes_node)) = self.traps.iter().find(|(number, _)| *number == self.writes) else { return };
        match writer {
            Actor::Keeper(node) | Actor::Agent(node) if takes_node => self.inject(Fault::Reboot, node, None),
            Actor::Keeper(node) => self.inject(Fault::CrashKeeper, node, None),
            Actor::Agent(node) => self.inject(Fault::CrashAgent, node, None),
            Actor::Operator(replica) => {
                self.announce(Fault::CrashOperator, 0, "");
                self.restart_operator(replica, Some(self.clock.now + PROCESS_RESTARTS_IN));
            }
            Actor::Script
            | Actor::Raft
            | Actor::NodeController
            | Actor::Guards
            | Actor::Neighbours
            | Actor::Command(_)
            | Actor::Drainer(_)
            | Actor::Kubelet(_) => {}
        }
    }
}
