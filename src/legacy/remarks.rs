//! Says what stands in the way of managing a member that was read.

use super::launch::Reader;
use crate::settings::base::Base;
use crate::settings::flags;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;
use crate::settings::urls::Endpoint;
use crate::settings::version::{MINORS, Version};

pub fn on(reader: &mut Reader, base: &Base) -> Result<(), String> {
    on_urls(reader, base);
    let version = base.image.as_deref().and_then(Version::in_tag);
    let oldest = Version::v3(*MINORS.start(), 0);
    if let Some(version) = version.filter(|version| *version < oldest) {
        reader.note(format!(
            "etcd {version} is too old to manage; upgrade it to 3.{} first, one minor at a time",
            oldest.minor
        ));
        return Ok(());
    }
    // No spec can fix a value in the base, since it is checked before anything is laid over it.
    flags::keyed_text(&base.args).map_err(|(flag, why)| format!("--{flag}: {why}"))?;
    for name in base.args.keys().filter(|name| flags::kind(name).is_none()) {
        reader.note(format!("--{name} is in none of the flag tables; it is kept as it is"));
    }

    let image = base.image.as_deref().map(|image| Version::of_image(image).map(|_| image.to_owned()));
    let images = match image {
        Some(Ok(image)) => vec![image],
        Some(Err(why)) => {
            reader.note(format!("{why}; set spec.image to the version that runs now"));
            any_minor()
        }
        None => any_minor(),
    };
    let faults = images.into_iter().map(|image| {
        let node = reader.context.node.clone().unwrap_or_else(|| "this node".into());
        resolve(&Spec { image: Some(image), ..Spec::default() }, &node, Some(base)).err()
    });
    if let Some(fault) = faults.collect::<Option<Vec<_>>>().and_then(|faults| faults.into_iter().next()) {
        reader.note(format!("an empty spec cannot manage this member: {fault}"));
    }
    Ok(())
}

fn any_minor() -> Vec<String> {
    MINORS.map(|minor| format!("etcd:3.{minor}.0")).collect()
}

fn on_urls(reader: &mut Reader, base: &Base) {
    for (side, listeners) in [("clients", &base.listen_client_urls), ("peers", &base.listen_peer_urls)] {
        for url in listeners {
            if url.starts_with("http:") {
                reader.note(format!("{side} are served with no TLS on {url}"));
            } else if url.starts_with("unix") {
                reader.note(format!("{url} is a socket file; the node sees it only if a volume holds it"));
            }
        }
    }
    let sides = [(&base.client_urls, &base.listen_client_urls, 2379), (&base.peer_urls, &base.listen_peer_urls, 2380)];
    for (advertised, listeners, port) in sides {
        let is_default = *advertised == [format!("http://localhost:{port}")];
        if is_default && listeners.first().is_some_and(|url| url.contains("//0.0.0.0:")) {
            reader.note(format!(
                "listening on 0.0.0.0, etcd may advertise the node's address in place of localhost:{port}; \
                 compare with `etcdctl member list`"
            ));
        }
    }
    let is_loopback = |urls: &[String]| Endpoint::list(&urls.join(",")).iter().all(Endpoint::is_loopback);
    if is_loopback(&base.peer_urls) {
        reader.note(format!("the peer URL {} is on loopback, so the cluster cannot grow", base.peer_urls.join(",")));
    } else if is_loopback(&base.listen_peer_urls) {
        reader.note("etcd listens for peers on loopback only, so the cluster cannot grow");
    }
}
