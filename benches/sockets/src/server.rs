//! A server that does as little as it can, so that the client's cost shows.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket};

/// OpenAI's headers, for limits that no client here can reach.
const ADVERTISED: [(&str, &str); 6] = [
    ("x-ratelimit-limit-requests", "600000000"),
    ("x-ratelimit-remaining-requests", "599990000"),
    ("x-ratelimit-reset-requests", "1ms"),
    ("x-ratelimit-limit-tokens", "600000000000"),
    ("x-ratelimit-remaining-tokens", "599990000000"),
    ("x-ratelimit-reset-tokens", "1ms"),
];

/// Answers every request with `body`, on a thread of its own, until the process ends.
pub fn start(body: Bytes, advertises: bool) -> SocketAddr {
    let limits = ADVERTISED.into_iter().filter(|_| advertises);
    let headers: HeaderMap = limits
        .chain([("content-type", "application/json")])
        .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)))
        .collect();
    let service = service_fn(move |request: Request<Incoming>| {
        let mut response = Response::new(Full::new(body.clone()));
        *response.headers_mut() = headers.clone();
        async {
            let mut upload = request.into_body();
            while upload.frame().await.transpose()?.is_some() {}
            Ok::<_, hyper::Error>(response)
        }
    });

    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(4096).and_then(TcpListener::into_std).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        crate::runtime().block_on(async {
            let listener = TcpListener::from_std(listener).unwrap();
            loop {
                let (stream, _) = listener.accept().await.unwrap();
                stream.set_nodelay(true).unwrap();
                let io = TokioIo::new(stream);
                tokio::spawn(http1::Builder::new().serve_connection(io, service.clone()));
            }
        })
    });
    address
}
