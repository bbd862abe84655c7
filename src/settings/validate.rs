//! Checks a spec, and brings it to one form so that only a change of meaning makes a revision.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::base::{Base, Resources, Volume};
use super::config::{ADVERTISE_ANNOTATION, FIXED_LABELS, LATEST_TEMPLATE, OWN_PREFIX, STAMP_VARIABLE};
use super::faults::MAX_VALUE_BYTES;
use super::listeners::MAX_URLS;
use super::spec::{NodeSpec, Spec};
use super::text::{Text, TextMap, quantity};
use super::urls::Endpoint;
use super::version::Version;
use super::{Invalid, flags, nearest};

const MAX_MEMBERS: usize = 7;
/// In one list. Every path is looked up in every volume.
pub const MAX_VOLUMES: usize = 256;

pub(super) fn require(holds: bool, field: &str, message: impl Into<String>) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, message)) }
}

impl Spec {
    /// The same spec, checked, with flags under their keys and lists sorted.
    pub fn normalized(mut self) -> Result<Self, Invalid> {
        if let Some(image) = &self.image {
            Version::of_image(image).map_err(|why| Invalid::new("spec.image", why))?;
        }
        check_template("spec", self.template_version)?;
        normalize_args("spec", &mut self.args, &mut self.remove_args)?;
        normalize_env("spec", &self.env, &mut self.remove_env)?;
        check_resources("spec.resources", &self.resources)?;
        check_sizes("spec.resources", &self.resources)?;
        check_volumes("spec.extraVolumes", &self.extra_volumes)?;
        self.extra_volumes.sort_by(|a, b| a.name.cmp(&b.name));
        check_metadata("spec", &self.pod_labels, &self.pod_annotations)?;
        if let Some(metrics) = &self.metrics {
            require(metrics.port > 0, "spec.metrics.port", "write a port from 1 to 65535")?;
            let is_alone = !self.args.contains_key("listen-metrics-urls");
            require(is_alone, "spec.args.listen-metrics-urls", "spec.metrics sets this too; keep one of them")?;
        }
        let has_time = self.rollout.deadline_seconds > self.rollout.min_ready_seconds;
        require(has_time, "spec.rollout.deadlineSeconds", "make it greater than minReadySeconds")?;
        require(self.rollout.drain_timeout_seconds > 0, "spec.rollout.drainTimeoutSeconds", "allow at least 1")?;
        require(self.revision_history_limit != Some(0), "spec.revisionHistoryLimit", "keep at least 1")?;
        self.backup.check()?;
        self.membership.check()?;
        self.defrag.check()?;
        self.certificates.check()?;
        self.window.iter().try_for_each(|window| window.span(0).map(drop))?;
        normalize_nodes(&mut self.nodes)?;
        Ok(self)
    }
}

fn check_template(at: &str, version: Option<u32>) -> Result<(), Invalid> {
    let is_known = version.is_none_or(|version| (1..=LATEST_TEMPLATE).contains(&version));
    let remedy = format!("this release has versions 1 to {LATEST_TEMPLATE}; write one of those, or upgrade it");
    require(is_known, &format!("{at}.templateVersion"), remedy)
}

fn normalize_nodes(nodes: &mut [NodeSpec]) -> Result<(), Invalid> {
    require(nodes.len() <= MAX_MEMBERS, "spec.nodes", format!("list at most {MAX_MEMBERS} members"))?;
    let (mut names, mut addresses) = (BTreeSet::new(), BTreeMap::new());
    for node in nodes.iter_mut() {
        let at = format!("spec.nodes[{}]", node.name);
        let name = format!("{at}.name");
        require(is_dns_name(&node.name.0), &name, "write the Node's name: lower-case letters, digits, `-` and `.`")?;
        require(names.insert(node.name.clone()), &name, "this node is listed twice; keep one entry")?;
        if let Some(address) = &mut node.address {
            let field = format!("{at}.address");
            *address = normal_address(address).map_err(|why| Invalid::new(&field, why))?;
            if let Some(other) = addresses.insert(address.clone(), node.name.clone()) {
                return Err(Invalid::new(field, format!("{other} has the address {address} too; give each its own")));
            }
        }
        normalize_args(&at, &mut node.args, &mut node.remove_args)?;
        normalize_env(&at, &node.env, &mut node.remove_env)?;
        check_resources(&format!("{at}.resources"), &node.resources)?;
        check_sizes(&format!("{at}.resources"), &node.resources)?;
        check_base(&format!("{at}.base"), &node.base)?;
    }
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(())
}

fn normal_address(address: &str) -> Result<String, String> {
    let (bare, name) = (address.trim_matches(['[', ']']), address.to_lowercase());
    match bare.parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => Err(format!("no member can dial {ip}; write the node's own address")),
        Ok(ip) => Ok(ip.to_string()),
        // No top-level domain is a number, so this is a mistyped IP address.
        Err(_) if is_dns_name(&name) && name.rsplit('.').next().is_some_and(|last| last.parse::<u64>().is_err()) => {
            Ok(name)
        }
        Err(_) => Err(format!("{address:?} is no IP address or DNS name; write one without scheme or port")),
    }
}

pub fn is_plain_path(path: &str) -> bool {
    path.starts_with('/') && !path.contains('\0') && !path.split('/').any(|part| part == "..")
}

pub fn is_dns_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

fn is_dns_label(label: &str) -> bool {
    is_label_value(label) && !label.is_empty() && !label.contains(|c: char| c.is_ascii_uppercase() || "_.".contains(c))
}

pub fn is_port_name(name: &str) -> bool {
    is_dns_label(name) && name.len() <= 15 && !name.contains("--") && name.contains(char::is_alphabetic)
}

fn is_label_value(text: &str) -> bool {
    let is_inner = |c: char| "-_.".contains(c);
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || is_inner(c))
        && !text.starts_with(is_inner)
        && !text.ends_with(is_inner)
}

fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
    is_dns_name(prefix) && !name.is_empty() && is_label_value(name)
}

fn unprotected_key(field: &str, typed: &str) -> Result<String, Invalid> {
    let key = flags::key(typed).map_err(|why| Invalid::new(field, why))?;
    match flags::protection(&key) {
        Some(why) => Err(Invalid::new(field, format!("`{key}` cannot be changed here, as {why}; take it out"))),
        None => Ok(key),
    }
}

/// Checks flags as a user typed them at `at`, and returns them under their keys.
pub fn keyed_args(at: &str, args: &TextMap) -> Result<flags::Flags, Invalid> {
    let mut keyed = flags::Flags::new();
    for (typed, value) in args {
        let field = format!("{at}{typed}");
        let key = unprotected_key(&field, typed)?;
        for (key, value) in flags::entries(&key, &value.0).map_err(|why| Invalid::new(&field, why))? {
            let is_new = keyed.insert(key.clone(), value).is_none();
            require(is_new, &field, format!("`{key}` is also set under another spelling; keep one"))?;
        }
    }
    Ok(keyed)
}

fn normalize_args(at: &str, args: &mut TextMap, removed: &mut Vec<String>) -> Result<(), Invalid> {
    let keyed = keyed_args(&format!("{at}.args."), args)?;
    for name in removed.iter_mut() {
        let field = format!("{at}.removeArgs[{name}]");
        *name = unprotected_key(&field, name)?;
        require(!keyed.contains_key(name), &field, "args sets this flag too; keep one of the two")?;
    }
    removed.sort();
    removed.dedup();
    *args = flags::as_typed(keyed).into_iter().map(|(key, value)| (key, Text(value))).collect();
    Ok(())
}

fn normalize_env(at: &str, env: &TextMap, removed: &mut Vec<String>) -> Result<(), Invalid> {
    removed.sort();
    removed.dedup();
    for (name, value) in env {
        let field = format!("{at}.env.{name}");
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        require(is_name, &field, "a variable's name has only letters, digits, `_`, `.` and `-`, and no digit first")?;
        require(!value.0.contains('\0'), &field, "a NUL character cannot be passed to a process; remove it")?;
        let fits = name.len() + "=".len() + value.0.len() < MAX_VALUE_BYTES;
        require(fits, &field, "Linux passes no variable of 128 KiB or more; shorten it")?;
        require(name != STAMP_VARIABLE, &field, "etcd-warden sets this variable; take it out")?;
        let is_harmless = !name.starts_with("ETCDCTL_") || name == "ETCDCTL_API" && value.0 == "3";
        require(is_harmless, &field, "this would change what the readiness probe's etcdctl does; take it out")?;
        require(
            removed.binary_search(name).is_err(),
            &field,
            "removeEnv lists this variable too; keep one of the two",
        )?;
        if let Some(flag) = flags::for_variable(name) {
            return Err(Invalid::new(field, format!("this sets a flag of etcd; set `{flag}` in args instead")));
        }
    }
    if let Some((name, flag)) = removed.iter().find_map(|name| Some((name, flags::for_variable(name)?))) {
        return Err(Invalid::new(
            format!("{at}.removeEnv[{name}]"),
            format!("this was adopted as a flag; list `{flag}` in removeArgs"),
        ));
    }
    Ok(())
}

fn check_resources(at: &str, resources: &Resources) -> Result<(), Invalid> {
    const STANDARD: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
    for (section, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, amount) in amounts {
            let field = format!("{at}.{section}.{name}");
            let is_extended = (name.contains('/') || name.starts_with("hugepages-")) && is_qualified_name(name);
            let meant = nearest(name, STANDARD).unwrap_or("cpu` or `memory");
            let is_known = is_extended || STANDARD.contains(&name.as_str());
            require(is_known, &field, format!("there is no such resource; did you mean `{meant}`?"))?;
            let remedy = format!("{:?} is not a quantity; write one like 500m, 2 or 1Gi", amount.0);
            let is_whole = quantity(&amount.0).is_none_or(|amount| amount.fract() == 0.0);
            let is_exact = resources.limits.get(name).is_some_and(|limit| quantity(&limit.0) == quantity(&amount.0));
            require(
                !is_extended || is_whole && is_exact,
                &field,
                "this resource needs a whole number, and the same as its limit",
            )?;
            require(quantity(&amount.0).is_some(), &field, remedy)?;
        }
    }
    Ok(())
}

/// Not for a base: a member can run with a request of `100m` of memory.
fn check_sizes(at: &str, resources: &Resources) -> Result<(), Invalid> {
    for (section, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, Text(amount)) in amounts.iter().filter(|(name, _)| *name != "cpu") {
            // The API server itself writes 1.1Gi as 1181116006400m.
            if let Some(number) = amount.strip_suffix('m').filter(|_| quantity(amount) < quantity("1Mi")) {
                let message = format!("{amount} is in thousandths of a byte; write {number}Mi");
                return Err(Invalid::new(format!("{at}.{section}.{name}"), message));
            }
        }
    }
    Ok(())
}

fn check_volumes(at: &str, volumes: &[Volume]) -> Result<(), Invalid> {
    require(volumes.len() <= MAX_VOLUMES, at, format!("list at most {MAX_VOLUMES} volumes"))?;
    for volume in volumes {
        let at = format!("{at}[{}]", volume.name);
        require(is_dns_label(&volume.name), &format!("{at}.name"), "use lower-case letters, digits and `-`")?;
        require(
            !volume.name.starts_with("warden-"),
            &format!("{at}.name"),
            "names that start with `warden-` are taken",
        )?;
        for (field, path) in [("hostPath", &volume.host_path), ("mountPath", &volume.mount_path)] {
            require(is_plain_path(path), &format!("{at}.{field}"), "write an absolute path without `..`")?;
        }
    }
    Ok(())
}

/// Annotations whose key or value can make the kubelet drop the pod.
pub fn is_checked_by_kubelet(key: &str) -> bool {
    const PREFIXES: [&str; 5] = [
        "container.apparmor.security.beta.kubernetes.io/",
        "container.seccomp.security.alpha.kubernetes.io/",
        "seccomp.security.alpha.kubernetes.io/",
        "controller.kubernetes.io/pod-deletion-cost",
        "scheduler.alpha.kubernetes.io/tolerations",
    ];
    PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

type Pairs = BTreeMap<String, String>;

fn check_metadata(at: &str, labels: &Pairs, annotations: &Pairs) -> Result<(), Invalid> {
    for (section, pairs) in [("podLabels", labels), ("podAnnotations", annotations)] {
        for key in pairs.keys() {
            let field = format!("{at}.{section}.{key}");
            require(is_qualified_name(key), &field, "write a key like `team` or `example.com/team`")?;
            let is_reserved = [OWN_PREFIX, "kubernetes.io/config."].iter().any(|prefix| key.starts_with(prefix))
                || section == "podAnnotations" && is_checked_by_kubelet(key)
                || key == ADVERTISE_ANNOTATION
                || section == "podLabels" && FIXED_LABELS.iter().any(|(name, _)| name == key);
            require(!is_reserved, &field, "etcd-warden, kubeadm or the kubelet relies on this key; take it out")?;
        }
    }
    for (key, value) in labels {
        let remedy = "a label's value has at most 63 letters, digits, `-`, `_` and `.`; use an annotation for more";
        require(is_label_value(value), &format!("{at}.podLabels.{key}"), remedy)?;
    }
    // The kubelet drops a pod whose annotations pass 256 KiB.
    let size: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    require(size <= 128 << 10, &format!("{at}.podAnnotations"), "keep annotations under 128 KiB in all")
}

fn check_base(at: &str, base: &Base) -> Result<(), Invalid> {
    let lists = [
        ("peerUrls", &base.peer_urls),
        ("listenPeerUrls", &base.listen_peer_urls),
        ("clientUrls", &base.client_urls),
        ("listenClientUrls", &base.listen_client_urls),
    ];
    for (field, urls) in lists {
        require(urls.len() <= MAX_URLS, &format!("{at}.{field}"), format!("list at most {MAX_URLS} URLs"))?;
        for url in urls.iter().filter(|url| !url.starts_with("unix")) {
            url.parse::<Endpoint>().map_err(|why| Invalid::new(format!("{at}.{field}"), why))?;
        }
    }
    let is_name = base.name.as_ref().is_none_or(|name| !name.is_empty() && !name.contains([',', '=', '\0']));
    require(is_name, &format!("{at}.name"), "write a name without `,` or `=`")?;
    for name in base.args.keys() {
        let field = format!("{at}.args.{name}");
        let is_flag = name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '-');
        require(is_flag, &field, "write the flag's name without dashes in front")?;
        // A member that was found running without fsync is adopted as it is.
        if flags::known_key(name).is_some_and(|key| key != "unsafe-no-fsync") {
            unprotected_key(&field, name)?;
        }
    }
    check_template(at, base.template_version)?;
    for name in base.ports.keys() {
        let remedy = "write a name like probe-port: at most 15 lower-case letters, digits and single `-`";
        require(is_port_name(name), &format!("{at}.ports.{name}"), remedy)?;
    }
    let escalates = base.user.privileged || base.user.capabilities.add.iter().any(|name| name == "CAP_SYS_ADMIN");
    require(
        !escalates || base.user.allow_privilege_escalation != Some(false),
        &format!("{at}.user.allowPrivilegeEscalation"),
        "the kubelet rejects false beside privileged or CAP_SYS_ADMIN; take one of them out",
    )?;
    normalize_env(at, &base.env, &mut Vec::new())?;
    check_resources(&format!("{at}.resources"), &base.resources)?;
    check_volumes(&format!("{at}.volumes"), &base.volumes)?;
    check_metadata(at, &base.pod_labels, &base.pod_annotations)
}
