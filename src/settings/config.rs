//! Everything that one member's manifest is made from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Invalid;
use super::base::{PullPolicy, Resources, User, Volume, host_path};
use super::flags::{self, Flags};
use super::go;
use super::spec::ProbeKind;
use super::urls::Endpoint;
use super::version::Version;
use crate::ids::{Stamp, digest, is_default};

pub const LATEST_TEMPLATE: u32 = 2;
/// From version 2 on a manifest names its template, so that it is adopted afresh with the same.
pub const TEMPLATE_ANNOTATION: &str = "etcd-warden.io/template-version";
/// Carries the stamp into the etcd process. etcd warns about unknown variables that start with `ETCD_`.
pub const STAMP_VARIABLE: &str = "WARDEN_STAMP";
pub const OWN_PREFIX: &str = "etcd-warden.io/";
pub const ADVERTISE_ANNOTATION: &str = "kubeadm.kubernetes.io/etcd.advertise-client-urls";
pub const FIXED_LABELS: [(&str, &str); 2] = [("component", "etcd"), ("tier", "control-plane")];
pub const DATA_VOLUME: &str = "etcd-data";
/// etcd's own default.
pub const DEFAULT_QUOTA: u64 = 2 << 30;
/// etcd's default for `max-request-bytes`, which the API server relies on.
pub const KUBERNETES_REQUEST_BYTES: u64 = 1_572_864;

/// Whether a member is started by this systemd unit, and not by a manifest.
pub fn is_unit(file: &str) -> bool {
    file.ends_with(".service")
}

/// One member's settings with every layer applied. The stamp is its digest, so a new field must be
/// left out while it has its default, or a new release would restart every member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberConfig {
    pub template_version: u32,
    pub image: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_pull_policy: PullPolicy,
    /// In the spelling that the image's minor takes.
    pub flags: Flags,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    pub volumes: Vec<Volume>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: User,
    /// The ports that the pod declares, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ports: BTreeMap<String, u16>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub probe: ProbeKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarted_at: Option<String>,
    /// The path of the legacy manifest or unit that must be gone before etcd starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits: Option<String>,
}

/// The files with which a member's own node talks to etcd.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientTls {
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
}

/// What no revision may change.
#[derive(Debug, PartialEq, Eq)]
pub struct Identity<'a> {
    pub name: &'a str,
    pub peer_urls: &'a str,
    pub data_dir: Option<String>,
    pub wal_dir: Option<String>,
}

impl MemberConfig {
    pub fn stamp(&self) -> Stamp {
        Stamp(digest(self))
    }

    pub fn version(&self) -> Option<Version> {
        Version::in_tag(&self.image)
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.get(name).map(String::as_str)
    }

    pub fn endpoints(&self, flag: &str) -> Vec<Endpoint> {
        Endpoint::list(self.flag(flag).unwrap_or_default())
    }

    /// The command line of the etcd process.
    pub fn command(&self) -> Vec<String> {
        let flags = self.flags.iter().map(|(name, value)| format!("--{name}={value}"));
        std::iter::once("etcd".to_owned()).chain(flags).collect()
    }

    /// Where the path in a flag is on the node.
    pub fn host_path_of(&self, flag: &str) -> Option<String> {
        host_path(&self.volumes, self.flag(flag)?)
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity {
            name: self.flag("name").unwrap_or_default(),
            peer_urls: self.flag("initial-advertise-peer-urls").unwrap_or_default(),
            data_dir: self.host_path_of("data-dir"),
            wal_dir: self.host_path_of("wal-dir"),
        }
    }

    /// The flags that name a file which etcd reads at start, with their paths in the container.
    pub fn file_flags(&self) -> impl Iterator<Item = (&str, &str)> {
        let files = self.flags.iter().filter(|(name, path)| name.ends_with("-file") && !path.is_empty());
        files.map(|(name, path)| (name.as_str(), path.as_str()))
    }

    /// Where probes dial the member: the node's address if etcd listens there, since loopback may be detoured.
    pub fn probe_endpoint(&self) -> Option<Endpoint> {
        let listeners = self.endpoints("listen-client-urls");
        let is_served = |url: &Endpoint| {
            listeners.iter().any(|listener| {
                let same_host = listener.is_wildcard() || listener.host == url.host;
                listener.port == url.port && (same_host || url.ip().is_none() && listener.is_routable())
            })
        };
        let advertised = self.endpoints("advertise-client-urls").into_iter();
        let mut own = advertised.filter(is_served).chain(listeners.iter().cloned());
        own.find(Endpoint::is_routable).or_else(|| listeners.first().cloned().map(Endpoint::dialable))
    }

    /// Whether probes reach the member by a way that no detour takes.
    pub fn is_probed_apart(&self) -> bool {
        self.probe_endpoint().is_some_and(|probe| probe.is_routable())
    }

    /// The listener that answers health checks without a certificate.
    pub fn health_endpoint(&self) -> Option<Endpoint> {
        self.endpoints("listen-metrics-urls").into_iter().find(|url| !url.tls).map(Endpoint::dialable)
    }

    /// The peer certificate is always good for clients; it serves if the client port trusts its CA.
    pub fn client_tls(&self) -> ClientTls {
        let file = |name: &str| self.flag(name).filter(|path| !path.is_empty()).map(str::to_owned);
        let ca = file("trusted-ca-file");
        let prefixes: &[&str] = if ca == file("peer-trusted-ca-file") { &["peer-client-", "peer-", ""] } else { &[""] };
        let pair = prefixes.iter().find_map(|p| file(&format!("{p}cert-file")).zip(file(&format!("{p}key-file"))));
        let (cert, key) = pair.unzip();
        ClientTls { ca, cert, key }
    }

    pub fn quota(&self) -> u64 {
        // A negative quota is none.
        let quota = self.flag("quota-backend-bytes").and_then(go::integer).filter(|quota| *quota != 0);
        quota.map_or(DEFAULT_QUOTA, |quota| quota.try_into().unwrap_or(u64::MAX))
    }

    /// The largest write that the member takes.
    pub fn max_request_bytes(&self) -> u64 {
        let bytes = self.flag("max-request-bytes").and_then(go::integer);
        bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(KUBERNETES_REQUEST_BYTES)
    }

    /// How long a stopping etcd may wait for the streams of one client listener: 5 s and two election timeouts.
    pub fn listener_stop_seconds(&self) -> u64 {
        let election_ms: u64 = self.flag("election-timeout").and_then(|ms| ms.parse().ok()).unwrap_or(1000);
        5 + election_ms.saturating_mul(2).div_ceil(1000)
    }

    /// Long enough for a clean stop.
    pub fn grace_seconds(&self) -> u64 {
        let listeners = self.endpoints("listen-client-urls").len() as u64;
        (listeners * self.listener_stop_seconds() + 10).max(30)
    }

    /// In bytes.
    pub fn memory_limit(&self) -> Option<u64> {
        super::text::quantity(&self.resources.limits.get("memory")?.0).map(|bytes| bytes as u64).filter(|it| *it > 0)
    }

    /// Whether a client listener has this very address, or every address on this port.
    pub fn listens_at(&self, url: &Endpoint) -> bool {
        let listeners = self.endpoints("listen-client-urls");
        listeners.iter().any(|it| it.port == url.port && (it.host == url.host || it.is_wildcard()))
    }

    /// Every TCP listener.
    pub fn listeners(&self) -> impl Iterator<Item = Endpoint> {
        let lists = self.flags.iter().filter(|(flag, _)| flag.starts_with("listen-") && flag.ends_with("-urls"));
        lists.flat_map(|(_, urls)| Endpoint::list(urls))
    }

    /// Where the kubelet asks whether etcd is alive, and for which path. Without one it only connects.
    pub fn liveness_probe(&self) -> Option<(Endpoint, Option<&'static str>)> {
        // Liveness must depend on neither quorum nor alarms, and `/health` depends on both. A defrag blocks any read.
        let path = self.has_livez().then_some("/livez?exclude=serializable_read");
        self.health_endpoint().map(|url| (url, path)).or_else(|| Some((self.probe_endpoint()?, None)))
    }

    pub fn has_livez(&self) -> bool {
        self.version().is_some_and(|version| {
            version >= Version::v3(5, 11) || (Version::v3(4, 29)..Version::v3(5, 0)).contains(&version)
        })
    }

    /// The same settings with keyed flags laid over them, for `image`.
    pub fn changed(&self, image: &str, changes: &Flags) -> Result<Self, Invalid> {
        let version = Version::of_image(image).map_err(|why| Invalid::new("image", why))?;
        let invalid = |(flag, why): (String, String)| Invalid::new(flag, why);
        let mut keyed = flags::keyed(self.flags.iter().map(|(k, v)| (k.as_str(), v.as_str()))).map_err(invalid)?;
        keyed.extend(changes.clone());
        Ok(Self {
            image: image.to_owned(),
            flags: flags::spell(&keyed, version.minor).map_err(invalid)?,
            ..self.clone()
        })
    }

    /// Whether the keyed flags already have these values.
    pub fn has_flags(&self, wanted: &Flags) -> bool {
        wanted.is_empty() || self.changed(&self.image, wanted).is_ok_and(|changed| changed == *self)
    }
}
