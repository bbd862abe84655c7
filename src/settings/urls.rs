//! The URLs that etcd listens on and advertises.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub tls: bool,
    /// A DNS name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn new(tls: bool, host: &str, port: u16) -> Self {
        Self { tls, host: host.to_owned(), port }
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    pub fn is_wildcard(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_unspecified())
    }

    /// Whether another machine could dial this.
    pub fn is_routable(&self) -> bool {
        !self.is_loopback() && !self.is_wildcard()
    }

    /// Where to dial a listener from its own node.
    pub fn dialable(self) -> Self {
        match self.ip().filter(IpAddr::is_unspecified) {
            Some(IpAddr::V4(_)) => Self { host: "127.0.0.1".into(), ..self },
            Some(IpAddr::V6(_)) => Self { host: "::1".into(), ..self },
            None => self,
        }
    }

    /// The TCP endpoints in a comma-separated list. Unix sockets are passed over.
    pub fn list(urls: &str) -> Vec<Self> {
        urls.split(',').filter_map(|url| url.trim().parse().ok()).collect()
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = url::Url::parse(text).ok().and_then(|url| {
            let is_bare = ["http", "https"].contains(&url.scheme()) && url.path() == "/" && url.query().is_none();
            let has_port = text.trim_end_matches('/').rsplit(':').next()?.parse::<u16>().is_ok();
            let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
            (is_bare && has_port).then_some((url.scheme() == "https", host, url.port_or_known_default()?))
        });
        let (tls, host, port) = parts.ok_or_else(|| format!("{text:?} is not a URL like https://10.0.0.11:2379"))?;
        Ok(Self { tls, host, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https" } else { "http" };
        if self.host.contains(':') {
            write!(f, "{scheme}://[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{scheme}://{}:{}", self.host, self.port)
        }
    }
}
