//! etcd's `--config-file`, as flags.

use serde_json::Value;

use super::launch::Reader;
use super::manifest::documents;
use crate::settings::flags::{self, Flags, Kind};

const CLIENT_SECTION: &str = "client-transport-security";
const PEER_SECTION: &str = "peer-transport-security";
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

/// Whether a document has a key that only etcd's configuration would have.
pub fn is_config(document: &Value) -> bool {
    let is_telling = |key: &String| {
        key.contains('-') && (key == CLIENT_SECTION || key == PEER_SECTION || flags::kind(key).is_some())
    };
    document.as_object().is_some_and(|fields| fields.keys().any(is_telling))
}

pub fn flags(reader: &mut Reader, text: &str) -> Result<Flags, String> {
    let documents = documents(text)?;
    let fields =
        documents.first().and_then(Value::as_object).ok_or("it holds no settings; write lines like `name: cp1`")?;
    if documents.len() > 1 {
        reader.note("etcd reads only the first document of its configuration file");
    }
    let mut settings = Vec::new();
    for (key, value) in fields {
        if key != CLIENT_SECTION && key != PEER_SECTION {
            settings.push((key.clone(), is_top_level(key).then_some(key.as_str()), value));
            continue;
        }
        if !value.is_object() && !value.is_null() {
            return Err(format!("{key}: indent its settings below it"));
        }
        for (inner, value) in value.as_object().into_iter().flatten() {
            let row = TLS_KEYS.iter().find(|(name, ..)| name == inner);
            let flag = row.and_then(|(_, client, peer)| if key == PEER_SECTION { Some(*peer) } else { *client });
            settings.push((format!("{key}.{inner}"), flag, value));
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

/// etcd passes over a TLS flag that stands outside its section.
fn is_top_level(key: &str) -> bool {
    let is_tls = TLS_KEYS.iter().any(|(_, client, peer)| *client == Some(key) || *peer == key);
    flags::names().any(|name| name == key) && !is_tls && !["config-file", "version"].contains(&key)
}

fn as_flag_value(flag: &str, value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.clone()),
        // The file holds a Go duration as its count of nanoseconds.
        Value::Number(count) if flags::kind(flag) == Some(Kind::Duration) => Some(format!("{count}ns")),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Array(items) => {
            Some(items.iter().map(|item| as_flag_value(flag, item)).collect::<Option<Vec<_>>>()?.join(","))
        }
        Value::Object(_) => None,
    }
}
