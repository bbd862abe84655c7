//! Clients that watch a quiet namespace through every API server. Half watch ConfigMaps, which an API server serves from
//! its cache. The others watch Events, so each is a watch in etcd too, and learns nothing of the revisions that pass.

use std::thread::JoinHandle;

use futures::channel::oneshot;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::api::WatchEvent;
use serde_json::{Value, json};

use super::PATIENCE;
use super::lab::Lab;
use super::witness::{api_client, inside};

const NAMESPACE: &str = "watched";
const KINDS: [&str; 2] = ["ConfigMap", "Event"];

pub struct Watches {
    thread: JoinHandle<usize>,
    due: oneshot::Sender<()>,
}

impl Watches {
    pub fn open(lab: &Lab, count: usize) -> Self {
        lab.kubectl(&["create", "namespace", NAMESPACE]);
        let servers: Vec<_> = lab.nodes().iter().map(|node| lab.socket(node, 6443)).collect();
        let ((opened, are_open), (due, is_due)) = (std::sync::mpsc::channel(), oneshot::channel());
        let thread = inside(async move || {
            let clients = futures::future::join_all(servers.into_iter().map(api_client)).await;
            let open = async |index: usize| {
                let query = "watch=true&fieldSelector=metadata.name%3Dlast&timeoutSeconds=3600";
                let url =
                    format!("/api/v1/namespaces/{NAMESPACE}/{}s?{query}", KINDS[index % KINDS.len()].to_lowercase());
                let request = http::Request::get(url).body(Vec::new()).unwrap();
                clients[index % clients.len()].request_events::<Value>(request).await.unwrap().boxed()
            };
            let streams: Vec<_> = futures::stream::iter(0..count).map(open).buffered(8).collect().await;
            opened.send(()).unwrap();
            let heard =
                streams.into_iter().map(async |mut it| matches!(it.next().await, Some(Ok(WatchEvent::Added(_)))));
            let given_up = is_due.then(|_| tokio::time::sleep(*PATIENCE));
            let heard = FuturesUnordered::from_iter(heard).take_until(given_up).collect::<Vec<_>>().await;
            count - heard.iter().filter(|has_heard| **has_heard).count()
        });
        are_open.recv().unwrap();
        Self { thread, due }
    }

    /// Makes the one object of each kind that they wait for. Returns how many heard anything else first, or nothing.
    pub fn finish(self, lab: &Lab) -> usize {
        for kind in KINDS {
            let mut object =
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "last", "namespace": NAMESPACE}});
            if kind == "Event" {
                object["involvedObject"] = json!({"namespace": NAMESPACE});
            }
            lab.apply_object(object);
        }
        drop(self.due);
        let missed = self.thread.join().unwrap();
        lab.kubectl(&["delete", "namespace", NAMESPACE, "--wait=false"]);
        missed
    }
}
