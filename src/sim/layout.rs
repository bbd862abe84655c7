//! How a node runs etcd before we come, and which of two files runs it while both are there.

use std::net::IpAddr;
use std::rc::Rc;

use serde::Deserialize;

use super::authority::Pki;
use super::clock::Clock;
use super::kubelet::Kubelet;
use super::network::{Addresses, first_address};
use super::pod::{Pod, kubeadm_base};
use super::scenario::{image_of, node_name};
use super::site::{Machine, Process, Site, State};
use crate::render::MANIFEST_FILE;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;

const DB_SIZE: u64 = 200 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Layout {
    #[default]
    Kubeadm,
    /// A manifest under another file name and pod name.
    Openshift,
    /// A systemd unit.
    Service,
}

impl Layout {
    pub fn pod(self, node: usize, version: &str, address: IpAddr) -> Rc<Pod> {
        let name = node_name(node);
        let config = resolve(&Spec::default(), &name, Some(&kubeadm_base(&name, &image_of(version), address)));
        let (file, text) = match self {
            Self::Kubeadm => (MANIFEST_FILE, format!("kind: Pod # kubeadm's {version}, on {name}, {address}\n")),
            Self::Openshift => ("etcd-member.yaml", format!("metadata: {{name: etcd-member}} # on {name}\n")),
            Self::Service => ("/etc/systemd/system/etcd.service", format!("[Service] # on {name}\n")),
        };
        Rc::new(Pod::new(file, text, config.unwrap_or_default(), None))
    }

    pub fn machine(self, node: usize, version: &str) -> Machine {
        let (pod, pki) = (self.pod(node, version, first_address(node)), Pki::default());
        Machine {
            id: format!("a{}", node + 1).as_str().into(),
            name: node_name(node),
            manifest: Some(pod.clone()),
            legacy: (self != Self::Kubeadm).then(|| pod.clone()),
            kubelet: Kubelet::running(pod.clone()),
            process: Some(Process { pod, started: 0, state: State::Up, loaded: pki.file.clone(), fails_at: None }),
            pki,
            addresses: Addresses {
                held: vec![first_address(node)],
                names: vec![first_address(node)],
                rerouted: Vec::new(),
            },
            db_size: DB_SIZE,
            ..Machine::default()
        }
    }
}

impl Machine {
    pub fn files(&self) -> impl Iterator<Item = &Rc<Pod>> {
        self.manifest.iter().chain(&self.beside)
    }

    /// The file or unit that is not under our name.
    pub fn legacy_file(&self) -> Option<&Rc<Pod>> {
        self.files().find(|pod| pod.file != MANIFEST_FILE)
    }

    /// Whether a file of this name is, or would be, a second one that does not run the member.
    pub fn is_second(&self, file: &str) -> bool {
        self.manifest.as_ref().is_some_and(|pod| pod.file != file)
    }

    /// After a reboot our waiter runs again, and yields to a legacy file that has come back.
    pub fn rerun_waiter(&mut self) {
        if self.beside.is_some() && self.manifest.as_ref().is_some_and(|pod| pod.config.awaits.is_some()) {
            std::mem::swap(&mut self.manifest, &mut self.beside);
        }
    }
}

impl Site {
    /// The etcd that has the ports and the database keeps them, so a second file only waits its turn.
    pub fn put_file(&mut self, node: usize, pod: Rc<Pod>, clock: &mut Clock) {
        if self.machines[node].is_second(&pod.file) {
            (self.machines[node].beside, self.has_changed) = (Some(pod), true);
        } else {
            self.write_manifest(node, Some(pod), clock);
        }
    }

    pub fn remove_file(&mut self, node: usize, file: &str, clock: &mut Clock) {
        let machine = &mut self.machines[node];
        if machine.is_second(file) {
            machine.beside.take_if(|pod| pod.file == file);
            self.has_changed = true;
        } else {
            let next = machine.beside.take();
            let has_sandbox = next.is_some();
            self.write_manifest(node, next, clock);
            self.machines[node].kubelet.has_sandbox = has_sandbox;
        }
    }
}
