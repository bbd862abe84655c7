//! The administrator who fixes what is left broken at the end, as the messages advise.

use super::membership::Role;
use super::pod::{FLAW_FLAG, Flaw, SOUND_VALUE};
use super::scenario::{Change, Fault, RestoreOptions};
use super::world::World;
use crate::code::Code;
use crate::render::MANIFEST_FILE;
use crate::settings::config::is_unit;
use crate::settings::flags::Flags;
use crate::settings::spec::Spec;
use crate::settings::version::Version;
use crate::wire::journal::Peer;
use crate::wire::messages::Command;

impl World {
    /// Says whether anything needed it.
    pub fn administer(&mut self) -> bool {
        self.last_activity = self.clock.now;
        self.remove_orphaned_standbys()
            || self.disable_returned_units()
            || self.follow_addresses()
            || self.bring_quorum_back()
            || self.remove_without_api()
            || self.tidy_api()
            || self.name_the_newer_minor()
            || self.adopt_moved_members()
            || self.fix_members()
            || self.allow_downtime()
            || self.name_the_idle()
    }

    fn remove_orphaned_standbys(&mut self) -> bool {
        let is_orphaned = |node: &usize| {
            let waits = self.site.machines[*node].beside.as_ref().is_some_and(|pod| pod.config.awaits.is_some());
            let keeper = &self.keepers[*node];
            waits
                && keeper.installed.is_some()
                && keeper.journal().member.as_ref().is_none_or(|member| member.identity.is_none())
        };
        let nodes: Vec<_> = self.site.nodes().filter(is_orphaned).collect();
        for &node in &nodes {
            self.clock.log("user", format_args!("on {}: removes {MANIFEST_FILE}", self.site.machines[node].name));
            self.site.remove_file(node, MANIFEST_FILE, &mut self.clock);
            self.last_activity = self.clock.now;
        }
        self.settle();
        !nodes.is_empty()
    }

    fn follow_addresses(&mut self) -> bool {
        let moved: Vec<_> = self.site.remaining().filter(|node| self.lost_address(*node).is_some()).collect();
        moved.iter().for_each(|node| self.move_locally(*node));
        !moved.is_empty()
    }

    fn disable_returned_units(&mut self) -> bool {
        let unit = |node: usize| {
            let machine = &self.site.machines[node];
            let is_handed_over = self.keepers[node].journal().member.as_ref().is_some_and(|it| !is_unit(&it.good.file));
            let unit = machine.manifest.as_ref().filter(|pod| pod.is_service() && is_handed_over)?;
            self.api.wish.spec.as_ref().is_ok_and(Spec::is_managed).then(|| (node, unit.file.clone()))
        };
        let Some((node, unit)) = self.site.remaining().find_map(unit) else { return false };
        self.clock.log("user", format_args!("on {}: disables {unit}", self.site.machines[node].name));
        self.checker.fault_struck(Fault::RemoveManifest, node);
        self.site.remove_file(node, &unit, &mut self.clock);
        self.settle();
        true
    }

    /// Whether the node has data with which it could take part in the newest cluster.
    fn is_whole(&self, node: usize) -> bool {
        let machine = &self.site.machines[node];
        !machine.is_gone && machine.has_data() && machine.role != Role::Removed && self.site.is_current(node)
    }

    /// With too few copies of the data left: `recover` on the best of them, or with none `restore`.
    fn bring_quorum_back(&mut self) -> bool {
        let site = &self.site;
        let whole: Vec<_> = site.raft.voters().filter(|node| self.is_whole(*node)).collect();
        let best = whole.iter().copied().max_by_key(|node| site.machines[*node].log);
        let fallback = || site.remaining().next().filter(|_| !self.backups.is_empty());
        let Some(node) = best.or_else(fallback).filter(|_| whole.len() < site.raft.quorum()) else { return false };
        let running: Vec<_> = site.remaining().filter(|other| *other != node && site.serves(*other)).collect();
        if !running.is_empty() {
            running.into_iter().for_each(|other| self.type_command(other, Command::StopForRestore));
            return true;
        }
        let others = self.keepers[node].journal().member.iter().flat_map(|member| member.other_voters());
        let image = self.backups.last().filter(|_| best.is_none()).map(|backup| backup.image.clone());
        self.type_restore(node, RestoreOptions { gone: others.map(Peer::label).collect(), image }, best.is_none());
        true
    }

    /// Under NOSPACE the API takes no task, and no room is made while a member is down.
    fn remove_without_api(&mut self) -> bool {
        let site = &self.site;
        let is_lost = |node: &usize| {
            let is_blank = self.keepers[*node].journal().member.as_ref().is_none_or(|member| member.roster.is_empty());
            site.machines[*node].is_gone || site.machines[*node].is_empty && is_blank
        };
        let gone = site.nodes().filter(is_lost).find_map(|node| site.raft.listing(node));
        let here =
            site.remaining().find(|node| site.raft.is_out_of_space && site.is_current(*node) && site.serves(*node));
        let Some((node, listing)) = here.zip(gone) else { return false };
        let id = listing.peer.id.0.clone();
        self.checker.removal_asked(site, listing.node);
        self.clock
            .log("user", format_args!("on {}: etcd-warden member remove --local {id}", self.site.machines[node].name));
        let is_removed = self.remove_the_silent(node, &id).is_ok();
        self.settle();
        is_removed
    }

    fn tidy_api(&mut self) -> bool {
        let gone = || self.site.nodes().filter(|node| self.site.machines[*node].is_gone);
        let is_awaited =
            self.api.tasks.values().any(|task| {
                !task.status.phase.is_final() && task.status.message.contains("etcd-warden rollout resume")
            });
        let resume = (self.api.status.ledger.restored || is_awaited).then_some((Change::Resume, 0));
        let remove =
            gone().find(|node| self.site.raft.listing(*node).is_some()).map(|node| (Change::MemberRemove, node));
        let delete = gone().find(|node| !self.api.deleted_nodes.contains(node)).map(|node| (Change::DeleteNode, node));
        let Some((change, node)) = remove.or(delete).or(resume).filter(|_| self.site.takes_writes()) else {
            return false;
        };
        self.change(change, node);
        true
    }

    /// A step that has begun must end, even in a cluster that has since become too small for it.
    fn allow_downtime(&mut self) -> bool {
        let progress = self.api.status.condition("Progressing");
        let is_asked = progress.is_some_and(|it| it.reason == Code::Rolling && it.message.contains("allowDowntime"));
        if !is_asked || !self.site.takes_writes() {
            return false;
        }
        self.edit_wish("sets rollout.allowDowntime", |wish| {
            wish.spec.iter_mut().for_each(|spec| spec.rollout.allow_downtime = true);
            wish.generation += 1;
        });
        true
    }

    fn adopt_moved_members(&mut self) -> bool {
        let is_told = |node: &usize| {
            let status = self.keepers[*node].process.as_ref().and_then(|process| process.status.as_ref());
            status.and_then(|it| it.report.problem.as_ref()).is_some_and(|it| it.message.contains("repair --adopt"))
        };
        let told = self.site.remaining().find(is_told);
        told.inspect(|node| self.type_command(*node, Command::Adopt)).is_some()
    }

    fn name_the_idle(&mut self) -> bool {
        let asked = self.site.remaining().find(|node| self.is_asked_for_idle(*node));
        asked.inspect(|node| self.type_command(*node, Command::Repair(Flags::new()))).is_some()
    }

    /// A node that missed an upgrade can join only on the minor that the others run.
    fn name_the_newer_minor(&mut self) -> bool {
        let site = &self.site;
        let is_told = site.remaining().any(|node| {
            let refusal = self.keepers[node].journal().reply.as_ref().and_then(|reply| reply.result.as_ref().err());
            !site.serves(node) && refusal.is_some_and(|why| why.contains("in spec.image"))
        });
        let running =
            site.remaining().filter(|node| site.serves(*node)).find_map(|node| site.machines[node].answering());
        let (Some(pod), Ok(spec)) = (running.filter(|_| is_told && site.takes_writes()), &self.api.wish.spec) else {
            return false;
        };
        if spec.image.as_deref().and_then(Version::in_tag).is_some_and(|named| named.minor == pod.version.minor) {
            return false;
        }
        self.apply(Spec { image: Some(pod.config.image.clone()), ..spec.clone() });
        true
    }

    fn fix_members(&mut self) -> bool {
        // kubeadm's learner waits only for a quorum.
        let is_joining = |node: usize| self.neighbours.learner.is_some_and(|(learner, _)| learner == node);
        let has_quorum = self.site.raft.leader.is_some();
        let is_broken = |node: &usize| {
            (!self.site.votes(*node) || !self.site.is_current(*node)) && (has_quorum || !is_joining(*node))
        };
        let broken: Vec<_> = self.site.remaining().filter(is_broken).collect();
        let is_full = self.site.raft.is_out_of_space && broken.iter().all(|node| !self.is_whole(*node));
        let full: Vec<_> = self.site.remaining().filter(|node| is_full && self.is_whole(*node)).collect();
        for &node in &broken {
            let journal = self.keepers[node].journal();
            let member = journal.member.as_ref();
            // With its journal gone, or after a release, a node has no earlier manifest than a fatal edit.
            let is_flawed = member.is_some_and(|member| Flaw::named(member.good.config.flag(FLAW_FLAG)).is_some());
            let is_own_mistake = is_flawed && self.checker.may_be_readopted(node);
            let flags = Flags::from_iter(is_own_mistake.then(|| (FLAW_FLAG.into(), SOUND_VALUE.into())));
            let is_held = member.is_some_and(|member| member.is_held());
            let knows_cluster = member.is_some_and(|member| !member.roster.is_empty());
            if self.is_whole(node) || journal.rebuild().is_some() || is_held && !self.site.is_current(node) {
                self.type_command(node, if is_held { Command::Start } else { Command::Repair(flags) });
            } else if knows_cluster {
                self.change(Change::MemberReplaceLocal, node);
            } else if self.site.takes_writes() {
                self.change(Change::MemberReplace, node);
            }
        }
        full.iter().for_each(|node| self.type_command(*node, Command::Defragment));
        !broken.is_empty() || !full.is_empty()
    }
}
