//! The command line.

mod api_check;
mod backup;
mod backup_get;
mod backup_source;
mod certs;
mod changes;
mod cluster;
mod diff;
mod doctor;
mod downgrade;
mod drill;
mod evidence;
mod follow;
mod history;
mod import;
mod in_keeper;
mod manifests;
mod member;
mod mirror_pods;
mod move_member;
mod on_node;
mod output;
mod past;
mod plan;
mod pods;
mod procedure;
mod progress;
mod release;
mod render;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod resolver;
mod restore;
mod revive;
mod rollout;
mod simulate;
mod status;
mod storage;
mod task;
mod undelete;
mod undelete_source;
mod unpin;
mod usage;

#[cfg(test)]
mod tests;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::cluster::Access;

/// Rolls etcd static-pod manifests across control-plane nodes, one at a time, behind a health gate.
#[derive(Parser)]
#[command(name = "etcd-warden", version, after_help = "Exit status: 0 done, 1 failed or refused, 2 wrong usage.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum Command {
    /// Write the members' manifests from an EtcdCluster file, offline
    Render(render::Args),
    /// Print an EtcdCluster that matches a legacy manifest, unit or environment file, offline
    Import(import::Args),
    /// Rehearse a rollout against a model of the cluster, offline
    Simulate(simulate::Args),
    /// Print the YAML that installs etcd-warden
    Manifests(manifests::Args),
    /// Show the cluster and its members
    Status(status::Args),
    /// Show what applying an EtcdCluster file would change, in which order, and what would block it
    Plan(plan::Args),
    /// List the revisions, and what each changed
    History(history::Args),
    /// Follow, pause, resume, undo or restart a rollout, or go back one minor
    Rollout(rollout::Args),
    /// Save, list, verify, drill, open or fetch backups
    #[command(subcommand)]
    Backup(backup::Command),
    /// Show what was created, changed and deleted, from the change log
    Changes(changes::Args),
    /// Show who fills the database, and how long its quota will last
    Usage(usage::Args),
    /// Defragment the members, one at a time
    Defrag(task::DefragArgs),
    /// List, move, replace or remove members; on a node, stop or start one
    #[command(subcommand)]
    Member(member::Verb),
    /// List the certificates, or renew or replace their CA
    #[command(subcommand)]
    Certs(certs::Verb),
    /// Stop managing the cluster, or one node; etcd runs on
    Release(release::Args),
    /// Take the tag of etcd out of kubeadm-config, so that kubeadm chooses it again
    Unpin(unpin::Args),
    /// On a node: put the member right, with no API
    Repair(on_node::RepairArgs),
    /// On a node: say what is wrong, or whether the node can be adopted, with no API
    Doctor(doctor::Args),
    /// On a node: bring back a deleted namespace or object, through the API
    Undelete(undelete::Args),
    /// On a node: create the cluster anew from a snapshot, with no API
    Restore(restore::RestoreArgs),
    /// On a node: create the cluster anew from this member's data, after quorum is lost
    Recover(restore::RecoverArgs),
    /// On a bare machine: bring a whole control plane back from a backup
    Revive(revive::Args),
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  etcd-warden completions bash >/etc/bash_completion.d/etcd-warden")]
    Completions { shell: clap_complete::Shell },
    /// Run the operator (in its pod)
    Operator(pods::OperatorArgs),
    /// Run the agent (in its pod)
    Agent(pods::AgentArgs),
    /// Run the keeper (in its pod)
    Keeper(pods::KeeperArgs),
    /// Run a guard (in its pod)
    Guard,
    #[command(hide = true)]
    Wait(crate::node::waiter::Watch),
    #[command(hide = true)]
    Tool(pods::ToolArgs),
    #[command(hide = true)]
    NodeJob,
    #[command(hide = true)]
    DataTrial,
    #[command(hide = true)]
    ChangeLog,
    #[command(hide = true)]
    InKeeper(in_keeper::Args),
    #[command(hide = true)]
    Scratch(pods::ScratchArgs),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    resolver::keep_builtin();
    // A task that has panicked would otherwise leave its process running without it.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let matches = grammar(std::env::args_os().next().map(Into::into)).get_matches();
    match dispatch(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// kubectl runs a program of this name for `kubectl etcd-warden`.
fn grammar(program: Option<std::path::PathBuf>) -> clap::Command {
    let is_plugin = program.is_some_and(|path| path.ends_with("kubectl-etcd_warden"));
    Cli::command().bin_name(if is_plugin { "kubectl etcd-warden" } else { "etcd-warden" })
}

fn dispatch(Cli { command, access }: Cli) -> Result<()> {
    let access = &access;
    match command {
        Command::Render(args) => render::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Manifests(args) => manifests::run(&args),
        Command::Status(args) => block_on(status::run(args, access)),
        Command::Plan(args) => block_on(plan::run(args, access)),
        Command::History(args) => block_on(history::run(args, access)),
        Command::Rollout(args) => block_on(rollout::run(args, access)),
        Command::Backup(command) => block_on(backup::run(command, access)),
        Command::Changes(args) => block_on(changes::run(args, access)),
        Command::Usage(args) => block_on(usage::run(args, access)),
        Command::Undelete(args) => block_on(undelete::run(args, access)),
        Command::ChangeLog => block_on(crate::linux::change_log::writer::work()),
        Command::InKeeper(args) => block_on(in_keeper::serve(args)),
        Command::Defrag(args) => block_on(task::defrag(args, access)),
        Command::Member(command) => block_on(member::run(command, access)),
        Command::Certs(verb) => block_on(certs::run(verb, access)),
        Command::Release(args) => block_on(release::run(args, access)),
        Command::Unpin(args) => block_on(unpin::run(args, access)),
        Command::Repair(args) => block_on(on_node::repair(args)),
        Command::Doctor(args) => block_on(doctor::run(args)),
        Command::Restore(args) => block_on(restore::restore(args, access)),
        Command::Recover(args) => block_on(restore::recover(args)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "etcd-warden", &mut script);
            print(&String::from_utf8(script)?)
        }
        Command::NodeJob => block_on(pods::node_job()),
        Command::DataTrial => block_on(pods::data_trial()),
        Command::Scratch(args) => block_on(pods::scratch(args)),
        Command::Revive(args) => block_on(revive::run(args)),
        Command::Operator(args) => block_on(pods::operator(args)),
        Command::Agent(args) => block_on(pods::agent(args)),
        Command::Keeper(args) => block_on(pods::keeper(args)),
        Command::Guard => block_on(pods::guard()),
        Command::Wait(watch) => block_on(pods::wait(watch)),
        Command::Tool(args) => block_on(pods::tool(args)),
    }
}

/// One thread is plenty, and keeps the pods small.
fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

/// A reader of standard output, such as `head`, has had enough.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
struct ClosedPipe;

fn confirm() -> Result<bool> {
    eprint!("Go ahead? Type yes: ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().eq_ignore_ascii_case("yes"))
}

/// Writes a result to standard output.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        result => Ok(result?),
    }
}
