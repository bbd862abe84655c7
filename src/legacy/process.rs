//! Lets the running process overrule the files, and says where they differ.

use std::collections::BTreeSet;

use super::Running;
use super::launch::{Launch, Layout, Reader, Variables};
use super::member::is_bootstrap;
use super::precedence::{Effective, effective};
use super::view::View;
use crate::settings::flags;
use crate::settings::version::Version;

/// What changes etcd's behaviour without being a flag. Any other variable that no file names is taken to be
/// the image's, the kubelet's or systemd's.
const RUNTIME_VARIABLES: [&str; 12] = [
    "ETCD_CLIENT_DEBUG",
    "ETCD_UNSUPPORTED_ARCH",
    "GODEBUG",
    "GOGC",
    "GOMAXPROCS",
    "GOMEMLIMIT",
    "GOTRACEBACK",
    "GRPC_GO_LOG_SEVERITY_LEVEL",
    "GRPC_GO_LOG_VERBOSITY_LEVEL",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
];

/// The settings in force: the process's if there is one, else the files'.
pub fn settings(reader: &mut Reader, layout: &mut Layout) -> Result<Effective, String> {
    let version = layout.surroundings.image.as_deref().and_then(Version::in_tag);
    let filed = |reader: &mut Reader| match &layout.gap {
        Some(cause) => Err(cause.clone()),
        None => effective(reader, &layout.launch, &layout.view, version),
    };
    let Some(running) = &reader.context.running else { return filed(reader) };

    let filed = filed(&mut Reader::new(reader.files, reader.context));
    let actual = effective(reader, &launch_of(running, &layout.launch), &layout.view, version)
        .map_err(|why| format!("in the running process, {why}"))?;
    match filed {
        Ok(filed) => report(reader, &filed, &actual),
        Err(cause) => {
            reader.note(format!("the settings are the running process's, as the files do not give them: {cause}"))
        }
    }
    take_user(reader, running, layout);
    Ok(actual)
}

fn launch_of(running: &Running, filed: &Launch) -> Launch {
    let is_meant = |name: &str| {
        filed.env.contains_key(name)
            || flags::for_variable(name).is_some()
            || RUNTIME_VARIABLES.contains(&name.to_uppercase().as_str())
    };
    let env = running.env.clone().into_iter().filter(|(name, _)| is_meant(name)).collect();
    Launch { command: running.command.clone(), env, working_dir: filed.working_dir.clone() }
}

fn differences<'a>(filed: &'a Variables, actual: &'a Variables) -> impl Iterator<Item = &'a String> {
    let names: BTreeSet<_> = filed.keys().chain(actual.keys()).collect();
    names.into_iter().filter(|name| filed.get(*name) != actual.get(*name))
}

fn report(reader: &mut Reader, filed: &Effective, actual: &Effective) {
    let shown = |value: Option<&String>| value.map_or("unset".into(), |value| format!("{value:?}"));
    for name in differences(&filed.flags, &actual.flags).filter(|name| !is_bootstrap(name)) {
        let (filed, actual) = (shown(filed.flags.get(name)), shown(actual.flags.get(name)));
        reader.note(format!("--{name} is {filed} in the file but {actual} in the running process, which wins"));
    }
    // A variable may hold a password, and notes are logged.
    for name in differences(&filed.env, &actual.env) {
        reader.note(format!("the variable {name} differs between the file and the running process, which wins"));
    }
}

fn take_user(reader: &mut Reader, running: &Running, layout: &mut Layout) {
    let user = &mut layout.surroundings.user;
    for (what, filed, actual) in [("uid", &mut user.uid, running.uid), ("gid", &mut user.gid, running.gid)] {
        if let Some(filed) = filed.filter(|filed| *filed != actual) {
            reader.note(format!("the {what} is {filed} in the file but {actual} in the running process, which wins"));
        }
        // Where a pod leaves the user to its image, so does the base.
        if filed.is_some() || matches!(layout.view, View::Host) {
            *filed = Some(actual);
        }
    }
}
