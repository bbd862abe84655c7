//! The command line.

mod simulate;

use clap::Parser;

#[derive(Parser)]
enum Command {
    Simulate(simulate::Args),
}

pub fn run() -> anyhow::Result<std::process::ExitCode> {
    match Command::parse() {
        Command::Simulate(args) => simulate::run(args),
    }
}
