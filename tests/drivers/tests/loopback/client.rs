//! One face for both drivers, so that each case is written once.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, HeaderMap, Request, Response};
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{BodyExt, Either, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self as hyper, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use redial::driver::Driver;
use redial::driver::reqwest::{client_parts, client_with};
use redial::driver::tower::{
    NoResponse, Redial, RedialLayer, RequestBody, find_cause, watch_upload,
};
use redial::{CallOptions, Failure, Policy, PolicyBuilder, Stop};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use rustls::crypto::aws_lc_rs::default_provider;
use tower::util::MapRequest;
use tower::{BoxError, Layer, Service, ServiceExt};

/// Far longer than any test takes.
pub const FOREVER: Duration = Duration::from_secs(3600);
pub const PAYLOAD: &str = r#"{"url": "https://example.com/private-page"}"#;

/// A body in memory, or a stream.
pub type Payload = Either<Full<Bytes>, BoxBody<Bytes, BoxError>>;
pub type Answer = Response<UnsyncBoxBody<Bytes, BoxError>>;
type Hyper = hyper::Client<HttpsConnector<HttpConnector>, RequestBody<Payload>>;
type Watch = fn(Request<Payload>) -> Request<RequestBody<Payload>>;
type Layered = Redial<MapRequest<Hyper, Watch>, Payload, hyper::Error>;

#[derive(Clone, Copy)]
pub enum Stack {
    Reqwest,
    Tower,
}

#[derive(Default)]
pub struct Setup {
    /// Cleartext, with prior knowledge.
    pub http2: bool,
    /// Headers for every request.
    pub key: HeaderMap,
    pub key_in_middleware: bool,
    pub follow_none: bool,
    pub cookie_jar: bool,
    pub user_agent: Option<String>,
    pub timeout: Option<Duration>,
}

#[derive(Clone)]
pub enum Client {
    Reqwest(ClientWithMiddleware),
    Tower(Box<Layered>, HeaderMap),
}

/// `expand`, with a short backoff, which retries any 408.
pub fn quick() -> PolicyBuilder {
    Policy::builder()
        .backoff(Duration::from_millis(5), Duration::from_millis(20))
        .rule(redial::RuleBuilder::new(redial::Action::Retry).status(408))
}

pub fn driver(policy: PolicyBuilder) -> Driver {
    Driver::new(policy.build().unwrap())
}

pub fn request(method: &str, url: &str) -> Request<Payload> {
    let body = if method == "POST" { PAYLOAD } else { "" };
    Request::builder().method(method).uri(url).body(Either::Left(body.into())).unwrap()
}

pub fn with(options: CallOptions, mut request: Request<Payload>) -> Request<Payload> {
    request.extensions_mut().insert(options);
    request
}

pub fn stop_of(answer: &Answer) -> &Stop {
    answer.extensions().get().expect("the call stopped")
}

pub async fn read(answer: Answer) -> Bytes {
    answer.into_body().collect().await.unwrap().to_bytes()
}

impl Stack {
    pub fn quick(self) -> Client {
        self.client(driver(quick()))
    }

    pub fn client(self, driver: Driver) -> Client {
        self.client_with(driver, Setup::default())
    }

    pub fn client_with(self, driver: Driver, setup: Setup) -> Client {
        match self {
            Self::Reqwest => Client::Reqwest(reqwest_client(driver, setup)),
            Self::Tower => {
                let tls = rustls::ClientConfig::builder_with_provider(default_provider().into())
                    .with_safe_default_protocol_versions()
                    .unwrap()
                    .with_root_certificates(rustls::RootCertStore::empty())
                    .with_no_client_auth();
                let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
                let hyper = hyper::Client::builder(TokioExecutor::new())
                    .http2_only(setup.http2)
                    .build(connector.enable_http1().build());
                let layered = RedialLayer::with_replay(driver, sort, replay)
                    .layer(MapRequest::new(hyper, watch_upload as Watch));
                Client::Tower(Box::new(layered), setup.key)
            }
        }
    }
}

fn reqwest_client(driver: Driver, setup: Setup) -> ClientWithMiddleware {
    let configure = |mut builder: reqwest::ClientBuilder| {
        builder = builder.no_proxy().tls_certs_only([]).cookie_store(setup.cookie_jar);
        builder = setup.user_agent.iter().fold(builder, |builder, it| builder.user_agent(it));
        builder = setup.timeout.into_iter().fold(builder, reqwest::ClientBuilder::timeout);
        builder = if setup.http2 { builder.http2_prior_knowledge() } else { builder };
        if setup.key_in_middleware { builder } else { builder.default_headers(setup.key.clone()) }
    };
    if !setup.key_in_middleware && !setup.follow_none {
        return client_with(driver, configure).unwrap();
    }
    let (client, redial) = client_parts(driver, configure).unwrap();
    let redial = if setup.follow_none { redial.without_redirects() } else { redial };
    ClientBuilder::new(client).with(redial).with(AddKey(setup.key)).build()
}

struct AddKey(HeaderMap);

#[async_trait::async_trait]
impl Middleware for AddKey {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        request.headers_mut().extend(self.0.clone());
        next.run(request, extensions).await
    }
}

fn sort(error: &hyper::Error) -> Failure {
    match find_cause(error) {
        Some(rustls::Error::InvalidCertificate(_)) => Failure::Permanent,
        _ if error.is_connect() => Failure::NotSent,
        _ => Failure::Interrupted,
    }
}

fn replay(body: &Payload) -> Option<Payload> {
    match body {
        Either::Left(bytes) => Some(Either::Left(bytes.clone())),
        Either::Right(_) => None,
    }
}

/// A function of its own, since rustc can't prove `Send` of a `Oneshot` whose types hold a `dyn`.
fn call(
    service: &Layered,
    request: Request<Payload>,
) -> <Layered as Service<Request<Payload>>>::Future {
    Box::pin(service.clone().oneshot(request))
}

impl Client {
    pub async fn send(&self, mut request: Request<Payload>) -> Result<Answer, NoResponse> {
        match self {
            Self::Tower(service, key) => {
                request.headers_mut().extend(key.clone());
                match call(service, request).await {
                    Ok(response) => Ok(response.map(BodyExt::boxed_unsync)),
                    Err(error) => Err(*error.downcast().unwrap()),
                }
            }
            Self::Reqwest(client) => {
                let (mut head, body) = request.into_parts();
                let mut extensions = std::mem::take(&mut head.extensions);
                let body = match body {
                    Either::Left(bytes) => bytes.collect().await.unwrap().to_bytes().into(),
                    Either::Right(stream) => reqwest::Body::wrap(stream),
                };
                let request = Request::from_parts(head, body).try_into().unwrap();
                match client.execute_with_extensions(request, &mut extensions).await {
                    Ok(response) => Ok(Response::from(response)
                        .map(|body| body.map_err(Into::into).boxed_unsync())),
                    Err(reqwest_middleware::Error::Middleware(error)) => {
                        Err(error.downcast().unwrap())
                    }
                    Err(error) => panic!("no stop in {error:?}"),
                }
            }
        }
    }
}

/// The kind of the `io::Error` beneath `error`.
pub fn io_kind(error: &(dyn Error + 'static)) -> Option<std::io::ErrorKind> {
    find_cause(error).map(std::io::Error::kind)
}
