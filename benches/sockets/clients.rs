//! Each client as its users would set it up, behind one face.

use std::fmt::Debug;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::Body;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::{self as hyper, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use redial::driver::Driver;
use redial::driver::reqwest::client_with;
use redial::driver::tower::{Redial, RedialLayer};
use redial::{Failure, Policy};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tower::{Layer, ServiceExt};

type Hyper = hyper::Client<HttpConnector, Full<Bytes>>;

pub enum Client {
    Reqwest(reqwest::Client),
    Middleware(ClientWithMiddleware),
    Hyper(Hyper),
    Layered(Redial<Hyper, Full<Bytes>, hyper::Error>),
}

pub const NAMES: [&str; 5] =
    ["reqwest", "reqwest-retry", "redial-reqwest", "hyper", "redial-tower"];

/// In the order of `NAMES`. reqwest-retry gets redial's timeouts: to connect, and for each read.
pub fn all(policy: &Policy) -> [Client; 5] {
    let reqwest = || reqwest::Client::builder().no_proxy();
    let timed = reqwest().connect_timeout(Duration::from_secs(10));
    let timed = timed.read_timeout(Duration::from_secs(60)).build().unwrap();
    let backoff = ExponentialBackoff::builder().build_with_max_retries(2);
    let retry = RetryTransientMiddleware::new_with_policy(backoff);
    let hyper = || {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        hyper::Client::builder(TokioExecutor::new()).build(connector)
    };
    let driver = || Driver::new(policy.clone());
    [
        Client::Reqwest(reqwest().build().unwrap()),
        Client::Middleware(ClientBuilder::new(timed).with(retry).build()),
        Client::Middleware(client_with(driver(), |builder| builder.no_proxy()).unwrap()),
        Client::Hyper(hyper()),
        Client::Layered(RedialLayer::new(driver(), |_| Failure::Interrupted).layer(hyper())),
    ]
}

impl Client {
    /// Posts `body`, reads the answer to its end, and returns the answer's length.
    pub async fn post(&self, url: &str, headers: HeaderMap, body: Bytes) -> usize {
        let request = |headers, body| {
            let mut request = http::Request::post(url).body(Full::new(body)).unwrap();
            *request.headers_mut() = headers;
            request
        };
        match self {
            Self::Reqwest(client) => {
                chunks(client.post(url).headers(headers).body(body).send().await.unwrap()).await
            }
            Self::Middleware(client) => {
                chunks(client.post(url).headers(headers).body(body).send().await.unwrap()).await
            }
            Self::Hyper(client) => {
                frames(client.clone().oneshot(request(headers, body)).await.unwrap()).await
            }
            Self::Layered(client) => {
                frames(client.clone().oneshot(request(headers, body)).await.unwrap()).await
            }
        }
    }
}

async fn chunks(mut response: reqwest::Response) -> usize {
    let mut length = 0;
    while let Some(chunk) = response.chunk().await.unwrap() {
        length += chunk.len();
    }
    length
}

async fn frames(
    mut response: http::Response<impl Body<Data = Bytes, Error: Debug> + Unpin>,
) -> usize {
    let mut length = 0;
    while let Some(frame) = response.frame().await {
        length += frame.unwrap().data_ref().map_or(0, Bytes::len);
    }
    length
}
