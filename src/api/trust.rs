//! What a node reports of etcd's CAs. A CA goes by the fingerprint of its key, which outlasts a renewal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::seconds;
use crate::ids::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Trust {
    /// Those in the CA file.
    pub authorities: Vec<Authority>,
    /// The one whose key is on the node.
    #[serde(skip_serializing_if = "is_default")]
    pub signer: Option<String>,
    /// Why the signer cannot be signed again here.
    #[serde(skip_serializing_if = "is_default")]
    pub cannot_renew: Option<String>,
    /// Why it cannot be replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub cannot_rotate: Option<String>,
    /// Set while etcd has other CAs than the file has now.
    #[serde(skip_serializing_if = "is_default")]
    pub stale_etcd: Option<Stale>,
    /// The same for the API server.
    #[serde(skip_serializing_if = "is_default")]
    pub stale_api_server: Option<Stale>,
    /// New CAs that the node holds with their keys, and does not sign with yet.
    #[serde(skip_serializing_if = "is_default")]
    pub staged: Vec<String>,
    /// The age public key to which a new CA may be sealed.
    #[serde(skip_serializing_if = "is_default")]
    pub recipient: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub former: Vec<FormerCa>,
    /// While a replaced CA is trusted, whatever may still use it.
    #[serde(skip_serializing_if = "is_default")]
    pub clients: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authority {
    pub key: String,
    pub not_after: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stale {
    /// When the CAs that the process has loaded end, if that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_after: Option<String>,
}

/// A CA that has been renewed or replaced. Backups of that time are marked with it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct FormerCa {
    pub key: String,
    /// The CA file as it then was.
    pub text: String,
}

impl Trust {
    pub fn trusts(&self, key: &str) -> bool {
        self.authorities.iter().any(|authority| authority.key == key)
    }

    pub fn signs_with(&self, key: &str) -> bool {
        self.signer.as_deref() == Some(key)
    }

    /// Whether the node has this CA's key.
    pub fn holds(&self, key: &str) -> bool {
        self.signs_with(key) || self.staged.iter().any(|staged| staged == key)
    }

    pub fn is_stale(&self) -> bool {
        self.stale_etcd.is_some() || self.stale_api_server.is_some()
    }

    /// When the signer ends, by the file.
    pub fn end(&self) -> Option<i64> {
        self.authorities.iter().filter(|it| self.signs_with(&it.key)).filter_map(|it| seconds(&it.not_after)).max()
    }

    /// The same, or earlier where a process has an older one.
    pub fn end_in_use(&self) -> Option<i64> {
        self.stale_etcd.iter().chain(&self.stale_api_server).filter_map(Stale::end).chain(self.end()).min()
    }

    /// The CAs that a rotation has replaced, and that are still trusted.
    pub fn replaced(&self) -> impl Iterator<Item = &String> {
        let is_replaced = |key: &&String| !self.holds(key) && self.former.iter().any(|former| former.key == **key);
        self.authorities.iter().filter(|_| self.signer.is_some()).map(|authority| &authority.key).filter(is_replaced)
    }
}

impl Stale {
    pub fn end(&self) -> Option<i64> {
        seconds(self.not_after.as_ref()?)
    }
}

/// Whether a rotation has stopped with some certificates still to issue.
pub fn is_half_way(all: &[&Trust]) -> bool {
    all.iter().any(|trust| trust.signer != all[0].signer || trust.staged.iter().any(|key| trust.trusts(key)))
}

/// Whether all that is left of a rotation is to drop the old CA.
pub fn awaits_drop(all: &[&Trust]) -> bool {
    !is_half_way(all) && all.iter().any(|trust| trust.replaced().next().is_some())
}
