//! Which of a node's etcds holds the cluster's state. Another may hold its events, or belong to the network plugin.

use super::launch::{Launch, Reader};
use super::precedence::effective;
use super::view::View;
use super::{Context, Files, Running};
use crate::settings::base::Base;
use crate::settings::urls::Endpoint;

/// Where the node's API server stores things.
#[derive(Debug)]
pub struct Storage {
    main: Vec<Endpoint>,
    /// For single resources, such as events.
    overrides: Vec<Endpoint>,
}

#[derive(Debug)]
pub struct Candidate {
    /// What to call it in a refusal.
    name: String,
    /// Where it listens for clients, and what it advertises to them.
    urls: Vec<Endpoint>,
}

impl Storage {
    /// `None` if the command names no server on TCP.
    pub fn of(command: &[String]) -> Option<Self> {
        let main: Vec<_> = values(command, "--etcd-servers").flat_map(Endpoint::list).collect();
        // As in `/events#https://a:2383;https://b:2383,coordination.k8s.io/leases#https://a:2385`.
        let overrides = values(command, "--etcd-servers-overrides").flat_map(|list| list.split([',', '#', ';']));
        (!main.is_empty()).then(|| Self { main, overrides: overrides.flat_map(Endpoint::list).collect() })
    }

    /// Refuses an etcd that is dialled for overrides alone.
    pub fn check(&self, etcd: &Candidate) -> Result<(), String> {
        // A DNS name on the main storage's port may be any machine's.
        let is_clear = |url: &&Endpoint| url.ip().is_some() || self.main.iter().all(|main| main.port != url.port);
        let overrides: Vec<_> = self.overrides.iter().filter(is_clear).cloned().collect();
        if etcd.is_among(&self.main) || !etcd.is_among(&overrides) {
            return Ok(());
        }
        Err(format!(
            "{} is only in the API server's --etcd-servers-overrides, so it does not hold the cluster's state; start the \
             etcd of its --etcd-servers, and if that is no pod, run this one outside the manifest folder",
            etcd.name
        ))
    }
}

/// The API server's lists add up when a flag is repeated.
fn values<'a>(command: &'a [String], flag: &'a str) -> impl Iterator<Item = &'a str> {
    command.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(flag)? {
        "" => command.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

impl Candidate {
    pub fn of_base(name: String, base: &Base) -> Self {
        let urls = base.listen_client_urls.iter().chain(&base.client_urls).flat_map(|url| Endpoint::list(url));
        Self { name, urls: urls.collect() }
    }

    /// `files` are as the process sees them. One whose settings cannot be read has no URLs, and so is never dialled.
    pub fn of_process(name: String, running: Running, files: &dyn Files) -> Self {
        let launch = Launch { command: running.command, env: running.env, working_dir: None };
        let settings = effective(&mut Reader::new(files, &Context::default()), &launch, &View::Host, None);
        let urls = settings.iter().flat_map(|settings| {
            let listeners = settings.flags.get("listen-client-urls").map_or("http://localhost:2379", String::as_str);
            [listeners].into_iter().chain(settings.flags.get("advertise-client-urls").map(String::as_str))
        });
        Self { name, urls: urls.flat_map(Endpoint::list).collect() }
    }

    /// A DNS name may stand for any address.
    fn is_among(&self, servers: &[Endpoint]) -> bool {
        let leads_to = |server: &Endpoint, own: &Endpoint| match server.is_loopback() {
            true => own.is_loopback() || own.is_wildcard(),
            false => own.host == server.host || own.is_wildcard() || server.ip().is_none() && own.is_routable(),
        };
        servers.iter().any(|server| self.urls.iter().any(|own| own.port == server.port && leads_to(server, own)))
    }

    /// As behind a load balancer, or where the API server lists only other members.
    fn shares_a_port_with(&self, servers: &[Endpoint]) -> bool {
        servers.iter().any(|server| self.urls.iter().any(|own| own.port == server.port && own.is_routable()))
    }
}

/// The position of the etcd that the API server dials for its main storage. `storage` is `None` on a node without one.
pub fn choose(etcds: &[Candidate], storage: Option<&Storage>) -> Result<usize, String> {
    let list = |urls: &[Endpoint]| urls.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(",");
    let describe = |etcd: &Candidate| match &etcd.urls[..] {
        [] => etcd.name.clone(),
        [first, ..] => format!("{} at {first}", etcd.name),
    };
    let all = etcds.iter().map(describe).collect::<Vec<_>>().join(" and ");
    let Some(storage) = storage else {
        return (etcds.len() == 1).then_some(0).ok_or_else(|| {
            format!(
                "the node has {all}, and no API server whose --etcd-servers says which holds the cluster's state; \
                 start the API server, or stop and disable the other etcd until this node is adopted"
            )
        });
    };
    let dialled: Vec<_> = (0..etcds.len()).filter(|index| etcds[*index].is_among(&storage.main)).collect();
    match (&dialled[..], etcds) {
        ([index], _) => Ok(*index),
        ([], [only]) if only.shares_a_port_with(&storage.main) => storage.check(only).map(|()| 0),
        _ => Err(format!(
            "the API server's --etcd-servers ({}) does not single out one etcd of this node, which has {all}; start the \
             one that holds the cluster's state, or list its own address there",
            list(&storage.main)
        )),
    }
}
