//! What the mock can't be: a closed port, and a server with a certificate.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustls::crypto::aws_lc_rs::default_provider;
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

    /// Opens the port, and passes its first connection on to `mock`.
    pub fn open_to(self, mock: &redial_mock::Mock) {
        let listener = self.0.listen(1).unwrap();
        let address = mock.url().replace("http://", "");
        tokio::spawn(async move {
            let (mut client, _) = listener.accept().await?;
            tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(address).await?)
                .await
        });
    }
}

/// Runs `serve` on each connection, with its number from 1.
pub struct Server {
    pub address: std::net::SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Server {
    pub async fn start<F>(serve: impl Fn(TcpStream, usize) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = Arc::clone(&server.connections);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, connections.fetch_add(1, Ordering::SeqCst) + 1));
            }
        });
        server
    }

    /// Offers a certificate that it has just signed itself.
    pub async fn self_signed() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = rustls::ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into());
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
        Self::start(move |stream, _| {
            let handshake = acceptor.accept(stream);
            async { drop(handshake.await) }
        })
        .await
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}
