//! A listener, with a thread for each connection.

mod http1;
mod http2;
mod shared;

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use socket2::{Domain, Socket, Type};

use self::shared::Shared;
use crate::request::Request;
use crate::step::Step;

/// The standard library's 128 would make a burst of connections wait for TCP to try again.
const BACKLOG: i32 = 4096;
/// Both ends of every connection may be in this process, and the usual soft limit is 1,024.
const OPEN_FILES: u64 = 10_000;

/// Dropping it closes its port and every connection.
pub(crate) struct Server(Arc<Shared>);

/// Holds a free port of 127.0.0.1, which refuses connections until the socket listens.
pub(crate) fn reserve_port() -> io::Result<(Socket, SocketAddr)> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    let address = socket.local_addr()?.as_socket().expect("it is an IPv4 socket");
    Ok((socket, address))
}

impl Server {
    pub fn start(site: impl Fn(&Request) -> Step + Send + Sync + 'static) -> io::Result<Self> {
        rlimit::increase_nofile_limit(OPEN_FILES)?;
        let (socket, address) = reserve_port()?;
        socket.listen(BACKLOG)?;
        let shared = Arc::new(Shared {
            address,
            site: Box::new(site),
            acceptor: Mutex::default(),
            open: Mutex::new(Some(HashMap::new())),
            stopped: Condvar::new(),
        });
        let accepting = Arc::clone(&shared);
        let acceptor = thread::Builder::new().spawn(move || accepting.accept(&socket.into()))?;
        *shared.acceptor.lock().unwrap() = Some(acceptor);
        Ok(Self(shared))
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.address)
    }

    pub fn is_open(&self, connection: u64) -> bool {
        self.0.open.lock().unwrap().as_ref().is_some_and(|open| open.contains_key(&connection))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.stop();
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
        if input.fill_buf()?.starts_with(b"PRI ") {
            http2::serve(self, input, stream, connection)
        } else {
            http1::serve(self, input, stream, connection)
        }
    }
}
