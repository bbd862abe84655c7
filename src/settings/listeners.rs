//! URLs that etcd cannot listen on or advertise.

use std::net::{IpAddr, Ipv4Addr};

use super::faults::Fault;
use super::flags::Flags;
use super::urls::Endpoint;

pub const LISTENING: [&str; 4] =
    ["listen-metrics-urls", "listen-client-http-urls", "listen-client-urls", "listen-peer-urls"];
pub const ADVERTISING: [&str; 2] = ["advertise-client-urls", "initial-advertise-peer-urls"];
/// In one list. Every listener is compared with every other.
pub const MAX_URLS: usize = 64;

pub fn faults(keyed: &Flags) -> Vec<Fault> {
    let (mut faults, mut listeners) = (Vec::new(), Vec::new());
    for flag in LISTENING.into_iter().chain(ADVERTISING) {
        let Some(urls) = keyed.get(flag).filter(|urls| !urls.is_empty()) else { continue };
        if urls.split(',').count() > MAX_URLS {
            faults.push(Fault::harmful(&[flag], format!("list at most {MAX_URLS} URLs")));
            continue;
        }
        for text in urls.split(',').map(str::trim).filter(|url| !url.starts_with("unix")) {
            match endpoint(flag, text) {
                Ok(url) if LISTENING.contains(&flag) => {
                    faults.extend(without_certificate(keyed, flag, &url));
                    listeners.push((flag, url));
                }
                Ok(_) => {}
                Err(why) => faults.push(Fault::fatal(&[flag], why)),
            }
        }
    }
    let shares_ports = keyed.get("socket-reuse-port").is_some_and(|value| value == "true");
    for (index, first) in listeners.iter().enumerate() {
        faults.extend(listeners.iter().skip(index + 1).find_map(|second| clash(first, second, shares_ports)));
    }
    faults
}

fn endpoint(flag: &str, text: &str) -> Result<Endpoint, String> {
    let url: Endpoint = text.parse()?;
    if text.ends_with('/') {
        Err(format!("etcd takes no path in {text}; leave out the last `/`"))
    } else if url.host.contains(['{', '}', '`']) {
        Err(format!("nothing fills in the placeholder in {text}; write the address out"))
    } else if LISTENING.contains(&flag) && url.ip().is_none() && url.host != "localhost" {
        Err(format!("etcd cannot listen on the name in {text}; write an IP address"))
    } else {
        Ok(url)
    }
}

fn without_certificate(keyed: &Flags, flag: &str, url: &Endpoint) -> Option<Fault> {
    let prefix = if flag == "listen-peer-urls" { "peer-" } else { "" };
    let [cert, key, auto] = ["cert-file", "key-file", "auto-tls"].map(|name| format!("{prefix}{name}"));
    let is_set = |name: &String| keyed.get(name).is_some_and(|value| !value.is_empty() && value != "false");
    let has_certificate = is_set(&cert) && is_set(&key) || is_set(&auto);
    let message = format!("etcd cannot serve {url} with no certificate; set {cert} and {key}");
    (url.tls && !has_certificate).then(|| Fault::fatal(&[flag, &cert, &key, &auto], message))
}

fn clash((flag, url): &(&str, Endpoint), (other_flag, other): &(&str, Endpoint), shares_ports: bool) -> Option<Fault> {
    if url.port != other.port || url.port == 0 {
        return None;
    }
    let ip = |url: &Endpoint| url.ip().unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST));
    // Go's wildcard listener takes both IPv4 and IPv6.
    let overlap = ip(url) == ip(other) || url.is_wildcard() || other.is_wildcard();
    // One client listener serves both HTTP and HTTPS.
    let is_one_socket = url == other || url.host == other.host && flag.starts_with("listen-client");
    if !overlap || flag == other_flag && (is_one_socket || shares_ports) {
        return None;
    }
    let message = format!(
        "etcd already uses port {}: {url} in {flag} clashes with {other} in {other_flag}; choose another",
        url.port
    );
    Some(Fault { is_fatal: !shares_ports, ..Fault::fatal(&[flag, other_flag], message) })
}
