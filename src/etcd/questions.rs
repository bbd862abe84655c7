//! The questions that are put to one member.

use std::time::Duration;

use etcd_client::{Client, Error, GetOptions, StatusResponse};
use tokio::time::timeout;

use super::{ANSWER_WITHIN, RECORD_KEY, http, quota};
use crate::ids::{ClusterId, MemberId};
use crate::keeper::host::Knock;
use crate::settings::urls::Endpoint;
use crate::step::observation::Answer;
use crate::wire::journal::Peer;
use crate::wire::rebuild::Record;

pub async fn knock_at(port: &Endpoint) -> Knock {
    let is_refusal = |error: &std::io::Error| error.kind() == std::io::ErrorKind::ConnectionRefused;
    match timeout(ANSWER_WITHIN, http::dial(port)).await {
        Ok(Ok(_)) => Knock::Opened,
        Ok(Err(error)) if error.downcast_ref().is_some_and(is_refusal) => Knock::Refused,
        Ok(Err(_)) | Err(_) => Knock::Unanswered,
    }
}

pub async fn record(client: &Client) -> Option<Record> {
    let options = Some(GetOptions::new().with_serializable());
    let found = timeout(ANSWER_WITHIN, client.kv_client().get(RECORD_KEY, options)).await.ok()?.ok()?;
    serde_json::from_slice(found.kvs().first()?.value()).ok()
}

pub async fn ask(client: &Client, read_within: Duration) -> Option<Answer> {
    let (mut maintenance, mut kv) = (client.maintenance_client(), client.kv_client());
    let (status, read) =
        tokio::join!(timeout(ANSWER_WITHIN, maintenance.status()), timeout(read_within, kv.get("health", None)));
    let status = status.ok()?.inspect_err(|error| tracing::debug!("{error}")).ok()?;
    answer(&status, read.is_ok_and(|read| read.err().is_none_or(|error| is_refusal(&error))))
}

/// etcd checks permissions and alarms only after it has reached consensus on the read.
pub(super) fn is_refusal(error: &Error) -> bool {
    const REFUSALS: [&str; 3] = ["permission denied", "user name is empty", "corrupt cluster"];
    matches!(error, Error::GRpcStatus(status) if REFUSALS.iter().any(|text| status.message().contains(text)))
}

fn named_member(alarm: &str) -> Option<MemberId> {
    // An id of 0 is left out.
    let id: u64 =
        alarm.split_once("memberID:").map_or(Some(0), |(_, rest)| rest.split_whitespace().next()?.parse().ok())?;
    Some(MemberId(format!("{id:x}")))
}

fn minor_in(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}

fn answer(status: &StatusResponse, has_read: bool) -> Option<Answer> {
    let header = status.header()?;
    // Status lists the alarms without a round of consensus, which asking for them would cost.
    let alarms = status.errors().iter().filter_map(|error| error.split_once("alarm:")?.1.split_whitespace().next());
    let version = status.version().parse().ok()?;
    Some(Answer {
        id: MemberId(format!("{:x}", header.member_id())),
        cluster: ClusterId(format!("{:x}", header.cluster_id())),
        version,
        storage: minor_in(status.storage_version()),
        downgrade: status.downgrade_info().filter(|it| it.enabled()).and_then(|it| minor_in(it.target_version())),
        serves: has_read && !status.is_learner(),
        is_leader: status.leader() == header.member_id(),
        committed: status.raft_index(),
        applied: status.raft_applied_index(),
        db_size: status.db_size().try_into().unwrap_or(0),
        quota: quota::in_status(version, status.db_size_quota()),
        alarms: alarms.map(str::to_owned).collect(),
        corrupt: status.errors().iter().filter(|it| it.contains("CORRUPT")).filter_map(|it| named_member(it)).collect(),
        db_used: status.raft_used_db_size().try_into().unwrap_or(0),
        revision: header.revision(),
    })
}

pub async fn roster(mut client: Client) -> Option<Vec<Peer>> {
    let list = timeout(ANSWER_WITHIN, client.member_list()).await.ok()?.ok()?;
    let peer = |member: &etcd_client::Member| Peer {
        id: MemberId(format!("{:x}", member.id())),
        name: member.name().to_owned(),
        client_urls: member.client_urls().to_vec(),
        peer_urls: member.peer_urls().to_vec(),
        learner: member.is_learner(),
    };
    let mut peers: Vec<_> = list.members().iter().map(peer).collect();
    peers.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    Some(peers)
}
