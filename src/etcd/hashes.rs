//! Finds the corrupt member when etcd's alarm names none, as its periodic check does in 3.4 and 3.5.

use std::time::Duration;

use etcd_client::Client;
use futures::future::join_all;
use tokio::time::timeout;

use crate::ids::MemberId;
use crate::step::observation::{NOBODY, Survey};

/// A member reads its whole database for this.
const HASH_WITHIN: Duration = Duration::from_secs(120);

/// Nothing is written under the alarm, so a member's hash holds for as long as its revision does.
#[derive(Default)]
pub struct Hashes(Vec<(MemberId, i64, u32)>);

impl Hashes {
    /// `voters` are those that serve, each with its revision.
    pub async fn name_the_corrupt(&mut self, survey: &mut Survey, voters: Vec<(MemberId, i64, Client)>) {
        let known = std::mem::take(&mut self.0);
        if !survey.corrupt().iter().any(|id| id.0 == NOBODY) {
            return;
        }
        let hash = async |(id, revision, mut client): (MemberId, i64, Client)| {
            let hash = match known.iter().find(|it| (&it.0, it.1) == (&id, revision)) {
                Some((.., hash)) => *hash,
                None => timeout(HASH_WITHIN, client.hash_kv(0)).await.ok()?.ok()?.hash(),
            };
            Some((id, revision, hash))
        };
        self.0 = join_all(voters.into_iter().map(hash)).await.into_iter().flatten().collect();
        let count = survey.roster.iter().flatten().filter(|peer| !peer.learner).count();
        let alike =
            |one: &(MemberId, i64, u32)| self.0.iter().filter(|other| (other.1, other.2) == (one.1, one.2)).count();
        survey.hashes_agree = self.0.first().is_some_and(|one| alike(one) == count);
        // Without a majority nobody can say who is right, so none is taken for sound.
        let odd: Vec<_> = self.0.iter().filter(|one| alike(one) <= count / 2).map(|one| one.0.clone()).collect();
        survey.own.iter_mut().chain(survey.peers.values_mut()).for_each(|answer| answer.corrupt.extend(odd.clone()));
    }
}
