//! The reqwest and tower drivers against real servers on loopback, counting arrivals at the server.

/// Makes each `async fn(Stack)` a test of both drivers.
macro_rules! on_both_drivers {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[tokio::test]
            async fn reqwest() {
                super::$case(crate::client::Stack::Reqwest).await;
            }

            #[tokio::test]
            async fn tower() {
                super::$case(crate::client::Stack::Tower).await;
            }
        }
    )*};
}

mod apis;
mod bodies;
mod client;
mod events;
mod layer;
mod middleware;
mod recipe;
mod redirects;
mod sdk;
mod servers;
mod streams;
mod waits;
mod wire;
