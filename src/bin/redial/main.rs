//! The `redial` command. `docs/cli.md` is its manual.

mod curl;
mod decide;
mod input;
mod output;
mod policy;
mod replay;
mod simulate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// An error ends the command with its text on standard error, and exit status 2.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Decide, replay and simulate the retries of an HTTP API.
#[derive(Parser)]
#[command(name = "redial", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say what to do about a response that `curl -i` printed
    Decide(decide::Args),
    /// List, show and check policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Play scenarios on a virtual clock, and check what they expect
    Replay(replay::Args),
    /// Compare policies on a workload, against a simulated server
    Simulate(simulate::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Decide(args) => decide::run(args),
        Command::Policy(command) => policy::run(command),
        Command::Replay(args) => replay::run(args),
        Command::Simulate(args) => simulate::run(args),
    };
    result.unwrap_or_else(|error| {
        output::complain(error);
        ExitCode::from(2)
    })
}
