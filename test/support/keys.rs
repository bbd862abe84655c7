//! Keys for backups, and for Secrets at rest.

use std::fs;

use age::secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::lab::{self, Lab};
use super::until;

pub const ENCRYPTION_FILE: &str = "/etc/kubernetes/enc/enc.yaml";
const API_SERVER: &str = "etc/kubernetes/manifests/kube-apiserver.yaml";

pub struct AgeKey {
    pub file: String,
    pub recipient: String,
}

pub fn age_key(name: &str) -> AgeKey {
    let (key, file) = (age::pq::Identity::generate(), lab::scratch(name));
    fs::write(&file, key.to_string().expose_secret()).unwrap();
    AgeKey { file: file.display().to_string(), recipient: key.to_public().to_string() }
}

/// One key, made of this letter.
pub fn encryption(name: &str, letter: char) -> String {
    let provider =
        json!({"secretbox": {"keys": [{"name": name, "secret": format!("{}A=", String::from(letter).repeat(42))}]}});
    let resources = json!([{"resources": ["secrets"], "providers": [provider, {"identity": {}}]}]);
    json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources})
        .to_string()
}

impl Lab {
    /// By editing each manifest, as most people do, so kubeadm's configuration knows nothing of it.
    pub fn encrypt_secrets(&self) {
        let (flag, folder) = (format!("--encryption-provider-config={ENCRYPTION_FILE}"), "/etc/kubernetes/enc");
        for node in self.nodes() {
            self.put(&node, ENCRYPTION_FILE, &encryption("first", 'A'));
            let mut pod: Value =
                serde_saphyr::from_str(&fs::read_to_string(self.file(&node, API_SERVER)).unwrap()).unwrap();
            let mut add = |list: &str, item| pod.pointer_mut(list).unwrap().as_array_mut().unwrap().push(item);
            add("/spec/containers/0/command", json!(flag));
            add("/spec/containers/0/volumeMounts", json!({"name": "enc", "mountPath": folder, "readOnly": true}));
            add("/spec/volumes", json!({"name": "enc", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}));
            let draft = self.file(&node, "etc/kubernetes/draft.yaml");
            fs::write(&draft, pod.to_string()).unwrap();
            fs::rename(draft, self.file(&node, API_SERVER)).unwrap();
        }
        for node in self.nodes() {
            let runs =
                || self.attempt(&["on", &node, "pgrep", "-f", &format!("^kube-apiserver.*{flag}")]).status.success();
            until("the API server encrypts", || runs() && self.is_api_ready(&node));
        }
        until("the load balancer has them back", || {
            self.attempt(&["kubectl", "get", "--raw", "/readyz"]).status.success()
        });
    }
}
