use std::path::Path;

use serde_json::json;

use super::kubeadm::config;
use super::plan::{Machine, Past, Plan};
use super::progress::Progress;
use super::supplies::{Given, gather};
use crate::backup::check::Facts;
use crate::backup::contents::{Contents, made};
use crate::backup::encryption::tests::with_aescbc;
use crate::backup::kit::{Kit, PKI_DIR};
use crate::backup::kit_tests::{ENCRYPTION, Files, kit_of};
use crate::node::component::Component;
use crate::settings::yaml;

const CONFIG: &str = "{apiVersion: kubeadm.k8s.io/v1beta3, kind: ClusterConfiguration, kubernetesVersion: v1.30.3}";

fn contents(files: &Files) -> Contents {
    let ca = files.0.iter().find(|(path, _)| path.ends_with("pki/ca.crt")).unwrap().1;
    let member =
        json!({"status": {"clusterId": "old", "taken": {"epoch": 4}, "image": "r.io/etcd:3.5.21-0"}}).to_string();
    let info = "clusters: [{cluster: {server: 'https://10.0.0.1:6443'}}]";
    let database = made::database(&[
        (
            "/registry/configmaps/kube-system/extension-apiserver-authentication",
            &made::config_map("client-ca-file", ca),
        ),
        ("/registry/configmaps/kube-system/kubeadm-config", &made::config_map("ClusterConfiguration", CONFIG)),
        ("/registry/configmaps/kube-public/cluster-info", &made::config_map("kubeconfig", info)),
        ("/registry/etcd-warden.io/etcdmembers/cp1", member.as_bytes()),
        ("/registry/secrets/a/b", &with_aescbc(&[0; 32])),
    ]);
    made::read(&database).unwrap()
}

fn plan(kit: Option<Kit>, contents: &Contents, files: &Files, given: &Given<'_>) -> Result<Plan, String> {
    let machine = Machine { name: "new".into(), address: [10, 0, 0, 11].into(), cri_socket: "unix:///s".into() };
    let plan = gather(kit, contents, given, &|path| files.read(path)).and_then(|supplies| {
        let past = Past::of(contents, &Facts::default(), None, &supplies.kit);
        Plan::new(supplies, contents, past, machine, None)
    });
    plan.map_err(|error| format!("{error:#}"))
}

fn given() -> Given<'static> {
    Given { pki: Some(Path::new("/copy/pki")), encryption: Some(Path::new("/copy/enc")), config: None }
}

#[test]
fn the_old_address_is_replaced_only_where_it_says_where_to_listen() {
    let files = Files::pki(PKI_DIR).with("/srv/conf/enc.yaml", ENCRYPTION);
    let flags = "--encryption-provider-config=/conf/enc.yaml --service-account-issuer=https://10.0.0.1:6443
        --etcd-servers=https://10.0.0.1:2379,https://10.0.0.2:2379 --etcd-servers-overrides=/events#https://e --profiling";
    let plan = plan(Some(kit_of(&files, flags)), &contents(&files), &files, &Given::default()).unwrap();
    let manifest = super::manifests::moved(&plan, "kube-apiserver", &plan.kit.manifests["kube-apiserver"]).unwrap();
    assert_eq!(
        Component::parse(&manifest).unwrap().command.join(" "),
        "kube-apiserver --advertise-address=10.0.0.11 --encryption-provider-config=/conf/enc.yaml \
         --service-account-issuer=https://10.0.0.1:6443 --etcd-servers=https://127.0.0.1:2379 --profiling=true"
    );
    assert_eq!(manifest.matches("10.0.0.11").count(), 3, "{manifest}");
    assert_eq!(plan.additions, ["--encryption-provider-config", "--profiling", "the volume conf"]);
    assert_eq!(config::catch_up(&mut plan.config.clone(), &plan.api_server), Vec::<String>::new());
    assert_eq!((plan.past.epoch, plan.past.clusters), (4, ["old".into()].into()));
}

#[test]
fn of_a_copied_folder_only_the_shared_keys_are_taken_however_it_was_saved() {
    let files = Files::pki("/copy/pki").with("/copy/enc", ENCRYPTION);
    let from_windows = Files(
        files.0.iter().map(|(path, text)| (path.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n")))).collect(),
    );
    let [plan, same] = [&files, &from_windows].map(|copy| plan(None, &contents(&files), copy, &given()).unwrap());
    assert!(
        plan.kit == same.kit && plan.kit.files.len() == 9 && plan.kit.files.values().all(|file| file.mode == 0o600)
    );
    assert_eq!(
        plan.config["apiServer"]["extraArgs"],
        json!({"encryption-provider-config": "/etc/kubernetes/pki/encryption.yaml"})
    );

    let documents = yaml::documents(&config::for_this_node(&plan, "/p", "k").unwrap()).unwrap();
    assert_eq!(documents[0]["nodeRegistration"]["kubeletExtraArgs"], json!({"node-ip": "10.0.0.11"}));
    assert_eq!(documents[1]["etcd"]["local"]["imageTag"], "3.5.21");
    // It has no endpoint, so its workers dial the old node.
    assert_eq!((&documents[1]["apiServer"]["certSANs"], plan.has_endpoint()), (&json!(["10.0.0.1"]), false));
}

#[test]
fn keys_that_do_not_fit_are_refused_with_the_flag_that_helps() {
    let files = Files::pki("/copy/pki").with("/copy/enc", ENCRYPTION);
    let changed = |path: &str, text: &str| Files(files.0.clone()).with(path, text);
    let (other, stored) = (Files::pki("/copy/pki").with("/copy/enc", ENCRYPTION), contents(&files));
    let external = "{kind: ClusterConfiguration, etcd: {external: {}}}";
    let cases = [
        (
            changed("/copy/pki/sa.key", &other.0["/copy/pki/sa.key"]),
            given(),
            "sa.key is not the key of sa.pub; pass --pki",
        ),
        (changed("/copy/pki/etcd/ca.key", "junk"), given(), "etcd/ca.key is not the key of etcd/ca.crt"),
        (
            changed("/copy/enc", &ENCRYPTION.replace("AAAA", "BBBB")),
            given(),
            "aescbc:key1, which the encryption file lacks",
        ),
        (changed("/copy/enc", ""), given(), "/copy/enc is no "),
        (changed("", ""), Given { encryption: None, ..given() }, "the encryption file is missing; pass"),
        (
            changed("", ""),
            Given { encryption: Some(Path::new("/typo")), ..given() },
            "no file /typo; correct --encryption-config",
        ),
        (changed("", ""), Given { pki: Some(Path::new("/copy")), ..given() }, "/copy lacks ca.crt, ca.key"),
        (changed("", ""), Given::default(), "no kit; pass --pki"),
        (changed("/c", external), Given { config: Some(Path::new("/c")), ..given() }, "etcd.external"),
        (other, given(), "the CA of another cluster"),
    ];
    for (files, given, words) in cases {
        let refusal = plan(None, &stored, &files, &given).err().unwrap();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_file_that_no_one_brings_is_the_machines_to_have() {
    let files = Files::pki(PKI_DIR).with("/srv/conf/enc.yaml", ENCRYPTION);
    let flags = "--encryption-provider-config=/conf/enc.yaml --audit-policy-file=/conf/audit.yaml
        --audit-log-path=/conf/log --tls-cert-file=/etc/kubernetes/pki/apiserver.crt";
    let plan = plan(Some(kit_of(&files, flags)), &contents(&files), &files, &Given::default()).unwrap();
    assert_eq!(Vec::from_iter(plan.files_of_the_machine()), [("audit-policy-file", "/srv/conf/audit.yaml".into())]);

    let mut progress = Progress::new("backup", "hash", &plan);
    let signs = [&[][..], &["kubelet.conf", "admin.conf"], &["kubelet.conf"], &["kube-apiserver.yaml", "admin.conf"]];
    let fits = signs.map(|signs| progress.fits(&Vec::from_iter(signs.iter().map(Into::into))));
    assert_eq!(fits, [true, true, false, false]);
    let key = tempfile::NamedTempFile::new().unwrap();
    progress.own_key = Some((key.path().into(), crate::node::disk::file_digest(key.path()).unwrap()));
    assert!(progress.fits(&[]));
    std::fs::write(key.path(), "of a node that has joined since").unwrap();
    assert!(!progress.fits(&[]));
}

#[test]
fn kubeadm_is_left_no_flag_that_leads_to_a_lost_etcd_or_to_a_file_that_is_not_mounted() {
    let args = json!({"etcd-servers": "https://lost", "etcd-servers-overrides": "/events#https://lost", "encryption-provider-config": "/etc/pki/enc"});
    let config = json!({"apiVersion": "kubeadm.k8s.io/v1beta3", "kind": "ClusterConfiguration", "kubernetesVersion": "v1.30.3", "apiServer": {"extraArgs": args}});
    let files = Files::pki("/copy/pki").with("/copy/enc", ENCRYPTION).with("/c", &config.to_string());
    let plan = plan(None, &contents(&files), &files, &Given { config: Some(Path::new("/c")), ..given() }).unwrap();
    assert_eq!(
        plan.config["apiServer"]["extraArgs"],
        json!({"encryption-provider-config": "/etc/kubernetes/pki/encryption.yaml"})
    );
    assert_eq!(plan.additions, ["no --etcd-servers", "no --etcd-servers-overrides", "--encryption-provider-config"]);
}
