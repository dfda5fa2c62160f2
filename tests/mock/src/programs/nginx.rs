//! Real nginx.

use std::fs::File;
use std::io;
use std::net::SocketAddr;

use super::Program;
use crate::server::reserve_port;

const LARGE: u64 = 100_000_000;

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
        File::create(program.directory.join("large"))?.set_len(LARGE)?;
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
