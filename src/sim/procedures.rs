//! The commands for a downgrade, the CA and a move, and what a keeper's share in them does to the ground truth.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::network::other_address;
use super::scenario::image_of;
use super::world::World;
use crate::api::procedure::DutyWork;
use crate::api::task::{EtcdTaskSpec, Job, Origin};
use crate::ids::MemberId;
use crate::settings::relocation::{Relocation, address_of, addresses_in};
use crate::settings::spec::Spec;
use crate::wire::messages::Command;

impl World {
    pub fn downgrade(&mut self, version: &str) {
        let spec = self.api.wish.spec.clone().unwrap_or_default();
        self.apply(Spec { image: Some(image_of(version)), ..spec });
        self.checker.downgrade_asked();
        self.ask_for("rollout downgrade", Job::Downgrade, None);
    }

    /// The address that the member is known by, or one that its settings have and the node has lost.
    fn home(&self, node: usize) -> Option<IpAddr> {
        let member = self.keepers[node].journal().member.as_ref()?;
        self.lost_address(node).or(address_of(&member.base).ok())
    }

    pub fn lost_address(&self, node: usize) -> Option<IpAddr> {
        let (member, held) = (self.keepers[node].journal().member.as_ref()?, &self.site.machines[node].addresses.held);
        member
            .good
            .config
            .listeners()
            .filter(|url| url.is_routable())
            .filter_map(|url| url.ip())
            .find(|it| !held.contains(it))
    }

    /// The user gives the node its other address too, and returns the two.
    fn add_address(&mut self, node: usize) -> Option<(IpAddr, IpAddr)> {
        let (from, held) = (self.home(node)?, &mut self.site.machines[node].addresses.held);
        held.extend(Some(other_address(from)).filter(|to| !held.contains(to)));
        self.site.has_moves = true;
        self.checker.move_asked(node);
        Some((from, other_address(from)))
    }

    pub fn move_member(&mut self, node: usize) {
        let Some((_, to)) = self.add_address(node) else { return };
        let name = self.site.machines[node].name.0.clone();
        let words = format!("member move {name} {to}");
        self.ask(
            &words,
            EtcdTaskSpec {
                address: Some(to.to_string()),
                ..EtcdTaskSpec::new(Job::MoveMember, Some(name), Origin::User)
            },
        );
    }

    /// With `--peer` for each other member that has lost its address.
    pub fn move_locally(&mut self, node: usize) {
        let Some((from, to)) = self.add_address(node) else { return };
        let moved = |other: usize| {
            let (machine, listed) = (&self.site.machines[other], self.site.listed_address(other)?);
            (other != node && !machine.addresses.held.contains(&listed))
                .then(|| (machine.name.0.clone(), other_address(listed)))
        };
        let peers: BTreeMap<_, _> = self.site.nodes().filter_map(moved).collect();
        self.type_command(node, Command::Move(Relocation { from, to, keeps_old: false }, peers));
    }

    /// The node's address changes under it.
    pub fn readdress(&mut self, node: usize) {
        let held = &mut self.site.machines[node].addresses.held;
        (*held, self.site.has_moves) = (vec![other_address(held[0])], true);
    }

    pub fn call_off(&mut self) {
        let task = self.api.status.ledger.procedure.as_ref().map(|procedure| procedure.task.clone());
        self.edit_wish("--cancel", |wish| wish.called_off = task);
    }

    pub fn do_duty(&mut self, node: usize, work: &DutyWork) -> Result<String, &'static str> {
        let machine = &mut self.site.machines[node];
        match work {
            DutyWork::BeginDowngrade { minor } => {
                self.checker.enabling_downgrade(&self.site, node);
                self.site.set_downgrade(node, Some(*minor), &mut self.clock)?;
            }
            DutyWork::EndDowngrade {} => self.site.set_downgrade(node, None, &mut self.clock)?,
            DutyWork::CheckAddress { to, .. } => {
                let holder = self.site.nodes().find(|at| self.site.machines[*at].addresses.held.contains(to));
                let Some(holder) = holder else {
                    return Ok(format!("the node does not have the address {to}; add it first"));
                };
                self.site.reaches(node, holder).then_some(()).ok_or("the node to be moved does not answer")?;
            }
            DutyWork::FindAddress { .. } => {}
            _ if machine.is_disk_full => return Err("the disk is full"),
            _ => {
                let (file, issuer) = (machine.pki.file.clone(), machine.pki.issuer.clone());
                let done = machine.pki.carry_out(work, format!("ca{}", self.writes), self.clock.now)?;
                if file != machine.pki.file {
                    let keys: Vec<_> =
                        machine.pki.file.iter().map(|(key, _, end)| format!("{key} until {}", &end[..4])).collect();
                    self.clock.log(&machine.name, format_args!("the CA file holds {}", keys.join(", ")));
                    self.checker.ca_file_written(node);
                }
                if issuer != machine.pki.issuer {
                    self.clock.log(&machine.name, format_args!("the certificates are from {}", machine.pki.issuer));
                }
                self.site.has_changed = true;
                self.checker.check_trust(&self.site);
                return Ok(done);
            }
        }
        Ok(String::new())
    }

    pub fn update_peer_urls(&mut self, by: usize, id: &MemberId, urls: &[String]) -> Result<(), &'static str> {
        let generation = self.site.machines[by].generation;
        let listings = &mut self.site.cluster_mut(generation).listings;
        let listing = listings.iter_mut().find(|it| it.peer.id == *id).ok_or("member not found")?;
        let (node, address) = (listing.node, addresses_in(urls).next().ok_or("the URL is invalid")?);
        listing.peer.peer_urls = urls.to_vec();
        self.clock.log("etcd", format_args!("lists {} at {address}", self.site.machines[node].name));
        self.checker.listed_at(&self.site, node, address);
        self.site.has_changed = true;
        Ok(())
    }
}
