//! etcd's `--config-file`, as flags.

use serde_json::Value;

use super::launch::Reader;
use crate::settings::flags::{self, Flags, Kind};
use crate::settings::go;
use crate::settings::version::Version;
use crate::settings::yaml;

const CLIENT_SECTION: &str = "client-transport-security";
const PEER_SECTION: &str = "peer-transport-security";
const SOCKET_SECTION: &str = "socket-options";
/// A key of a section, with its flag for clients and for peers.
const TLS_KEYS: [(&str, Option<&str>, &str); 10] = [
    ("allowed-cn", None, "peer-cert-allowed-cn"),
    ("allowed-hostname", Some("client-cert-allowed-hostname"), "peer-cert-allowed-hostname"),
    ("auto-tls", Some("auto-tls"), "peer-auto-tls"),
    ("cert-file", Some("cert-file"), "peer-cert-file"),
    ("client-cert-auth", Some("client-cert-auth"), "peer-client-cert-auth"),
    ("client-cert-file", Some("client-cert-file"), "peer-client-cert-file"),
    ("client-key-file", Some("client-key-file"), "peer-client-key-file"),
    ("key-file", Some("key-file"), "peer-key-file"),
    ("skip-client-san-verification", None, "peer-skip-client-san-verification"),
    ("trusted-ca-file", Some("trusted-ca-file"), "peer-trusted-ca-file"),
];
/// Flags that the file has no key for, or one of another name.
const FLAGS_ONLY: [&str; 10] = [
    "client-crl-file",
    "config-file",
    "experimental-peer-skip-client-san-verification",
    "experimental-snapshot-catchup-entries",
    "peer-crl-file",
    "raft-read-timeout",
    "raft-write-timeout",
    "socket-reuse-address",
    "socket-reuse-port",
    "version",
];

/// Whether a document has a key that only etcd's configuration would have.
pub fn is_config(document: &Value) -> bool {
    let is_telling = |key: &String| {
        key.contains('-') && (key == CLIENT_SECTION || key == PEER_SECTION || flags::kind(key).is_some())
    };
    document.as_object().is_some_and(|fields| fields.keys().any(is_telling))
}

pub fn flags(reader: &mut Reader, text: &str) -> Result<Flags, String> {
    let documents = yaml::documents(text)?;
    let fields =
        documents.first().and_then(Value::as_object).ok_or("it holds no settings; write lines like `name: cp1`")?;
    if documents.len() > 1 {
        reader.note("etcd reads only the first document of its configuration file");
    }
    let mut settings = Vec::new();
    for (key, value) in fields {
        // Go matches keys whatever their capitals.
        let section = key.to_lowercase();
        if ![CLIENT_SECTION, PEER_SECTION, SOCKET_SECTION].contains(&section.as_str()) {
            settings.push((key.clone(), top_level_flag(&section), value));
            continue;
        }
        if !value.is_object() && !value.is_null() {
            return Err(format!("{key}: indent its settings below it"));
        }
        for (inner, value) in value.as_object().into_iter().flatten() {
            settings.push((format!("{key}.{inner}"), inner_flag(&section, &inner.to_lowercase()), value));
        }
    }
    let mut found = Flags::new();
    for (key, flag, value) in settings {
        let Some(flag) = flag else {
            reader.note(format!(
                "`{key}` in the configuration file is no setting of etcd there, and is not carried over"
            ));
            continue;
        };
        let text = as_flag_value(flag, value).ok_or_else(|| format!("{key}: write a plain value or a list of them"))?;
        found.extend((!text.is_empty()).then(|| (flag.to_owned(), text)));
    }
    Ok(found)
}

/// Writes out where a file that leaves a key out does not get the flag's default.
pub fn keep_defaults(reader: &mut Reader, found: &mut Flags, version: Option<Version>) -> Result<(), String> {
    const RETENTION: &str = "auto-compaction-retention";
    const GATEWAY: &str = "enable-grpc-gateway";
    let minor = version.map(|version| version.minor);
    let retention = found.get(RETENTION).filter(|it| go::is_positive_duration(it));
    if let Some(retention) = retention.filter(|_| !found.contains_key("auto-compaction-mode")) {
        match minor {
            Some(6..) => {}
            Some(_) if retention.parse::<u64>().is_err() => {
                return Err(format!(
                    "{RETENTION}: etcd does not start with no auto-compaction-mode; set it to periodic"
                ));
            }
            Some(_) => {
                reader.note(format!(
                    "{RETENTION} becomes 0: with no auto-compaction-mode in its file, this etcd never compacts"
                ));
                found.insert(RETENTION.into(), "0".into());
            }
            None => reader.note(format!(
                "with no auto-compaction-mode in its file, etcd before 3.6 never compacts, and as a flag \
                 {RETENTION} will; set it to 0 in spec.args to keep that"
            )),
        }
    }
    if minor == Some(4) && !found.contains_key(GATEWAY) {
        reader.note(format!("{GATEWAY} becomes false, which is its default in the configuration file of etcd 3.4"));
        found.insert(GATEWAY.into(), "false".into());
    }
    Ok(())
}

/// etcd passes over a TLS flag that stands outside its section.
fn top_level_flag(key: &str) -> Option<&'static str> {
    if key == "experimental-snapshot-catch-up-entries" {
        return Some("experimental-snapshot-catchup-entries");
    }
    let is_tls = TLS_KEYS.iter().any(|(_, client, peer)| *client == Some(key) || *peer == key);
    flags::names().find(|name| *name == key && !is_tls && !FLAGS_ONLY.contains(name))
}

fn inner_flag(section: &str, key: &str) -> Option<&'static str> {
    let tls = TLS_KEYS.iter().find(|(name, ..)| *name == key);
    match (section, key) {
        (CLIENT_SECTION, _) => tls?.1,
        (PEER_SECTION, _) => Some(tls?.2),
        (_, "reuse-address") => Some("socket-reuse-address"),
        (_, "reuse-port") => Some("socket-reuse-port"),
        _ => None,
    }
}

fn as_flag_value(flag: &str, value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.clone()),
        Value::Bool(false) if flag == "proxy" => Some("off".into()),
        // The file holds a Go duration as its count of nanoseconds.
        Value::Number(count) if flags::kind(flag) == Some(Kind::Duration) => Some(format!("{count}ns")),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Array(items) => {
            Some(items.iter().map(|item| as_flag_value(flag, item)).collect::<Option<Vec<_>>>()?.join(","))
        }
        Value::Object(_) => None,
    }
}
