//! A keeper's node jobs, and the backups that they leave in its folder.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::restore::Dump;
use super::world::World;
use crate::api::backup::Description;
use crate::api::drill::{Drill, DrillVerdict};
use crate::api::member::NodeJob;
use crate::api::task::{self, Origin, Outcome};
use crate::ids::Millis;
use crate::keeper::host::JobState;

const TAKES: RangeInclusive<Millis> = 300..=3_000;

/// It dies with the keeper, and is then run again.
pub struct Job {
    asked: NodeJob,
    /// `None` while it hangs.
    pub ends_at: Option<Millis>,
}

pub struct Backup {
    pub node: usize,
    pub description: Description,
    pub dump: Rc<Dump>,
    /// What the member ran.
    pub image: String,
}

impl World {
    pub fn start_job(&mut self, node: usize, asked: &NodeJob) {
        let ends_at = (!self.site.machines[node].do_jobs_hang).then(|| self.clock.after(TAKES));
        self.keepers[node]
            .process
            .iter_mut()
            .for_each(|process| process.job = Some(Job { asked: asked.clone(), ends_at }));
    }

    pub fn job(&mut self, node: usize) -> JobState {
        let Some(job) = self.keepers[node].process.as_mut().map(|process| &mut process.job).filter(|job| job.is_some())
        else {
            return JobState::Ended(Err("signal: 9".into()));
        };
        let Some(Job { asked, .. }) = job.take_if(|job| job.ends_at.is_some_and(|end| end <= self.clock.now)) else {
            return JobState::Running(None);
        };
        let result = match asked.job {
            task::Job::Drill => return JobState::Ended(Ok(self.drill(node, &asked))),
            task::Job::Backup => self.save_backup(node, &asked),
            task::Job::RemoveMember => self.remove_the_silent(node, &asked.target),
            _ => Err("the model has no such job".into()),
        };
        JobState::Ended(Ok(Outcome::of(&asked.task, result)))
    }

    /// Every backup of the model restores, where the disk has room for the copy.
    fn drill(&mut self, node: usize, asked: &NodeJob) -> Outcome {
        let (machine, at) = (&self.site.machines[node], self.clock.date());
        let mut own = self.backups.iter_mut().filter(|it| it.node == node).map(|it| &mut it.description);
        let backup = own.rfind(|it| asked.target.is_empty() || it.name == asked.target);
        let Some(backup) = backup.filter(|_| !machine.is_disk_full) else {
            return Outcome::of(&asked.task, Err("no scratch copy can be made".into()));
        };
        backup.drill =
            Some(Drill { verdict: DrillVerdict::Passed, node: machine.name.clone(), at, ..Drill::default() });
        Outcome { backups: vec![backup.clone()], ..Outcome::of(&asked.task, Ok(format!("{} has passed", backup.name))) }
    }

    pub fn discard_backups(&mut self, node: usize, names: &[String]) {
        self.backups.retain(|Backup { node: holder, description: it, .. }| {
            *holder != node || it.origin == Origin::User || !names.contains(&it.name)
        });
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
}
