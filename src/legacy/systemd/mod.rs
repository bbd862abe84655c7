//! Reads a systemd service.

mod unit;
mod words;

use std::collections::BTreeSet;

use self::unit::Service;
pub use self::unit::{UNIT_FOLDERS, is_unit};
use super::env_file::{self, Dialect};
use super::launch::{Fault, Launch, Layout, Reader, file_name, is_variable_name};
use super::view::{View, folder_of};
use super::{Context, Files, wrappers};
use crate::settings::base::User;

/// Directives that are carried over, or whose job the kubelet does.
const COVERED: [&str; 18] = [
    "Environment",
    "EnvironmentFile",
    "ExecStart",
    "Group",
    "KillMode",
    "NotifyAccess",
    "PermissionsStartOnly",
    "Restart",
    "RestartSec",
    "StartLimitBurst",
    "StartLimitInterval",
    "SyslogIdentifier",
    "TimeoutStartSec",
    "TimeoutStopSec",
    "Type",
    "UnsetEnvironment",
    "User",
    "WorkingDirectory",
];
/// With these, a path that etcd is given is not that path on the node.
const MOVING_PATHS: [&str; 6] =
    ["BindPaths", "BindReadOnlyPaths", "DynamicUser", "RootDirectory", "RootImage", "TemporaryFileSystem"];

/// `Restart=` of the unit with this name, with its drop-ins.
pub fn restart_policy(files: &dyn Files, unit: &str) -> Option<String> {
    let mut paths = UNIT_FOLDERS.iter().map(|folder| format!("{folder}/{unit}"));
    let (path, text) = paths.find_map(|path| files.read(&path).ok().map(|text| (path, text)))?;
    let service = Service::load(&mut Reader::new(files, &Context::default()), &path, &text).ok()?;
    Some(service.last("Restart").unwrap_or("no").to_owned())
}

pub fn layout(reader: &mut Reader, path: &str, text: &str) -> Result<Layout, String> {
    let service = Service::load(reader, path, text)?;
    for (directive, values) in service.directives.iter().filter(|(directive, _)| !COVERED.contains(&directive.as_str()))
    {
        let is_off = values.last().is_some_and(|value| ["no", "false", "off", "0"].contains(&value.as_str()));
        if !MOVING_PATHS.contains(&directive.as_str()) {
            reader.note(format!("{directive}= is not carried over"));
        } else if !is_off {
            return Err(format!(
                "{directive}= gives etcd other paths than the node's; run it on the node's own paths first"
            ));
        }
    }
    let mut layout = Layout::on_host(Launch::default());
    layout.gap = Fault::gap(fill(reader, &service, &mut layout.launch))?;
    layout.surroundings.user = user(reader, &service);
    Ok(layout)
}

fn fill(reader: &mut Reader, service: &Service, launch: &mut Launch) -> Result<(), Fault> {
    let folder = service.last("WorkingDirectory").unwrap_or("/").trim_start_matches('-');
    let folder = words::with_specifiers(reader, &service.name, folder).map_err(|fault| fault.at("WorkingDirectory"))?;
    launch.working_dir = Some(folder).filter(|folder| folder.starts_with('/'));
    environment(reader, service, launch)?;
    command(reader, service, launch).map_err(|fault| fault.at("ExecStart"))
}

fn split(reader: &mut Reader, service: &Service, text: &str) -> Result<Vec<String>, Fault> {
    words::split(text)?.iter().map(|word| words::with_specifiers(reader, &service.name, word)).collect()
}

/// The files outrank `Environment=`, wherever they stand in the unit.
fn environment(reader: &mut Reader, service: &Service, launch: &mut Launch) -> Result<(), Fault> {
    for line in service.all("Environment") {
        for word in split(reader, service, line).map_err(|fault| fault.at("Environment"))? {
            match word.split_once('=').filter(|(name, _)| is_variable_name(name)) {
                Some((name, value)) => drop(launch.env.insert(name.to_owned(), value.to_owned())),
                None => {
                    reader.note("systemd ignores a word of Environment= that is not NAME=value; is a quote missing?")
                }
            }
        }
    }
    for entry in service.all("EnvironmentFile") {
        environment_file(reader, service, entry, launch).map_err(|fault| fault.at("EnvironmentFile"))?;
    }
    let mut unset = BTreeSet::new();
    for line in service.all("UnsetEnvironment") {
        unset.extend(split(reader, service, line).map_err(|fault| fault.at("UnsetEnvironment"))?);
    }
    launch.env.retain(|name, value| !unset.contains(name) && !unset.contains(&format!("{name}={value}")));
    Ok(())
}

fn environment_file(reader: &mut Reader, service: &Service, entry: &str, launch: &mut Launch) -> Result<(), Fault> {
    let pattern = words::with_specifiers(reader, &service.name, entry.trim_start_matches('-'))?;
    let folder = folder_of(&pattern);
    if pattern.contains(['?', '[']) || folder.contains('*') || pattern.matches('*').count() > 1 {
        return Err(Fault::Missing(format!("the pattern {pattern} is not read; name each file")));
    }
    let paths = match file_name(&pattern).split_once('*') {
        None => vec![pattern.clone()],
        Some((start, end)) => {
            let matches = |name: &String| {
                !name.starts_with('.') && name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
            };
            reader.files.list(folder).into_iter().filter(matches).map(|name| format!("{folder}/{name}")).collect()
        }
    };
    for path in paths {
        match View::Host.read(reader.files, &path) {
            Ok(text) => env_file::read(reader, &path, &text, Dialect::Systemd, &mut launch.env)
                .map_err(|fault| fault.at(&path))?,
            // One that is there but closed to us is read by systemd all the same.
            Err(why)
                if entry.starts_with('-') && !reader.files.list(folder).iter().any(|name| name == file_name(&path)) =>
            {
                reader.note(format!("the optional EnvironmentFile is left out: {why}"));
            }
            Err(why) => return Err(Fault::unreadable(why)),
        }
    }
    Ok(())
}

fn command(reader: &mut Reader, service: &Service, launch: &mut Launch) -> Result<(), Fault> {
    let line = match service.all("ExecStart") {
        [line] => line,
        [] => return Err("there is none; name the unit that starts etcd".to_owned().into()),
        _ => {
            return Err("there are several; a drop-in must clear the first with an empty `ExecStart=`"
                .to_owned()
                .into());
        }
    };
    let bare = line.trim_start_matches(['-', '@', ':', '+', '!']);
    let prefixes = line.strip_suffix(bare).unwrap_or_default();
    let mut command = split(reader, service, bare)?;
    // `@` makes the second word the name of the process.
    if prefixes.contains('@') && command.len() > 1 {
        command.remove(1);
    }
    launch.command =
        if prefixes.contains(':') { command } else { words::with_variables(reader, &command, &launch.env)? };
    wrappers::follow(reader, &View::Host, launch)
}

fn user(reader: &mut Reader, service: &Service) -> User {
    let start = service.last("ExecStart").unwrap_or_default();
    let stays_root = start.trim_start_matches(['-', '@', ':']).starts_with(['+', '!']);
    let named = |directive| service.last(directive).filter(|_| !stays_root);
    let field = |file: &str, name: &str, column: usize| -> Option<u32> {
        let text = View::Host.read(reader.files, file).ok()?;
        let mut rows = text.lines().map(|line| line.split(':').collect::<Vec<_>>());
        rows.find(|row| row.first() == Some(&name) || row.get(2) == Some(&name))?.get(column)?.parse().ok()
    };
    let id = |file: &str, name: &str| {
        if name == "root" { Some(0) } else { name.parse().ok().or_else(|| field(file, name, 2)) }
    };
    let name = named("User").unwrap_or("root");
    let uid = id("/etc/passwd", name);
    let gid = match named("Group") {
        Some(group) => id("/etc/group", group),
        None if uid == Some(0) => Some(0),
        None => field("/etc/passwd", name, 3),
    };
    if (uid.is_none() || gid.is_none()) && reader.context.running.is_none() {
        reader.note(format!(
            "/etc/passwd and /etc/group do not give the ids of User={name}; set base.user's uid and gid"
        ));
    }
    User { uid, gid, ..User::default() }
}
