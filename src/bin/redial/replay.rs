//! `redial replay`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use redial::Printable;
use redial::sim::Scenario;

use crate::input;
use crate::output::{self, Result};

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
        if !json {
            let why = scenario.why().map(|why| format!(": {}", Printable(why)));
            writeln!(out, "{}{}", Printable(scenario.name()), why.unwrap_or_default())?;
        }
        let mut written = Ok(());
        let replay = scenario.play_observed(|moment| {
            if !json && written.is_ok() {
                written = writeln!(out, "{moment}");
            }
        });
        written?;
        let replay = replay.map_err(|error| input::about(&file, error))?;
        writeln!(out, "{}", if json { output::json(&replay)? } else { String::new() })?;
        out.flush()?;
        for unmet in &replay.unmet {
            output::complain(format_args!("{}: {unmet}", Printable(&replay.name)));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
