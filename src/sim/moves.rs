//! What a keeper sees and does only during a rebuild.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::membership::Role;
use super::restore::Dump;
use super::world::World;
use crate::ids::{MemberId, Millis};
use crate::step::observation::Background;
use crate::step::rebuild::Move;
use crate::wire::rebuild::NewCluster;

const TOOLS_TAKE: RangeInclusive<Millis> = 2_000..=6_000;

/// The tools at work. A keeper that dies starts them again.
pub struct Builder {
    token: String,
    pub ends_at: Millis,
    result: Result<Rc<Dump>, String>,
}

/// New data in the work folder.
pub struct Built {
    token: String,
    /// `None` once it has been swapped in.
    dump: Option<Rc<Dump>>,
}

impl World {
    pub fn tools(&mut self, node: usize, token: &str) -> Background {
        let keeper = &mut self.keepers[node];
        match keeper
            .process
            .as_ref()
            .and_then(|process| process.builder.as_ref())
            .filter(|builder| builder.token == token)
        {
            _ if keeper.built.as_ref().is_some_and(|built| built.token == token) => Background::Finished(Ok(())),
            None => Background::NotStarted,
            Some(builder) if self.clock.now < builder.ends_at => Background::Running,
            Some(builder) => {
                let made = builder.result.clone().map(|dump| Built { token: token.into(), dump: Some(dump) });
                Background::Finished(made.map(|built| keeper.built = Some(built)))
            }
        }
    }

    pub fn is_swapped(&self, node: usize, token: Option<&str>) -> bool {
        let machine = &self.site.machines[node];
        match token {
            Some(token) => {
                self.keepers[node].built.as_ref().is_some_and(|built| built.token == token && built.dump.is_none())
            }
            // A wiped node swaps too, with nothing to move, so that the checker hears of every new beginning.
            None => machine.is_empty && machine.role == Role::Removed && machine.log == 0,
        }
    }

    /// The error is etcd's refusal, after which the keeper tries again.
    pub fn make_move(
        &mut self,
        node: usize,
        to_make: Move,
        address: IpAddr,
        via: Option<usize>,
    ) -> Result<(), &'static str> {
        let via = via.filter(|via| self.site.reaches(node, *via) && self.site.serves(*via));
        let cluster = via.map(|via| self.site.machines[via].generation).ok_or("no other member serves");
        let name = self.site.machines[node].name.clone();
        match to_make {
            Move::Build(build) => self.build(node, &build.new_cluster),
            Move::Swap(token) => self.swap(node, address, token),
            Move::RemoveMember(id) => self.remove_member(node, cluster?, &id),
            // The model raises no CORRUPT.
            Move::LiftAlarm(_) => {}
            Move::AddLearner => self.site.add_learner(cluster?, node, address, &mut self.clock)?,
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

    fn swap(&mut self, node: usize, address: IpAddr, token: Option<String>) {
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
        (machine.has_blank_log, self.site.has_changed) = (false, true);
        if let Some(dump) = dump {
            self.create_cluster(node, address, &dump);
        }
    }
}
