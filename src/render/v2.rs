//! The values of template version 2, as far as they differ from version 1's. A change to its output needs a version 3.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde_json::{Value, json};

use super::v1;
use crate::settings::config::{ADVERTISE_ANNOTATION, MemberConfig, TEMPLATE_ANNOTATION};

pub fn values(config: &MemberConfig) -> Value {
    let (mut values, user) = (v1::values(config), &config.user);
    values["annotations"][TEMPLATE_ANNOTATION] = "2".into();
    // kubeadm dials the whole value as one URL, from other nodes, with TLS.
    let advertised = config.endpoints("advertise-client-urls").into_iter();
    if let Some(url) = advertised.min_by_key(|url| (!url.is_routable(), !url.tls)) {
        values["annotations"][ADVERTISE_ANNOTATION] = url.to_string().into();
    }
    // The kubelet rejects a pod that declares a port of the legacy pod beside it.
    values["ports"] = json!(config.awaits.is_none().then_some(&config.ports));

    let switches = [
        ("privileged", user.privileged.then_some(true)),
        ("allowPrivilegeEscalation", user.allow_privilege_escalation),
    ];
    let privileges: BTreeMap<_, _> = switches.into_iter().filter_map(|(field, is_on)| Some((field, is_on?))).collect();
    values["hasSecurityContext"] = (!privileges.is_empty() || user.capabilities != Default::default()).into();
    values["privileges"] = json!(privileges);
    values["capabilities"] = json!(user.capabilities);

    if let Some(Value::Array(command)) = values.pointer_mut("/waiter/command") {
        let listeners = config.endpoints("listen-client-http-urls").into_iter();
        let addresses = listeners.filter_map(|url| Some(SocketAddr::new(url.ip()?, url.port)));
        command.extend(addresses.map(|address| format!("--listen={address}").into()));
    }
    values
}
