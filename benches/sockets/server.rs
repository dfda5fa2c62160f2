//! A server that does as little as it can, so that the client's cost shows.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpSocket;

/// OpenAI's headers, for limits that no client here can reach.
const ADVERTISED: [(&str, &str); 6] = [
    ("x-ratelimit-limit-requests", "600000000"),
    ("x-ratelimit-remaining-requests", "599990000"),
    ("x-ratelimit-reset-requests", "1ms"),
    ("x-ratelimit-limit-tokens", "600000000000"),
    ("x-ratelimit-remaining-tokens", "599990000000"),
    ("x-ratelimit-reset-tokens", "1ms"),
];

/// Answers every request with `body` at each of its origins, on a thread of its own, until the
/// process ends.
pub fn start(
    origins: usize,
    mut headers: HeaderMap,
    body: Bytes,
    advertises: bool,
) -> Vec<SocketAddr> {
    for (name, value) in ADVERTISED.into_iter().filter(|_| advertises) {
        headers.insert(name, HeaderValue::from_static(value));
    }
    let service = service_fn(move |request: Request<Incoming>| {
        let mut response = Response::new(Full::new(body.clone()));
        *response.headers_mut() = headers.clone();
        async {
            let mut upload = request.into_body();
            while upload.frame().await.transpose()?.is_some() {}
            Ok::<_, hyper::Error>(response)
        }
    });

    let runtime = crate::runtime(1);
    let listen = |_| {
        let _entered = runtime.enter();
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (listener, service) = (socket.listen(4096).unwrap(), service.clone());
        let address = listener.local_addr().unwrap();
        runtime.spawn(async move {
            loop {
                let (stream, _) = listener.accept().await.unwrap();
                stream.set_nodelay(true).unwrap();
                let io = TokioIo::new(stream);
                tokio::spawn(http1::Builder::new().serve_connection(io, service.clone()));
            }
        });
        address
    };
    let addresses = (0..origins).map(listen).collect();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    addresses
}
