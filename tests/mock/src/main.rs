//! The `redial-mock` command.

use std::process::ExitCode;
use std::{env, io, thread};

const USAGE: &str = "usage: redial-mock [--stay]
Serves a mock API on loopback and prints its base URL.
Exits when standard input closes or, with --stay, when it is killed.";

fn main() -> io::Result<ExitCode> {
    let stay = match env::args_os().skip(1).collect::<Vec<_>>().as_slice() {
        [] => false,
        [flag] if flag == "--stay" => true,
        [flag] if flag == "--help" || flag == "-h" => {
            println!("{USAGE}");
            return Ok(ExitCode::SUCCESS);
        }
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    };
    let mock = redial_mock::Mock::start();
    println!("{}", mock.url());
    if stay {
        loop {
            thread::park();
        }
    }
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(ExitCode::SUCCESS)
}
