//! The listener, and a thread for each connection.

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use crate::request::Request;
use crate::routes;
use crate::script::Scripts;
use crate::step::{Step, Then};

/// The standard library's 128 would make a burst of connections wait for TCP to try again.
const BACKLOG: i32 = 4096;
/// Both ends of every connection may be in this process, and the usual soft limit is 1,024.
const OPEN_FILES: u64 = 10_000;

pub(crate) struct Server {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

struct Shared {
    started: Instant,
    scripts: Mutex<Scripts>,
    /// The open connections by serial number, or `None` once the server has stopped.
    open: Mutex<Option<HashMap<u64, Arc<TcpStream>>>>,
    stopped: Condvar,
}

impl Server {
    pub fn start() -> io::Result<Self> {
        rlimit::increase_nofile_limit(OPEN_FILES)?;
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        socket.listen(BACKLOG)?;
        let listener = TcpListener::from(socket);
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared {
            started: Instant::now(),
            scripts: Mutex::default(),
            open: Mutex::new(Some(HashMap::new())),
            stopped: Condvar::new(),
        });
        let accepting = Arc::clone(&shared);
        let acceptor = thread::Builder::new().spawn(move || accepting.accept(&listener))?;
        Ok(Self { address, shared, acceptor: Some(acceptor) })
    }

    pub fn scripts(&self) -> MutexGuard<'_, Scripts> {
        self.shared.scripts.lock().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut open = self.shared.open.lock().unwrap();
        for stream in open.take().unwrap_or_default().values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
        self.shared.stopped.notify_all();
        // Only a connection ends a blocking accept. The lock keeps the port ours until it is made.
        let woken = TcpStream::connect(self.address);
        drop(open);
        if let (Ok(_), Some(acceptor)) = (woken, self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

impl Shared {
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for (connection, stream) in (1..).zip(listener.incoming().flatten().map(Arc::new)) {
            match &mut *self.open.lock().unwrap() {
                Some(open) => open.insert(connection, Arc::clone(&stream)),
                None => return,
            };
            let shared = Arc::clone(&self);
            thread::spawn(move || {
                // An error is the client going away, which tests do on purpose.
                let _ = shared.serve(&stream, connection);
                if let Some(open) = &mut *shared.open.lock().unwrap() {
                    open.remove(&connection);
                }
            });
        }
    }

    fn serve(&self, stream: &TcpStream, connection: u64) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut input = BufReader::new(stream);
        loop {
            let request = match Request::read(&mut input, stream) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    let refusal = Step::text(400, error).header("connection", "close");
                    return refusal.write(stream, false).map(drop);
                }
                request => request?,
            };
            let step = {
                // The clock is read under the lock, so that arrivals are in order of time.
                let mut scripts = self.scripts.lock().unwrap();
                routes::answer(&mut scripts, &request, connection, self.started.elapsed())
            };
            self.sleep(Duration::from_millis(step.delay_ms));
            match step.write(stream, request.method == "HEAD")? {
                Then::KeepAlive if !request.says("connection", "close") => {}
                Then::Hang => return io::copy(&mut input, &mut io::sink()).map(drop),
                _ => return Ok(()),
            }
        }
    }

    /// Sleeps, but not past the server's end.
    fn sleep(&self, delay: Duration) {
        let open = self.open.lock().unwrap();
        drop(self.stopped.wait_timeout_while(open, delay, |open| open.is_some()));
    }
}
