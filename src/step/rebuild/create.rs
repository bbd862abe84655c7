//! `restore` and `recover`: one node creates a new cluster, and leaves in it the record that lets the others follow.

use super::{Memory, Move, Turn, pod, record};
use crate::api::member::OrderId;
use crate::api::report::Lineage;

use crate::step::Action;
use crate::step::observation::{Background, Stranger};
use crate::step::reason::Reason;
use crate::wire::journal::{Identity, Journal, Peer};
use crate::wire::rebuild::{NewCluster, RECORD_VERSION, Record, Stage};

/// More revisions than a cluster makes between a backup and its restore: eleven days at 1,000 writes a second.
pub const BUMP: i64 = 1_000_000_000;

/// What the tools are to make.
#[derive(Clone, Debug, PartialEq)]
pub struct Build {
    pub image: String,
    pub new_cluster: NewCluster,
    pub bump: i64,
}

impl Stranger {
    /// The record, if it is this cluster's own and not one that came along in a snapshot.
    pub fn own_record(&self) -> Option<&Record> {
        self.record
            .as_ref()
            .filter(|it| it.format_version == RECORD_VERSION && it.lineage.cluster == self.answer.cluster)
    }
}

impl NewCluster {
    pub fn first_stage(&self) -> Stage {
        // Only a stopped member's database holds all that it has applied.
        if self.snapshot.is_some() { Stage::Building } else { Stage::Stopping }
    }
}

pub fn advance(turn: &Turn<'_>, new_cluster: &NewCluster, memory: &mut Memory) -> Action {
    let has_snapshot = new_cluster.snapshot.is_some();
    // The old cluster may have come back since the command was typed. Until the swap, that can still be heeded.
    let unless_back = |next: Stage| match new_cluster.check_old_cluster(turn.member, turn.seen) {
        Ok(()) => turn.enter(next, |_| {}),
        Err(why) => turn.enter(Stage::Reverting(why), |_| {}),
    };
    match &turn.rebuild.stage {
        Stage::Building => match build(turn, new_cluster, memory) {
            Ok(Some(action)) => action,
            Ok(None) => unless_back(if has_snapshot { Stage::Stopping } else { Stage::Swapping }),
            Err(why) => turn.enter(Stage::Reverting(why), |_| {}),
        },
        Stage::Stopping => pod::stop(turn, memory)
            .unwrap_or_else(|| unless_back(if has_snapshot { Stage::Swapping } else { Stage::Building })),
        Stage::Swapping => turn.swap(Some(new_cluster.token.clone()), Stage::Starting, memory),
        Stage::Reverting(why) => turn.revert(why, memory),
        Stage::Reviving => {
            let done = "the new cluster is up. The other nodes join it by themselves; once `etcd-warden status` shows \
                        them, check the spec and run `etcd-warden rollout resume`";
            turn.revive(done, memory)
        }
        Stage::Starting | Stage::Removing | Stage::Enrolling | Stage::Seeding | Stage::Restarting => {
            pod::start(turn, &turn.rebuild.goal, memory).unwrap_or_else(|| announce(turn, new_cluster))
        }
    }
}

/// `None` once the new data is ready.
fn build(turn: &Turn<'_>, new_cluster: &NewCluster, memory: &mut Memory) -> Result<Option<Action>, String> {
    let (seen, image) =
        (turn.seen, new_cluster.tools_image.clone().unwrap_or_else(|| turn.rebuild.goal.config.image.clone()));
    Ok(Some(match &seen.tools {
        Background::Finished(result) => return result.clone().map(|()| None),
        Background::NotStarted if !seen.kubelet_syncing => Action::Wait(Reason::KubeletNotSyncing),
        Background::NotStarted => {
            // Clients remember revisions of the last restored cluster too, and a snapshot may be from before that.
            let earlier = turn.journal.restoration.as_ref().map_or(0, |record| record.revision);
            let behind = new_cluster.snapshot.as_ref().map_or(0, |snapshot| (earlier - snapshot.revision).max(0));
            Action::Rebuild(Move::Build(Box::new(Build {
                image,
                new_cluster: new_cluster.clone(),
                bump: behind + BUMP,
            })))
        }
        Background::Running if seen.tools_started => Action::Wait(Reason::Building),
        Background::Running => {
            let is_overdue = memory.waited("the tools", seen.now) >= crate::step::changeover::KUBELET_ACTS_WITHIN;
            pod::restart_kubelet(seen, is_overdue, memory).unwrap_or(Action::Wait(Reason::ToolsStarting(image)))
        }
    }))
}

fn announce(turn: &Turn<'_>, new_cluster: &NewCluster) -> Action {
    let Some(own) = turn.seen.survey.strangers.iter().find(|it| it.name.is_none() && it.answer.serves) else {
        return Action::Wait(Reason::Loading);
    };
    let Some((stored, roster)) = own.own_record().zip(own.roster.clone()) else {
        return Action::Rebuild(Move::Announce(Box::new(new_record(turn, new_cluster, own))));
    };
    let identity = Identity { member: own.answer.id.clone(), cluster: own.answer.cluster.clone() };
    let mut next = turn.at(Stage::Reviving);
    enter_epoch(&mut next, stored, identity, roster);
    record(next)
}

fn new_record(turn: &Turn<'_>, new_cluster: &NewCluster, own: &Stranger) -> Record {
    let (earlier, snapshot) = (turn.journal.restoration.clone().unwrap_or_default(), new_cluster.snapshot.as_ref());
    let mut replaces = earlier.lineage.replaces;
    replaces.extend(turn.member.identity.as_ref().map(|identity| identity.cluster.clone()));
    replaces.extend(snapshot.and_then(|snapshot| snapshot.cluster.clone()));
    replaces.sort();
    replaces.dedup();
    let mut former = turn.member.roster.clone();
    former.extend(
        earlier
            .former
            .into_iter()
            .filter(|old| turn.member.roster.iter().all(|peer| peer.client_urls != old.client_urls)),
    );
    Record {
        format_version: RECORD_VERSION,
        lineage: Lineage { epoch: turn.journal.taken.epoch + 1, cluster: own.answer.cluster.clone(), replaces },
        image: turn.rebuild.goal.config.image.clone(),
        revision: own.answer.revision,
        source: snapshot.map(|snapshot| snapshot.sha256.clone()),
        former,
    }
}

/// Makes the journal that of a node in the recorded cluster.
pub fn enter_epoch(journal: &mut Journal, record: &Record, identity: Identity, roster: Vec<Peer>) {
    journal.taken = journal.taken.max(OrderId { epoch: record.lineage.epoch, sequence: 0 });
    (journal.restoration, journal.failure) = (Some(record.clone()), None);
    if let Some(member) = &mut journal.member {
        (member.identity, member.roster) = (Some(identity), roster);
    }
}
