//! Running a procedure, with or without a reboot in the middle of it.

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use super::lab::{self, Lab};
use super::{poll, printed};

pub fn second_address(node: &str) -> String {
    format!("10.77.0.2{}", &node[2..])
}

impl Lab {
    /// Both of its addresses, once a test has said which the node has.
    pub fn sockets(&self, node: &str, port: u16) -> Vec<SocketAddr> {
        let second = self
            .file(node, "addresses")
            .exists()
            .then(|| (second_address(node).parse::<std::net::IpAddr>().unwrap(), port).into());
        [self.socket(node, port)].into_iter().chain(second).collect()
    }

    /// Does the work, and meanwhile reboots the node whose member is the `nth` to be down for a step, from 1.
    pub fn with_reboot<T: Send>(&self, nth: Option<u64>, work: impl FnOnce() -> T + Send) -> T {
        let nodes = self.nodes();
        let mut seen = Vec::new();
        std::thread::scope(|scope| {
            let worker = scope.spawn(work);
            if let Some(nth) = nth {
                let node = poll("a member is down for a step", Duration::from_millis(20), || {
                    assert!(!worker.is_finished(), "the work ended before the reboot");
                    let journals = nodes.iter().map(|node| (node, self.journal(node)));
                    let stepping = journals
                        .filter(|(_, it)| it["step"]["disturbed"] == true)
                        .map(|(node, it)| (node, it["steps"].clone()));
                    let new: Vec<_> = stepping.filter(|step| !seen.contains(step)).collect();
                    seen.extend(new);
                    seen.get(nth as usize - 1).map(|(node, _)| *node)
                });
                self.run(&["reboot", node]);
            }
            worker.join().unwrap()
        })
    }

    /// A command that must be refused. Returns what it printed.
    #[track_caller]
    pub fn refusal(&self, args: &[&str]) -> String {
        let output = self.warden(args);
        assert!(!output.status.success(), "{args:?} was not refused:\n{}", printed(&output));
        printed(&output)
    }

    pub fn pki(&self, node: &str, file: &str) -> String {
        fs::read_to_string(self.file(node, &format!("etc/kubernetes/pki/{file}"))).unwrap()
    }

    /// Has the lab's own clients, and nodes that join, use whatever cp1 has at the time.
    pub fn follow_certificates(&self) {
        for file in ["etcd/ca.crt", "etcd/ca.key", "apiserver-etcd-client.crt", "apiserver-etcd-client.key"] {
            let own = lab::dir().join("pki").join(file);
            fs::remove_file(&own).unwrap();
            std::os::unix::fs::symlink(self.file("cp1", &format!("etc/kubernetes/pki/{file}")), own).unwrap();
        }
    }
}
