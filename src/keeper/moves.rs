//! Carries out what only a rebuild does.

use anyhow::{Context, Result};

use super::Keeper;
use super::builder::Builder;
use crate::etcd::EtcdClient;
use crate::etcd::survey::own_client;
use crate::node::data::Data;
use crate::step::observation::Observation;
use crate::step::rebuild::Move;
use crate::wire::journal::Peer;

impl Keeper {
    pub(super) async fn make_move(&mut self, to_make: Move, seen: &Observation) -> Result<()> {
        let (rebuild, member) =
            self.journal.rebuild().zip(self.journal.member.as_ref()).context("nothing is being rebuilt")?;
        let config = &rebuild.goal.config;
        let own = own_client(config).context("the member has no client URL")?;
        // The leader judges whether a learner has caught up.
        let serving = member.other_voters().filter(|peer| seen.survey.peer_serves(&peer.id));
        let peer = serving.max_by_key(|peer| seen.survey.peers.get(&peer.id).map(|answer| answer.is_leader));
        let peer = peer
            .and_then(Peer::endpoint)
            .map(|endpoint| EtcdClient { endpoint, ..own.clone() })
            .context("no other member serves");
        match to_make {
            Move::Build(build) => {
                tracing::info!(image = build.image, bump = build.bump, "making the new data");
                self.observer.builder = Some(Builder::start(&self.manifest_dir, &build, config));
            }
            Move::Swap(token) => Data::of(config).swap(token.as_deref())?,
            Move::RemoveMember(id) => {
                peer?.remove_member(&id).await?;
                tracing::info!(%id, "removed a member");
            }
            Move::LiftAlarm(id) => peer?.lift_alarms(&id).await?,
            Move::AddLearner => {
                peer?.add_learner(config.identity().peer_urls).await?;
                tracing::info!("added this node as a learner");
            }
            Move::Promote => {
                peer?.promote(member.id().context("the member has no id")?).await?;
                tracing::info!("promoted");
            }
            Move::Announce(record) => {
                own.announce(&record).await?;
                tracing::info!(cluster = %record.lineage.cluster, "recorded the restore");
            }
        }
        Ok(())
    }
}
