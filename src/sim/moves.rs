//! What a keeper sees and does only during a rebuild.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::clock::Actor;
use super::keeper::Process;
use super::membership::Role;
use super::restore::Dump;
use super::world::World;
use crate::ids::{MemberId, Millis};
use crate::step::observation::{Background, Observation};
use crate::step::rebuild::Move;
use crate::wire::journal::Journal;
use crate::wire::rebuild::{NewCluster, Rebuild};

const TOOLS_TAKE: RangeInclusive<Millis> = 2_000..=6_000;

/// The tools at work. A keeper that dies starts them again.
pub struct Builder {
    token: String,
    ends_at: Millis,
    result: Result<Rc<Dump>, String>,
}

/// New data in the work folder.
pub struct Built {
    token: String,
    /// `None` once it has been swapped in.
    dump: Option<Rc<Dump>>,
}

impl World {
    pub fn tend_builder(&mut self, node: usize, process: &Process) {
        let Some(builder) = &process.builder else { return };
        let built = &mut self.keepers[node].built;
        match &builder.result {
            _ if self.clock.now < builder.ends_at => self.clock.wake_at(Actor::Keeper(node), builder.ends_at),
            Ok(dump) if built.as_ref().is_none_or(|built| built.token != builder.token) => {
                *built = Some(Built { token: builder.token.clone(), dump: Some(dump.clone()) });
            }
            Ok(_) | Err(_) => {}
        }
    }

    pub fn look_at_rebuild(&self, node: usize, keeper: &Process, rebuild: &Rebuild, seen: &mut Observation) {
        let machine = &self.site.machines[node];
        let token = rebuild.new_cluster().map(|new_cluster| &new_cluster.token);
        let built = self.keepers[node].built.as_ref().filter(|built| Some(&built.token) == token);
        seen.tools = match keeper.builder.as_ref().filter(|builder| Some(&builder.token) == token) {
            _ if built.is_some() => Background::Finished(Ok(())),
            Some(Builder { result: Err(why), .. }) => Background::Finished(Err(why.clone())),
            Some(_) => Background::Running,
            None => Background::NotStarted,
        };
        seen.tools_started = true;
        seen.is_swapped = match token {
            Some(_) => built.is_some_and(|built| built.dump.is_none()),
            // A wiped node swaps too, with nothing to move, so that the checker hears of every new beginning.
            None => machine.is_empty && machine.role == Role::Removed && machine.log == 0,
        };
    }

    /// The error is etcd's refusal, after which the keeper tries again.
    pub fn make_move(&mut self, node: usize, to_make: Move) -> Result<(), &'static str> {
        let name = self.site.machines[node].name.clone();
        match to_make {
            Move::Build(build) => self.build(node, &build.new_cluster),
            Move::Swap(token) => self.swap(node, token),
            Move::RemoveMember(id) => self.remove_member(node, self.cluster_in_reach(node)?, &id),
            // The model raises no CORRUPT.
            Move::LiftAlarm(_) => {}
            Move::AddLearner => self.site.add_learner(self.cluster_in_reach(node)?, node, &mut self.clock)?,
            Move::Promote => {
                self.site.promote(node)?;
                self.clock.log("etcd", format_args!("promotes {name}"));
            }
            Move::Announce(record) => {
                self.clock.log(name, "the keeper records the restore");
                let raft = self.site.cluster_mut(self.site.machines[node].generation);
                (raft.record, raft.is_out_of_space) = (Some(*record), false);
                self.site.has_changed = true;
            }
        }
        Ok(())
    }

    /// The generation of the cluster that the journal names, if another of its members serves.
    fn cluster_in_reach(&self, node: usize) -> Result<usize, &'static str> {
        let (site, Journal { member, .. }) = (&self.site, self.keepers[node].journal());
        let id = member.as_ref().and_then(|member| member.identity.as_ref()).map(|identity| &identity.cluster);
        let mut serving =
            site.nodes().filter(|other| *other != node && site.reaches(node, *other) && site.serves(*other));
        let peer = serving.find(|other| Some(&site.cluster_of(*other).id) == id).ok_or("no other member serves")?;
        Ok(site.machines[peer].generation)
    }

    pub fn remove_member(&mut self, by: usize, generation: usize, id: &MemberId) {
        let raft = self.site.cluster(generation);
        let Some(listing) = raft.listings.iter().find(|listing| listing.peer.id == *id) else { return };
        self.checker.removing(&self.site, raft, listing, by);
        self.site.remove_member(generation, listing.node, &mut self.clock);
    }

    fn build(&mut self, node: usize, new_cluster: &NewCluster) {
        let machine = &self.site.machines[node];
        self.clock.log(&machine.name, "the tools make the new data");
        let result = match &new_cluster.snapshot {
            _ if machine.is_disk_full => Err("the disk is full.".into()),
            Some(snapshot) => {
                self.keepers[node].staged.clone().ok_or_else(|| format!("cannot read {}.", snapshot.sha256))
            }
            None if machine.has_data() => Ok(self.dump(node)),
            None => Err("cannot read the database.".into()),
        };
        let builder = Builder { token: new_cluster.token.clone(), ends_at: self.clock.after(TOOLS_TAKE), result };
        if let Some(process) = &mut self.keepers[node].process {
            process.builder = Some(builder);
        }
    }

    fn swap(&mut self, node: usize, token: Option<String>) {
        let built = self.keepers[node].built.as_mut().filter(|built| Some(&built.token) == token.as_ref());
        let dump = built.and_then(|built| built.dump.take());
        match token.zip(dump.as_ref()) {
            Some((token, dump)) => self.checker.new_cluster(&self.site, node, &token, dump.log),
            None => self.checker.setting_aside(&self.site, node),
        }
        let machine = &mut self.site.machines[node];
        if machine.has_data() {
            self.clock.log(&machine.name, "the keeper sets the data aside");
        }
        (machine.is_empty, machine.is_data_lost, machine.role, machine.log) = (true, false, Role::Removed, 0);
        self.site.has_changed = true;
        if let Some(dump) = dump {
            self.create_cluster(node, &dump);
        }
    }
}
