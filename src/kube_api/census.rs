//! Lists every kind of object that an API server stores.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};

use super::kinds::{self, Kind};

/// The server holds one page in memory, and an object may have a megabyte.
pub const PAGE: u32 = 100;

/// The second is all that a server says of a kind whose webhook is set up wrongly.
const NEEDS_A_WEBHOOK: [&str; 2] = ["conversion webhook", "error resolving resource"];

#[derive(Default)]
pub struct Census {
    pub counts: BTreeMap<String, u64>,
    /// Groups of extension servers, and kinds that need a conversion webhook.
    pub skipped: BTreeSet<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{kind} cannot be read ({:.300})", cause(.error))]
pub struct Unread {
    kind: String,
    error: Box<kube::Error>,
}

fn cause(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error { status.message.clone() } else { error.to_string() }
}

impl Unread {
    /// Whether the server has tried and failed, rather than run out of time, gone away, or got no help from a KMS plugin.
    pub fn is_of_the_data(&self) -> bool {
        const ELSEWHERE: [&str; 5] = ["deadline exceeded", "timed out", "rpc error", "KMS", "DEK"];
        let is_elsewhere = |text: &str| ELSEWHERE.iter().any(|words| text.contains(words));
        matches!(&*self.error, kube::Error::Api(status) if status.code == 500 && !is_elsewhere(&status.message))
    }
}

pub(super) fn unread(kind: &str) -> impl Fn(kube::Error) -> Unread {
    move |error| Unread { kind: kind.into(), error: error.into() }
}

/// Only names leave the server, which must decrypt and decode each object all the same.
async fn count(client: &Client, kind: &ApiResource, tick: &dyn Fn()) -> kube::Result<u64> {
    let (mut count, mut params) = (0, ListParams::default().limit(PAGE));
    loop {
        let page = Api::<DynamicObject>::all_with(client.clone(), kind).list_metadata(&params).await?;
        count += page.items.len() as u64;
        tick();
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(count);
        }
    }
}

/// Lists them all, and reads one in full. Returns how many there are.
pub async fn read_secrets(client: &Client, tick: &dyn Fn()) -> Result<u64, Unread> {
    let read = async {
        let count = count(client, &ApiResource::erase::<Secret>(&()), tick).await?;
        for first in Api::<Secret>::all(client.clone()).list_metadata(&ListParams::default().limit(1)).await? {
            let namespace = first.namespace().unwrap_or_default();
            Api::<Secret>::namespaced(client.clone(), &namespace).get(&first.name_any()).await?;
        }
        Ok(count)
    };
    read.await.map_err(unread("Secrets"))
}

/// Tries each version, since in the one in which they are stored a kind's objects need no webhook.
pub async fn in_any_version<T>(
    kind: &Kind,
    list: impl AsyncFn(&ApiResource) -> kube::Result<T>,
) -> Result<Option<T>, Unread> {
    for version in &kind.versions {
        match list(version).await {
            Err(error) if NEEDS_A_WEBHOOK.iter().any(|words| cause(&error).contains(words)) => {}
            listed => return listed.map(Some).map_err(unread(&kind.name)),
        }
    }
    Ok(None)
}

pub async fn take(client: &Client, tick: &dyn Fn()) -> Result<Census, Unread> {
    let (kinds, skipped) = kinds::discover(client).await?;
    let mut census = Census { skipped, ..Census::default() };
    for kind in kinds {
        match in_any_version(&kind, async |version| count(client, version, tick).await).await? {
            Some(count) => drop(census.counts.insert(kind.name, count)),
            None => drop(census.skipped.insert(kind.name)),
        }
    }
    Ok(census)
}
