//! `member move`

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Result, anyhow, bail, ensure};

use super::cluster::Access;
use super::on_node::{self, Consent};
use super::procedure::{self, Options};
use crate::api::task::{EtcdTaskSpec, Job, Origin};
use crate::linux::address;
use crate::settings::relocation::{self, Relocation};
use crate::step::relocate;
use crate::wire::messages::Command;

#[derive(clap::Args)]
pub struct Args {
    /// The node
    #[arg(required_unless_present_any = ["local", "cancel"], requires = "address")]
    node: Option<String>,
    /// Its new IP address, which it has beside the old one
    #[arg(value_parser = relocation::address)]
    address: Option<IpAddr>,
    /// On that node, with no API: its new IP address, whether or not it still has the old one
    #[arg(long, value_name = "ADDRESS", value_parser = relocation::address, conflicts_with_all = ["node", "cancel"])]
    local: Option<IpAddr>,
    /// With --local, if most members have moved: another member's new address
    #[arg(long, value_name = "NAME=ADDRESS", value_delimiter = ',', value_parser = peer, requires = "local")]
    peer: Vec<(String, IpAddr)>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    consent: Consent,
}

fn peer(text: &str) -> Result<(String, IpAddr), String> {
    let (name, address) = text.split_once('=').ok_or("write NAME=ADDRESS, as in cp2=10.0.1.12")?;
    Ok((name.trim().into(), relocation::address(address)?))
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    if let Some(to) = args.local {
        return move_here(to, &args).await;
    }
    args.consent.check_unused()?;
    let (connection, options) = (&access.connect().await?, &args.options);
    if options.cancel {
        return procedure::cancel(connection, &[Job::MoveMember]).await;
    }
    let address = args.address.map(|address| address.to_string());
    let task = EtcdTaskSpec { address, ..EtcdTaskSpec::new(Job::MoveMember, args.node, Origin::User) };
    procedure::run(connection, &options.view(connection).await?, task, options).await
}

async fn move_here(to: IpAddr, args: &Args) -> Result<()> {
    let (journal, member) = on_node::adopted()?;
    let lost = address::lost(&member.good.config);
    let from = lost.map_or_else(|| relocation::address_of(&member.base), Ok).map_err(|why| anyhow!(why))?;
    let mut addresses: Vec<_> = args.peer.iter().map(|(_, address)| *address).chain([to]).collect();
    addresses.sort();
    ensure!(
        addresses.windows(2).all(|pair| pair[0] != pair[1]),
        "--peer: two members have one address; give each its own"
    );
    let (only, peers): (_, BTreeMap<_, _>) =
        (Relocation { from, to, keeps_old: false }, args.peer.iter().cloned().collect());
    let place = address::place(&member.good.config, only);
    if let Some(why) = relocate::work(&journal, &member, only, &peers).err().or(place.fault) {
        bail!("{why}. Nothing was changed");
    }
    let both = place.has_old_address.then(|| Command::Move(Relocation { keeps_old: true, ..only }, peers.clone()));
    let first = if both.is_some() { ", and restart the member on both" } else { "" };
    let outline = format!(
        "The phases of the move from {from} to {to}:\n  1. add the address to the certificates{first}\n  \
         2. update its peer URL, and restart it on the new address alone\n\
         Interrupting this calls off a restart that has not begun.\n"
    );
    if args.options.dry_run {
        return super::print(&outline);
    }
    eprint!("{outline}");
    on_node::ask(both.into_iter().chain([Command::Move(only, peers)]).collect(), &args.consent).await?;
    // A command that is run again finds the member moved already.
    let old = Some(from).filter(|from| *from != to).or(member.moved_from);
    old.map_or(Ok(()), |old| super::print(&format!("{}\n", address::leftovers(old))))
}
