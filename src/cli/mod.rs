//! The command line.

mod cluster;
mod import;
mod manifests;
mod on_node;
mod pods;
mod release;
mod render;
mod rollout;
mod simulate;
mod status;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Rolls etcd static-pod manifests across control-plane nodes, one at a time, behind a health gate.
#[derive(Parser)]
#[command(name = "etcd-warden", version, after_help = "Exit status: 0 done, 1 failed or refused, 2 wrong usage.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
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
    /// Follow, pause, resume, undo or restart a rollout
    Rollout(rollout::Args),
    /// Stop managing the cluster, or one node; etcd runs on
    Release(release::Args),
    /// On a node: put the member right, with no API
    Repair(on_node::RepairArgs),
    /// On a node: stop or start the member
    #[command(subcommand)]
    Member(on_node::MemberCommand),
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
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    // A task that has panicked would otherwise leave its process running without it.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match dispatch(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Render(args) => render::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Manifests(args) => manifests::run(&args),
        Command::Status(args) => block_on(status::run(args)),
        Command::Rollout(args) => block_on(rollout::run(args)),
        Command::Release(args) => block_on(release::run(args)),
        Command::Repair(args) => block_on(on_node::repair(args)),
        Command::Member(command) => block_on(on_node::member(command)),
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

/// Writes a result to standard output.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        result => Ok(result?),
    }
}
