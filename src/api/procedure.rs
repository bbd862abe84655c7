//! The procedures that a task asks for: what the ledger holds of one, and a node's share in it.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::task::Origin;
use crate::ids::{ClusterId, NodeName, digest, is_default};

/// It holds what was decided. The present phase is worked out from the reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Procedure {
    /// The task's uid.
    pub task: String,
    pub origin: Origin,
    pub goal: Goal,
    /// Every node has passed the first phase.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: bool,
    /// It is past the point up to which it can be called off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub committed: bool,
    /// Why it is on its way back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub called_off: Option<String>,
}

/// A CA goes by the fingerprint of its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Goal {
    Downgrade {
        minor: u32,
    },
    RenewCa {
        until: String,
    },
    RotateCa {
        /// Empty until a node has generated the CA.
        key: String,
    },
    DropOldCa {
        keys: Vec<String>,
    },
    MoveMember {
        node: NodeName,
        #[schemars(with = "String")]
        from: IpAddr,
        #[schemars(with = "String")]
        to: IpAddr,
    },
}

/// Work that stops no process. A keeper does it between steps, and again if it has failed or been forgotten.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Duty {
    /// The task's uid.
    pub task: String,
    /// A keeper in another cluster, as after a restore, declines.
    pub cluster: ClusterId,
    pub work: DutyWork,
}

impl Duty {
    /// What its outcome has in place of a task's uid.
    pub fn id(&self) -> String {
        digest(self)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum DutyWork {
    BeginDowngrade {
        minor: u32,
    },
    EndDowngrade {},
    RenewCa {
        until: String,
    },
    /// Make a key to which the new CA can be sealed.
    MakeRecipient {},
    /// The outcome is the new CA's fingerprint.
    GenerateCa {
        until: String,
    },
    /// The outcome is the CA with its key, encrypted.
    SealCa {
        key: String,
        recipients: Vec<String>,
    },
    ReceiveCa {
        sealed: String,
    },
    TrustCas {
        keys: Vec<String>,
    },
    /// Undo all of a rotation that has issued nothing.
    ForgetNewCa {
        key: String,
    },
    /// The certificates are good for at least this many days.
    Reissue {
        key: String,
        days: u32,
    },
    DropCas {
        keys: Vec<String>,
    },
    /// On the node that is to move, whether it can. On any other, whether it could reach the member there.
    /// The outcome is what stands in the way, or empty.
    CheckAddress {
        member: NodeName,
        #[schemars(with = "String")]
        from: IpAddr,
        #[schemars(with = "String")]
        to: IpAddr,
        port: u16,
    },
    /// The outcome names the files.
    FindAddress {
        #[schemars(with = "String")]
        address: IpAddr,
    },
}
