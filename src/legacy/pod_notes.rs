//! Lists the parts of a pod that our manifest will not have.

use serde_json::Value;

use super::launch::Reader;
use super::manifest::Manifest;
use crate::settings::validate::is_checked_by_kubelet;

/// Fields that are carried over, that our manifest has its own of, or that do nothing in a static pod.
const POD_FIELDS: [&str; 16] = [
    "automountServiceAccountToken",
    "containers",
    "enableServiceLinks",
    "hostNetwork",
    "initContainers",
    "nodeName",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "schedulerName",
    "securityContext",
    "terminationGracePeriodSeconds",
    "tolerations",
    "volumes",
    "dnsPolicy",
    "restartPolicy",
];
const CONTAINER_FIELDS: [&str; 16] = [
    "args",
    "command",
    "env",
    "image",
    "imagePullPolicy",
    "livenessProbe",
    "name",
    "ports",
    "readinessProbe",
    "resources",
    "securityContext",
    "startupProbe",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "volumeMounts",
    "workingDir",
];
const MOUNT_FIELDS: [&str; 5] = ["mountPath", "name", "readOnly", "subPath", "subPathExpr"];

/// `member` is the position of etcd's container.
pub fn left_behind(reader: &mut Reader, manifest: &Manifest, member: usize) {
    if !manifest.keeps_its_name() {
        reader.note(format!("the pod {}/{} becomes kube-system/etcd", manifest.namespace(), manifest.name()));
    }
    if manifest.spec.host_network != Some(true) {
        reader.note("the pod is not on the host's network, and ours is; check that its URLs suit the node");
    }
    if let Some(policy) = manifest.spec.restart_policy.as_ref().filter(|policy| *policy != "Always") {
        reader.note(format!("spec.restartPolicy {policy} is not carried over"));
    }
    for container in manifest.spec.init_containers.iter().flatten() {
        reader.note(format!("the init container `{}` is not carried over", container.name));
    }
    for (_, sidecar) in manifest.spec.containers.iter().enumerate().filter(|(index, _)| *index != member) {
        reader.note(format!("the sidecar `{}` is not carried over; run it as a pod of its own", sidecar.name));
    }

    for key in
        manifest.metadata.annotations.iter().flatten().map(|(key, _)| key).filter(|key| is_checked_by_kubelet(key))
    {
        reader.note(format!("the annotation {key} is not carried over"));
    }
    let (spec, container) = (&manifest.raw["spec"], &manifest.raw["spec"]["containers"][member]);
    let at = format!("spec.containers[{}]", container["name"].as_str().unwrap_or_default());
    other_fields(reader, "spec", spec, &POD_FIELDS);
    other_fields(reader, &at, container, &CONTAINER_FIELDS);
    for mount in container["volumeMounts"].as_array().into_iter().flatten() {
        let at = format!("{at}.volumeMounts[{}]", mount["name"].as_str().unwrap_or_default());
        other_fields(reader, &at, mount, &MOUNT_FIELDS);
    }
    for (at, context) in [("spec", &spec["securityContext"]), (&at, &container["securityContext"])] {
        let mut kept = vec!["runAsUser", "runAsGroup", "privileged", "allowPrivilegeEscalation", "capabilities"];
        kept.extend(
            context["seLinuxOptions"]
                .as_object()
                .filter(|options| options.keys().eq(["type"]))
                .map(|_| "seLinuxOptions"),
        );
        kept.extend((context["seccompProfile"]["type"] == "RuntimeDefault").then_some("seccompProfile"));
        other_fields(reader, &format!("{at}.securityContext"), context, &kept);
    }
}

fn other_fields(reader: &mut Reader, at: &str, object: &Value, known: &[&str]) {
    for (key, value) in object.as_object().into_iter().flatten() {
        if !known.contains(&key.as_str()) && has_effect(key, value) {
            reader.note(format!("{at}.{key} is not carried over"));
        }
    }
}

fn has_effect(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(is_set) => *is_set != (key == "hostUsers"),
        Value::Number(_) => true,
        Value::String(text) => !text.is_empty() && text != "None",
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}
