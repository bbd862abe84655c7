//! Decodes pod manifests as the kubelet does, and finds etcd in them.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use regex::Regex;
use serde_json::Value;

use super::launch::{clean, file_name, is_etcd, is_shell};
use crate::settings::text::quote_scalars;
use crate::settings::yaml;

const OWN_NAMESPACE: &str = "etcd-warden";
const NOT_MEMBERS: [&str; 2] = ["grpc-proxy", "gateway"];
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

pub struct Manifest {
    pub metadata: ObjectMeta,
    pub spec: PodSpec,
    /// The typed pod drops the fields that it does not know, and those must be reported.
    pub raw: Value,
}

/// The pod that the kubelet makes of a file. One with a repeated key runs, so it must be found for `read` to refuse it.
pub fn first_pod(text: &str) -> Result<Manifest, String> {
    Manifest::decode(yaml::first_document(&clean(text))?)
}

impl Manifest {
    pub fn decode(mut raw: Value) -> Result<Self, String> {
        if raw["kind"] != "Pod" || raw["apiVersion"] != "v1" {
            return Err("a static pod needs `apiVersion: v1` and `kind: Pod`".into());
        }
        quote_scalars(&mut raw);
        let pod: Pod = serde_path_to_error::deserialize(&raw)
            .map_err(|error| format!("{error}; the kubelet rejects this too, so fix that field"))?;
        Ok(Self { metadata: pod.metadata, spec: pod.spec.unwrap_or_default(), raw })
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty()).unwrap_or("default")
    }

    /// The node of a pod that was read from the API, whose name ends in the node's already.
    pub fn mirror_node(&self) -> Option<&str> {
        let is_mirror = self.metadata.annotations.as_ref()?.contains_key(MIRROR_ANNOTATION);
        self.spec.node_name.as_deref().filter(|_| is_mirror)
    }

    pub fn has_kubeadm_name(&self) -> bool {
        (self.namespace(), self.name()) == ("kube-system", "etcd")
    }

    /// Whether our pod is this one's namesake, so that the kubelet never has both.
    pub fn keeps_its_name(&self) -> bool {
        let is_kubeadms_mirror = |node| self.namespace() == "kube-system" && self.name() == format!("etcd-{node}");
        self.has_kubeadm_name() || self.mirror_node().is_some_and(is_kubeadms_mirror)
    }

    pub fn is_etcd(&self) -> bool {
        let has_member = !self.members().is_empty() || self.is_kops();
        self.has_kubeadm_name() || !self.is_ours() && has_member
    }

    pub fn is_ours(&self) -> bool {
        self.namespace() == OWN_NAMESPACE
    }

    pub fn is_kops(&self) -> bool {
        self.spec
            .containers
            .iter()
            .flat_map(command_line)
            .any(|word| word.split_whitespace().any(|word| !word.starts_with('-') && file_name(word) == "etcd-manager"))
    }

    /// The members or, failing that, the containers of an etcd image: their script may be in a file of its own.
    pub fn candidates(&self) -> Vec<(usize, &Container)> {
        let members = self.members();
        if !members.is_empty() {
            return members;
        }
        self.spec.containers.iter().enumerate().filter(|(_, container)| has_etcd_image(container)).collect()
    }

    /// The containers that are seen to run an etcd member, with their positions.
    fn members(&self) -> Vec<(usize, &Container)> {
        self.spec.containers.iter().enumerate().filter(|(_, container)| runs_member(container)).collect()
    }
}

pub fn command_line(container: &Container) -> Vec<String> {
    container.command.iter().chain(&container.args).flatten().cloned().collect()
}

/// Whether the manifest leaves the program to the image.
pub fn uses_entrypoint(container: &Container) -> bool {
    container.command.as_ref().is_none_or(Vec::is_empty)
        && container.args.iter().flatten().next().is_none_or(|first| first.starts_with('-'))
}

fn has_etcd_image(container: &Container) -> bool {
    let image = container.image.as_deref().unwrap_or_default();
    let name = file_name(image.split('@').next().unwrap_or(image)).split(':').next().unwrap_or_default();
    let architectures = ["-amd64", "-arm64", "-arm", "-ppc64le", "-s390x"];
    let name = architectures.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    name == "etcd" || name.ends_with("-etcd")
}

fn runs_member(container: &Container) -> bool {
    let words = command_line(container);
    match words.split_first().filter(|_| !uses_entrypoint(container)) {
        None => has_etcd_image(container),
        Some((program, rest)) if is_etcd(program) => {
            rest.first().is_none_or(|word| !NOT_MEMBERS.contains(&word.as_str()))
        }
        Some((program, rest)) if is_shell(program) => rest.iter().any(|script| script_starts_member(script)),
        Some(_) => script_starts_member(&words.join(" ")),
    }
}

/// Looks only at the text, so that a script too clever to read is still found, and then refused.
fn script_starts_member(script: &str) -> bool {
    static START: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        let start = r"(?:^|[;&|(]|\b(?:then|else|do)\s)\s*";
        let prefix = r"(?:(?:exec|(?:\S*/)?(?:env|nice|ionice|tini|dumb-init)|-\S+|\d+|\w+=\S*)\s+)*";
        let program = r#"["']?(?:[^\s=]*/)?etcd[-_.v0-9]*["']?(?:[ \t]+([-$"'\\>&12]\S*)|[ \t]*(?:;|$))"#;
        Regex::new(&format!("(?m){start}{prefix}{program}"))
    });
    let script = script.replace("\\\n", " ");
    let mut starts = START.iter().flat_map(|start| start.captures_iter(&script));
    starts.any(|start| start.get(1).is_none_or(|word| word.as_str().trim_start_matches('-') != "version"))
}
