//! Clients that watch through every API server. Half watch a ConfigMap, which an API server serves from its cache. The
//! others watch an Event, so each is a watch in etcd too, and learns nothing of the revisions that pass. One more on each
//! API server follows Events that are made all the while.

use std::thread::JoinHandle;
use std::time::Duration;

use futures::channel::oneshot;
use futures::stream::{BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use kube::api::WatchEvent;
use serde_json::{Value, json};

use super::PATIENCE;
use super::lab::Lab;
use super::witness::{api_client, inside};

const KINDS: [&str; 2] = ["ConfigMap", "Event"];
const LAST: &str = "last";
const PAUSE: Duration = Duration::from_millis(500);

pub struct Watches {
    thread: JoinHandle<Heard>,
    due: oneshot::Sender<()>,
}

pub struct Heard {
    /// The watches that broke, or did not hear each of their objects once and in order.
    pub wrong: usize,
    pub bookmarks: usize,
}

fn path(kind: &str) -> String {
    format!("/api/v1/namespaces/watched/{}s", kind.to_lowercase())
}

async fn watch(client: &kube::Client, kind: &str, query: &str) -> BoxStream<'static, kube::Result<WatchEvent<Value>>> {
    let request = http::Request::get(format!("{}?watch=true&timeoutSeconds=3600{query}", path(kind)));
    client.request_events(request.body(Vec::new()).unwrap()).await.unwrap().boxed()
}

async fn create(client: &kube::Client, kind: &str, name: &str) {
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "involvedObject": {"namespace": "watched"}});
    let request =
        http::Request::post(path(kind) + "?fieldValidation=Ignore").header("content-type", "application/json");
    client.request_text(request.body(object.to_string().into()).unwrap()).await.unwrap();
}

/// The names up to the last, and the number of bookmarks.
async fn listen(mut events: BoxStream<'static, kube::Result<WatchEvent<Value>>>) -> (Vec<String>, usize) {
    let (mut names, mut bookmarks) = (Vec::new(), 0);
    while names.last().is_none_or(|name| name != LAST) {
        match events.next().await {
            Some(Ok(WatchEvent::Added(object))) => names.push(object["metadata"]["name"].as_str().unwrap().to_owned()),
            Some(Ok(WatchEvent::Bookmark(_))) => bookmarks += 1,
            _ => break,
        }
    }
    (names, bookmarks)
}

impl Watches {
    pub fn open(lab: &Lab, count: usize) -> Self {
        lab.kubectl(&["create", "namespace", "watched"]);
        let servers: Vec<_> = lab.nodes().iter().map(|node| lab.socket(node, 6443)).collect();
        let ((opened, are_open), (due, mut is_due)) = (std::sync::mpsc::channel(), oneshot::channel());
        let thread = inside(async move || {
            let clients = futures::future::join_all(servers.into_iter().map(api_client)).await;
            let open = |index: usize| {
                let (kind, query) = match index < count {
                    true => (KINDS[index % KINDS.len()], "&fieldSelector=metadata.name%3Dlast"),
                    false => ("Event", ""),
                };
                watch(&clients[index % clients.len()], kind, query)
            };
            let all = count + clients.len();
            let streams: Vec<_> = futures::stream::iter(0..all).map(open).buffered(8).collect().await;
            opened.send(()).unwrap();

            let mut made = Vec::new();
            let given_up = async {
                while tokio::time::timeout(PAUSE, &mut is_due).await.is_err() {
                    made.push(format!("event-{}", made.len()));
                    create(&clients[made.len() % clients.len()], "Event", made.last().unwrap()).await;
                }
                made.push(LAST.into());
                for kind in KINDS {
                    create(&clients[0], kind, LAST).await;
                }
                tokio::time::sleep(*PATIENCE).await;
            };
            let listeners = streams.into_iter().enumerate().map(|(index, it)| listen(it).map(move |it| (index, it)));
            let heard: Vec<_> = FuturesUnordered::from_iter(listeners).take_until(given_up).collect().await;
            let right = heard
                .iter()
                .filter(|(index, (names, _))| if *index < count { *names == [LAST] } else { *names == made });
            Heard { wrong: all - right.count(), bookmarks: heard.iter().map(|(_, (_, bookmarks))| bookmarks).sum() }
        });
        are_open.recv().unwrap();
        Self { thread, due }
    }

    /// Makes the one object that each of them waits for.
    pub fn finish(self) -> Heard {
        drop(self.due);
        self.thread.join().unwrap()
    }
}
