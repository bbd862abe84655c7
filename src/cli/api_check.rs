//! Whether this node's API server can use restored data. It may be ready, and yet unable to read a Secret.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ListParams;

use crate::api::failure::Failure;
use crate::kube_api::{ADMIN_CONF, Connection};
use crate::linux::api_server::ApiServer;

/// It fills its caches anew after a restore, and refuses lists meanwhile.
const READS_WITHIN: Duration = Duration::from_secs(60);
const PAGE: u32 = 200;

/// Whether the API server that runs here is without an encryption file.
pub fn lacks_encryption() -> bool {
    ApiServer::find().is_some_and(|api| api.pid().flag("encryption-provider-config").is_none())
}

/// Says what was seen. It is an error if the node is meant to have an API server, and that one does not work.
pub async fn check() -> Result<String> {
    let (began, mut backoff) = (Instant::now(), crate::kube_api::backoff());
    loop {
        match look().await {
            Ok(seen) => return Ok(seen),
            Err(fault) if began.elapsed() >= READS_WITHIN => bail!(
                "etcd serves the new cluster, but this node's API server {fault}. Do not restore again: read that \
                 server's log. If Secrets are encrypted, give every API server the encryption file with the keys of that time"
            ),
            Err(_) => tokio::time::sleep(backoff.wait()).await,
        }
    }
}

async fn look() -> Result<String, String> {
    let Some(api) = ApiServer::find() else {
        return match ApiServer::has_manifest() {
            true => Err("is not running".into()),
            false => Ok("No API server runs on this node, so none was checked.".into()),
        };
    };
    let readiness = api.readiness().await;
    let count = match Connection::as_admin(&api.endpoint()).await {
        Ok(connection) => match count_secrets(&connection).await {
            Ok(count) => Ok(count),
            Err(Failure::Refused { code: 401, message }) => Err(message),
            Err(failure) => return Err(format!("cannot read its Secrets ({failure})")),
        },
        Err(error) => Err(format!("{ADMIN_CONF}: {error:#}")),
    };
    let unchecked = match readiness {
        Some(false) => return Err("is not ready".into()),
        Some(true) => "can read Secrets",
        None => "is ready and can read Secrets",
    };
    Ok(match count {
        Ok(count) => format!("This node's API server has read all {count} Secret(s)."),
        Err(why) => {
            format!("Whether the API server {unchecked} was not checked ({why}); try `kubectl get secrets -A`.")
        }
    })
}

/// Only their names leave the server, which must decrypt each all the same.
async fn count_secrets(connection: &Connection) -> Result<usize, Failure> {
    let (mut count, mut params) = (0, ListParams::default().limit(PAGE));
    loop {
        let page = connection.call(|client| async { Api::<Secret>::all(client).list_metadata(&params).await }).await?;
        count += page.items.len();
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(count);
        }
    }
}
