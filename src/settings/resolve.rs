//! Lays the spec, and then the node's entry in it, over a member's base.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::base::{Base, Resources, host_path};
use super::config::MemberConfig;
use super::defaults::completed;
use super::faults::{self, Fault};
use super::flags::{self, Flags};
use super::spec::{Listen, Metrics, NodeSpec, ProbeKind, Spec};
use super::text::{TextMap, quantity};
use super::urls::Endpoint;
use super::version::Version;
use super::{Invalid, addresses};
use crate::ids::NodeName;

/// The settings of the member on `node`. `spec` must be normalized. `adopted` is the base that the node
/// recorded; offline there is none.
pub fn resolve(spec: &Spec, node: &NodeName, adopted: Option<&Base>) -> Result<MemberConfig, Invalid> {
    let config = lay_over(spec, node, adopted)?;
    let no_entry = NodeSpec::default();
    let entry = spec.node(node).unwrap_or(&no_entry);
    let on_node = |field: String, why: String| Invalid::new(field, format!("on {node}, {why}"));
    // Offline, the base in the spec is all that is known of what the member runs.
    let complete = |base| completed(base, node, entry.address.as_deref());
    let found = complete(adopted.unwrap_or(&entry.base)).or_else(|_| complete(&entry.base));
    let found = found.map_err(|why| Invalid::new(format!("spec.nodes[{node}]"), why))?;
    adopted.map_or(Ok(()), |adopted| addresses::check_own(entry, adopted))?;
    addresses::check_shared(spec, entry, &found).map_err(|fault| on_node(fault.field, fault.message))?;

    let version = found.image.as_deref().and_then(Version::in_tag).or(config.version());
    let before = version.map(|version| faults_of_base(&found, version.minor)).unwrap_or_default();
    match faults::first_new(before, faults::of(&config)) {
        Some(fault) => Err(on_node(field_behind(&fault, spec, entry), fault.message)),
        None => Ok(config),
    }
}

/// The faults that a member has with an empty spec.
pub fn faults_of_base(base: &Base, minor: u32) -> Vec<Fault> {
    let args = base.args.iter().map(|(name, value)| (name.clone(), value.0.clone()));
    faults::in_minor(
        &MemberConfig { flags: args.chain(flags_of_fields(base)).collect(), ..MemberConfig::default() },
        minor,
    )
}

/// The strongest layer that touches one of the fault's flags.
fn field_behind(fault: &Fault, spec: &Spec, entry: &NodeSpec) -> String {
    let at = format!("spec.nodes[{}]", entry.name);
    let in_layer = |at: &str, set: &TextMap, removed: &[String]| {
        let set = fault.flags.iter().find(|flag| set.contains_key(*flag)).map(|flag| format!("{at}.args.{flag}"));
        let removed = removed.iter().find(|name| fault.flags.iter().any(|flag| flags::is_covered_by(flag, name)));
        set.or_else(|| Some(format!("{at}.removeArgs[{}]", removed?)))
    };
    let is_metrics = spec.metrics.is_some() && fault.flags.iter().any(|flag| flag == "listen-metrics-urls");
    in_layer(&at, &entry.args, &entry.remove_args)
        .or_else(|| in_layer("spec", &spec.args, &spec.remove_args))
        .or_else(|| is_metrics.then(|| "spec.metrics.port".into()))
        .unwrap_or_else(|| if entry.base == Base::default() { "spec.image".into() } else { format!("{at}.base") })
}

/// The same settings as `resolve`, whatever their flags would do: a revision that was rolled out stays readable.
pub fn lay_over(spec: &Spec, node: &NodeName, adopted: Option<&Base>) -> Result<MemberConfig, Invalid> {
    let no_entry = NodeSpec::default();
    let entry = spec.node(node).unwrap_or(&no_entry);
    let at = format!("spec.nodes[{node}]");
    let base = adopted.filter(|_| entry.base == Base::default()).unwrap_or(&entry.base);
    let base = completed(base, node, entry.address.as_deref()).map_err(|why| Invalid::new(&at, why))?;

    let image = spec.image.clone().or_else(|| base.image.clone());
    let image = image.ok_or_else(|| Invalid::new("spec.image", format!("{node} has no image; name one here")))?;
    let version = Version::of_image(&image).map_err(|why| Invalid::new("spec.image", format!("on {node}, {why}")))?;

    let mut env = base.env.clone();
    let mut resources = base.resources.clone();
    let layers = [(&spec.env, &spec.remove_env, &spec.resources), (&entry.env, &entry.remove_env, &entry.resources)];
    for (set, removed, amounts) in layers {
        for name in removed {
            env.remove(name);
        }
        env.extend(set.clone());
        resources.requests.extend(amounts.requests.clone());
        resources.limits.extend(amounts.limits.clone());
    }
    let mut config = MemberConfig {
        template_version: spec.template_version.or(base.template_version).unwrap_or(1),
        image,
        image_pull_policy: spec.image_pull_policy.or(base.image_pull_policy).unwrap_or_default(),
        flags: layered_flags(spec, entry, &base, version.minor)
            .map_err(|(flag, why)| Invalid::new(format!("args.{flag}"), format!("on {node}, {why}")))?,
        env: env.into_iter().map(|(name, value)| (name, value.0)).collect(),
        // A manifest of ours that was adopted afresh has the spec's volumes already.
        volumes: base
            .volumes
            .iter()
            .chain(spec.extra_volumes.iter().filter(|it| !base.volumes.contains(it)))
            .cloned()
            .collect(),
        resources,
        user: base.user.clone(),
        ports: BTreeMap::new(),
        pod_labels: base.pod_labels.clone().into_iter().chain(spec.pod_labels.clone()).collect(),
        pod_annotations: base.pod_annotations.clone().into_iter().chain(spec.pod_annotations.clone()).collect(),
        probe: spec.probe.kind,
        restarted_at: None,
        awaits: None,
    };
    if config.template_version == 1 {
        // What the template does not show must not change the stamp.
        (config.user.allow_privilege_escalation, config.user.capabilities) = Default::default();
    } else {
        config.ports = declared_ports(&base, &config);
    }
    check(&config).map_err(|fault| Invalid::new(fault.field, format!("on {node}, {}", fault.message)))?;
    check_data_stays(&config, &base, adopted, &at)?;
    Ok(config)
}

/// The name of the metrics listener follows it, and any other ends with its listener. No port is declared unasked:
/// the kubelet rejects a pod if another on the node declares the same, as proxies for etcd's metrics do.
fn declared_ports(base: &Base, config: &MemberConfig) -> BTreeMap<String, u16> {
    let was_metrics = Endpoint::list(base.args.get("listen-metrics-urls").map_or("", |urls| &urls.0));
    let metrics = config.endpoints("listen-metrics-urls").first().map(|url| url.port);
    let now = |port: u16| match config.listeners().any(|url| url.port == port) {
        true => Some(port),
        false => metrics.filter(|_| was_metrics.iter().any(|url| url.port == port)),
    };
    let mut taken = BTreeSet::new();
    let ports = base.ports.iter().filter_map(|(name, port)| Some((name.clone(), now(*port)?)));
    ports.filter(|(_, port)| taken.insert(*port)).collect()
}

/// Turns steady settings into those that create a cluster of exactly these members.
pub fn new_cluster(members: &mut [MemberConfig]) {
    let own_entries: Vec<_> = members.iter().filter_map(|member| member.flag("initial-cluster")).collect();
    let cluster = own_entries.join(",");
    for member in members {
        member.flags.insert("initial-cluster".into(), cluster.clone());
        member.flags.insert("initial-cluster-state".into(), "new".into());
    }
}

fn layered_flags(spec: &Spec, entry: &NodeSpec, base: &Base, minor: u32) -> Result<Flags, (String, String)> {
    let mut all = flags::keyed_text(&base.args)?;
    all.extend(flags_of_fields(base));
    if let Some(metrics) = &spec.metrics {
        all.insert("listen-metrics-urls".into(), metrics_url(metrics, base));
    }
    for (set, removed) in [(&spec.args, &spec.remove_args), (&entry.args, &entry.remove_args)] {
        all.retain(|key, _| !removed.iter().any(|removed| flags::is_covered_by(key, removed)));
        all.extend(flags::keyed_text(set)?);
    }
    flags::spell(&all, minor)
}

fn flags_of_fields(base: &Base) -> Flags {
    let name = base.name.clone().unwrap_or_default();
    let own_entries: Vec<_> = base.peer_urls.iter().map(|url| format!("{name}={url}")).collect();
    let mut flags = vec![
        ("name".to_owned(), Some(name)),
        ("data-dir".into(), base.data_dir.clone()),
        ("wal-dir".into(), base.wal_dir.clone()),
        ("initial-advertise-peer-urls".into(), Some(base.peer_urls.join(","))),
        ("listen-peer-urls".into(), Some(base.listen_peer_urls.join(","))),
        ("advertise-client-urls".into(), Some(base.client_urls.join(","))),
        ("listen-client-urls".into(), Some(base.listen_client_urls.join(","))),
        // With these two, an emptied data directory can neither create a cluster nor vote.
        ("initial-cluster".into(), Some(own_entries.join(","))),
        ("initial-cluster-state".into(), Some("existing".into())),
    ];
    for (prefix, tls) in [("", &base.tls), ("peer-", &base.peer_tls)] {
        flags.push((format!("{prefix}cert-file"), tls.as_ref().map(|tls| tls.cert.clone())));
        flags.push((format!("{prefix}key-file"), tls.as_ref().map(|tls| tls.key.clone())));
        flags.push((format!("{prefix}trusted-ca-file"), tls.as_ref().and_then(|tls| tls.ca.clone())));
    }
    flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn metrics_url(metrics: &Metrics, base: &Base) -> String {
    let listeners = Endpoint::list(&base.listen_client_urls.join(","));
    let (wanted, otherwise) = match metrics.listen {
        Listen::Loopback => (listeners.iter().find(|url| url.is_loopback()), "127.0.0.1"),
        Listen::Node => (listeners.iter().find(|url| !url.is_loopback()), "0.0.0.0"),
    };
    Endpoint::new(false, wanted.map_or(otherwise, |url| &url.host), metrics.port).to_string()
}

/// Checks flags that `repair` lays over a member's settings.
pub fn check_change(before: &MemberConfig, after: &MemberConfig) -> Result<(), Invalid> {
    check(after)?;
    let Some(fault) = faults::first_new(faults::of(before), faults::of(after)) else { return Ok(()) };
    let changed = fault.flags.iter().find(|flag| before.flag(flag) != after.flag(flag)).or(fault.flags.first());
    Err(Invalid::new(format!("--set {}", changed.map_or("", String::as_str)), fault.message))
}

/// Faults that only show once the layers are combined. The kubelet would drop such a pod, or etcd would not start.
fn check(config: &MemberConfig) -> Result<(), Invalid> {
    let (mut names, mut mounts) = (BTreeSet::new(), BTreeSet::new());
    for volume in &config.volumes {
        if !names.insert(&volume.name) || !mounts.insert(Path::new(&volume.mount_path)) {
            let field = format!("spec.extraVolumes[{}]", volume.name);
            return Err(Invalid::new(field, "another volume has this name or mount path; choose another"));
        }
    }
    let folders = ["data-dir", "wal-dir"].into_iter().filter_map(|flag| Some((flag, config.flag(flag)?)));
    for (flag, path) in folders.chain(config.file_flags()) {
        if host_path(&config.volumes, path).is_none() {
            return Err(Invalid::new(format!("args.{flag}"), format!("no volume holds {path}; mount its folder")));
        }
    }
    for flag in ["listen-client-urls", "listen-peer-urls", "advertise-client-urls"] {
        if config.endpoints(flag).is_empty() {
            return Err(Invalid::new(format!("args.{flag}"), "etcd needs a URL here, like https://10.0.0.11:2379"));
        }
    }
    if config.probe == ProbeKind::Http && config.health_endpoint().is_none() {
        return Err(Invalid::new("spec.probe.type", "Http needs a plain metrics listener; set spec.metrics"));
    }
    check_limits(&config.resources)
}

fn check_limits(resources: &Resources) -> Result<(), Invalid> {
    for (name, limit) in &resources.limits {
        if let Some(request) = resources.requests.get(name).filter(|request| quantity(&request.0) > quantity(&limit.0))
        {
            let message = format!("{} is less than the request of {}; raise it or lower that", limit.0, request.0);
            return Err(Invalid::new(format!("spec.resources.limits.{name}"), message));
        }
    }
    Ok(())
}

/// No layer may give the member another identity, or mount something else over its data.
fn check_data_stays(config: &MemberConfig, base: &Base, adopted: Option<&Base>, at: &str) -> Result<(), Invalid> {
    for folder in base.data_dir.iter().chain(&base.wal_dir) {
        let mut extra = config.volumes.iter().skip(base.volumes.len());
        let is_moved = host_path(&config.volumes, folder) != host_path(&base.volumes, folder);
        if is_moved || extra.any(|volume| Path::new(&volume.mount_path).starts_with(folder)) {
            return Err(Invalid::new(
                "spec.extraVolumes",
                format!("a volume would hide data in {folder}; mount it elsewhere"),
            ));
        }
    }
    let identity = |base: &Base| {
        let on_host = |folder: &Option<String>| folder.as_ref().and_then(|folder| host_path(&base.volumes, folder));
        (base.name.clone(), base.peer_urls.clone(), on_host(&base.data_dir), on_host(&base.wal_dir))
    };
    if adopted.is_some_and(|adopted| identity(adopted) != identity(base)) {
        let message = "its name, peer URLs or data folders are not those of the adopted member; take `base` out";
        return Err(Invalid::new(format!("{at}.base"), message));
    }
    Ok(())
}
