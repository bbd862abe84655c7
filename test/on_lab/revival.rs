//! Every control-plane machine is gone.

use std::fs;

use serde_json::json;

use crate::drills::{tampered, zero_pages};
use crate::support::keys::{ENCRYPTION_FILE, age_key, encryption};
use crate::support::lab::{self, Lab};
use crate::support::page::Page;
use crate::support::s3::S3;
use crate::support::{WARDEN, assert_says, printed, until};

pub const SECTIONS: [&str; 2] = ["Bring back a lost control plane", "Revive from a plain snapshot"];

/// All that `revive` may write to.
fn files(lab: &Lab, node: &str) -> String {
    lab.shell(node, "find /etc/kubernetes /var/lib/etcd /var/lib/etcd-warden -ls; ls /var/lib")
}

fn secret(lab: &Lab, node: &str) -> String {
    let server = format!("--server=https://{}", lab.socket(node, 6443));
    lab.kubectl(&[&server, "get", "secret", "sealed", "-ojsonpath={.data.a}"])
}

/// The line of the advice that starts like this.
fn advised<'a>(advice: &'a str, start: &str) -> &'a str {
    advice
        .lines()
        .map(str::trim)
        .find(|line| line.starts_with(start))
        .unwrap_or_else(|| panic!("no {start} in {advice}"))
}

/// As the advice says. The lab has no ssh, and fails kubeadm's checks of the kernel.
fn join(lab: &Lab, from: &str, node: &str, advice: &str) {
    let (pack, unpack) = advised(advice, "tar ").split_once(" | ssh MACHINE ").unwrap();
    let archive = lab::scratch("files.tar").display().to_string();
    lab.shell(from, &format!("{pack} >{archive}"));
    lab.shell(node, &format!("{unpack} <{archive}"));
    lab.shell(node, &format!("{} --ignore-preflight-errors=all", advised(advice, "kubeadm join")));
    fs::write(lab.file(node, "joined"), "").unwrap();
}

#[test]
#[ignore = "slow: make soak"]
fn one_command_brings_the_control_plane_back_on_a_spare_node_and_its_worker_follows() {
    let (worker, spare) = ("cp4", "cp5");
    let lab = Lab::up(&["--spare", "4"]);
    lab.encrypt_secrets();
    lab.run(&["join-worker", worker]);
    let lab = lab.adopt();
    lab.kubectl(&["create", "secret", "generic", "sealed", "--from-literal=a=before"]);
    let (s3, key, wrong) = (S3::start(&lab), age_key("key"), age_key("wrong"));
    lab.patch(json!({"backup": {"s3": s3.spec(), "ageRecipients": [key.recipient], "kit": true}}));
    let name = lab.ask_json(&["backup", "save"])["name"].as_str().unwrap().to_owned();
    let worker_as_it_is =
        || lab.shell(worker, "pgrep -x kubelet; cat /etc/kubernetes/kubelet.conf /etc/kubernetes/pki/ca.crt");
    let before = worker_as_it_is();

    let mut page = Page::of(&lab, "recovery.md", |title| title == SECTIONS[0]);
    s3.environment().iter().for_each(|variable| page.set(variable));
    page.set(&format!("BACKUP=s3://backups/prod/{name}"));
    let give_key =
        |node: &str, file: &str| lab.shell(node, &format!("ln -sf {WARDEN} /usr/bin/etcd-warden; cp {file} ~/key.txt"));
    let mut refusal = |node: &str, file: &str, answer: &str| {
        give_key(node, file);
        let output = page.attempt(node, "--identity key.txt", answer);
        assert_eq!(output.status.code(), Some(1), "{}", printed(&output));
        printed(&output)
    };
    let bare = files(&lab, spare);
    assert_says(&refusal("cp1", &key.file, "yes\n"), &["already holds a cluster"]);
    assert_says(&refusal(worker, &key.file, "yes\n"), &["already holds a cluster"]);
    assert_says(&refusal(spare, &key.file, "yes\n"), &["the old control plane still answers"]);
    lab.lose_for_good(&["cp1", "cp2", "cp3"]);
    assert_says(&refusal(spare, &wrong.file, "yes\n"), &["another key"]);
    assert_says(
        &refusal(spare, &key.file, "no\n"),
        &[ENCRYPTION_FILE, "at 10.77.0.15", "Type yes", "nothing was changed"],
    );
    assert_eq!(files(&lab, spare), bare);

    assert_says(&page.run(spare, "backup list"), &[&name]);
    let advice = page.run(spare, "--identity key.txt");
    eprintln!("{advice}");
    assert_says(&advice, &["etcd-warden runs", "endpoint 10.77.0.1:6443", "delete node cp1 cp2 cp3"]);
    fs::write(lab.file(spare, "joined"), "").unwrap();
    assert_eq!(secret(&lab, spare), "YmVmb3Jl");
    assert_says(&lab.run(&["etcdctl", "get", "/registry/secrets/default/sealed"]), &["k8s:enc:secretbox"]);

    // The lab's load balancer knows every machine.
    until("the endpoint leads to it", || lab.attempt(&["kubectl", "get", "--raw", "/readyz"]).status.success());
    lab.shell(spare, advised(&advice, "kubectl "));
    let overrides = json!({"spec": {"nodeName": worker}}).to_string();
    lab.kubectl(&["run", "after", "--image=localhost/etcd-warden:dev", "--overrides", &overrides, "--", "guard"]);
    lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=7m", "pod/after", &format!("node/{worker}")]);
    assert_eq!(worker_as_it_is(), before);

    ["cp6", "cp7"].iter().for_each(|node| join(&lab, spare, node, &advice));
    until("the operator sees all three", || lab.status()["healthy"] == "3/3");
    lab.shell(spare, advised(&advice, "etcd-warden rollout resume"));
    lab.shell(spare, advised(&advice, "etcd-warden backup save"));
    lab.settle();
    for node in lab.nodes() {
        assert!(lab.manifest(&node).contains("etcd-warden.io/stamp") && secret(&lab, &node) == "YmVmb3Jl", "{node}");
    }
    assert_says(&page.run(spare, "status"), &["cp5", "cp6", "cp7", "Complete"]);
    assert_says(&lab.ask(&["backup", "drill"]), &["passed its drill"]);

    // Later it only makes a new invitation.
    let etcds = lab.etcds();
    let again = page.run(spare, "--identity key.txt");
    assert!(
        !again.contains("delete node") && advised(&again, "kubeadm join") != advised(&advice, "kubeadm join"),
        "{again}"
    );
    assert_eq!(lab.etcds(), etcds);
    page.assert_all_have_run();
}

#[test]
#[ignore = "slow: make soak"]
fn a_plain_snapshot_and_the_keys_do_under_the_old_name_across_kills_and_a_reboot() {
    let spare = "cp2";
    let lab = Lab::up(&["--nodes", "1", "--spare", "1"]);
    lab.encrypt_secrets();
    lab.install();
    lab.apply(json!({"rollout": {"paused": true}}));
    lab.kubectl(&["create", "secret", "generic", "sealed", "--from-literal=a=before"]);
    until("the member is known", || lab.status()["healthy"] == "1/1");
    let home = lab.file(spare, "root");
    let snapshot = home.join("snapshot.db");
    lab.run(&["etcdctl", "snapshot", "save", snapshot.to_str().unwrap()]);
    lab.shell(
        "cp1",
        &format!("cp -r /etc/kubernetes/pki {0}; cp {ENCRYPTION_FILE} {0}/encryption.yaml", home.display()),
    );
    lab.lose_for_good(&["cp1"]);
    lab.shell(spare, &format!("ln -sf {WARDEN} /usr/bin/etcd-warden; hostname cp1"));
    fs::write(home.join("zeroed.db"), tampered(&fs::read(&snapshot).unwrap(), zero_pages)).unwrap();
    fs::write(home.join("other.yaml"), encryption("first", 'B')).unwrap();

    let (bare, revive) = (files(&lab, spare), |args: &str| {
        printed(&lab.attempt(&["on", spare, "sh", "-c", &format!("cd; etcd-warden revive --yes {args}")]))
    });
    assert_says(&revive("snapshot.db"), &["error: ", "no kit", "--pki"]);
    assert_says(&revive("zeroed.db --pki pki"), &["error: ", "damaged"]);
    assert_says(&revive("snapshot.db --pki pki"), &["error: ", "encryption file is missing", "--encryption-config"]);
    assert_says(&revive("snapshot.db --pki pki --encryption-config other.yaml"), &["error: ", "secretbox:first"]);
    assert_says(&revive("snapshot.db --pki pki/etcd"), &["error: ", "lacks front-proxy-ca.crt"]);
    assert_eq!(files(&lab, spare), bare);

    let mut page = Page::of(&lab, "recovery.md", |title| title == SECTIONS[1]);
    let line = page.line(spare, "--pki");
    for (stage, is_power_cut) in [("Begun", false), ("Prepared", true), ("Restored", false)] {
        let mut run = lab.command(&line.iter().map(String::as_str).collect::<Vec<_>>());
        fs::write(home.join("yes"), "yes\n").unwrap();
        let mut run = run.stdin(fs::File::open(home.join("yes")).unwrap()).spawn().unwrap();
        until(&format!("it is at {stage}"), || {
            assert!(run.try_wait().unwrap().is_none(), "it has ended before {stage}");
            fs::read_to_string(lab.file(spare, "var/lib/etcd-warden/revive.json"))
                .is_ok_and(|text| text.contains(stage))
        });
        match is_power_cut {
            true => lab.run(&["reboot", spare]) + &lab.shell(spare, "hostname cp1"),
            false => lab.shell(spare, "pkill -KILL -x 'etcd-warden|kubeadm'"),
        };
        run.wait().unwrap();
    }
    let advice = page.run(spare, "--pki");
    assert_says(&advice, &["carrying on", "back on cp1", "etcd-warden runs"]);
    assert!(!advice.contains("delete node"), "{advice}");
    assert_eq!(secret(&lab, spare), "YmVmb3Jl");
    assert_eq!(lab.shell(spare, "ls /var/lib/etcd"), "member");
    assert_says(&lab.shell(spare, "cat /etc/kubernetes/kubelet.conf"), &["kubelet-client-current.pem"]);
    assert_says(&revive("zeroed.db --pki pki"), &["error: "]);
    page.assert_all_have_run();
}
