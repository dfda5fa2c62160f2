//! What the mock can't be: a closed port, and a server with a certificate.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use redial_mock::Mock;
use reqwest::Certificate;
use rustls::crypto::aws_lc_rs::default_provider;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// A port that refuses connections, and that no other test can take.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }
}

/// Runs `serve` on each connection.
pub struct Server {
    pub address: std::net::SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Server {
    pub async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = Arc::clone(&server.connections);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                connections.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(serve(stream));
            }
        });
        server
    }

    /// Passes connections on to `mock`, under a certificate that it has just signed itself.
    pub async fn tls_before(mock: &Mock) -> (Self, Certificate) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = rustls::ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into());
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
        let address = mock.url().replace("http://", "");
        let server = Self::start(move |stream| {
            let (handshake, address) = (acceptor.accept(stream), address.clone());
            async move {
                let mut client = handshake.await?;
                copy_bidirectional(&mut client, &mut TcpStream::connect(address).await?).await
            }
        });
        (server.await, Certificate::from_der(made.cert.der()).unwrap())
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}
