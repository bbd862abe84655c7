//! A keeper's node jobs, and the backups that they leave in its folder.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::clock::Actor;
use super::keeper::Process;
use super::restore::Dump;
use super::world::World;
use crate::api::backup::Description;
use crate::api::member::NodeJob;
use crate::api::report::Report;
use crate::api::task::{Job, Origin, Outcome};
use crate::ids::Millis;

const TAKES: RangeInclusive<Millis> = 300..=3_000;

/// It dies with the keeper, and is then run again.
pub struct Run {
    task: String,
    ends_at: Millis,
    outcome: Option<Outcome>,
}

pub struct Backup {
    pub node: usize,
    pub description: Description,
    pub dump: Rc<Dump>,
    /// What the member ran.
    pub image: String,
}

impl World {
    /// Starts, ends or calls off the node job, and removes the backups that retention lets go.
    pub fn tend_node_job(&mut self, node: usize, process: &mut Process) {
        let orders = &process.inbox.orders;
        process.node_job.take_if(|run| orders.node_job.as_ref().is_none_or(|node_job| node_job.task != run.task));
        let Some(identity) = process.journal.member.as_ref().and_then(|member| member.identity.as_ref()) else {
            return;
        };
        self.backups.retain(|Backup { node: holder, description: it, .. }| {
            *holder != node || it.origin == Origin::User || !orders.discard.contains(&it.name)
        });
        let Some(node_job) = &orders.node_job else { return };
        let run = process.node_job.get_or_insert_with(|| {
            let refusal = || {
                Outcome::of(&node_job.task, Err("it was asked of the cluster from before a restore; ask again".into()))
            };
            let outcome = (identity.cluster != node_job.cluster).then(refusal);
            Run { task: node_job.task.clone(), ends_at: self.clock.after(TAKES), outcome }
        });
        if run.outcome.is_some() {
            return;
        }
        if self.clock.now < run.ends_at {
            return self.clock.wake_at(Actor::Keeper(node), run.ends_at);
        }
        let result = match node_job.job {
            Job::Backup => self.save_backup(node, node_job),
            Job::RemoveMember => self.remove_the_silent(node, &node_job.target),
            Job::ListBackups | Job::VerifyBackup | Job::Defragment | Job::ReplaceMember => {
                Err("the model has no such node job".into())
            }
        };
        run.outcome = Some(Outcome::of(&node_job.task, result));
    }

    fn save_backup(&mut self, node: usize, node_job: &NodeJob) -> Result<String, String> {
        let machine = &self.site.machines[node];
        if machine.is_disk_full || self.site.do_backups_fail {
            return Err("the backup cannot be written".into());
        }
        if !self.site.serves(node) {
            return Err("the member does not serve".into());
        }
        let name = format!("{}-{}.db", machine.name, node_job.task);
        let description = Description {
            name: name.clone(),
            cluster_id: node_job.cluster.clone(),
            owner: node_job.cluster.0.clone(),
            revision: machine.log as i64,
            taken_at: node_job.asked_at.clone(),
            node: machine.name.clone(),
            origin: node_job.origin,
            etcd_version: machine.answering().map(|pod| pod.version.to_string()).unwrap_or_default(),
            ..Description::default()
        };
        let image = machine.answering().map(|pod| pod.config.image.clone()).unwrap_or_default();
        self.backups.retain(|backup| backup.description.name != name);
        self.backups.push(Backup { node, description, dump: self.dump(node), image });
        self.checker.snapshot_taken();
        Ok(format!("saved {name}"))
    }

    pub fn remove_the_silent(&mut self, node: usize, member: &str) -> Result<String, String> {
        if !self.site.serves(node) {
            return Err("the member does not serve".into());
        }
        let raft = self.site.cluster_of(node);
        let Some(listing) = raft.listings.iter().find(|listing| listing.peer.id.0 == member) else {
            return Ok("the member is gone already".into());
        };
        let (machine, id, name) = (&self.site.machines[listing.node], listing.peer.id.clone(), listing.peer.label());
        if self.site.reaches(node, listing.node) && machine.answering().is_some() && machine.id == id {
            return Err(format!("{name} still answers, so it is not removed"));
        }
        self.remove_member(node, raft.generation, &id);
        Ok(format!("{name} is no longer a member"))
    }

    pub fn add_node_job_news(&self, node: usize, process: &Process, report: &mut Report) {
        let here = self.backups.iter().filter(|backup| backup.node == node);
        report.backups = here.map(|backup| backup.description.clone()).collect();
        report.backup_owners = report.cluster_id.iter().map(|id| id.0.clone()).collect();
        report.node_job = process.node_job.as_ref().and_then(|run| run.outcome.clone());
    }
}
