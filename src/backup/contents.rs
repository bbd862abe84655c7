//! What a snapshot holds, as far as that must be known before any etcd has opened it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::hash::BuildHasher;

use anyhow::Result;
use prost::Message;

use super::check::Damaged;
use super::database;
use super::encryption::{Samples, sample_of};
use crate::etcd::RECORD_KEY;
use crate::etcd::watch::KeyValue;
use crate::wire::rebuild::Record;

/// Below the API server's `--etcd-prefix`.
const KEPT: [&str; 4] = [
    "configmaps/kube-system/kubeadm-config",
    "configmaps/kube-system/kubelet-config",
    "configmaps/kube-system/extension-apiserver-authentication",
    "configmaps/kube-public/cluster-info",
];
const MEMBERS: &str = "etcd-warden.io/etcdmembers/";
/// An entry's own key is its revision, and ends with one more byte if it is a deletion.
const REVISION_BYTES: usize = 17;

#[derive(Debug, Default)]
pub struct Contents {
    /// The keys with which an API server has encrypted the present values.
    pub encrypted_with: Samples,
    pub has_cluster: bool,
    /// Of the last restore that the cluster came from.
    pub record: Option<Record>,
    values: BTreeMap<String, Vec<u8>>,
}

pub(super) fn damaged_entry() -> Damaged {
    Damaged("it matches its hash, but an entry of its database is damaged; use another backup".into())
}

/// What follows `k8s\0`.
#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = "2")]
    object: ConfigMap,
}

#[derive(Message, serde::Deserialize)]
struct ConfigMap {
    #[prost(btree_map = "string, string", tag = "2")]
    data: BTreeMap<String, String>,
}

impl Contents {
    /// Reads every page, and so fails on a database that etcd could not open.
    pub fn read(snapshot: &File, tick: &dyn Fn()) -> Result<Self> {
        // By a hash of the key, since a cluster may have a million Secrets.
        let (mut contents, mut encrypted, mut names) = (Self::default(), HashMap::new(), Vec::new());
        let hasher = std::hash::RandomState::new();
        database::walk(snapshot, |bucket, revision, entry| {
            if bucket != b"key" {
                return Ok(());
            }
            let entry = KeyValue::decode(entry).ok().filter(|_| revision.len() >= REVISION_BYTES);
            let KeyValue { key, value, .. } = entry.ok_or_else(damaged_entry)?;
            tick();
            let id = hasher.hash_one(&key);
            encrypted.remove(&id);
            if let Some((name, sample)) = sample_of(&value) {
                names.extend((!names.contains(&name)).then(|| name.clone()));
                encrypted.insert(id, names.iter().position(|known| *known == name));
                contents.encrypted_with.insert(name, sample.into());
            }
            contents.note(&String::from_utf8_lossy(&key), &value);
            Ok(())
        })?;
        let in_use: HashSet<_> = encrypted.into_values().flatten().map(|index| &names[index]).collect();
        contents.encrypted_with.retain(|name, _| in_use.contains(name));
        Ok(contents)
    }

    /// A deletion has an empty value, which nothing can be read from.
    fn note(&mut self, key: &str, value: &[u8]) {
        let path = key.splitn(3, '/').nth(2).unwrap_or_default();
        self.has_cluster |= key.ends_with("/namespaces/kube-system");
        if key == RECORD_KEY {
            self.record = serde_json::from_slice(value).ok();
        } else if KEPT.contains(&path) || path.starts_with(MEMBERS) {
            self.values.insert(path.into(), value.into());
        }
    }

    /// One key of a ConfigMap, given as `namespace/name`. `None` also if it is encrypted.
    pub fn config(&self, name: &str, key: &str) -> Option<String> {
        let value = self.values.get(&format!("configmaps/{name}"))?;
        let mut map = match value.strip_prefix(b"k8s\0") {
            Some(message) => Envelope::decode(message).ok()?.object,
            None => serde_json::from_slice(value).ok()?,
        };
        map.data.remove(key)
    }

    /// The EtcdMembers, as JSON, since they may be of any release.
    pub fn members(&self) -> impl Iterator<Item = serde_json::Value> {
        let stored = self.values.iter().filter(|(path, _)| path.starts_with(MEMBERS));
        stored.filter_map(|(_, value)| serde_json::from_slice(value).ok())
    }
}

#[cfg(test)]
pub mod made {
    use std::io::Write;

    use super::*;

    pub fn config_map(key: &str, text: &str) -> Vec<u8> {
        let object = ConfigMap { data: [(key.to_owned(), text.to_owned())].into() };
        [b"k8s\0".to_vec(), Envelope { object }.encode_to_vec()].concat()
    }

    /// These writes in this order. An empty value deletes.
    pub fn database(writes: &[(&str, &[u8])]) -> Vec<u8> {
        let entry = |(key, value): &(&str, &[u8])| {
            let entry = KeyValue { key: key.to_string().into(), value: value.to_vec().into(), ..KeyValue::default() };
            (vec![1; REVISION_BYTES], entry.encode_to_vec())
        };
        database::made::database(&writes.iter().map(entry).collect::<Vec<_>>())
    }

    pub fn read(database: &[u8]) -> Result<Contents> {
        let mut file = tempfile::tempfile()?;
        file.write_all(database)?;
        Contents::read(&file, &|| {})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::made::*;
    use super::*;

    fn sample() -> Vec<u8> {
        database(&[
            ("/registry/secrets/a/rewritten", b"k8s:enc:aescbc:v1:old:..."),
            ("/registry/secrets/a/deleted", b"k8s:enc:kms:v2:vault:..."),
            ("/registry/configmaps/kube-system/kubeadm-config", &config_map("ClusterConfiguration", "first")),
            ("/registry/secrets/a/rewritten", b"k8s:enc:secretbox:v1:new:..."),
            ("/registry/secrets/a/deleted", b""),
            // What a restore writes to raise the revision.
            ("", b""),
            ("/registry/configmaps/kube-system/kubeadm-config", &config_map("ClusterConfiguration", "second")),
        ])
    }

    #[test]
    fn only_the_present_values_count() {
        let contents = read(&sample()).unwrap();
        assert_eq!(Vec::from_iter(contents.encrypted_with.keys()), ["secretbox:new"]);
        assert_eq!(contents.config("kube-system/kubeadm-config", "ClusterConfiguration").unwrap(), "second");
    }

    #[test]
    fn any_zeroed_page_of_the_tree_is_named() {
        for page in 2..10 {
            let mut bytes = sample();
            bytes[page * 4096..][..4096].fill(0);
            let error = read(&bytes).unwrap_err();
            assert!(error.is::<Damaged>() && error.to_string().contains(&format!("page {page} ")), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn garbage_in_a_page_is_damage_or_harmless(page in 0..10_usize, at in 0..80_usize, byte: u8) {
            let mut bytes = sample();
            bytes[page * 4096 + at] = byte;
            prop_assert!(read(&bytes).err().is_none_or(|error| error.is::<Damaged>()));
        }
    }
}
