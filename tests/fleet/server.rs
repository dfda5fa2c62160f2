//! A real Valkey or Redis server on loopback, for the fleet's tests and its benchmark.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

/// It saves nothing by itself, and is killed when dropped.
pub struct Server {
    pub port: u16,
    process: Child,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(options: &[&str]) -> Self {
        // Another process can take a free port before the server does.
        let free_port = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        (0..5).find_map(|_| Self::start_on(free_port(), options)).expect("the store did not start")
    }

    pub fn start_on(port: u16, more: &[&str]) -> Option<Self> {
        // Trying to spawn a missing program would signal this process, and interrupt other tests' reads.
        let path = env::var_os("PATH").unwrap_or_default();
        let find = |name| env::split_paths(&path).map(|dir| dir.join(name)).find(|it| it.is_file());
        let program = ["valkey-server", "redis-server"].into_iter().find_map(find);
        let mut command = Command::new(program.expect("install valkey-server or redis-server"));
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]).args(more);
        let mut server = Self { port, process: command.stdout(Stdio::null()).spawn().unwrap() };
        while server.process.try_wait().unwrap().is_none() {
            if server.is_serving() {
                return Some(server);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        None
    }

    fn is_serving(&self) -> bool {
        let client = redis::Client::open(self.url()).unwrap();
        let info = (client.get_connection_with_timeout(Duration::from_secs(1)))
            .and_then(|mut connection| redis::cmd("INFO").query::<String>(&mut connection));
        info.is_ok_and(|info| info.contains(&format!("process_id:{}\r", self.process.id())))
    }

    /// Returns a connection that was open to it, which keeps other servers from being given its port.
    pub fn kill(self) -> redis::Connection {
        self.connect()
    }

    pub fn url(&self) -> String {
        url(self.port)
    }

    /// Runs a command whose words have no blanks.
    #[track_caller]
    pub fn run<T: redis::FromRedisValue>(&self, command: &str) -> T {
        let words = Vec::from_iter(command.split(' '));
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connect()).unwrap()
    }

    pub fn connect(&self) -> redis::Connection {
        redis::Client::open(self.url()).unwrap().get_connection().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Its timeout is so long that a busy machine is not taken for a failed store.
pub fn url(port: u16) -> String {
    format!("redis://127.0.0.1:{port}?timeout_ms=30000")
}

/// The URL of a proxy that adds `round_trip` to each exchange with the store, half each way.
pub fn distant(server: &Server, round_trip: Duration) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
    let url = url(listener.local_addr().unwrap().port());
    thread::spawn(move || -> io::Result<()> {
        for near in listener.incoming() {
            let (near, far) = (near?, TcpStream::connect(("127.0.0.1", port))?);
            pass_on(near.try_clone()?, far.try_clone()?, round_trip / 2);
            pass_on(far, near, round_trip / 2);
        }
        Ok(())
    });
    url
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (wire, arrivals) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 16_384];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(wire.send((Instant::now() + delay, buffer[..length].to_vec())));
        }
    });
    thread::spawn(move || -> io::Result<()> {
        to.set_nodelay(true)?;
        for (due, bytes) in arrivals {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
}
