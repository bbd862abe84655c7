//! A legacy layout as the spec of an EtcdCluster.

use super::manifest::first_pod;
use super::{Context, Files, Refusal};
use crate::ids::NodeName;
use crate::settings::base::Base;
use crate::settings::spec::{NodeSpec, Spec};

const MAX_LABEL: usize = 63;
const MAX_NAME: usize = 253;

pub fn spec_of(base: Base, context: &Context, notes: &mut Vec<String>) -> Result<Spec, String> {
    let name = context.node.clone().unwrap_or_else(|| {
        let member = base.name.as_deref().unwrap_or_default();
        let name = node_name(member);
        if name.0 != member {
            notes.push(format!("the node is taken to be {name}, after the member {member}; pass --node if it is not"));
        }
        name
    });
    if base.image.is_none() {
        notes.push(
            "the layout names no image; add spec.image with the version that runs now, or give `render` --image".into(),
        );
    }
    let spec = Spec { nodes: vec![NodeSpec { name, base, ..NodeSpec::default() }], ..Spec::default() };
    spec.normalized().map_err(|fault| fault.to_string())
}

/// The file that `path` stands for, and what there is to say of its neighbours.
pub fn choose_file(files: &dyn Files, path: &str) -> Result<(String, Vec<String>), Refusal> {
    let names = files.list(path);
    if names.is_empty() {
        return Ok((path.to_owned(), Vec::new()));
    }
    let (mut pods, mut notes) = (Vec::new(), Vec::new());
    // The kubelet reads every file whose name does not start with a dot.
    for name in names.iter().filter(|name| !name.starts_with('.')) {
        let file = format!("{}/{name}", path.trim_end_matches('/'));
        match files.read(&file).and_then(|text| first_pod(&text)) {
            Ok(pod) if pod.is_etcd() => pods.push((file, format!("{}/{}", pod.namespace(), pod.name()))),
            Ok(_) => {}
            Err(why) => notes.push(format!("{file} is passed over: {why}")),
        }
    }
    let refusal = |cause| Refusal { path: path.to_owned(), cause };
    let Some((file, pod)) = pods.pop() else {
        notes.push("no manifest in this folder runs an etcd member; name the file that starts etcd".into());
        return Err(refusal(notes.join("; ")));
    };
    for (other_file, other_pod) in pods {
        if other_pod != pod {
            return Err(refusal(format!("{other_file} and {file} both run etcd; name one of them")));
        }
        notes.push(format!(
            "{file} is read and {other_file} is not: both are the pod {pod}, and the kubelet takes the later"
        ));
    }
    Ok((file, notes))
}

fn node_name(member: &str) -> NodeName {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' };
    let plain: String = member.chars().map(allowed).take(MAX_NAME).collect();
    let labels = plain.split('.').map(|label| label.get(..MAX_LABEL).unwrap_or(label).trim_matches('-'));
    let name = labels.filter(|label| !label.is_empty()).collect::<Vec<_>>().join(".");
    if name.is_empty() { "node".into() } else { NodeName(name) }
}
