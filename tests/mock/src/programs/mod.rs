//! Real servers that the mock runs as programs.

mod nginx;
mod untrusted;

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, io, process, thread};

pub use nginx::Nginx;
pub(crate) use untrusted::Untrusted;

/// Far longer than a busy machine takes to do what the mock waits for.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `$1` until standard input closes, which it does even if the mock is killed.
const KEEPER: &str = r#"
PATH=$PATH:/usr/sbin
{ sh -c "$1" >output 2>&1 & echo $! >started; wait $!; touch ended; } 2>/dev/null &
read -r _
[ -e ended ] || kill "$(cat started)"
wait
rm -r "$2""#;

/// A server in a directory of its own. Dropping it ends the server and removes the directory.
struct Program {
    directory: PathBuf,
    keeper: Child,
}

impl Program {
    /// `script` ends by `exec`ing the server.
    fn start(script: &str, files: &[(&str, &str)]) -> io::Result<Self> {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let directory = env::temp_dir().join(format!("redial-mock-{}-{number}", process::id()));
        fs::create_dir(&directory)?;
        for (name, text) in files {
            fs::write(directory.join(name), text)?;
        }
        let keeper = Command::new("sh")
            .args(["-c", KEEPER, "sh", script])
            .arg(&directory)
            .current_dir(&directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Self { directory, keeper })
    }

    /// The text of a file in the directory; empty if there is none.
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.join(name)).unwrap_or_default()
    }

    /// Waits until `ready` holds. The error has the server's output.
    fn wait_until(&self, ready: impl Fn() -> bool) -> io::Result<()> {
        eventually(|| ready() || self.directory.join("ended").exists());
        if ready() {
            return Ok(());
        }
        Err(io::Error::other(format!("a server did not start: {}", self.read("output"))))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // This closes its standard input first.
        let _ = self.keeper.wait();
    }
}

/// Whether `holds` comes true before the mock's patience ends.
pub(crate) fn eventually(holds: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !holds() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}
