//! Talks to etcd. Every call has a deadline, since the client has none of its own.

pub mod connections;
mod downgrade;
pub mod http;
pub mod membership;
pub mod metrics;
pub mod questions;
mod quota;
pub mod tls;
pub mod watch;

use std::time::Duration;

use anyhow::{Context, Result};
use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, Compare, CompareOp, ConnectOptions, Txn, TxnOp,
};
use tokio::time::timeout;

use self::tls::Credentials;
use crate::ids::{ClusterId, MemberId};
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;
use crate::step::observation::Answer;

pub const ANSWER_WITHIN: Duration = Duration::from_millis(crate::keeper::host::ANSWER_WITHIN);
/// etcd's own request timeout is 7 s by default.
const CHANGE_WITHIN: Duration = Duration::from_secs(10);
/// A defragmentation rewrites the whole database.
const DEFRAG_WITHIN: Duration = Duration::from_secs(1800);

/// Outside the prefix that Kubernetes uses.
pub const RECORD_KEY: &str = "/etcd-warden.io/restored";
const TRIAL_KEY: &str = "/etcd-warden.io/gate";

/// One member's client port.
#[derive(Clone, Debug, PartialEq)]
pub struct EtcdClient {
    pub endpoint: Endpoint,
    pub credentials: Credentials,
}

pub fn own_client(config: &MemberConfig) -> Option<EtcdClient> {
    Some(EtcdClient { endpoint: config.probe_endpoint()?, credentials: Credentials::of(config) })
}

fn number(id: &MemberId) -> Result<u64> {
    Ok(u64::from_str_radix(&id.0, 16)?)
}

fn blames_a_certificate(error: &str) -> bool {
    ["certificate", "keymismatch", "unknownca"].iter().any(|word| error.to_lowercase().contains(word))
}

/// This must be the leader's client.
async fn move_leader(mut client: Client, to: &MemberId) -> Result<()> {
    timeout(CHANGE_WITHIN, client.move_leader(number(to)?)).await.context("leadership did not move")??;
    Ok(())
}

/// Lifts one member's alarm, or every member's.
async fn disarm(mut client: Client, kind: AlarmType, member: Option<u64>) -> Result<()> {
    let work = async {
        let raised = client.alarm(AlarmAction::Get, AlarmType::None, None).await?;
        for alarm in
            raised.alarms().iter().filter(|it| it.alarm() == kind && member.is_none_or(|id| id == it.member_id()))
        {
            let mut options = AlarmOptions::new();
            options.with_member(alarm.member_id());
            client.alarm(AlarmAction::Deactivate, kind, Some(options)).await?;
        }
        anyhow::Ok(())
    };
    timeout(CHANGE_WITHIN, work).await.context("etcd did not disarm the alarm")?
}

/// A snapshot holds the alarms of members that no longer exist, and under those nothing could be written.
async fn lift_every_alarm(client: Client) -> Result<()> {
    disarm(client.clone(), AlarmType::Corrupt, None).await?;
    disarm(client, AlarmType::Nospace, None).await
}

/// With its own auth on, a refusal shows that.
pub async fn has_started(client: &mut Client) -> bool {
    let read = timeout(CHANGE_WITHIN, client.get("health", None)).await;
    read.is_ok_and(|read| read.err().is_none_or(|error| questions::is_refusal(&error)))
}

/// Readies a copy's etcd for an API server, which has no login and writes as it starts. Returns its revision.
pub async fn open_up(client: &mut Client) -> Result<i64> {
    let lifted = lift_every_alarm(client.clone()).await;
    match timeout(CHANGE_WITHIN, client.get("health", None)).await.context("etcd did not answer")? {
        Err(error) if questions::is_refusal(&error) => {
            anyhow::bail!("etcd's own auth is on, so no scratch copy can read its data; set spec.backup.drill to false")
        }
        read => lifted.and(Ok(read?.header().map_or(0, etcd_client::ResponseHeader::revision))),
    }
}

/// The cluster and its present revision, by a linearizable read.
pub async fn revision(client: &mut Client) -> Result<(ClusterId, i64)> {
    let read = timeout(ANSWER_WITHIN, client.get("health", None)).await.ok().context("etcd does not answer")?;
    if read.as_ref().is_err_and(questions::is_refusal) {
        anyhow::bail!("etcd lets no key be read, since its own auth is on or it has the alarm CORRUPT");
    }
    let header = read?.take_header().context("etcd does not say who it is")?;
    Ok((ClusterId(format!("{:x}", header.cluster_id())), header.revision()))
}

/// Has etcd read every key. With its own auth on, a stranger learns only that it serves.
pub async fn read_all(mut client: Client) -> Result<()> {
    match client.hash_kv(0).await {
        Err(error) if !questions::is_refusal(&error) => Err(error.into()),
        Ok(_) | Err(_) => Ok(()),
    }
}

impl EtcdClient {
    fn options(&self) -> Result<ConnectOptions> {
        let options = ConnectOptions::new().with_connect_timeout(ANSWER_WITHIN);
        Ok(if self.endpoint.tls { options.with_tls(self.credentials.for_grpc()?) } else { options })
    }

    /// Dials on first use.
    pub async fn client(&self) -> Result<Client> {
        Ok(Client::connect([self.endpoint.to_string()], Some(self.options()?)).await?)
    }

    /// Over a new connection.
    pub async fn ask(&self) -> Option<Answer> {
        questions::ask(&self.client().await.ok()?, ANSWER_WITHIN).await
    }

    pub async fn version(&self) -> Result<String> {
        Ok(timeout(ANSWER_WITHIN, self.client().await?.status()).await??.version().to_owned())
    }

    /// The gRPC client reports every failure to connect alike. This needs only TLS of the port, and no HTTP.
    pub async fn certificate_fault(&self) -> Option<String> {
        let error =
            http::get(&self.endpoint, "/version", || self.credentials.for_rustls(), ANSWER_WITHIN).await.err()?;
        Some(format!("{error:#}")).filter(|text| blames_a_certificate(text))
    }

    /// Under NOSPACE the API server can no longer compact, and without that there is nothing to free.
    /// etcd writes a second copy, and older releases crash if that does not fit in `room` bytes.
    pub async fn defragment(&self, compact_first: bool, room: u64) -> Result<()> {
        let mut client = self.client().await?;
        let work = async {
            if compact_first {
                let revision = client.status().await?.header().map_or(0, etcd_client::ResponseHeader::revision);
                match client.compact(revision, Some(CompactionOptions::new().with_physical())).await {
                    Err(error) if !error.to_string().contains("has been compacted") => return Err(error.into()),
                    Ok(_) | Err(_) => {}
                }
            }
            let needed = client.status().await?.raft_used_db_size().unsigned_abs();
            anyhow::ensure!(
                needed < room,
                "defragmenting needs {} MiB more on etcd's disk; make room there",
                (needed - room) >> 20
            );
            Ok(client.defragment().await?)
        };
        timeout(DEFRAG_WITHIN, work).await.context("etcd did not finish defragmenting")??;
        Ok(())
    }

    pub async fn disarm_nospace(&self) -> Result<()> {
        self.disarm(AlarmType::Nospace, None).await
    }

    async fn disarm(&self, kind: AlarmType, member: Option<u64>) -> Result<()> {
        disarm(self.client().await?, kind, member).await
    }

    /// etcd 3.4 has no call that says so, but it words the refusal of a login differently.
    pub async fn has_auth_enabled(&self) -> Option<bool> {
        let options = self.options().ok()?.with_user("etcd-warden-preflight", "");
        let login = timeout(ANSWER_WITHIN, Client::connect([self.endpoint.to_string()], Some(options))).await.ok()?;
        let refusal = login.err()?.to_string();
        let is_enabled = refusal.contains("authentication failed");
        (is_enabled || refusal.contains("authentication is not enabled")).then_some(is_enabled)
    }

    /// Sends this much through raft, and stores nothing: the condition is never met.
    pub async fn try_write(&self, bytes: u64) -> Result<()> {
        let never = Compare::value(TRIAL_KEY, CompareOp::Equal, vec![0; bytes.try_into()?]);
        let write = Txn::new().when([never]).and_then([TxnOp::delete(TRIAL_KEY, None)]);
        match timeout(CHANGE_WITHIN, self.client().await?.txn(write)).await.context("etcd did not answer")? {
            // These do not depend on its size.
            Err(error) if questions::is_refusal(&error) || error.to_string().contains("database space exceeded") => {
                Ok(())
            }
            Err(etcd_client::Error::GRpcStatus(status)) => anyhow::bail!("{}", status.message()),
            answer => Ok(answer.map(drop)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use rustls::AlertDescription::{BadCertificate, CertificateExpired, CertificateRequired, InternalError, UnknownCA};

    #[test]
    fn each_alert_with_which_etcd_turns_a_client_away_blames_a_certificate() {
        let blames = |alert| super::blames_a_certificate(&rustls::Error::AlertReceived(alert).to_string());
        assert_eq!([BadCertificate, CertificateExpired, CertificateRequired, UnknownCA].map(blames), [true; 4]);
        assert!(!blames(InternalError));
    }
}
