//! A container's variables and command line, as the kubelet expands them.

use k8s_openapi::api::core::v1::{Container, EnvVarSource};

use super::launch::{Fault, Launch, Reader, check_size, is_shell};
use super::manifest::{Manifest, command_line, uses_entrypoint};
use crate::settings::flags;

pub fn fill(reader: &mut Reader, manifest: &Manifest, container: &Container, launch: &mut Launch) -> Result<(), Fault> {
    if container.env_from.iter().flatten().next().is_some() {
        return Err(Fault::Refused(
            "envFrom: a static pod cannot refer to API objects; write the values in `env`".into(),
        ));
    }
    // Going on after a gap keeps the names of the later variables, which the running process can then fill.
    let mut gap = None;
    for variable in container.env.iter().flatten() {
        let (name, text) = (&variable.name, variable.value.as_deref().unwrap_or_default());
        let value = match variable.value_from.as_ref().filter(|_| text.is_empty()) {
            Some(source) => referred(reader, manifest, name, source),
            None => expanded(reader, launch, text, flags::for_variable(name).is_some()),
        };
        match value.map_err(|fault| fault.at(&format!("env[{name}]"))) {
            Ok(value) => drop(launch.env.insert(name.clone(), value)),
            Err(missing @ Fault::Missing(_)) => gap = gap.or(Some(missing)),
            Err(refused @ Fault::Refused(_)) => return Err(refused),
        }
    }
    gap.map_or(Ok(()), Err)?;

    let mut words = command_line(container);
    if uses_entrypoint(container) {
        reader.note("the manifest names no program; assumed that the image starts etcd and adds no settings");
        words.insert(0, "etcd".into());
    }
    // What the kubelet leaves of `$(...)` in a script is the shell's to judge.
    let is_script = words.iter().any(|word| !word.starts_with('-') && is_shell(word));
    let command = words.iter().map(|word| expanded(reader, launch, word, !is_script));
    launch.command = command.collect::<Result<_, _>>().map_err(|fault| fault.at("command"))?;
    Ok(())
}

fn expanded(reader: &mut Reader, launch: &Launch, text: &str, must_resolve: bool) -> Result<String, Fault> {
    // The kubelet also defines the address of the `kubernetes` Service.
    let running = reader.context.running.as_ref();
    let of_kubelet = |name: &str| running?.env.get(name).filter(|_| name.starts_with("KUBERNETES_"));
    match expand(text, &mut reader.expanded, |name| launch.env.get(name).or_else(|| of_kubelet(name)).cloned())? {
        (_, Some(name)) if must_resolve => {
            Err(Fault::Missing(format!("nothing defines $({name}); define it in `env`")))
        }
        (text, _) => Ok(text),
    }
}

/// Expands `$(NAME)` and `$$`. An unknown reference stays as it is, and the first such name is returned.
/// `spent` grows by what the references stand for.
pub fn expand(
    text: &str,
    spent: &mut usize,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<(String, Option<String>), String> {
    let (mut out, mut unknown, mut rest) = (String::new(), None, text);
    // Spares each `$(` after the last `)` a search to the end.
    let unclosed = text.rsplit(')').next().map_or(0, str::len);
    while let Some((before, after)) = rest.split_once('$') {
        out.push_str(before);
        let opened = after.strip_prefix('(').filter(|after| after.len() > unclosed);
        if let Some((name, after)) = opened.and_then(|after| after.split_once(')')) {
            let value = lookup(name);
            *spent += value.as_ref().map_or(0, String::len);
            check_size(*spent)?;
            out.push_str(&value.unwrap_or_else(|| {
                unknown.get_or_insert_with(|| name.to_owned());
                format!("$({name})")
            }));
            rest = after;
        } else {
            out.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    Ok((out + rest, unknown))
}

fn referred(reader: &mut Reader, manifest: &Manifest, name: &str, source: &EnvVarSource) -> Result<String, Fault> {
    let field = match (&source.field_ref, &source.resource_field_ref) {
        (Some(field), _) => field.field_path.as_str(),
        (None, Some(amount)) => amount.resource.as_str(),
        (None, None) => return Err(Fault::Refused("a static pod cannot refer to API objects; write the value".into())),
    };
    let keyed = |section: &str| {
        let key = field.strip_prefix(&format!("metadata.{section}['"))?.strip_suffix("']")?;
        Some(manifest.raw["metadata"][section][key].as_str().unwrap_or_default().to_owned())
    };
    let node = manifest.mirror_node().or(reader.context.node.as_ref().map(|node| node.0.as_str()));
    const PASS_NODE: &str = "depends on the node's name; pass --node";
    let (value, remedy) = match field {
        "metadata.name" if manifest.mirror_node().is_some() => (Some(manifest.name().to_owned()), ""),
        // The kubelet appends the node's name to a static pod's.
        "metadata.name" => (node.map(|node| format!("{}-{node}", manifest.name())), PASS_NODE),
        "spec.nodeName" => (node.map(ToString::to_string), PASS_NODE),
        "metadata.namespace" => (Some(manifest.namespace().to_owned()), ""),
        _ => (
            keyed("labels").or_else(|| keyed("annotations")),
            "is known only to the running process, and --node does not give it; write the value in a copy of the file",
        ),
    };
    let value = value.or_else(|| reader.running_variable(name));
    let value = value.ok_or_else(|| Fault::Missing(format!("{field} {remedy}")))?;
    reader.expanded += value.len();
    check_size(reader.expanded)?;
    reader.note(format!("{name} came from {field}, and is now fixed as {value:?}"));
    Ok(value)
}
