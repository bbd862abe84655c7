//! The API server's file for encryption at rest: which keys it has, and which a snapshot needs.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::settings::yaml;

#[derive(Debug, Default)]
pub struct Encryption {
    /// As `provider:name`.
    keys: BTreeSet<String>,
    /// Those of its KMS plugins, as the API server's container sees them.
    pub sockets: Vec<String>,
}

/// The key that a stored value is encrypted with: it begins with `k8s:enc:PROVIDER:VERSION:NAME:`.
pub fn key_of(value: &[u8]) -> Option<String> {
    let mut words = value.strip_prefix(b"k8s:enc:")?.splitn(4, |byte| *byte == b':').map(String::from_utf8_lossy);
    Some(format!("{:.20}:{:.250}", words.next()?, words.nth(1)?))
}

impl Encryption {
    /// `file` is only for the message, which must not quote the text.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let document = yaml::first_document(text).unwrap_or_default();
        ensure!(
            document["resources"].is_array(),
            "{file} is no EncryptionConfiguration with a list `resources`; use the file that the API server had"
        );
        let list = |value: &'_ Value, field: &str| value[field].as_array().cloned().unwrap_or_default();
        let mut found = Self::default();
        for provider in list(&document, "resources").iter().flat_map(|resource| list(resource, "providers")) {
            for (kind, settings) in provider.as_object().into_iter().flatten() {
                let keys = [list(settings, "keys"), vec![settings.clone()]].concat();
                let names = keys.iter().filter_map(|key| key["name"].as_str()?.split(':').next());
                found.keys.extend(names.map(|name| format!("{kind}:{name}")));
                found
                    .sockets
                    .extend(settings["endpoint"].as_str().and_then(|it| it.strip_prefix("unix://")).map(Into::into));
            }
        }
        Ok(found)
    }

    /// Those of the `needed` keys that it does not have, in words.
    pub fn lacks(&self, needed: &BTreeSet<String>) -> Option<String> {
        let missing: Vec<_> = needed.difference(&self.keys).map(|key| key.escape_debug().to_string()).take(5).collect();
        (!missing.is_empty()).then(|| missing.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_by_its_provider_and_name() {
        let text = "resources: [{providers: [{aescbc: {keys: [{name: 'a:1', secret: x}]}}, {identity: {}},
                    {kms: {name: vault, endpoint: 'unix:///run/kms/socket'}}]}]";
        let file = Encryption::parse(text, "f").unwrap();
        let values = ["k8s:enc:aescbc:v1:a:1:x", "k8s:enc:kms:v2:vault:x", "k8s:enc:aesgcm:v1:a:x", "k8s\0"];
        let needed = values.iter().filter_map(|value| key_of(value.as_bytes())).collect();
        assert_eq!((file.lacks(&needed).unwrap(), file.sockets), ("aesgcm:a".into(), vec!["/run/kms/socket".into()]));
        assert!(!Encryption::parse("secret: [hush", "f").unwrap_err().to_string().contains("hush"));
    }
}
