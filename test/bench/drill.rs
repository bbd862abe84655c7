//! What a drill costs the live API, and how long `revive` takes.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::Targets;
use crate::support::WARDEN;
use crate::support::keys::age_key;
use crate::support::lab::Lab;
use crate::support::s3::S3;
use crate::support::witness::{api_client, inside};

const ROUNDS: usize = 3;
const WRITE_EVERY: Duration = Duration::from_millis(20);
const AT_REST_FOR: Duration = Duration::from_secs(30);
/// So that writes which overlap do not conflict.
const OBJECTS: usize = 150;

/// The milliseconds that each write took during `work`. They begin on a clock, so a stall counts for all that meet it.
fn latencies(lab: &Lab, work: impl FnOnce()) -> Vec<f64> {
    let servers: Vec<_> = lab.nodes().iter().map(|node| lab.socket(node, 6443)).collect();
    let ((ready, is_ready), (stop, stopped)) = (std::sync::mpsc::channel(), tokio::sync::oneshot::channel::<()>());
    let writer = inside(async move || {
        let (clients, all) =
            (futures::future::join_all(servers.into_iter().map(api_client)).await, RefCell::new(Vec::new()));
        let write = async |count: usize| {
            let api = kube::Api::<ConfigMap>::namespaced(clients[count % clients.len()].clone(), "default");
            let (name, began) = (format!("latency-{}", count % OBJECTS), Instant::now());
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"at": format!("{began:?}")}});
            api.patch(&name, &PatchParams::apply("bench"), &Patch::Apply(object)).await.unwrap();
            began.elapsed().as_secs_f64() * 1_000.0
        };
        for count in 0..OBJECTS {
            write(count).await;
        }
        ready.send(()).unwrap();
        let (mut clock, count) = (tokio::time::interval(WRITE_EVERY), Cell::new(0));
        let ticks = futures::stream::poll_fn(|context| clock.poll_tick(context).map(Some)).take_until(stopped);
        let timed = async |_| {
            let took = write(count.replace(count.get() + 1)).await;
            all.borrow_mut().push(took);
        };
        ticks.for_each_concurrent(None, &timed).await;
        all.take()
    });
    is_ready.recv().unwrap();
    work();
    drop(stop);
    writer.join().unwrap()
}

fn percentile(values: &[f64], share: f64) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share) as usize]
}

pub fn drill(lab: &Lab, targets: &mut Targets) {
    let name = lab.ask_json(&["backup", "save"])["name"].as_str().unwrap().to_owned();
    let (mut without, mut during) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        // What came before must not slow the time at rest.
        lab.run(&["inside", "sync", "--file-system", &crate::support::lab::dir().display().to_string()]);
        let at_rest = latencies(lab, || std::thread::sleep(AT_REST_FOR));
        let in_drill = latencies(lab, || {
            let drill = &lab.ask_json(&["backup", "drill", &name])["drill"];
            println!("a drill: {} objects in {} s", drill["objects"], drill["seconds"]);
        });
        println!(
            "p99: {:.1} ms at rest, {:.1} ms in the drill",
            percentile(&at_rest, 0.99),
            percentile(&in_drill, 0.99)
        );
        without.extend(at_rest);
        during.extend(in_drill);
    }
    for (what, all) in [("at rest", &without), ("during drills", &during)] {
        let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| percentile(all, share));
        println!("{} API writes {what}: median {median:.1} ms, p99 {p99:.1} ms, worst {worst:.1} ms", all.len());
    }
    let ratio = percentile(&during, 0.99) / percentile(&without, 0.99);
    targets.check("p99 of API writes during a drill, against at rest", ratio, "at most 2", |it| it <= 2.0);
}

/// It leaves only the spare node.
pub fn revive(lab: &Lab, spare: &str) {
    let (s3, key) = (S3::start(lab), age_key("key"));
    lab.patch(json!({"backup": {"s3": s3.spec(), "ageRecipients": [key.recipient], "kit": true}}));
    let backup = lab.ask_json(&["backup", "save"]);
    lab.lose_for_good(&["cp1", "cp2", "cp3"]);
    let (environment, url) = (s3.environment(), format!("s3://backups/prod/{}", backup["name"].as_str().unwrap()));
    let environment: Vec<_> = environment.iter().map(String::as_str).collect();
    let command =
        [&["on", spare, "env"], &environment[..], &[WARDEN, "revive", &url, "--yes", "--identity", &key.file]].concat();
    let (began, mut reviving) = (Instant::now(), lab.command(&command).spawn().unwrap());
    let said: Vec<_> =
        BufReader::new(reviving.stderr.take().unwrap()).lines().map(|line| (line.unwrap(), began.elapsed())).collect();
    assert!(reviving.wait().unwrap().success(), "{said:#?}");
    println!(
        "revive of {} MB from S3: {:.1?} to a ready API that has read its Secrets, {:.1?} to its end, with etcd-warden running\n",
        backup["snapshotSize"].as_u64().unwrap() / 1_000_000,
        said.iter().find(|(line, _)| line.starts_with("the API server is ready")).unwrap().1,
        began.elapsed()
    );
}
