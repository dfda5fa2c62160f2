//! What a server's connections share.

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::request::Request;
use crate::step::Step;

pub(super) struct Shared {
    pub address: SocketAddr,
    pub site: Box<dyn Fn(&Request) -> Step + Send + Sync>,
    pub acceptor: Mutex<Option<JoinHandle<()>>>,
    /// The open connections by serial number, or `None` once the server has stopped.
    pub open: Mutex<Option<HashMap<u64, Arc<TcpStream>>>>,
    pub stopped: Condvar,
}

impl Shared {
    /// Closes the port, and then the connections, so that a client which comes back is refused.
    pub fn stop(&self) -> io::Result<()> {
        let mut open = self.open.lock().unwrap();
        let Some(streams) = open.take() else { return Ok(()) };
        // Only a connection ends a blocking accept. The lock keeps the port ours until it is made.
        let woken = TcpStream::connect(self.address);
        drop(open);
        if let (Ok(_), Some(acceptor)) = (&woken, self.acceptor.lock().unwrap().take()) {
            let _ = acceptor.join();
        }
        for stream in streams.values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
        self.stopped.notify_all();
        woken.map(drop)
    }

    /// Sleeps, but not past the server's end.
    pub fn sleep(&self, delay: Duration) {
        let open = self.open.lock().unwrap();
        drop(self.stopped.wait_timeout_while(open, delay, |open| open.is_some()));
    }
}
