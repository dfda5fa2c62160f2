//! `redial simulate`

use std::path::PathBuf;
use std::process::ExitCode;

use crate::{Result, input};

#[derive(clap::Args)]
pub struct Args {
    /// A built-in policy or a policy file
    #[arg(long, value_name = "NAME|FILE", default_value = "expand")]
    policy: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    input::policy(&args.policy)?;
    Err("this build has no simulator".into())
}
