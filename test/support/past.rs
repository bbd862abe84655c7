//! What etcd held at a revision, in the live cluster and in a snapshot that etcd's own tools have restored.

use std::fs;
use std::net::SocketAddr;
use std::process::Stdio;

use etcd_client::{Client, CompactionOptions, GetOptions};
use serde_json::Value;

use super::lab::{self, Lab};
use super::witness::{etcd_client, inside};
use super::{STOCK_ETCD, Server, until};

/// Each key with its value, its revisions of creation and of change, its version and its lease.
pub type State = Vec<(Vec<u8>, Vec<u8>, [i64; 4])>;

/// With 0 the present one. Returns the store's own revision too.
async fn state(client: &Client, revision: i64) -> (i64, State) {
    let options = GetOptions::new().with_all_keys().with_revision(revision);
    let all = client.kv_client().max_decoding_message_size(usize::MAX).get("", Some(options)).await.unwrap();
    let entry = |it: &etcd_client::KeyValue| {
        (it.key().into(), it.value().into(), [it.create_revision(), it.mod_revision(), it.version(), it.lease()])
    };
    (all.header().unwrap().revision(), all.kvs().iter().map(entry).collect())
}

pub fn with_etcd<T: Send + 'static>(address: SocketAddr, work: impl AsyncFnOnce(Client) -> T + Send + 'static) -> T {
    inside(async move || work(etcd_client(address).await).await).join().unwrap()
}

impl Lab {
    pub fn revision(&self, node: &str) -> i64 {
        with_etcd(self.socket(node, 2379), async |mut it| {
            it.get("none", None).await.unwrap().header().unwrap().revision()
        })
    }

    pub fn state_at(&self, node: &str, revision: i64) -> State {
        with_etcd(self.socket(node, 2379), async move |client| state(&client, revision).await.1)
    }

    /// As the API server would within ten minutes.
    pub fn compact(&self, node: &str) {
        let (revision, physical) = (self.revision(node), CompactionOptions::new().with_physical());
        with_etcd(self.socket(node, 2379), async move |mut client| {
            client.compact(revision, Some(physical)).await.unwrap()
        });
    }

    /// The revision and the state of a plain snapshot.
    pub fn state_of(&self, snapshot: &str) -> (i64, State) {
        const URL: &str = "http://127.0.0.1:23790";
        let (programs, data) = (lab::programs(STOCK_ETCD), lab::scratch("standalone").display().to_string());
        let (tool, _) = (format!("{programs}/etcdutl"), fs::remove_dir_all(&data));
        // It checks every page.
        self.run(&["inside", &tool, "snapshot", "status", snapshot]);
        self.run(&["inside", &tool, "snapshot", "restore", snapshot, "--data-dir", &data]);
        let flags = format!(
            "--data-dir={data} --listen-client-urls={URL} --advertise-client-urls={URL} --election-timeout=100 --heartbeat-interval=10"
        );
        let mut etcd = self.command(&["inside", &format!("{programs}/etcd")]);
        let _server = Server(etcd.args(flags.split(' ')).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until("the copy serves", || self.curl(&[&format!("{URL}/readyz")]).is_some());
        inside(async || state(&Client::connect([URL], None).await.unwrap(), 0).await).join().unwrap()
    }

    /// Waits until the log is up to date and goes on from a backup, and returns who writes it.
    #[track_caller]
    pub fn await_log(&self, writers: usize) -> Vec<String> {
        let mut log = Value::Null;
        until(&format!("{writers} node(s) write a log that can be restored"), || {
            let mut backup = self.status()["backup"].take();
            log = backup["changeLog"].take();
            backup["dueSince"].is_null()
                && log["restorable"] == true
                && log["writers"].as_array().unwrap().len() == writers
        });
        serde_json::from_value(log["writers"].take()).unwrap()
    }
}
