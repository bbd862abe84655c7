//! `member`

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::cluster::{self, Access};
use super::evidence::Evidence;
use super::on_node::{Consent, Peers, ask};
use super::output::{Output, or_dash, table};
use super::task;
use crate::api::cluster::UNKNOWN;
use crate::api::freshness::Silence;
use crate::api::report::Health;
use crate::api::task::Job;
use crate::ids::{MemberId, NodeName, is_default};

use crate::node::link::Link;
use crate::wire::journal::Peer;
use crate::wire::messages::{Command, KeeperStatus};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List etcd's members, learners and those without a node included
    #[command(after_help = "Example:\n  etcd-warden member list -o json")]
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Give a member another IP address; it keeps its id and its data
    #[command(after_help = "Examples:
  etcd-warden member move cp2 10.0.1.12
  etcd-warden member move --local 10.0.1.12
  etcd-warden member move --local 10.0.1.11 --peer cp2=10.0.1.12,cp3=10.0.1.13")]
    Move(super::move_member::Args),
    /// Make a wiped or corrupt node a new member, with its old data set aside
    #[command(after_help = "Examples:\n  etcd-warden member replace cp2\n  etcd-warden member replace --local")]
    Replace {
        #[arg(required_unless_present = "local")]
        node: Option<String>,
        /// On that node, with no API
        #[arg(long)]
        local: bool,
        #[command(flatten)]
        peers: Peers,
    },
    /// Take a member that is gone out of the cluster
    #[command(after_help = "Example:\n  etcd-warden member remove cp3")]
    Remove {
        /// Its node, name or id
        member: String,
        /// On a node whose member serves, with no API
        #[arg(long)]
        local: bool,
    },
    /// On a node: stop its member, and keep it stopped
    #[command(after_help = "Examples:\n  etcd-warden member stop\n  etcd-warden member stop --for-restore")]
    Stop {
        /// Stop though that costs the quorum, and rejoin once another node has restored
        #[arg(long)]
        for_restore: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// On a node: start it again
    #[command(after_help = "Example:\n  etcd-warden member start")]
    Start,
}

#[derive(Serialize)]
struct Listed {
    node: Option<NodeName>,
    id: MemberId,
    name: String,
    health: String,
    #[serde(skip_serializing_if = "is_default")]
    learner: bool,
    #[serde(skip_serializing_if = "is_default")]
    leader: bool,
    /// Set when no node has anything fresh to say.
    #[serde(skip_serializing_if = "is_default")]
    silent: Option<Silence>,
}

pub async fn run(verb: Verb, access: &Access) -> Result<()> {
    let (job, target) = match verb {
        Verb::List { output } => return list(access, &output).await,
        Verb::Stop { for_restore: true, consent } => {
            return ask(vec![Command::StopForRestore], &Consent { allow_downtime: true, ..consent }).await;
        }
        Verb::Stop { consent, .. } => return ask(vec![Command::Stop], &consent).await,
        Verb::Move(args) => return super::move_member::run(args, access).await,
        Verb::Start => return ask(vec![Command::Start], &Consent::default()).await,
        Verb::Replace { node, local: true, peers } => return replace_here(node, peers).await,
        Verb::Replace { node, .. } => (Job::ReplaceMember, node),
        Verb::Remove { member, local: true } => return remove_here(&member).await,
        Verb::Remove { member, .. } => (Job::RemoveMember, Some(member)),
    };
    super::print(&(task::run(&access.connect().await?, job, target).await?.message + "\n"))
}

async fn remove_here(member: &str) -> Result<()> {
    let (_, own) = super::on_node::adopted()?;
    let names: Vec<_> = own.roster.iter().map(Peer::label).collect();
    let done = crate::etcd::membership::remove_silent(&own.good.config, member).await?;
    super::print(&(done.with_context(|| format!("{member} is no member; those are {}", names.join(", ")))? + "\n"))
}

async fn replace_here(node: Option<String>, peers: Peers) -> Result<()> {
    if let Some(node) = node {
        let here = Link::to_keeper().await?.receive::<KeeperStatus>().await?.node;
        ensure!(here.0 == node, "this is {here}, and not {node}; run it there, or without --local");
    }
    ask(vec![Command::Replace], &Consent { peers, ..Consent::default() }).await
}

async fn list(access: &Access, output: &Output) -> Result<()> {
    let connection = &access.connect().await?;
    let evidence = Evidence::gather(connection).await?;
    let status = evidence.status_of(&cluster::get(connection).await?)?;
    let reports = cluster::reports(connection).await?;
    let state = |node: &NodeName| status.members.iter().find(|it| it.node == *node);
    let witness = reports.iter().filter(|(_, report)| !report.members.is_empty()).max_by_key(|(node, report)| {
        let is_fresh = state(node).is_some_and(|it| it.silent.is_none());
        (is_fresh, state(node).is_some_and(|it| it.health == "Healthy"), report.health == Some(Health::Healthy))
    });
    let listed =
        witness.iter().flat_map(|(witness, report)| report.members.iter().map(move |member| (witness, member)));
    let listed = listed.map(|(witness, member)| {
        let node = reports.iter().find(|(_, report)| report.member_id.as_ref() == Some(&member.id));
        let is_fresh = state(witness).is_some_and(|it| it.silent.is_none());
        Listed {
            node: node.map(|(node, _)| node.clone()),
            id: member.id.clone(),
            name: member.name.clone(),
            health: if is_fresh { format!("{:?}", member.health) } else { UNKNOWN.into() },
            learner: member.learner,
            leader: member.leader && is_fresh,
            silent: state(witness).and_then(|it| it.silent.clone()),
        }
    });
    output.print(&listed.collect::<Vec<_>>(), |all| {
        let rows = all.iter().map(|it| {
            let roles = [(it.health == UNKNOWN, UNKNOWN), (it.learner, "Learner"), (it.leader, "Leader")];
            let role = roles.into_iter().find(|(holds, _)| *holds).map_or("Follower", |(_, role)| role);
            let name = or_dash(Some(&it.name).filter(|name| !name.is_empty()));
            let age =
                it.silent.as_ref().map(|silence| format!(" ({})", evidence.describe(silence))).unwrap_or_default();
            [it.id.0.clone(), name, or_dash(it.node.as_ref()), role.into(), format!("{}{age}", it.health)]
        });
        table(["ID", "NAME", "NODE", "ROLE", "HEALTH"], rows)
    })
}
