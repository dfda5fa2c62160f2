//! Real servers that the mock runs as programs.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, io, process, thread};

use crate::server::reserve_port;

/// Far longer than a busy machine takes to do what the mock waits for.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `$1` until standard input closes, which it does even if the mock is killed.
const KEEPER: &str = r#"
PATH=$PATH:/usr/sbin
{ sh -c "echo \$\$ >started; $1" >output 2>&1; touch ended; } 2>/dev/null &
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

/// nginx on two free ports of 127.0.0.1. Over HTTP/2 it keeps its defaults, so it ends each
/// connection with a graceful GOAWAY after 1,000 requests. Dropping it ends it.
///
/// | route | answer |
/// |---|---|
/// | `/counted` | as `/small`, through a proxy, and counts in [`Nginx::arrivals`] |
/// | `/small` | 200 with a short JSON body, to any method |
/// | `/large` | 200 with 100 MB, to a GET |
/// | `/advertised/small`, `/advertised/large` | the same, with IETF `RateLimit` headers that never bind |
pub struct Nginx {
    program: Program,
    http1: SocketAddr,
    http2: SocketAddr,
}

impl Nginx {
    /// Starts the `nginx` on the `PATH` or in `/usr/sbin`.
    pub fn start() -> io::Result<Self> {
        Self::with("", "")
    }

    /// With more directives for the `http` block, and for the `server` block of HTTP/1.1.
    pub fn with(http: &str, server: &str) -> io::Result<Self> {
        // nginx too sets SO_REUSEADDR, so on Linux it can take ports that nothing else is given.
        let ((first, http1), (second, http2)) = (reserve_port()?, reserve_port()?);
        let held = [first, second];
        held.iter().try_for_each(|socket| socket.set_reuse_address(true))?;
        let _held = cfg!(target_os = "linux").then_some(held);

        let configuration = include_str!("nginx.conf")
            .replace("{http1}", &http1.to_string())
            .replace("{http2}", &http2.to_string())
            .replace("{http}", http)
            .replace("{server}", server);
        let files = [("nginx.conf", &*configuration), ("routes.conf", include_str!("routes.conf"))];
        let program = Program::start(r#"exec nginx -p "$PWD" -c nginx.conf -e stderr"#, &files)?;
        fs::File::create(program.directory.join("large"))?.set_len(100_000_000)?;
        // It writes this file once it listens.
        program.wait_until(|| !program.read("nginx.pid").is_empty())?;
        Ok(Self { program, http1, http2 })
    }

    /// The base URL for HTTP/1.1.
    pub fn url(&self) -> String {
        format!("http://{}", self.http1)
    }

    /// The base URL for cleartext HTTP/2 with prior knowledge.
    pub fn http2_url(&self) -> String {
        format!("http://{}", self.http2)
    }

    /// How many requests `/counted` has taken. nginx counts each just after its reply.
    pub fn arrivals(&self) -> usize {
        self.program.read("arrivals.log").lines().count()
    }
}

const OPENSSL: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -subj /CN=localhost -keyout key.pem -out certificate.pem &&
    exec openssl s_server -accept 127.0.0.1:0 -key key.pem -cert certificate.pem -no_dhe -www";

/// A TLS server whose certificate nobody trusts. The `openssl` command keeps TLS out of the build.
pub(crate) struct Untrusted {
    pub url: String,
    _program: Program,
}

impl Untrusted {
    pub fn start() -> io::Result<Self> {
        let program = Program::start(OPENSSL, &[])?;
        let address = || {
            let output = program.read("output");
            Some(output.split_once("ACCEPT ")?.1.split_once('\n')?.0.to_string())
        };
        program.wait_until(|| address().is_some())?;
        Ok(Self { url: format!("https://{}", address().unwrap_or_default()), _program: program })
    }
}
