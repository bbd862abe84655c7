use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;

use super::kit::{Kit, KitFile, PKI_DIR};

/// Its key is 32 zeros.
pub const ENCRYPTION: &str = "resources: [{providers: [{aescbc: {keys: [{name: key1, secret: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=}]}}]}]";

/// A node's files, by their paths.
pub struct Files(pub BTreeMap<String, String>);

impl Files {
    pub fn pki(folder: &str) -> Self {
        let mut files = BTreeMap::new();
        for name in ["ca", "front-proxy-ca", "etcd/ca", "apiserver", "etcd/peer"] {
            let key = KeyPair::generate().unwrap();
            files.insert(format!("{name}.crt"), CertificateParams::new([]).unwrap().self_signed(&key).unwrap().pem());
            files.insert(format!("{name}.key"), key.serialize_pem());
        }
        let accounts = KeyPair::generate().unwrap();
        files.extend([("sa.key".into(), accounts.serialize_pem()), ("sa.pub".into(), accounts.public_key_pem())]);
        Self(files.into_iter().map(|(name, text)| (format!("{folder}/{name}"), text)).collect())
    }

    pub fn with(mut self, path: &str, text: &str) -> Self {
        self.0.insert(path.into(), text.into());
        self
    }

    pub fn read(&self, path: &Path) -> Result<Option<KitFile>> {
        let text = self.0.get(path.to_str().unwrap());
        Ok(text.map(|text| KitFile { bytes: text.clone().into(), mode: 0o640, owner: (0, 7) }))
    }
}

/// Of an API server at 10.0.0.1 that has the node's /srv/conf at /conf.
pub fn kit_of(files: &Files, flags: &str) -> Kit {
    let command: Vec<_> =
        ["kube-apiserver", "--advertise-address=10.0.0.1"].into_iter().chain(flags.split_whitespace()).collect();
    let pod = json!({
        "metadata": {"name": "kube-apiserver", "annotations": {"kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint": "10.0.0.1:6443"}},
        "spec": {
            "containers": [{
                "name": "kube-apiserver", "image": "api:1", "command": command, "livenessProbe": {"httpGet": {"host": "10.0.0.1", "port": 6443}},
                "volumeMounts": [{"name": "k8s-certs", "mountPath": PKI_DIR}, {"name": "conf", "mountPath": "/conf"}],
            }],
            "volumes": [{"name": "k8s-certs", "hostPath": {"path": PKI_DIR}}, {"name": "conf", "hostPath": {"path": "/srv/conf"}}],
        },
    });
    let config =
        "{apiVersion: kubeadm.k8s.io/v1beta4, kubernetesVersion: v1.34.3, controlPlaneEndpoint: api.example.com}";
    let manifests = [("kube-apiserver".into(), pod.to_string())].into();
    let mut kit = Kit { format_version: 1, manifests, cluster_configuration: Some(config.into()), ..Kit::default() };
    assert!(kit.gather(|path| files.read(path.as_ref())).is_empty());
    kit
}

#[test]
fn a_kit_has_the_shared_keys_and_what_the_flags_lead_to_but_no_leaf_and_no_log() {
    let files = Files::pki(PKI_DIR)
        .with("/srv/conf/enc.yaml", ENCRYPTION)
        .with("/srv/conf/admission.yaml", "plugins: [{path: hooks/config.yaml}, {path: /conf/admission.yaml}]")
        .with("/srv/conf/hooks/config.yaml", "users: [{user: {client-key: ../hook.key}}]")
        .with("/srv/conf/hook.key", "key")
        .with("/srv/conf/sni.crt", "a")
        .with("/srv/conf/sni.key", "b")
        .with("/srv/conf/audit.log", "log")
        .with("/srv/conf/unnamed", "x");
    let kit = kit_of(
        &files,
        "--encryption-provider-config /conf/enc.yaml --admission-control-config-file=/conf/admission.yaml --audit-log-path=/conf/audit.log
         --tls-sni-cert-key=/conf/sni.crt,/conf/sni.key:*.example.com --tls-cert-file=/etc/kubernetes/pki/apiserver.crt",
    );
    let names: Vec<_> =
        kit.files.keys().map(|path| path.trim_start_matches(PKI_DIR).trim_start_matches("/srv/conf")).collect();
    assert_eq!(
        names.join(" "),
        "/ca.crt /ca.key /etcd/ca.crt /etcd/ca.key /front-proxy-ca.crt /front-proxy-ca.key /sa.key /sa.pub \
         /admission.yaml /enc.yaml /hook.key /hooks/config.yaml /sni.crt /sni.key"
    );
    assert!(kit.lacks().is_empty() && Kit::unpack(&kit.pack().unwrap()).unwrap() == kit);
}

#[test]
fn what_a_bare_machine_would_miss_is_named() {
    let mut files = Files::pki(PKI_DIR);
    files.0.remove("/etc/kubernetes/pki/ca.key");
    let kit = Kit { cluster_configuration: None, ..kit_of(&files, "--encryption-provider-config=/conf/enc.yaml") };
    assert_eq!(kit.lacks(), ["/etc/kubernetes/pki/ca.key", "/srv/conf/enc.yaml", "kubeadm's configuration"]);
}

#[test]
fn a_kit_of_a_later_format_or_with_a_crooked_path_is_refused() {
    let packed = kit_of(&Files::pki(PKI_DIR), "").pack().unwrap();
    let mut later = packed.clone();
    later[512 + "{\n  \"formatVersion\": ".len()] = b'2';
    assert!(Kit::unpack(&later).unwrap_err().to_string().contains("later etcd-warden"));

    let mut header = tar::Header::new_old();
    header.as_old_mut().name[..13].copy_from_slice(b"files/a/../b\0");
    header.set_size(0);
    header.set_cksum();
    let error = Kit::unpack(&[&header.as_bytes()[..], &packed].concat()).unwrap_err();
    assert!(error.to_string().contains("no plain path"), "{error}");
}
