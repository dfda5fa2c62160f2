//! The `redial` command. `docs/cli.md` is its manual.

mod curl;
mod decide;
mod input;
mod output;
mod policy;
mod replay;
mod simulate;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use redial::Printable;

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
    // clap echoes a bad argument as it is.
    let has_controls = |arg: &OsString| arg.to_string_lossy().contains(char::is_control);
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        if let Some(arg) = std::env::args_os().find(has_controls) {
            output::complain(format_args!(
                "bad arguments, among them {}",
                Printable(&arg.to_string_lossy())
            ));
            std::process::exit(2);
        }
        error.exit()
    });
    let result = match cli.command {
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
