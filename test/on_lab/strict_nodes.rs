//! Nodes that are set up more strictly than kubeadm does it.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::lab::{self, Lab, ON_NODE, programs};
use crate::support::spec::FATAL_LOG;
use crate::support::{ROOT, STOCK_ETCD, WARDEN, assert_no_warning, assert_says, image, printed, until};

fn configure_kubelet(lab: &Lab, node: &str, lines: &str) {
    let path = lab.file(node, "var/lib/kubelet/config.yaml");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + lines).unwrap();
    lab.run(&["reboot", node]);
    until("its API server is back", || lab.is_api_ready(node));
}

fn keeper(lab: &Lab) -> String {
    printed(&lab.attempt(&["on", "cp1", "pgrep", "-af", "^/usr/local/bin/etcd-warden keeper.*log-format=text$"]))
}

fn set_agent_args(lab: &Lab, args: Value) {
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": args}]);
    lab.kubectl(&["-n", "etcd-warden", "patch", "daemonset/agent", "--type=json", "-p", &patch.to_string()]);
}

#[test]
#[ignore = "slow: make soak"]
fn a_keeper_starts_though_our_image_needs_a_secret_and_stays_until_the_next_one_does() {
    let (lab, private) = (Lab::up(&["--nodes", "1"]), "localhost:5000/etcd-warden:dev");
    // The default from Kubernetes 1.35.
    configure_kubelet(&lab, "cp1", "featureGates: {KubeletEnsureSecretPulledImages: true}\n");
    let (registry, archive) = (format!("{ROOT}/test/lab/registry"), lab::own_image(private));
    lab.shell("cp1", &format!("setsid -f {registry} {archive} 5000 lab:secret >/var/log/registry.log 2>&1 </dev/null"));
    until("the registry listens", || {
        lab.attempt(&["on", "cp1", "bash", "-c", ": </dev/tcp/127.0.0.1/5000"]).status.success()
    });
    let manifests =
        lab.kubectl(&["kustomize", &format!("{ROOT}/deploy")]).replace("localhost/etcd-warden:dev", private);
    let manifests = manifests
        .replace("      hostNetwork: true\n", "      hostNetwork: true\n      imagePullSecrets: [{name: pull}]\n");
    lab.kubectl(&["apply", "-f", &format!("{ROOT}/deploy/namespace.yaml")]);
    let login = ["--docker-server=localhost:5000", "--docker-username=lab", "--docker-password=secret"];
    lab.kubectl(&[&["-n", "etcd-warden", "create", "secret", "docker-registry", "pull"], &login[..]].concat());
    assert!(lab.feed(&["kubectl", "apply", "-f", "-"], &manifests).status.success());
    lab.await_pods();

    let probe = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"},
        "spec": {"hostNetwork": true, "containers": [{"name": "probe", "image": private, "args": ["guard"]}]}});
    lab.put("cp1", "/etc/kubernetes/manifests/probe.yaml", &probe.to_string());
    until("a static pod is refused our image", || lab.kubectl(&["get", "pods"]).contains("ImagePull"));
    lab.shell("cp1", "rm /etc/kubernetes/manifests/probe.yaml");

    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.settle();
    let first = keeper(&lab);
    set_agent_args(&lab, json!(["agent", "--manifest-dir=/etc/kubernetes"]));
    lab.await_status(&["cp1: the new keeper starts in none of", "the old one stays"]);
    assert_eq!(keeper(&lab), first);
    let flag = lab.change();
    lab.settle();
    lab.assert_all_run(&flag);

    set_agent_args(&lab, json!(["agent", "--log-level=debug"]));
    until("the new keeper has taken over, and nothing is left of the old", || {
        let files = lab.shell("cp1", "ls -A /etc/kubernetes/manifests");
        keeper(&lab).contains("DEBUG") && files.matches(".etcd-warden-keeper-").count() == 1 && !files.contains("trial")
    });
    lab.settle();
}

#[test]
#[ignore = "slow: make soak"]
fn a_closed_port_is_found_and_allowing_downtime_does_not_get_past_it() {
    let lab = Lab::up(&[]);
    assert_says(&lab.run(&["on", "cp1", WARDEN, "doctor"]), &["2391 is open on the other nodes"]);
    let drop_it =
        "table inet fw { chain input { type filter hook input priority 0; iifname eth0 tcp dport 2391 drop; }; }";
    lab.run(&["on", "cp2", "nft", drop_it]);
    assert_says(&lab.run(&["on", "cp1", WARDEN, "doctor"]), &["2391 does not answer on cp2"]);
    let lab = lab.adopt();
    assert_says(&lab.do_on("cp1", &["doctor"]), &["2391 does not answer on cp2"]);

    let etcds = lab.etcds();
    let stop = ["on", "cp1", "timeout", "300", ON_NODE, "member", "stop", "--allow-downtime"];
    let mut command = lab.command(&stop).spawn().unwrap();
    let mut said = BufReader::new(command.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(said.any(|line| line.contains("the keeper of member cp2 does not say") && line.contains("--idle cp2")));
    lab.shell("cp1", "pkill -f 'etcd-warden member [s]top'");
    command.wait().unwrap();
    assert_eq!(lab.etcds(), etcds);
    lab.do_on("cp1", &["member", "stop", "--idle", "cp2"]);
    assert_eq!(lab.etcd("cp1"), "");
    lab.do_on("cp1", &["member", "start"]);
    lab.settle();
}

#[test]
#[ignore = "slow: make soak"]
fn a_crash_is_seen_under_another_log_folder_and_cgroup_root() {
    let lab = Lab::up(&["--nodes", "1"]);
    let unit = "[Service]\nExecStartPre=sh -c 'for it in /sys/fs/cgroup /sys/fs/cgroup/*/; do mkdir -p $it/strict.slice || :; done'\n";
    lab.put("cp1", "/etc/systemd/system/kubelet.service.d/root.conf", unit);
    configure_kubelet(&lab, "cp1", "podLogsDir: /var/log/elsewhere\ncgroupRoot: /strict\n");
    assert_says(&lab.shell("cp1", "cat /proc/$(pgrep -x etcd)/cgroup"), &["/strict.slice/"]);
    lab.install();
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.settle();
    let findings = lab.do_on("cp1", &["doctor"]);
    assert_says(&findings, &["etcd's are in /var/log/elsewhere", "etcd's is found", "redirect and close"]);
    assert_no_warning(&findings);
    // etcd's own words are in its log alone.
    let said =
        printed(&lab.warden_on("cp1", &["repair", "--allow-downtime", "--set", &format!("log-outputs={FATAL_LOG}")]));
    assert_says(&said, &["is a directory", "back on its last good manifest"]);

    let without_net_admin = lab.run(&["on", "cp1", "setpriv", "--bounding-set=-net_admin", ON_NODE, "doctor"]);
    assert_says(&without_net_admin, &["API server stalls in each step"]);
}

#[test]
#[ignore = "slow: make soak"]
fn an_image_that_cannot_restore_is_named_at_adoption_and_refused_before_anything_stops() {
    let (lab, bin) = (Lab::up(&["--nodes", "1"]), programs(STOCK_ETCD));
    // Like the image of kubeadm 1.34.0.
    let toolless = format!("example.test/etcd:{STOCK_ETCD}-0");
    let files = ["etcd", "etcdctl"].map(|program| format!("{bin}/{program}:/usr/local/bin/{program}"));
    lab.run(&["load", &lab::make_image(&toolless, "-", &files.each_ref().map(String::as_str))]);
    lab.run(&["halt", "cp1"]);
    std::fs::write(lab.file("cp1", lab::MANIFEST), lab.manifest("cp1").replace(&image(STOCK_ETCD), &toolless)).unwrap();
    lab.run(&["boot", "cp1"]);
    until("the API server is back", || lab.is_api_ready("cp1"));
    lab.install();
    lab.apply(json!({"rollout": {"paused": true}}));
    let fault = format!("{toolless} has no tool that can restore a snapshot");
    lab.await_status(&[&fault]);
    assert_says(&lab.do_on("cp1", &["doctor"]), &[&fault]);

    let (etcd, name) = (lab.etcd("cp1"), lab.ask_json(&["backup", "save"])["name"].take());
    let restore = ["restore", &format!("/var/lib/etcd-warden/backups/{}", name.as_str().unwrap()), "--yes"];
    assert_says(&printed(&lab.warden_on("cp1", &restore)), &[&fault, "--tools-image"]);
    assert_eq!(lab.etcd("cp1"), etcd);
    assert_says(
        &lab.do_on("cp1", &[&restore[..], &["--tools-image", &image(STOCK_ETCD)]].concat()),
        &["the new cluster is up"],
    );
}
