//! Refuses files from which etcd could not start. A process that runs has shown that it can.

use crate::settings::base::Base;
use crate::settings::flags::{self, Kind};
use crate::settings::go;
use crate::settings::resolve::faults_of_base;
use crate::settings::version::{MINORS, Version};

const PLACEHOLDERS: [&str; 3] = ["$", "{{", "<"];

pub fn check(base: &Base) -> Result<(), String> {
    let urls = [
        ("initial-advertise-peer-urls", &base.peer_urls),
        ("listen-peer-urls", &base.listen_peer_urls),
        ("advertise-client-urls", &base.client_urls),
        ("listen-client-urls", &base.listen_client_urls),
    ];
    let urls = urls.into_iter().flat_map(|(flag, urls)| urls.iter().map(move |url| (flag, url)));
    let mut identity = base.name.iter().map(|name| ("name", name)).chain(urls);
    if let Some((flag, value)) = identity.find(|(_, value)| PLACEHOLDERS.iter().any(|mark| value.contains(mark))) {
        return Err(format!("--{flag}: nothing fills in the placeholder in {value}; write the value out"));
    }

    // With no version known, only what even the oldest refuses counts.
    let version = base.image.as_deref().and_then(Version::in_tag).unwrap_or(Version::v3(*MINORS.start(), 0));
    if !version.is_supported() {
        return Ok(());
    }
    for (name, value) in &base.args {
        if matches!(flags::kind(name), Some(Kind::Count | Kind::Bytes)) && go::integer(&value.0).is_none() {
            return Err(format!("--{name}: etcd does not start with {:?}; write a whole number with no unit", value.0));
        }
    }
    match faults_of_base(base, version.minor).into_iter().find(|fault| fault.is_fatal) {
        Some(fault) => Err(format!("--{}: {}", fault.flags.first().map_or("", String::as_str), fault.message)),
        None => Ok(()),
    }
}
