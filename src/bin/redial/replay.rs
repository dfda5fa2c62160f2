//! `redial replay`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use redial::Printable;
use redial::sim::{Replay, Scenario};

use crate::{Result, input, output};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all as expected, 1 an expectation failed, 2 invalid input")]
pub struct Args {
    /// Scenarios, one a line; - for standard input
    file: PathBuf,
    /// Print one line of JSON for each scenario, in place of a timeline
    #[arg(long)]
    json: bool,
}

pub fn run(Args { file, json }: Args) -> Result<ExitCode> {
    let scenarios = Scenario::read_all(input::read(&file, Scenario::MAX_FILE)?)
        .map_err(|error| input::about(&file, error))?;
    let mut out = output::stdout();
    let mut status = ExitCode::SUCCESS;
    for scenario in &scenarios {
        let print = if json { print_json } else { print_timeline };
        let replay = print(scenario, &file, &mut out)?;
        out.flush()?;
        for unmet in &replay.unmet {
            output::complain(format_args!("{}: {unmet}", Printable(&replay.name)));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn print_json(scenario: &Scenario, file: &Path, out: &mut impl Write) -> Result<Replay> {
    let replay = scenario.play().map_err(|error| input::about(file, error))?;
    writeln!(out, "{}", output::json(&replay)?)?;
    Ok(replay)
}

fn print_timeline(scenario: &Scenario, file: &Path, out: &mut impl Write) -> Result<Replay> {
    write!(out, "{}", Printable(scenario.name()))?;
    if let Some(why) = scenario.why() {
        write!(out, ": {}", Printable(why))?;
    }
    let mut written = writeln!(out);
    let replay = scenario.play_observed(|moment| {
        if written.is_ok() {
            written = writeln!(out, "{moment}");
        }
    });
    written?;
    writeln!(out)?;
    Ok(replay.map_err(|error| input::about(file, error))?)
}
