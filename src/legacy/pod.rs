//! Reads a static pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, VolumeMount};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::launch::{Fault, Launch, Layout, Reader, Variables};
use super::manifest::Manifest;
use super::view::{ForeignMount, View, absolute, check_path};
use super::volumes::Names;
use super::{pod_env, pod_notes, wrappers};
use crate::settings::base::{Base, Capabilities, PullPolicy, Resources, User, Volume};
use crate::settings::config::{
    ADVERTISE_ANNOTATION, FIXED_LABELS, LATEST_TEMPLATE, OWN_PREFIX, STAMP_VARIABLE, TEMPLATE_ANNOTATION,
};
use crate::settings::validate::{MAX_VOLUMES, is_checked_by_kubelet, is_port_name};

pub fn layout(reader: &mut Reader, documents: Vec<Value>) -> Result<Layout, String> {
    let manifest = etcd_pod(reader, documents)?;
    if manifest.name().is_empty() {
        return Err("metadata.name: the kubelet rejects a pod with no name; give it one".into());
    }
    if manifest.is_kops() {
        return Err("another manager owns this etcd: the pod runs kOps' etcd-manager; change etcd through kOps".into());
    }
    let (index, container) = match manifest.candidates()[..] {
        [member] => member,
        [] => return Err("spec.containers: none is seen to start etcd; start it directly in `command`".into()),
        _ => return Err("spec.containers: several run an etcd member; give each a pod of its own".into()),
    };
    let at = format!("spec.containers[{}]", container.name);
    pod_notes::left_behind(reader, &manifest, index);

    let mut launch = Launch { working_dir: container.working_dir.clone(), ..Launch::default() };
    let gap = Fault::gap(pod_env::fill(reader, &manifest, container, &mut launch).map_err(|fault| fault.at(&at)))?;
    let view = view(reader, &manifest, container, &launch.env).map_err(|why| format!("{at}.{why}"))?;
    let gap = match gap {
        None => Fault::gap(wrappers::follow(reader, &view, &mut launch).map_err(|fault| fault.at(&at)))?,
        Some(cause) => Some(cause),
    };
    let surroundings = surroundings(reader, &manifest, container).map_err(|why| format!("{at}.{why}"))?;
    Ok(Layout { surroundings, view, launch, gap })
}

fn etcd_pod(reader: &mut Reader, documents: Vec<Value>) -> Result<Manifest, String> {
    let count = documents.len();
    let mut found = Vec::new();
    for (index, document) in documents.into_iter().enumerate().filter(|(_, document)| document["kind"] == "Pod") {
        found.push((index, Manifest::decode(document)?));
    }
    let is_seen = found.iter().any(|(_, pod)| pod.is_etcd());
    found.retain(|(_, pod)| if is_seen { pod.is_etcd() } else { !pod.is_ours() && !pod.candidates().is_empty() });
    if let Some(node) = reader.context.node.as_ref().filter(|_| !found.is_empty()) {
        found.retain(|(_, pod)| pod.mirror_node().is_none_or(|own| own == node.0));
        if found.is_empty() {
            return Err(format!("the file holds no etcd pod of {node}; pass the spec.nodeName of one as --node"));
        }
    }
    let Some((index, manifest)) = found.pop() else {
        return Err("the file holds no `kind: Pod` that runs an etcd member; name etcd's static-pod manifest".into());
    };
    if !found.is_empty() {
        let remedy = if manifest.mirror_node().is_some() { "choose one with --node" } else { "keep one a file" };
        return Err(format!("the file holds several etcd pods; {remedy}"));
    }
    if index > 0 && manifest.mirror_node().is_none() {
        reader
            .note(format!("the etcd pod is document {} of the file, and the kubelet reads only the first", index + 1));
    } else if count > 1 {
        reader.note("the file's other documents are not carried over");
    }
    Ok(manifest)
}

fn view(reader: &mut Reader, manifest: &Manifest, container: &Container, env: &Variables) -> Result<View, String> {
    if container.volume_mounts.iter().flatten().count() > MAX_VOLUMES {
        return Err(format!("volumeMounts: there are more than {MAX_VOLUMES}; take out those that etcd does not use"));
    }
    let (mut volumes, mut foreign, mut names) = (Vec::new(), Vec::new(), Names::default());
    for mount in container.volume_mounts.iter().flatten() {
        let at = format!("volumeMounts[{}]", mount.name);
        let source = manifest.spec.volumes.iter().flatten().enumerate().find(|(_, volume)| volume.name == mount.name);
        let (index, source) = source.ok_or_else(|| format!("{at}: spec.volumes has no such volume; add it"))?;
        let mount_path = absolute(Some("/"), &mount.mount_path).unwrap_or_default();
        let Some(host) = &source.host_path else {
            let fields = manifest.raw["spec"]["volumes"][index].as_object().into_iter().flatten();
            let kind = fields.map(|(key, _)| key.as_str()).find(|key| *key != "name").unwrap_or("emptyDir");
            foreign.push(ForeignMount { name: mount.name.clone(), kind: kind.to_owned(), mount_path });
            continue;
        };
        let sub_path = sub_path(reader, mount, env).map_err(|why| format!("{at}.subPathExpr: {why}"))?;
        let host_path = absolute(None, &format!("{}/{sub_path}", host.path)).filter(|_| !host.path.is_empty());
        check_path(host_path.as_deref().unwrap_or_default()).map_err(|why| format!("{at}: {why}"))?;
        // The type describes the volume's root, which a subPath is not.
        let path_type = host.type_.as_deref().filter(|_| sub_path.is_empty());
        volumes.push(Volume {
            name: names.free(&mount.name),
            host_path: host_path.ok_or_else(|| format!("{at}: its hostPath is not absolute; write it from `/`"))?,
            mount_path,
            read_only: mount.read_only.unwrap_or_default(),
            path_type: variant(path_type).map_err(|why| format!("{at}: hostPath.type: {why}"))?,
        });
    }
    Ok(View::Container { volumes, foreign })
}

fn sub_path(reader: &mut Reader, mount: &VolumeMount, env: &Variables) -> Result<String, String> {
    let Some(expression) = &mount.sub_path_expr else { return Ok(mount.sub_path.clone().unwrap_or_default()) };
    match pod_env::expand(expression, &mut reader.expanded, |name| env.get(name).cloned())? {
        (path, None) => Ok(path),
        (_, Some(name)) => Err(format!("$({name}) has no value; pass --node, or define it in `env`")),
    }
}

fn variant<T: DeserializeOwned>(name: Option<&str>) -> Result<Option<T>, String> {
    let name = name.filter(|name| !name.is_empty());
    name.map(|name| serde_json::from_value(name.into())).transpose().map_err(|error| error.to_string())
}

fn surroundings(reader: &mut Reader, manifest: &Manifest, container: &Container) -> Result<Base, String> {
    let pull_policy =
        variant(container.image_pull_policy.as_deref()).map_err(|why| format!("imagePullPolicy: {why}"))?;
    let amounts = |amounts: Option<BTreeMap<String, Quantity>>| {
        amounts.into_iter().flatten().map(|(name, amount)| (name, amount.0.as_str().into())).collect()
    };
    let resources = container.resources.clone().unwrap_or_default();
    let mut pod_labels = users_own(&manifest.metadata.labels);
    for (name, fixed) in FIXED_LABELS {
        if let Some(value) = pod_labels.remove(name).filter(|value| value != fixed) {
            reader.note(format!("the label {name}={value} becomes {name}={fixed}, which kubeadm relies on"));
        }
    }
    Ok(Base {
        image: container.image.clone(),
        image_pull_policy: pull_policy.filter(|policy| *policy != PullPolicy::IfNotPresent),
        resources: Resources { requests: amounts(resources.requests), limits: amounts(resources.limits) },
        user: user(manifest, container)?,
        pod_labels,
        pod_annotations: users_own(&manifest.metadata.annotations),
        // Should a pod of another name come back, the kubelet might reject ours for declaring its ports.
        ports: if manifest.keeps_its_name() { named_ports(container) } else { BTreeMap::new() },
        template_version: template_version(manifest, container),
        ..Base::default()
    })
}

/// A manifest of ours keeps its template, or adopting it afresh would restart the member. Any other is replaced anyway.
fn template_version(manifest: &Manifest, container: &Container) -> Option<u32> {
    if container.env.iter().flatten().all(|variable| variable.name != STAMP_VARIABLE) {
        return Some(LATEST_TEMPLATE);
    }
    manifest.metadata.annotations.as_ref()?.get(TEMPLATE_ANNOTATION)?.parse().ok()
}

/// Monitors find a port by its name. One that is declared for a single address would clash more widely without that.
fn named_ports(container: &Container) -> BTreeMap<String, u16> {
    let ports = container.ports.iter().flatten().filter(|port| {
        port.protocol.as_ref().is_none_or(|protocol| protocol == "TCP")
            && port.host_ip.as_ref().is_none_or(String::is_empty)
    });
    let named = ports.filter_map(|port| Some((port.name.clone()?, port.container_port.try_into().ok()?)));
    named.filter(|(name, _)| is_port_name(name)).collect()
}

fn users_own(pairs: &Option<BTreeMap<String, String>>) -> BTreeMap<String, String> {
    let is_reserved = |key: &str| {
        key.starts_with(OWN_PREFIX)
            || key.starts_with("kubernetes.io/config.")
            || key == ADVERTISE_ANNOTATION
            || is_checked_by_kubelet(key)
    };
    pairs.clone().into_iter().flatten().filter(|(key, _)| !is_reserved(key)).collect()
}

fn user(manifest: &Manifest, container: &Container) -> Result<User, String> {
    let pod = manifest.spec.security_context.clone().unwrap_or_default();
    let own = container.security_context.clone().unwrap_or_default();
    let id = |id: Option<i64>| {
        id.map(|id| u32::try_from(id).map_err(|_| format!("securityContext: {id} is no user or group id; fix it")))
    };
    let capabilities = own.capabilities.unwrap_or_default();
    Ok(User {
        allow_privilege_escalation: own.allow_privilege_escalation,
        capabilities: Capabilities {
            add: capabilities.add.unwrap_or_default(),
            drop: capabilities.drop.unwrap_or_default(),
        },
        uid: id(own.run_as_user.or(pod.run_as_user)).transpose()?,
        gid: id(own.run_as_group.or(pod.run_as_group)).transpose()?,
        privileged: own.privileged.unwrap_or_default(),
        se_linux_type: own.se_linux_options.or(pod.se_linux_options).and_then(|options| options.type_),
    })
}
