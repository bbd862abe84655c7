//! What a keeper's effects do to the ground truth. A write takes hold first, and then its time.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::etcd::address;
use super::keeper::Node;
use crate::ids::Millis;
use crate::keeper::host::{At, Effect};
use crate::sim::clock::{Actor, SECOND};
use crate::sim::pod::Pod;
use crate::sim::processes::RULE_EXPIRES_AFTER;
use crate::sim::site::Rule;
use crate::sim::world::World;
use crate::wire::journal::Manifest;

const WRITE_TAKES: RangeInclusive<Millis> = 2..=20;
const SLOW_WRITE_TAKES: RangeInclusive<Millis> = 6 * SECOND..=12 * SECOND;
const PREFLIGHT_TAKES: RangeInclusive<Millis> = SECOND..=3 * SECOND;
const DRAIN_TAKES: Millis = 300;
const DEFRAG_TAKES: Millis = 8 * SECOND;
const SIZE_AFTER_DEFRAG: u64 = 100 << 20;

impl Node<'_> {
    pub async fn carry_out(&mut self, effect: Effect<'_>) -> Result<()> {
        let (node, handle) = (self.node, self.handle);
        let is_on_disk = matches!(effect, Effect::Save(_) | Effect::Install(_) | Effect::Retire(_));
        let Some(write) = handle.world.borrow_mut().arrange(node, effect)? else { return Ok(()) };
        let written = handle.change().write(node, write);
        if written.is_ok() {
            handle.change().count_write(Actor::Keeper(node), true);
        }
        let is_slow = is_on_disk && handle.world().site.machines[node].is_disk_slow;
        handle.wait_about(if is_slow { SLOW_WRITE_TAKES } else { WRITE_TAKES }).await;

        let has_rule =
            matches!(handle.world().site.machines[node].detour, Some(Rule::To(_))) && self.own().drained_at.is_none();
        if has_rule && handle.now() > self.own().turn_began + self.own().rule_lasts {
            let world = &mut *handle.change();
            world.checker.detour_lapsed(&world.site, node);
            world.set_detour(node, None);
        }
        written
    }
}

impl World {
    /// Carries out what takes no time and outlasts no keeper. Any other effect is handed back.
    fn arrange<'a>(&mut self, node: usize, effect: Effect<'a>) -> Result<Option<Effect<'a>>> {
        let (keeper, machine) = (&mut self.keepers[node], &self.site.machines[node]);
        let Some(own) = &mut keeper.process else { return Ok(None) };
        match effect {
            Effect::Preflight { config, may_write, .. } => {
                keeper.preflight_pod.take_if(|(tried, _)| Some(&*tried) != config);
                if let Some(config) = config.filter(|_| may_write && keeper.preflight_pod.is_none()) {
                    ensure!(!machine.is_disk_full, "the disk is full");
                    keeper.preflight_pod = Some((config.clone(), self.clock.after(PREFLIGHT_TAKES)));
                }
            }
            Effect::ForgetPreflight => keeper.preflight_pod = None,
            Effect::OpenDetour { .. } if machine.lacks_nftables => bail!("the node has no nftables"),
            Effect::OpenDetour { to, lasts, .. } | Effect::KeepDetour { to, lasts } => {
                own.rule_lasts = lasts + RULE_EXPIRES_AFTER;
                self.route(node, to);
            }
            Effect::DrainDetour => own.drained_at = Some(self.clock.now + DRAIN_TAKES),
            Effect::ResetKubeletCalls(true) if !machine.lacks_nftables => {
                self.site.reset_kubelet_calls(node, &mut self.clock);
            }
            Effect::StartJob(job, ..) => self.start_job(node, job),
            Effect::KillJob => own.job = None,
            Effect::Reroute(routes) => {
                self.site.machines[node].addresses.rerouted = routes.iter().map(|(_, to)| *to).collect();
                self.site.has_changed = true;
                self.is_stirred = true;
            }
            Effect::ClearWork(_) => own.builder = None,
            Effect::Leave if keeper.installed.is_none() => {}
            Effect::Stage(..)
            | Effect::ClearStaged
            | Effect::Preserve(..)
            | Effect::SetLaggards { .. }
            | Effect::WarmDatabase(_)
            | Effect::CloseLoopback(_)
            | Effect::CloseStreams(_)
            | Effect::ResetKubeletCalls(_) => {}
            Effect::Save(_) if machine.is_disk_full => bail!("the journal cannot be written"),
            write => return Ok(Some(write)),
        }
        Ok(None)
    }

    /// The relay stays with its peer for as long as that is one of them. With none, requests wait for the own member.
    fn route(&mut self, node: usize, to: &[At<'_>]) {
        let rules =
            || to.iter().filter_map(|at| if let At::Peer(peer, _) = at { address(peer) } else { None }).map(Rule::To);
        let kept = rules().find(|rule| Some(*rule) == self.site.machines[node].detour);
        self.set_detour(node, kept.or(rules().next()).or(Some(Rule::To(node))));
    }

    pub fn set_detour(&mut self, node: usize, rule: Option<Rule>) {
        if std::mem::replace(&mut self.site.machines[node].detour, rule) != rule {
            let name = &self.site.machines[node].name;
            match rule {
                Some(Rule::To(own)) if own == node => self.clock.log(name, "detour holds the API server's requests"),
                Some(Rule::To(peer)) => {
                    self.clock.log(name, format_args!("detour to {}", self.site.machines[peer].name))
                }
                Some(Rule::Orphaned { .. }) | None => self.clock.log(name, "detour closed"),
            }
            self.site.has_changed = true;
        }
    }

    fn write(&mut self, node: usize, effect: Effect<'_>) -> Result<()> {
        let is_command = self.keepers[node].process.as_ref().is_some_and(|own| own.is_commanded);
        let name = &self.site.machines[node].name.clone();
        let may_fail = !matches!(effect, Effect::Save(_) | Effect::Signal { .. } | Effect::RestartKubelet { .. });
        ensure!(
            !(may_fail && self.site.machines[node].do_effects_fail && self.clock.one_in(2)),
            "an error of the node"
        );
        match effect {
            Effect::Save(journal) => {
                self.keepers[node].stored = Arc::clone(journal);
                self.keepers[node].process.iter_mut().for_each(|own| own.is_ahead_of_disk = false);
            }
            Effect::Retire(file) if self.site.machines[node].is_second(file) => {
                self.clock.log(name, "the keeper retires the standby");
                self.site.remove_file(node, file, &mut self.clock);
            }
            Effect::Retire(file) => {
                self.clock.log(name, "the keeper retires the manifest");
                self.checker.retiring(&self.site, node, is_command);
                self.site.remove_file(node, file, &mut self.clock);
            }
            Effect::Install(manifest) => self.install(node, manifest.clone(), is_command),
            Effect::Signal { .. } => {
                self.clock.log(name, "the keeper ends etcd");
                self.checker.terminating(&self.site, node);
                self.site.kill_etcd(node, &mut self.clock);
            }
            Effect::RestartKubelet { .. } => {
                self.clock.log(name, "the keeper restarts the kubelet");
                self.site.restart_kubelet(node, &mut self.clock);
            }
            Effect::MoveLeader { to, .. } => {
                let to = self.site.index_of(&to.id).filter(|to| self.site.serves(node) && self.site.votes(*to));
                self.site.move_leader(to.ok_or(anyhow!("leadership did not move"))?, &mut self.clock);
            }
            Effect::Disarm(_) => {
                ensure!(self.site.serves(node), "etcd did not disarm the alarm");
                self.clock.log(name, "the keeper disarms NOSPACE");
                self.site.cluster_mut(self.site.machines[node].generation).is_out_of_space = false;
                self.site.has_changed = true;
            }
            Effect::Defragment { .. } => {
                self.checker.defragmenting(&self.site, node, is_command);
                self.clock.log(name, "the keeper defragments");
                let machine = &mut self.site.machines[node];
                (machine.defragments_until, machine.db_size, machine.db_free) =
                    (Some(self.clock.now + DEFRAG_TAKES), SIZE_AFTER_DEFRAG, 0);
                self.clock.wake_at(Actor::Kubelet(node), self.clock.now);
                self.site.has_changed = true;
            }
            Effect::StopApiServer { .. } => self.site.stop_api_server(node, &mut self.clock),
            Effect::AddName(_, address) => {
                ensure!(!self.site.machines[node].is_disk_full, "the disk is full");
                self.site.machines[node].addresses.names.push(address);
                self.site.has_changed = true;
            }
            Effect::UpdatePeerUrls { via, member, urls } => {
                let via = if let At::Peer(peer, _) = via { address(peer) } else { Some(node) };
                let via = via
                    .filter(|via| self.site.reaches(node, *via) && self.site.serves(*via))
                    .ok_or(anyhow!("etcd did not answer"))?;
                self.update_peer_urls(via, member, urls).map_err(|why| anyhow!(why))?;
            }
            Effect::Rebuild { to_make, via, config, .. } => {
                let own = config
                    .endpoints("initial-advertise-peer-urls")
                    .first()
                    .and_then(|url| url.ip())
                    .ok_or(anyhow!("the member has no peer URL"))?;
                self.make_move(node, to_make, own, via.and_then(address)).map_err(|why| anyhow!(why))?
            }
            Effect::Leave => {
                self.clock.log(name, "the keeper leaves");
                (self.keepers[node].installed, self.keepers[node].preflight_pod) = (None, None);
                if self.keepers[node].process.as_ref().is_some_and(|own| !own.stands_in) {
                    self.kill_keeper(node, self.clock.now + SECOND);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn install(&mut self, node: usize, manifest: Manifest, is_command: bool) {
        // The text decides what runs. The settings beside it are only the keeper's reading of a text that it did not write.
        let known = self.known_pods.iter().find(|pod| pod.text == manifest.text).cloned();
        let pod = known.unwrap_or_else(|| {
            let pod = Rc::new(Pod::new(&manifest.file, manifest.text, manifest.config, manifest.stamp));
            self.known_pods.push(pod.clone());
            pod
        });
        self.clock.log(&self.site.machines[node].name, format_args!("the keeper installs {}", pod.label()));
        if self.site.machines[node].is_second(&pod.file) {
            self.checker.installing_beside(&self.site, node, &pod);
        } else {
            self.checker.installing(&self.site, node, &pod, is_command);
        }
        self.site.put_file(node, pod, &mut self.clock);
    }
}
