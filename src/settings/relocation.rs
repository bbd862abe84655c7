//! A member's settings at another address.

use std::net::IpAddr;

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::base::Base;
use super::config::MemberConfig;
use super::flags::Flags;
use super::urls::Endpoint;

/// One of the two restarts of a move. Making it twice changes nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Relocation {
    #[schemars(with = "String")]
    pub from: IpAddr,
    #[schemars(with = "String")]
    pub to: IpAddr,
    /// The member listens on both addresses, and keeps its peer URL.
    pub keeps_old: bool,
}

/// An address to move to, as a user typed it.
pub fn address(typed: &str) -> Result<IpAddr, String> {
    let ip = typed.trim().trim_matches(['[', ']']).parse::<IpAddr>().map(|ip| ip.to_canonical());
    let ip = ip.map_err(|_| format!("{typed:?} is no IP address; write one without scheme, port or prefix length"))?;
    let is_dialable = !(ip.is_loopback() || ip.is_unspecified() || ip.is_multicast());
    is_dialable.then_some(ip).ok_or_else(|| format!("no other node can dial {ip}; write the node's own address"))
}

pub fn addresses_in(urls: &[String]) -> impl Iterator<Item = IpAddr> + use<> {
    Endpoint::list(&urls.join(",")).into_iter().filter(Endpoint::is_routable).filter_map(|url| url.ip())
}

/// Where other members reach this one. One that is known by a name has only its listeners to tell.
pub fn address_of(base: &Base) -> Result<IpAddr, &'static str> {
    let found = addresses_in(&base.peer_urls).chain(addresses_in(&base.listen_peer_urls)).next();
    found.ok_or("the member's settings name no IP address, so there is nothing to move; point its name at the new one")
}

/// `text` with another address for each mention of `from`, though not for a longer address that starts with it.
pub fn in_text(text: &str, from: IpAddr, to: IpAddr) -> String {
    let pattern = if from.is_ipv4() { r"[0-9]+(\.[0-9]+)+" } else { r"[0-9a-fA-F]*(:[0-9a-fA-F]*){2,}" };
    let moved = |found: &Captures<'_>| if found[0].parse() == Ok(from) { to.to_string() } else { found[0].to_owned() };
    Regex::new(pattern).map_or_else(|_| text.to_owned(), |address| address.replace_all(text, moved).into_owned())
}

pub fn mentions(text: &str, address: IpAddr) -> bool {
    in_text(text, address, IpAddr::from([0; 4])) != text
}

impl Relocation {
    /// The value of a flag that lists URLs, each perhaps after `name=`.
    pub fn urls(self, flag: &str, list: &str) -> String {
        let is_listener = ["listen-client-urls", "listen-peer-urls"].contains(&flag);
        let is_moved = match self.keeps_old {
            true => is_listener || flag == "advertise-client-urls",
            false => flag.ends_with("-urls") || flag == "initial-cluster",
        };
        let moved = |entry: &str| {
            let (name, url) = entry.split_at(entry.find('=').map_or(0, |end| end + 1));
            let url = url.trim().parse::<Endpoint>().ok().filter(|url| is_moved && url.ip() == Some(self.from))?;
            Some(format!("{name}{}", Endpoint { host: self.to.to_string(), ..url }))
        };
        if list.split(',').all(|entry| moved(entry).is_none()) {
            return list.to_owned();
        }
        let mut entries = Vec::new();
        for entry in list.split(',') {
            let kept = (moved(entry).is_none() || self.keeps_old && is_listener).then(|| entry.to_owned());
            for entry in kept.into_iter().chain(moved(entry)) {
                if !entries.contains(&entry) {
                    entries.push(entry);
                }
            }
        }
        entries.join(",")
    }

    pub fn flags(self, flags: &Flags) -> Flags {
        flags.iter().map(|(flag, value)| (flag.clone(), self.urls(flag, value))).collect()
    }

    pub fn config(self, config: &MemberConfig) -> MemberConfig {
        MemberConfig { flags: self.flags(&config.flags), ..config.clone() }
    }

    pub fn base(self, base: &Base) -> Base {
        let mut base = base.clone();
        for (flag, urls) in [
            ("initial-advertise-peer-urls", &mut base.peer_urls),
            ("listen-peer-urls", &mut base.listen_peer_urls),
            ("advertise-client-urls", &mut base.client_urls),
            ("listen-client-urls", &mut base.listen_client_urls),
        ] {
            *urls = self.urls(flag, &urls.join(",")).split_terminator(',').map(str::to_owned).collect();
        }
        base.args.iter_mut().for_each(|(flag, value)| value.0 = self.urls(flag, &value.0));
        base
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::defaults::completed;
    use crate::settings::resolve::resolve;
    use crate::settings::spec::{Listen, Metrics, Spec};

    #[test]
    fn a_moved_member_has_the_settings_that_its_moved_base_gives() {
        let metrics = Some(Metrics { listen: Listen::Node, port: 2381 });
        let spec = Spec { image: Some("etcd:3.6.5".into()), metrics, ..Spec::default() };
        for (from, to) in [("10.0.0.1", "10.0.0.12"), ("fd00::1", "fd00::1:2")] {
            let [old, new] = [from, to].map(|at| completed(&Base::default(), &"cp1".into(), Some(at)).unwrap());
            let config = |base: &Base| resolve(&spec, &"cp1".into(), Some(base)).unwrap();
            let both = Relocation { from: address(from).unwrap(), to: address(to).unwrap(), keeps_old: true };
            let only = Relocation { keeps_old: false, ..both };
            let back = Relocation { from: both.to, to: both.from, keeps_old: false };
            let between = both.base(&old);
            assert_eq!((&between.peer_urls, between.listen_peer_urls.len()), (&old.peer_urls, 2));
            assert_eq!(
                [both.base(&between), only.base(&between), back.base(&between)],
                [between, new.clone(), old.clone()]
            );
            assert_eq!(only.config(&both.config(&config(&old))), config(&new));
            assert_eq!(back.config(&both.config(&config(&old))), config(&old));
        }
    }

    #[test]
    fn only_the_very_address_is_replaced_in_text() {
        let moved = |text, from, to| in_text(text, address(from).unwrap(), address(to).unwrap());
        assert_eq!(
            moved("10.0.0.1:1,110.0.0.1 10.0.0.12 =10.0.0.1.", "10.0.0.1", "10.9.9.9"),
            "10.9.9.9:1,110.0.0.1 10.0.0.12 =10.9.9.9."
        );
        assert_eq!(
            moved("[fd00::1]:2379 fd00::1:2 host: FD00:0::1", "fd00::1", "fd00::9"),
            "[fd00::9]:2379 fd00::1:2 host: fd00::9"
        );
    }
}
