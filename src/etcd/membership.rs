//! Changes to the list of members. Each may have happened though it timed out, so callers look before they try again.

use anyhow::{Context, Result, ensure};
use etcd_client::{AlarmType, MemberAddOptions};
use tokio::time::timeout;

use super::{CHANGE_WITHIN, EtcdClient, RECORD_KEY, number, own_client, questions};
use crate::ids::MemberId;
use crate::settings::config::MemberConfig;
use crate::wire::rebuild::Record;

pub(super) async fn change<T>(call: impl Future<Output = Result<T, etcd_client::Error>>) -> Result<()> {
    match timeout(CHANGE_WITHIN, call).await.context("etcd did not answer")? {
        Ok(_) => Ok(()),
        Err(etcd_client::Error::GRpcStatus(status)) => Err(anyhow::anyhow!("{}", status.message())),
        Err(error) => Err(error.into()),
    }
}

impl EtcdClient {
    /// Also lifts the member's alarms, which would outlive it.
    pub async fn remove_member(&self, id: &MemberId) -> Result<()> {
        match change(self.client().await?.member_remove(number(id)?)).await {
            Err(error) if !error.to_string().contains("member not found") => return Err(error),
            Ok(()) | Err(_) => {}
        }
        self.lift_alarms(id).await
    }

    pub async fn lift_alarms(&self, id: &MemberId) -> Result<()> {
        self.disarm(AlarmType::Corrupt, Some(number(id)?)).await?;
        self.disarm(AlarmType::Nospace, Some(number(id)?)).await
    }

    pub async fn add_learner(&self, peer_urls: &str) -> Result<()> {
        let (urls, options) = (peer_urls.split(',').collect::<Vec<_>>(), MemberAddOptions::new().with_is_learner());
        change(self.client().await?.member_add(urls, Some(options))).await
    }

    pub async fn update_peer_urls(&self, id: &MemberId, urls: &[String]) -> Result<()> {
        change(self.client().await?.member_update(number(id)?, urls)).await
    }

    pub async fn promote(&self, id: &MemberId) -> Result<()> {
        change(self.client().await?.member_promote(number(id)?)).await
    }

    pub async fn announce(&self, record: &Record) -> Result<()> {
        super::lift_every_alarm(self.client().await?).await?;
        change(self.client().await?.put(RECORD_KEY, serde_json::to_vec(record)?, None)).await
    }
}

/// Removing a member that is down never costs a cluster its quorum. `None` if there is no such member.
pub async fn remove_silent(config: &MemberConfig, member: &str) -> Result<Option<String>> {
    let etcd = own_client(config).context("the member has no client URL")?;
    let roster = questions::roster(etcd.client().await?).await.context("the member does not list the others")?;
    let Some(gone) = roster.iter().find(|peer| peer.id.0 == member || peer.name == member) else { return Ok(None) };
    let name = gone.label();
    if let Some(endpoint) = gone.endpoint() {
        let answer = EtcdClient { endpoint, ..etcd.clone() }.ask().await;
        let remedy = "to retire its machine, run `etcd-warden member stop` there first";
        ensure!(
            answer.is_none_or(|answer| answer.id != gone.id),
            "{name} still answers, so it is not removed; {remedy}"
        );
    }
    etcd.remove_member(&gone.id).await?;
    Ok(Some(format!("{name} is no longer a member")))
}
