//! The API server's file for encryption at rest: whether it has the keys that a snapshot needs.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use aws_lc_rs::cipher::{AES_128, AES_192, AES_256, DecryptingKey, DecryptionContext, UnboundCipherKey};
use k8s_openapi::ByteString;
use salsa20::XSalsa20;
use salsa20::cipher::{KeyIvInit, StreamCipher};
use serde_json::Value;

use crate::settings::yaml;

/// Enough for any provider's nonce, tag and first block.
const SAMPLE_BYTES: usize = 56;
const BLOCK: usize = 16;
/// Protobuf, JSON and CBOR.
const OBJECT_STARTS: [&[u8]; 3] = [b"k8s\0", b"{\"", b"\xd9\xd9\xf7"];

/// For each key, as `provider:name`, the start of a value that is encrypted with it.
pub type Samples = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
pub struct Encryption {
    keys: Vec<Key>,
    /// Those of its KMS plugins, as the API server's container sees them.
    pub sockets: Vec<String>,
}

struct Key {
    provider: String,
    name: String,
    secret: Vec<u8>,
}

/// An encrypted value begins with `k8s:enc:PROVIDER:VERSION:NAME:`.
pub fn sample_of(value: &[u8]) -> Option<(String, &[u8])> {
    let words: Vec<_> = value.strip_prefix(b"k8s:enc:")?.splitn(4, |byte| *byte == b':').collect();
    let [provider, _, name, rest] = words[..] else { return None };
    let [provider, name] = [provider, name].map(String::from_utf8_lossy);
    Some((format!("{provider:.20}:{name:.250}"), &rest[..rest.len().min(SAMPLE_BYTES)]))
}

impl Key {
    /// Only a plugin can judge its own key, and a name with a colon leaves the start of the data unknown.
    fn opens(&self, label: &str, sample: &[u8]) -> bool {
        let (first, rest) = self.name.split_once(':').unzip();
        let is_object = |start: Vec<u8>| OBJECT_STARTS.iter().any(|it| start.starts_with(it));
        label == format!("{}:{}", self.provider, first.unwrap_or(&self.name))
            && (self.provider == "kms" || rest.is_some() || self.first_block(sample).is_some_and(is_object))
    }

    fn first_block(&self, sample: &[u8]) -> Option<Vec<u8>> {
        let size = [(16, &AES_128), (24, &AES_192), (32, &AES_256)].into_iter().find(|it| it.0 == self.secret.len());
        let aes = || UnboundCipherKey::new(size?.1, &self.secret).ok();
        let (key, start, data) = match self.provider.as_str() {
            "aescbc" => (DecryptingKey::cbc(aes()?), sample.get(..BLOCK)?.to_vec(), sample.get(BLOCK..)?),
            // GCM is a counter that starts at 2, behind a nonce of 12 bytes.
            "aesgcm" => (DecryptingKey::ctr(aes()?), [sample.get(..12)?, &[0, 0, 0, 2]].concat(), sample.get(12..)?),
            _ => {
                // The nonce and the tag come first, and the stream's first 32 bytes went into that tag.
                let mut data = [&[0; 32], sample.get(24 + BLOCK..)?].concat();
                XSalsa20::new_from_slices(&self.secret, &sample[..24]).ok()?.apply_keystream(&mut data);
                return Some(data.split_off(32));
            }
        };
        let (start, mut block) = (<[u8; BLOCK]>::try_from(start).ok()?, data.get(..BLOCK)?.to_vec());
        key.ok()?.decrypt(&mut block, DecryptionContext::Iv128(start.into())).ok()?;
        Some(block)
    }
}

impl Encryption {
    /// `file` is only for the message, which must not quote the text.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let document = yaml::first_document(text).map_err(|why| {
            let line = why.split_once("line ").and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
            let place = line.filter(|line| !line.is_empty()).map(|line| format!(" at line {line}")).unwrap_or_default();
            anyhow!("{file} is no YAML{place}; use the file as the API server had it")
        })?;
        ensure!(
            document["resources"].is_array(),
            "{file} is no EncryptionConfiguration with a list `resources`; use the file that the API server had"
        );
        let list = |value: &'_ Value, field: &str| value[field].as_array().cloned().unwrap_or_default();
        let mut found = Self::default();
        for entry in list(&document, "resources").iter().flat_map(|resource| list(resource, "providers")) {
            for (provider, settings) in entry.as_object().into_iter().flatten() {
                let key = |key: &Value| {
                    // Go passes over line breaks in base64.
                    let secret: String = key["secret"].as_str().unwrap_or_default().split_whitespace().collect();
                    let secret = serde_json::from_value::<ByteString>(secret.into()).unwrap_or_default().0;
                    Some(Key { provider: provider.clone(), name: key["name"].as_str()?.into(), secret })
                };
                found.keys.extend(list(settings, "keys").iter().chain([settings]).filter_map(key));
                found
                    .sockets
                    .extend(settings["endpoint"].as_str().and_then(|it| it.strip_prefix("unix://")).map(Into::into));
            }
        }
        Ok(found)
    }

    /// The keys that it does not have, in words. Many clusters call theirs `key1`, so each is tried.
    pub fn lacks(&self, needed: &Samples) -> Option<String> {
        let missing = needed.iter().filter(|(label, sample)| !self.keys.iter().any(|key| key.opens(label, sample)));
        let missing: Vec<_> = missing.map(|(label, _)| format!("a key {}", label.escape_debug())).take(5).collect();
        (!missing.is_empty()).then(|| missing.join(" and "))
    }
}

#[cfg(test)]
pub mod tests {
    use aws_lc_rs::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
    use aws_lc_rs::cipher::{EncryptionContext, PaddedBlockEncryptingKey};
    use serde_json::json;

    use super::*;

    const OBJECT: &[u8] = b"k8s\0 and then the rest of an object";

    pub fn file(provider: &str, secret: &[u8]) -> String {
        json!({"resources": [{"providers": [{provider: {"keys": [{"name": "key1", "secret": ByteString(secret.into())}]}}]}]}).to_string()
    }

    pub fn with_aescbc(secret: &[u8; 32]) -> Vec<u8> {
        let (key, mut data) = (UnboundCipherKey::new(&AES_256, secret).unwrap(), OBJECT.to_vec());
        PaddedBlockEncryptingKey::cbc_pkcs7(key)
            .unwrap()
            .less_safe_encrypt(&mut data, EncryptionContext::Iv128([b':'; 16].into()))
            .unwrap();
        [&b"k8s:enc:aescbc:v1:key1:"[..], &[b':'; 16], &data].concat()
    }

    fn with_aesgcm(secret: &[u8]) -> Vec<u8> {
        let key = UnboundKey::new(if secret.len() == 16 { &AES_128_GCM } else { &AES_256_GCM }, secret).unwrap();
        let (nonce, mut data) = (Nonce::assume_unique_for_key([9; 12]), OBJECT.to_vec());
        LessSafeKey::new(key).seal_in_place_append_tag(nonce, Aad::from("/registry/secrets/a/b"), &mut data).unwrap();
        [&b"k8s:enc:aesgcm:v1:key1:"[..], &[9; 12], &data].concat()
    }

    fn lacks(file: &str, value: &[u8]) -> Option<String> {
        Encryption::parse(file, "f")
            .unwrap()
            .lacks(&sample_of(value).into_iter().map(|(key, start)| (key, start.into())).collect())
    }

    #[test]
    fn a_key_counts_only_if_it_opens_a_value() {
        let cases = [
            ("aescbc", 32, with_aescbc(&[1; 32])),
            ("aesgcm", 32, with_aesgcm(&[1; 32])),
            ("aesgcm", 16, with_aesgcm(&[1; 16])),
        ];
        for (provider, length, value) in cases {
            assert_eq!(lacks(&file(provider, &vec![1; length]), &value), None);
            for wrong in [file(provider, &vec![2; length]), file(provider, b"short"), file("secretbox", &[1; 32])] {
                assert_eq!(lacks(&wrong, &value), Some(format!("a key {provider}:key1")));
            }
        }
    }

    #[test]
    fn a_plugin_is_known_by_its_name_and_no_message_quotes_the_file() {
        let text =
            "resources: [{providers: [{identity: {}}, {kms: {name: vault, endpoint: 'unix:///run/kms/socket'}}]}]";
        assert_eq!(
            [b"k8s:enc:kms:v2:vault:x", b"k8s:enc:kms:v2:other:x"].map(|it| lacks(text, it)),
            [None, Some("a key kms:other".into())]
        );
        assert_eq!(Encryption::parse(text, "f").unwrap().sockets, ["/run/kms/socket"]);
        let refusal = Encryption::parse("a: b\nsecret: hush: x", "f").err().unwrap().to_string();
        assert!(refusal.starts_with("f is no YAML at line 2;") && !refusal.contains("hush"), "{refusal}");
    }
}
