//! Turns the settings in force into a base.

use super::launch::{Layout, Reader, Variables};
use super::view::{View, absolute};
use super::{Member, process, remarks, start, volumes};
use crate::settings::base::{Base, Tls};
use crate::settings::flags::Flags;
use crate::settings::spec::{NodeSpec, Spec};
use crate::settings::text::{Text, TextMap};
use crate::settings::yaml;

/// What means one thing on the host and another in an image.
const HOST_VARIABLES: [&str; 7] = ["HOME", "HOSTNAME", "LOGNAME", "PATH", "PWD", "SHELL", "USER"];
/// A base is stored in the API and in the journal, and `render` must be able to read it back.
const MAX_BASE_BYTES: usize = 256 << 10;

pub fn assemble(mut reader: Reader, mut layout: Layout) -> Result<Member, String> {
    let settings = process::settings(&mut reader, &mut layout)?;
    let (mut flags, mut base) = (settings.flags, layout.surroundings);
    drop_bootstrap(&mut reader, &mut flags)?;

    let name = take(&mut flags, "name").unwrap_or_else(|| assumed(&mut reader, "name", "default"));
    let data_dir =
        take(&mut flags, "data-dir").unwrap_or_else(|| assumed(&mut reader, "data-dir", &format!("{name}.etcd")));
    flags.insert("data-dir".into(), data_dir);
    make_absolute(&mut reader, &mut flags, layout.launch.working_dir.as_deref(), &layout.view)?;
    base.env = carried_env(&mut reader, settings.env, &layout.view);
    base.volumes = volumes::needed(&mut reader, &flags, layout.view)?;
    base.name = Some(name);
    base.data_dir = take(&mut flags, "data-dir");
    base.wal_dir = take(&mut flags, "wal-dir");

    let mut urls = |flag: &str, port: u16| {
        let urls =
            take(&mut flags, flag).unwrap_or_else(|| assumed(&mut reader, flag, &format!("http://localhost:{port}")));
        urls.split(',').map(|url| url.trim().to_owned()).collect()
    };
    base.peer_urls = urls("initial-advertise-peer-urls", 2380);
    base.listen_peer_urls = urls("listen-peer-urls", 2380);
    base.client_urls = urls("advertise-client-urls", 2379);
    base.listen_client_urls = urls("listen-client-urls", 2379);
    base.tls = take_tls(&mut flags, "", &base.listen_client_urls)?;
    base.peer_tls = take_tls(&mut flags, "peer-", &base.listen_peer_urls)?;
    base.args = flags.into_iter().map(|(name, value)| (name, Text(value))).collect();

    check(&base)?;
    if reader.context.running.is_none() {
        start::check(&base)?;
    }
    remarks::on(&mut reader, &base)?;
    Ok(Member { base, notes: reader.into_notes() })
}

/// Whether a flag matters only to a member with no data.
pub fn is_bootstrap(flag: &str) -> bool {
    flag.starts_with("initial-cluster") || flag.starts_with("discovery")
}

fn drop_bootstrap(reader: &mut Reader, flags: &mut Flags) -> Result<(), String> {
    flags.retain(|name, _| !is_bootstrap(name));
    if let Some(mode) = take(flags, "proxy").filter(|mode| mode != "off") {
        return Err(format!("--proxy={mode} makes this etcd a proxy, not a member; name the file that starts one"));
    }
    if take(flags, "version").is_some_and(|value| value == "true") {
        return Err("with --version etcd exits at once; take it out".into());
    }
    if flags.contains_key("help") || flags.contains_key("h") {
        return Err("with --help etcd exits at once; take it out".into());
    }
    if take(flags, "force-new-cluster").is_some_and(|value| value == "true") {
        reader.note("--force-new-cluster is not carried over: it drops every other member at each start");
    }
    Ok(())
}

fn take(flags: &mut Flags, name: &str) -> Option<String> {
    flags.remove(name).filter(|value| !value.is_empty())
}

fn assumed(reader: &mut Reader, flag: &str, default: &str) -> String {
    reader.note(format!("--{flag} is not set; assumed etcd's default, {default}"));
    default.to_owned()
}

/// Our pod has another working folder.
fn make_absolute(reader: &mut Reader, flags: &mut Flags, working_dir: Option<&str>, view: &View) -> Result<(), String> {
    let is_path = |name: &str| name.ends_with("-file") || name == "data-dir" || name == "wal-dir";
    for (name, path) in flags.iter_mut().filter(|(name, path)| is_path(name) && !path.is_empty()) {
        let whole = absolute(working_dir, path).ok_or_else(|| match view {
            View::Host => {
                format!("--{name}: {path} is relative to a folder that is not known; set it to an absolute path")
            }
            View::Container { .. } => format!(
                "--{name}: {path} is relative, so it is in the container and would be lost with the pod; \
                 move it to a hostPath volume and name it from `/`"
            ),
        })?;
        if !path.starts_with('/') {
            reader.note(format!("--{name}: the relative path {path} becomes {whole}"));
        }
        if !path.starts_with('/') || path.split('/').any(|part| part == "..") {
            *path = whole;
        }
    }
    Ok(())
}

fn take_tls(flags: &mut Flags, prefix: &str, listeners: &[String]) -> Result<Option<Tls>, String> {
    let mut file = |name: &str| take(flags, &format!("{prefix}{name}-file"));
    match (file("cert"), file("key")) {
        (Some(cert), Some(key)) => Ok(Some(Tls { cert, key, ca: file("trusted-ca") })),
        (None, None) => {
            let is_self_signed = flags.get(&format!("{prefix}auto-tls")).is_some_and(|value| value == "true");
            match listeners.iter().find(|url| url.starts_with("https:") && !is_self_signed) {
                Some(url) => Err(format!(
                    "etcd cannot serve {url} with no certificate; set --{prefix}cert-file and --{prefix}key-file"
                )),
                None => Ok(None),
            }
        }
        (Some(_), None) | (None, Some(_)) => {
            Err(format!("only one of --{prefix}cert-file and --{prefix}key-file is set; set both"))
        }
    }
}

fn carried_env(reader: &mut Reader, env: Variables, view: &View) -> TextMap {
    let (mut carried, mut for_etcdctl) = (TextMap::new(), Vec::new());
    for (name, value) in env {
        if name.starts_with("ETCDCTL_") && (name.as_str(), value.as_str()) != ("ETCDCTL_API", "3") {
            for_etcdctl.push(name);
        } else if matches!(view, View::Host) && HOST_VARIABLES.contains(&name.as_str()) {
            reader.note(format!("the host's {name} is not carried over into the container"));
        } else {
            carried.insert(name, Text(value));
        }
    }
    if !for_etcdctl.is_empty() {
        let names = for_etcdctl.join(", ");
        reader.note(format!("not carried over, as they would clash with the readiness probe's etcdctl flags: {names}"));
    }
    carried
}

/// A base that no spec could hold is of no use to `render` or to the operator.
fn check(base: &Base) -> Result<(), String> {
    if yaml::to_string(base).is_ok_and(|text| text.len() > MAX_BASE_BYTES) {
        return Err("its flags, variables and annotations come to more than 256 KiB; take some out".into());
    }
    let node = NodeSpec { name: "node".into(), base: base.clone(), ..NodeSpec::default() };
    let checked = Spec { nodes: vec![node], ..Spec::default() }.normalized();
    checked
        .map(drop)
        .map_err(|fault| format!("{}: {}", fault.field.trim_start_matches("spec.nodes[node].base."), fault.message))
}
