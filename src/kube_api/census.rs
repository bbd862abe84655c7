//! Lists every kind of object that an API server stores.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};

/// The server holds one page in memory, and an object may have a megabyte.
const PAGE: u32 = 100;
/// Made up on request, and a second name for `events`.
const NOT_STORED: [&str; 2] = ["componentstatuses", "events.events.k8s.io"];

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

fn unread(kind: &str) -> impl Fn(kube::Error) -> Unread {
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

pub async fn take(client: &Client, tick: &dyn Fn()) -> Result<Census, Unread> {
    let services = ApiResource::from_gvk(&GroupVersionKind::gvk("apiregistration.k8s.io", "v1", "APIService"));
    let services = Api::<DynamicObject>::all_with(client.clone(), &services).list(&ListParams::default()).await;
    let (mut census, mut versions) = (Census::default(), Vec::new());
    for service in services.map_err(unread("apiservices"))? {
        let spec = &service.data["spec"];
        let [group, version] = ["group", "version"].map(|field| spec[field].as_str().unwrap_or_default().to_owned());
        if spec["service"].is_object() {
            census.skipped.insert(group);
        } else {
            versions.push((group, version));
        }
    }
    for (group, version) in versions {
        let path = format!("{group}/{version}");
        let listed = match group.as_str() {
            "" => client.list_core_api_resources(&version).await,
            _ => client.list_api_group_resources(&path).await,
        };
        let resources = match listed {
            // A version that this server has turned off.
            Err(kube::Error::Api(status)) if status.code == 404 => continue,
            listed => listed.map_err(unread(&path))?.resources,
        };
        for resource in
            resources.iter().filter(|it| it.verbs.iter().any(|verb| verb == "list") && !it.name.contains('/'))
        {
            let name = format!("{}.{group}", resource.name).trim_end_matches('.').to_owned();
            if census.counts.contains_key(&name) || NOT_STORED.contains(&name.as_str()) {
                continue;
            }
            let kind = GroupVersionKind::gvk(&group, &version, &resource.kind);
            match count(client, &ApiResource::from_gvk_with_plural(&kind, &resource.name), tick).await {
                Ok(count) => drop((census.skipped.remove(&name), census.counts.insert(name, count))),
                // In the version in which they are stored they need none.
                Err(error) if NEEDS_A_WEBHOOK.iter().any(|words| cause(&error).contains(words)) => {
                    census.skipped.insert(name);
                }
                Err(error) => return Err(unread(&name)(error)),
            }
        }
    }
    Ok(census)
}
