//! What a snapshot holds, the API included, and the new cluster that is created from one.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::api::{Key, Member, Wish};
use super::drain::Cordon;
use super::etcd::Raft;
use super::guards::{Budget, GuardPod};
use super::membership::{Listing, Role};
use super::scenario::RestoreOptions;
use super::world::World;
use crate::api::cluster::Status;
use crate::api::revision::Revision;
use crate::ids::Millis;
use crate::plan::TaskView;
use crate::wire::messages::Command;
use crate::wire::rebuild::{NewCluster, Record, Snapshot};

/// The API at one moment.
pub struct Contents {
    wish: Rc<Wish>,
    status: Rc<Status>,
    /// What the operator's Lease says of that status.
    checked: Millis,
    revisions: Rc<BTreeMap<String, (i64, Revision)>>,
    tasks: Rc<BTreeMap<String, TaskView>>,
    members: Vec<Option<Member>>,
    guards: Vec<Option<GuardPod>>,
    budget: Option<Budget>,
    cordons: Vec<Option<Cordon>>,
}

/// A member's database.
pub struct Dump {
    pub log: u64,
    minor: u32,
    db_size: u64,
    record: Option<Record>,
    api: Rc<Contents>,
}

impl World {
    fn contents(&self) -> Rc<Contents> {
        let api = &self.api;
        Rc::new(Contents {
            wish: api.wish.clone(),
            status: api.status.clone(),
            checked: self.leases.checked.unwrap_or(self.clock.now),
            revisions: api.revisions.clone(),
            tasks: api.tasks.clone(),
            members: api.members.clone(),
            guards: api.guards.clone(),
            budget: api.budget.clone(),
            cordons: api.cordons.clone(),
        })
    }

    pub fn note_who_falls_behind(&mut self) {
        for node in self.site.nodes() {
            if self.site.serves_in(&self.site.raft, node) {
                self.left_with.remove(&node);
            } else if !self.left_with.contains_key(&node) {
                self.left_with.insert(node, self.contents());
            }
        }
    }

    pub fn dump(&self, node: usize) -> Rc<Dump> {
        let (machine, raft) = (&self.site.machines[node], self.site.cluster_of(node));
        let api = self.left_with.get(&node).cloned().unwrap_or_else(|| self.contents());
        let db_size = machine.db_size - machine.db_free;
        Rc::new(Dump {
            log: machine.log,
            minor: self.site.storage_minor(node),
            db_size,
            record: raft.record.clone(),
            api,
        })
    }

    /// `restore` with the newest backup, or `recover`.
    pub fn type_restore(&mut self, node: usize, options: RestoreOptions, from_backup: bool) {
        let backup = self.backups.last().filter(|_| from_backup);
        let snapshot = backup.map(|backup| Snapshot {
            sha256: backup.description.name.clone(),
            revision: backup.description.revision,
            minor: Some(backup.dump.minor),
            cluster: Some(backup.description.cluster_id.clone()),
        });
        if let Some(backup) = backup {
            self.keepers[node].staged = Some(backup.dump.clone());
        }
        let (token, RestoreOptions { gone, image }) = (format!("{node}-{}-{}", self.clock.now, self.writes), options);
        self.type_command(
            node,
            Command::Create(Box::new(NewCluster { snapshot, token, image, tools_image: None, gone })),
        );
    }

    /// The node's data is now that of a cluster of one, and the API is what that holds.
    pub fn create_cluster(&mut self, node: usize, address: std::net::IpAddr, dump: &Dump) {
        let (id, generation) = (self.site.fresh_id(node), self.site.raft.generation + 1);
        let mut raft = Raft::new(generation, dump.minor, vec![Listing::started(node, id.clone(), false, address)]);
        (raft.record, raft.acknowledged) = (dump.record.clone(), dump.log);
        raft.leader_changes = self.site.raft.leader_changes;
        let machine = &mut self.site.machines[node];
        self.clock.log(&machine.name, format_args!("has the data of a new cluster, {}", raft.id));
        (machine.id, machine.generation, machine.role, machine.is_empty) = (id, generation, Role::Voter, false);
        (machine.log, machine.db_size, machine.db_free) = (dump.log, dump.db_size, 0);
        self.site.former.push(std::mem::replace(&mut self.site.raft, raft));
        self.left_with.insert(node, dump.api.clone());
        self.rewind_api(&dump.api);
    }

    /// Versions go on rising, as the bump of the revision makes them, and every watch must list again.
    fn rewind_api(&mut self, old: &Contents) {
        let api = &mut self.api;
        (api.wish, api.status, api.budget) = (old.wish.clone(), old.status.clone(), old.budget.clone());
        (api.revisions, api.tasks) = (old.revisions.clone(), old.tasks.clone());
        self.leases.checked = Some(old.checked);
        self.checker.rewound(&api.wish);
        api.expire_watches(&mut self.clock);
        for key in [Key::Cluster, Key::Revisions, Key::Tasks, Key::Budget] {
            api.publish(key, &mut self.clock);
        }
        for node in self.site.nodes() {
            self.api.members[node] = old.members.get(node).cloned().flatten();
            self.api.publish(Key::Member(node), &mut self.clock);
            let guard = old.guards.get(node).cloned().flatten();
            self.set_guard(node, guard.filter(|_| !self.api.deleted_nodes.contains(&node)));
            // Whoever drains a node looks after that cordon.
            if self.api.cordons[node] != Some(Cordon::Theirs) {
                self.set_cordon(node, old.cordons.get(node).copied().flatten().filter(|it| *it == Cordon::Ours));
            }
        }
        self.checker.unguard();
        (0..self.operators.len()).for_each(|replica| self.restart_operator(replica, self.operators[replica].runs_from));
    }
}
