//! What the mock must do, and the drivers' tests would not miss: refuse, count and judge.

mod apis;
mod client;
mod referee;
