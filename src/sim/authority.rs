//! etcd's CA: each node's files, and the copy of the CA file that each process took as it started.
//!
//! Open connections hide nothing here: a process whose CA has ended is locked out at once.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::clock::{Actor, Clock, SECOND, date_of};
use super::site::{Machine, Site, State};
use crate::api::procedure::DutyWork;
use crate::api::seconds;
use crate::api::trust::{Authority, FormerCa, Stale, Trust};
use crate::ids::Millis;

pub const FIRST_CA: &str = "first";
const TEN_YEARS: Millis = 3_650 * 86_400 * SECOND;
const API_SERVER_RESTARTS: RangeInclusive<Millis> = 5 * SECOND..=20 * SECOND;
const SEALED: &str = "sealed:";

/// Each CA's key, and its end as a time and as text.
pub type Bundle = Rc<Vec<(String, Millis, String)>>;

#[derive(Clone)]
pub struct Pki {
    pub file: Bundle,
    pub signer: String,
    pub has_key: bool,
    /// The CA that has signed the node's certificates.
    pub issuer: String,
    staged: BTreeSet<String>,
    has_recipient: bool,
    former: BTreeSet<String>,
    pub api_server: ApiServer,
}

#[derive(Clone)]
pub enum ApiServer {
    Running(Bundle),
    LockedOut(Bundle),
    Restarting { until: Millis },
}

fn entry(key: &str, end: Millis) -> (String, Millis, String) {
    (key.into(), end, date_of(end))
}

pub fn end_of(bundle: &Bundle) -> Millis {
    bundle.iter().map(|(_, end, _)| *end).max().unwrap_or(0)
}

pub fn trusts(bundle: &Bundle, key: &str) -> bool {
    bundle.iter().any(|(trusted, ..)| trusted == key)
}

impl Default for Pki {
    fn default() -> Self {
        let file = Rc::new(vec![entry(FIRST_CA, TEN_YEARS)]);
        let (signer, issuer, api_server) = (FIRST_CA.into(), FIRST_CA.into(), ApiServer::Running(file.clone()));
        Self {
            file,
            signer,
            issuer,
            has_key: true,
            staged: [].into(),
            has_recipient: false,
            former: [].into(),
            api_server,
        }
    }
}

impl Pki {
    /// What `kubeadm join` makes of another node's CA files.
    pub fn copied(&self) -> Self {
        let (file, signer) = (self.file.clone(), self.signer.clone());
        Self { api_server: ApiServer::Running(file.clone()), issuer: signer.clone(), file, signer, ..Self::default() }
    }

    pub fn loaded_by_api_server(&self) -> Option<&Bundle> {
        match &self.api_server {
            ApiServer::Running(loaded) | ApiServer::LockedOut(loaded) => Some(loaded),
            ApiServer::Restarting { .. } => None,
        }
    }

    pub fn learn(&mut self, former: &[FormerCa]) {
        self.former.extend(former.iter().map(|former| former.key.clone()));
    }

    fn edit(&mut self, change: impl FnOnce(&mut Vec<(String, Millis, String)>)) {
        let mut all = Vec::clone(&self.file);
        change(&mut all);
        self.file = all.into();
    }

    /// `fresh` names a CA that is generated. The files do as they are told, so that the checker sees every mistake.
    pub fn carry_out(&mut self, work: &DutyWork, fresh: String, now: Millis) -> Result<String, &'static str> {
        match work {
            DutyWork::RenewCa { until } => {
                let (key, until) = (self.signer.clone(), seconds(until).unwrap_or(0).unsigned_abs() * SECOND);
                self.edit(|all| {
                    all.iter_mut().filter(|ca| ca.0 == key && ca.1 < until).for_each(|ca| *ca = entry(&key, until))
                });
            }
            DutyWork::MakeRecipient {} => self.has_recipient = true,
            DutyWork::GenerateCa { .. } => return Ok(self.staged.insert(fresh.clone())).map(|_| fresh),
            DutyWork::SealCa { key, .. } if self.staged.contains(key) || self.signer == *key => {
                return Ok(format!("{SEALED}{key}"));
            }
            DutyWork::ReceiveCa { sealed } if self.has_recipient => {
                self.staged.insert(sealed[SEALED.len()..].into());
            }
            DutyWork::TrustCas { keys } => {
                let missing: Vec<_> = keys.iter().filter(|key| !trusts(&self.file, key)).collect();
                if !missing.iter().all(|key| self.staged.contains(*key) || self.former.contains(*key)) {
                    return Err("the node does not have that CA");
                }
                self.edit(|all| all.extend(missing.into_iter().map(|key| entry(key, now + TEN_YEARS))));
            }
            DutyWork::ForgetNewCa { key } => {
                self.edit(|all| all.retain(|ca| ca.0 != *key));
                self.retire_staged(key);
            }
            DutyWork::Reissue { key, .. } if self.staged.contains(key) || self.signer == *key => {
                self.former.extend(Some(self.signer.clone()).filter(|old| old != key));
                (self.signer, self.issuer) = (key.clone(), key.clone());
                self.retire_staged(key);
            }
            DutyWork::DropCas { keys } => self.edit(|all| all.retain(|ca| !keys.contains(&ca.0))),
            _ => return Err("the node does not have that CA"),
        }
        Ok(String::new())
    }

    /// What an earlier rotation has left in the file counts as replaced.
    fn retire_staged(&mut self, key: &str) {
        self.former
            .extend(std::mem::take(&mut self.staged).into_iter().filter(|it| it != key && trusts(&self.file, it)));
        self.has_recipient = false;
    }
}

impl Machine {
    pub fn trust(&self) -> Trust {
        let pki = &self.pki;
        let stale = |loaded: Option<&Bundle>| {
            loaded
                .filter(|loaded| **loaded != pki.file)
                .map(|loaded| Stale { not_after: Some(date_of(end_of(loaded))) })
        };
        let obstacle = (!pki.has_key).then(|| "the key of the CA is not on the node; copy it there".to_owned());
        Trust {
            authorities: pki
                .file
                .iter()
                .map(|(key, _, end)| Authority { key: key.clone(), not_after: end.clone() })
                .collect(),
            signer: pki.has_key.then(|| pki.signer.clone()),
            cannot_renew: obstacle.clone(),
            cannot_rotate: obstacle,
            stale_etcd: stale(self.process.as_ref().map(|process| &process.loaded)),
            stale_api_server: stale(pki.loaded_by_api_server()),
            staged: pki.staged.iter().cloned().collect(),
            recipient: pki.has_recipient.then(|| format!("age1{}", self.name)),
            former: pki.former.iter().map(|key| FormerCa { key: key.clone(), text: String::new() }).collect(),
            clients: Vec::new(),
        }
    }
}

impl Site {
    /// As if the cluster had been made with such a CA.
    pub fn shorten_ca(&mut self, end: Millis, clock: &mut Clock) {
        for (node, machine) in self.machines.iter_mut().enumerate() {
            let shorten =
                |bundle: &mut Bundle| *bundle = Rc::new(bundle.iter().map(|(key, ..)| entry(key, end)).collect());
            shorten(&mut machine.pki.file);
            machine.process.iter_mut().for_each(|process| shorten(&mut process.loaded));
            if let ApiServer::Running(loaded) = &mut machine.pki.api_server {
                shorten(loaded);
            }
            clock.wake_at(Actor::Kubelet(node), clock.now);
        }
    }

    pub fn stop_api_server(&mut self, node: usize, clock: &mut Clock) {
        let machine = &mut self.machines[node];
        if machine.pki.loaded_by_api_server().is_some_and(|loaded| *loaded != machine.pki.file) {
            clock.log(&machine.name, "the keeper stops the API server");
            (machine.pki.api_server, self.has_changed) =
                (ApiServer::Restarting { until: clock.after(API_SERVER_RESTARTS) }, true);
            clock.wake_at(Actor::Kubelet(node), clock.now);
        }
    }

    /// Starts an API server that is due, and locks out each process whose CA has ended.
    pub fn run_trust(&mut self, node: usize, clock: &mut Clock) {
        let (is_syncing, machine, now) = (self.is_syncing(node), &mut self.machines[node], clock.now);
        let mut has_come = |time: Millis| (time > now).then(|| clock.wake_at(Actor::Kubelet(node), time)).is_none();
        let pki = &mut machine.pki;
        if matches!(pki.api_server, ApiServer::Restarting { until } if has_come(until) && is_syncing) {
            (pki.api_server, self.has_changed) = (ApiServer::Running(pki.file.clone()), true);
        }
        if let ApiServer::Running(loaded) = &pki.api_server
            && has_come(end_of(loaded))
        {
            (pki.api_server, self.has_changed) = (ApiServer::LockedOut(loaded.clone()), true);
        }
        if let Some(process) =
            machine.process.as_mut().filter(|it| it.state == State::Up && has_come(end_of(&it.loaded)))
        {
            (process.state, self.has_changed) = (State::LockedOut, true);
            clock.log(&machine.name, "etcd's CA has ended");
        }
    }
}
