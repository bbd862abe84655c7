//! Pages through one member, and watches it meanwhile.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use etcd_client::{Client, GetOptions};
use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;

use super::tally::{Tally, Usage};
use crate::api::report::Database;
use crate::etcd::connections::etcd_at;
use crate::etcd::watch::Watch;
use crate::etcd::{self, EtcdClient};
use crate::keeper::host::At;
use crate::linux::{api_server, growth};
use crate::wire::journal::Member;

/// A page is cut by its keys, whose values may have any size. A larger one is refused before it is read.
const PAGE_BYTES: usize = 2 << 20;
const LARGEST_PAGE: usize = 8 << 20;
/// What the member holds for one page, at the worst, is this many of its largest values.
const MOST_KEYS: i64 = 500;
const PAGE_WITHIN: Duration = Duration::from_secs(60);

/// The node's own if that is one. Only a cluster of one has none.
async fn follower(member: &Member) -> Result<(String, EtcdClient)> {
    let config = &member.good.config;
    let peers = member.other_voters().map(|peer| (peer.label(), At::Peer(peer, config)));
    let ask = async |(name, at): (String, At<'_>)| {
        let etcd = etcd_at(at)?;
        Some((etcd.ask().await.filter(|answer| answer.serves)?.is_leader, name, etcd))
    };
    let answers = join_all([(config.identity().name.to_owned(), At::Own(config))].into_iter().chain(peers).map(ask));
    let chosen = answers.await.into_iter().flatten().min_by_key(|(leads, ..)| *leads);
    chosen.map(|(_, name, etcd)| (name, etcd)).context("no member serves; run `etcd-warden doctor` on a node")
}

/// Each page is of its own moment, so that no compaction can end a long reading.
async fn read_keys(client: &Client, tally: &RefCell<Tally>) -> Result<()> {
    let (mut from, mut limit) = (vec![0], 8);
    loop {
        let mut keys = client.kv_client().max_decoding_message_size(if limit > 1 { LARGEST_PAGE } else { usize::MAX });
        let options = GetOptions::new().with_from_key().with_serializable().with_limit(limit);
        let page = tokio::time::timeout(PAGE_WITHIN, keys.get(from.clone(), Some(options))).await;
        let page = match page.ok().context("the member has stopped answering; try again")? {
            Err(etcd_client::Error::GRpcStatus(it)) if it.code() == tonic::Code::OutOfRange && limit > 1 => {
                limit = (limit / 8).max(1);
                continue;
            }
            page => page?,
        };
        page.kvs().iter().for_each(|entry| tally.borrow_mut().count_key(entry.key(), entry.value()));
        let Some(last) = page.kvs().last().filter(|_| page.more()) else { return Ok(()) };
        let bytes: usize = page.kvs().iter().map(|entry| entry.key().len() + entry.value().len()).sum();
        from = [last.key(), &[0]].concat();
        limit = (limit * PAGE_BYTES as i64 / bytes.max(1) as i64).clamp(1, (2 * limit).min(MOST_KEYS));
    }
}

/// Returns for how many seconds.
async fn count_writes(etcd: &EtcdClient, tally: &RefCell<Tally>, time: Duration) -> Result<f64> {
    let (mut watch, began) = (Watch::open(etcd, 0, true).await?, Instant::now());
    while let Some(rest) = time.checked_sub(began.elapsed())
        && let Ok(events) = tokio::time::timeout(rest, watch.next()).await
    {
        for etcd::watch::Event { now, before } in events? {
            let (before, seen) = (before.as_ref().map(|it| &*it.value), Timestamp::now().as_second());
            tally.borrow_mut().count_write(&now.key, now.version, &now.value, before, seen);
        }
    }
    Ok(began.elapsed().as_secs_f64())
}

/// Writes are counted first, since the reading would slow them.
pub async fn measure(member: &Member, time: Duration) -> Result<Usage> {
    let ((name, etcd), tally) = (follower(member).await?, RefCell::new(Tally::new(api_server::prefix())));
    let mut client = etcd.client().await?;
    etcd::revision(&mut client).await?;
    let seconds = count_writes(&etcd, &tally, time).await?;
    read_keys(&client, &tally).await?;
    let answer = etcd.ask().await.context("the member has stopped answering; try again")?;
    let quota = answer.quota.unwrap_or(member.good.config.quota());
    let database = Database { size: answer.db_size, used: answer.db_used, quota };
    Ok(tally.into_inner().finish(name, database, &growth::read(), seconds))
}
