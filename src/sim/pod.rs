//! What a manifest means to the model.

use std::net::IpAddr;

use super::network::url;
use serde::Deserialize;

use crate::ids::{NodeName, Stamp};
use crate::render::MANIFEST_FILE;
use crate::settings::base::{Base, Volume};
use crate::settings::config::{MemberConfig, is_unit};
use crate::settings::version::Version;

/// The model reads a revision's flaw from this flag, so that a spec can set it and `repair` can fix it.
pub const FLAW_FLAG: &str = "auth-token";
pub const SOUND_VALUE: &str = "simple";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Flaw {
    FailsPreflight,
    Crashes,
    NeverStarts,
    NeverServes,
    /// The member is healthy, but the API server cannot use it.
    Unusable,
    /// It passes every gate. Load then gets each member that runs it killed for memory, all at once.
    FailsLate,
    /// The same, but only the first member to run it fails, and that exits.
    FailsLateOnOne,
}

impl Flaw {
    pub const EARLY: [Self; 5] =
        [Self::FailsPreflight, Self::Crashes, Self::NeverStarts, Self::NeverServes, Self::Unusable];
    pub const LATE: [Self; 2] = [Self::FailsLate, Self::FailsLateOnOne];

    pub fn is_late(self) -> bool {
        Self::LATE.contains(&self)
    }

    pub fn value(self) -> &'static str {
        match self {
            Self::FailsPreflight => "FAILS_PREFLIGHT",
            Self::Crashes => "CRASHES",
            Self::NeverStarts => "NEVER_STARTS",
            Self::NeverServes => "NEVER_SERVES",
            Self::Unusable => "UNUSABLE",
            Self::FailsLate => "FAILS_LATE",
            Self::FailsLateOnOne => "FAILS_LATE_ON_ONE",
        }
    }

    pub fn named(value: Option<&str>) -> Option<Self> {
        Self::EARLY.into_iter().chain(Self::LATE).find(|flaw| Some(flaw.value()) == value)
    }
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub file: String,
    pub text: String,
    pub config: MemberConfig,
    pub version: Version,
    pub quota: u64,
    pub stamp: Option<Stamp>,
    pub flaw: Option<Flaw>,
    /// Its peer listeners, and the host of its client URL.
    pub listens_on: Vec<IpAddr>,
    pub advertises: IpAddr,
}

/// To the kubelet, the same text is the same pod.
impl PartialEq for Pod {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Pod {
    pub fn new(file: &str, text: String, config: MemberConfig, stamp: Option<Stamp>) -> Self {
        let version = config.version().unwrap_or(Version::v3(0, 0));
        let (flaw, quota) = (Flaw::named(config.flag(FLAW_FLAG)), config.quota());
        let addresses = |flag| config.endpoints(flag).into_iter().filter_map(|url| url.ip());
        let listens_on = addresses("listen-peer-urls").collect();
        let advertises = addresses("advertise-client-urls").next().unwrap_or([0; 4].into());
        Self { file: file.into(), text, config, version, quota, stamp, flaw, listens_on, advertises }
    }

    /// The same pod after someone has set a flag in an editor, which leaves the stamp as it was.
    pub fn edited(&self, flag: &str, value: &str) -> Self {
        let mut config = self.config.clone();
        config.flags.insert(flag.into(), value.into());
        Self::new(&self.file, format!("{}# {flag}={value}\n", self.text), config, self.stamp.clone())
    }

    /// What a legacy reader makes of this manifest.
    pub fn base(&self, node: &NodeName) -> Base {
        let flags = self.config.flags.iter();
        let free = flags.filter(|(flag, _)| crate::settings::flags::protection(flag).is_none() && !is_field(flag));
        let args = free.map(|(flag, value)| (flag.clone(), value.as_str().into())).collect();
        let urls = |flag| self.config.endpoints(flag).iter().map(ToString::to_string).collect();
        Base {
            args,
            peer_urls: urls("initial-advertise-peer-urls"),
            listen_peer_urls: urls("listen-peer-urls"),
            listen_client_urls: urls("listen-client-urls"),
            ..kubeadm_base(node, &self.config.image, self.advertises)
        }
    }

    pub fn fails_late(&self) -> bool {
        self.flaw.is_some_and(Flaw::is_late)
    }

    pub fn is_service(&self) -> bool {
        is_unit(&self.file)
    }

    pub fn label(&self) -> String {
        let origin = match (&self.stamp, &self.config.awaits) {
            (Some(_), None) => "",
            (Some(_), Some(_)) => ", with a waiter",
            (None, _) if self.file == MANIFEST_FILE => ", as kubeadm wrote it",
            (None, _) => ", as its owner wrote it",
        };
        let flaw = self.flaw.map(|flaw| format!(", {}", flaw.value())).unwrap_or_default();
        let place = match self.listens_on[..] {
            [_, _] => ", on both addresses".into(),
            [only] if only.to_string().ends_with('2') => format!(", on {only}"),
            _ => String::new(),
        };
        format!("{}{origin}{flaw}{place}", self.version)
    }
}

/// Flags that a base holds in fields of their own.
fn is_field(flag: &str) -> bool {
    flag.ends_with("-file") || flag.ends_with("-client-urls") || flag.ends_with("-peer-urls")
}

pub fn kubeadm_base(node: &NodeName, image: &str, address: IpAddr) -> Base {
    let volume = |name: &str, path: &str| Volume {
        name: name.into(),
        host_path: path.into(),
        mount_path: path.into(),
        ..Volume::default()
    };
    Base {
        name: Some(node.0.clone()),
        image: Some(image.into()),
        data_dir: Some("/var/lib/etcd".into()),
        peer_urls: url(address, 2380),
        client_urls: url(address, 2379),
        volumes: vec![volume("etcd-data", "/var/lib/etcd"), volume("etcd-certs", "/etc/kubernetes/pki/etcd")],
        ..Base::default()
    }
}
