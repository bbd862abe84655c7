//! What etcd-warden costs while nothing happens, in a small cluster and in a large one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use serde_json::json;

use crate::Targets;
use crate::support::lab::Lab;
use crate::support::witness::{api_client, inside};

/// The programs give memory back twice a minute.
const COMES_TO_REST: Duration = Duration::from_secs(30);
/// Two full watch cycles.
const WINDOW: Duration = Duration::from_secs(60);
const PROGRAMS: [&str; 4] = ["operator", "agent", "keeper", "guard"];

#[derive(Clone, Copy)]
struct Cost {
    mebibytes: f64,
    percent_of_a_core: f64,
}

/// The proportional set size in KiB, which counts a page that two processes share as half for each, and nanoseconds on a CPU, for each process of a program.
fn sample(lab: &Lab, program: &str) -> Vec<(f64, f64)> {
    let script = format!(
        "for pid in $(pgrep -f '^[^ ]*/(etcd-warden|exe) {program}'); do \
           echo $(awk '/^Pss:/ {{print $2}}' /proc/$pid/smaps_rollup) $(cut -d' ' -f1 /proc/$pid/task/*/schedstat); done"
    );
    let lines: Vec<_> = lab.nodes().iter().map(|node| lab.shell(node, &script)).collect();
    let numbers = |line: &str| line.split(' ').map(|number| number.parse().unwrap()).collect::<Vec<f64>>();
    lines
        .iter()
        .flat_map(|text| text.lines())
        .map(numbers)
        .map(|numbers| (numbers[0], numbers[1..].iter().sum()))
        .collect()
}

/// Everything that etcd-warden writes, but for its Leases, with the versions.
fn own_objects(lab: &Lab) -> String {
    let versions = r#"jsonpath={range .items[*]}{.metadata.name}@{.metadata.resourceVersion}{"\n"}{end}"#;
    lab.kubectl(&["-n", "etcd-warden", "get", "etcdclusters,etcdmembers,controllerrevisions,pdb", "-o", versions])
}

/// For each program, the peak memory of all its processes and the CPU of the worst.
fn costs(lab: &Lab, targets: &mut Targets) -> BTreeMap<&'static str, Cost> {
    lab.settle();
    crate::support::until("preflight has left", || {
        lab.nodes().iter().all(|node| !lab.file(node, "etc/kubernetes/manifests/etcd-warden-tools.yaml").exists())
    });
    std::thread::sleep(COMES_TO_REST);
    let (objects, before) = (own_objects(lab), PROGRAMS.map(|program| sample(lab, program)));
    let total = |program: &str| sample(lab, program).iter().map(|(kibibytes, _)| kibibytes / 1024.0).sum();
    let (began, mut peaks, mut peak) = (Instant::now(), [0.0_f64; PROGRAMS.len()], 0.0_f64);
    while began.elapsed() < WINDOW {
        peaks.iter_mut().zip(PROGRAMS).for_each(|(peak, program)| *peak = peak.max(total(program)));
        // Whatever else of ours is running counts too.
        peak = peak.max(total(""));
        std::thread::sleep(Duration::from_secs(1));
    }
    let window = began.elapsed();
    let mut costs = BTreeMap::new();
    for ((program, before), mebibytes) in PROGRAMS.into_iter().zip(before).zip(peaks) {
        let after = sample(lab, program);
        assert!(!after.is_empty() && after.len() == before.len());
        let mut cost = Cost { mebibytes, percent_of_a_core: 0.0 };
        for ((_, nanoseconds), (_, earlier)) in after.into_iter().zip(before) {
            cost.percent_of_a_core =
                cost.percent_of_a_core.max((nanoseconds - earlier) / window.as_nanos() as f64 * 100.0);
        }
        println!("{:7}{program}, peak MiB of all its processes: {:.1}", "", cost.mebibytes);
        targets.check(&format!("{program}, % of a core"), cost.percent_of_a_core, "under 0.5", |it| it < 0.5);
        costs.insert(program, cost);
    }
    targets.check("peak MiB of all our processes", peak, "at most 100", |it| it <= 100.0);
    let after = own_objects(lab);
    let written = after.lines().filter(|line| !objects.lines().any(|before| before == *line)).count();
    targets.check("objects written besides the Leases", written as f64, "none", |it| it == 0.0);
    costs
}

/// The new Nodes have no kubelet, and the pods no scheduler.
fn grow(lab: &Lab) {
    // Two cores cannot carry three controller managers that each react to 5,000 dead nodes.
    for node in lab.nodes() {
        lab.shell(
            &node,
            "cd /etc/kubernetes; mv manifests/kube-controller-manager.yaml manifests/kube-scheduler.yaml .",
        );
    }
    let address = lab.socket("cp1", 6443);
    let growth = inside(async move || {
        let client = api_client(address).await;
        let (nodes, pods) = (&Api::<Node>::all(client.clone()), &Api::<Pod>::namespaced(client, "default"));
        let create = |index: u32| async move {
            let (metadata, params) = (json!({"name": format!("extra-{index}")}), Default::default());
            if index < 5_000 {
                nodes.create(&params, &serde_json::from_value(json!({"metadata": metadata})).unwrap()).await.unwrap();
            } else {
                let spec = json!({"nodeName": format!("extra-{}", index % 5_000), "containers": [{"name": "app", "image": "app"}]});
                pods.create(&params, &serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
                    .await
                    .unwrap();
            }
        };
        futures::stream::iter(0..25_000).for_each_concurrent(16, create).await;
    });
    growth.join().unwrap();
}

pub fn measure(lab: &Lab, targets: &mut Targets) {
    println!("At rest:");
    let small = costs(lab, targets);
    grow(lab);
    println!("At rest, with 5,000 more Nodes and 20,000 more pods:");
    for (program, large) in costs(lab, targets) {
        let growth = (large.mebibytes / small[program].mebibytes - 1.0) * 100.0;
        targets.check(&format!("{program}, % more memory"), growth, "at most 10", |it| it <= 10.0);
    }
    println!();
}
