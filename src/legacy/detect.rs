//! Tells the layouts apart by their content, since any of them may have any file name.

use super::env_file::{self, Dialect};
use super::launch::{Fault, Launch, Layout, Reader, clean};
use super::{config_file, pod, systemd, wrappers};
use crate::settings::flags;
use crate::settings::yaml::{self, MAX_BYTES};

pub fn layout(reader: &mut Reader, path: &str) -> Result<Layout, String> {
    let text = reader.files.read(path).map_err(|why| format!("cannot be read ({why}); check the path and --root"))?;
    if text.len() > MAX_BYTES {
        return Err("the file is larger than 1 MiB; is it the right file?".into());
    }
    let text = clean(&text);
    let documents = yaml::objects(&text);
    let parsed = documents.as_deref().unwrap_or_default();
    if parsed.iter().any(|document| document.get("kind").is_some()) {
        return pod::layout(reader, documents?);
    }
    // A damaged manifest or configuration may hold lines that look like another layout's.
    let is_yaml =
        text.lines().any(|line| ["apiVersion:", "kind:", "name:", "{"].iter().any(|start| line.starts_with(start)));
    let layout = if systemd::is_unit(&text) && !is_yaml {
        return systemd::layout(reader, path, &text);
    } else if parsed.first().is_some_and(config_file::is_config) {
        Layout::on_host(Launch { command: vec!["etcd".into(), format!("--config-file={path}")], ..Launch::default() })
    } else if text.starts_with("#!") && !is_yaml {
        let mut layout = Layout::on_host(Launch { command: vec!["sh".into(), path.into()], ..Launch::default() });
        layout.gap = Fault::gap(wrappers::follow(reader, &layout.view, &mut layout.launch))?;
        layout
    } else if env_file::is_env_file(&text) && !is_yaml {
        bare_variables(reader, path, &text)?
    } else if documents.as_ref().is_ok_and(Vec::is_empty) {
        return Err("it is empty; name the file that starts etcd".into());
    } else if let Some(why) = documents.err().filter(|_| is_yaml) {
        return Err(if why.contains("; ") { why } else { format!("{why}; fix the YAML there") });
    } else {
        return Err("this is no pod manifest, systemd unit, script, file of ETCD_* variables or etcd configuration; \
                    name the file that starts etcd"
            .into());
    };
    if reader.context.running.is_none() {
        reader.note("the file does not say whom etcd runs as; set base.user if that is not root");
    }
    Ok(layout)
}

fn bare_variables(reader: &mut Reader, path: &str, text: &str) -> Result<Layout, String> {
    let mut layout = Layout::on_host(Launch { command: vec!["etcd".into()], ..Launch::default() });
    let gap = Fault::gap(env_file::read(reader, path, text, Dialect::Bare, &mut layout.launch.env))?;
    let holder = layout.launch.env.iter().find(|(_, value)| starts_with_flag(value));
    layout.gap = gap
        .or(holder
            .map(|(name, _)| format!("{name} holds flags, and only the unit says how they are used; name the unit")));
    if reader.context.running.is_none() {
        reader.note("assumed that etcd is started with these variables and no flags");
        reader.note(
            "assumed that the paths are the node's; if etcd runs in a container, set each hostPath in base.volumes",
        );
    }
    Ok(layout)
}

fn starts_with_flag(value: &str) -> bool {
    let word = value.split_whitespace().next().unwrap_or_default();
    let name = word.split('=').next().and_then(|word| word.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with('-') || flags::kind(name).is_some())
}
