//! The mock, byte by byte on a socket.

mod client;
mod referee;
mod scripts;
