//! What the mock can't be: a closed port, and a server with a certificate.

use std::sync::Arc;

use redial_mock::Mock;
use reqwest::Certificate;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// A URL that refuses connections, and the socket that keeps other tests off its port.
pub fn closed_port() -> (String, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (format!("http://{}", socket.local_addr().unwrap()), socket)
}

/// A URL that leads to `mock`, under a certificate that has just signed itself.
pub async fn tls_before(mock: &Mock) -> (String, Certificate) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key.into());
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let behind = mock.url().replace("http://", "");
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (handshake, server) = (acceptor.accept(stream), TcpStream::connect(behind.clone()));
            tokio::spawn(async {
                copy_bidirectional(&mut handshake.await?, &mut server.await?).await
            });
        }
    });
    (url, Certificate::from_der(made.cert.der()).unwrap())
}
