//! The mock, byte by byte on a socket.

mod apis;
mod client;
mod referee;
mod scripts;
