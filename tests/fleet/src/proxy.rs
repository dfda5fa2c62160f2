//! A store at a distance.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::Server;

/// The URL of a proxy that adds `round_trip` to each exchange with the store, half each way.
pub fn distant(server: &Server, round_trip: Duration) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
    let url = format!("redis://{}", listener.local_addr().unwrap());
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
