//! A database of 1 GB: first as history that nobody has compacted, under 2,000 watches, and then at rest.

use std::time::SystemTime;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Targets;
use crate::rollout::roll_ours;
use crate::run::{check_harmless, print_latencies, print_phases, worst_stall};
use crate::support::lab::Lab;
use crate::support::watches::Watches;
use crate::support::witness::{etcd_client, inside};

const WATCHES: usize = 2_000;

pub fn raise_quota(lab: &Lab) {
    lab.patch(json!({"args": {"quota-backend-bytes": "4Gi"}}));
    lab.rolls_out();
}

/// Returns the revision at which it began.
pub fn fill(lab: &Lab) -> i64 {
    let address = lab.socket("cp1", 2379);
    let filled = inside(async move || {
        let mut client = etcd_client(address).await;
        let (first, mut count) = (client.status().await.unwrap().header().unwrap().revision(), 0);
        while client.status().await.unwrap().db_size() < 1_000_000_000 {
            count += 1;
            futures::future::join_all((0..32).map(|index| {
                let mut client = client.kv_client();
                let name = format!("large-{count}-{index}");
                async move { client.put(format!("/registry/events/default/{name}"), event(&name), None).await.unwrap() }
            }))
            .await;
        }
        println!("With a database of {} MB:", client.status().await.unwrap().db_size() / 1_000_000);
        first
    });
    filled.join().unwrap()
}

/// As the API server would within ten minutes.
pub fn compact(lab: &Lab) {
    let address = lab.socket("cp1", 2379);
    let compacted = inside(async move || {
        let mut client = etcd_client(address).await;
        let revision = client.status().await.unwrap().header().unwrap().revision();
        client.compact(revision, Some(etcd_client::CompactionOptions::new().with_physical())).await.unwrap();
    });
    compacted.join().unwrap();
}

/// The watches are older than all that history, and none of it concerns them.
pub fn busy(lab: &Lab, targets: &mut Targets) {
    let watches = Watches::open(lab, WATCHES);
    let (first, began) = (fill(lab), SystemTime::now());
    let runs = [roll_ours(lab, "ours, busy")];
    let has_history = lab.attempt(&["etcdctl", "get", "health", &format!("--rev={first}")]).status.success();
    print_phases(lab, began);
    print_latencies(lab, &[("busy", &runs)]);
    targets.check("runs in which the history was compacted", f64::from(!has_history), "none", |it| it == 0.0);
    targets.check("worst API stall in seconds", worst_stall(&runs), "at most 2", |it| it <= 2.0);
    check_harmless(&runs, targets);
    let heard = watches.finish();
    targets.check("watches that broke or missed an event", heard.wrong as f64, "none", |it| it == 0.0);
    println!("bookmarks that no client had asked for: {}\n", heard.bookmarks);
}

pub fn roll(lab: &Lab, targets: &mut Targets) {
    let began = SystemTime::now();
    let run = roll_ours(lab, "ours, large");
    print_phases(lab, began);
    check_harmless(&[run], targets);
}

/// About 32 KiB, of which a quarter is digests, so that it does not compress to nothing. No API server caches Events.
fn event(name: &str) -> String {
    let line = |index: usize| {
        let digest = Sha256::digest(format!("{name}/{index}"));
        format!(
            "step {index} of {name}: the container image registry.example.com/team/app@sha256:{digest:x} is already present on the machine and was not pulled again, since the pull policy of the pod is IfNotPresent. "
        )
    };
    let message: String = (0..128).map(line).collect();
    json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": "default"}, "message": message})
        .to_string()
}
