//! The reqwest and tower drivers behind one face, for the wire table.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::{Extensions, HeaderMap, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy as hyper;
use hyper_util::rt::TokioExecutor;
use redial::driver::Driver;
use redial::driver::reqwest::{client_parts, client_with, no_response};
use redial::driver::tower::{NoResponse, RedialLayer, find_cause, watch_upload};
use redial::{Failure, Stop};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use rustls::crypto::aws_lc_rs::default_provider;
use tower::{BoxError, Layer, ServiceExt};

pub type Answer = Result<Response<UnsyncBoxBody<Bytes, BoxError>>, Stop>;
/// Sends a request, whose body is to go as a stream if the flag is set.
pub type Client = Box<dyn Fn(Request<Bytes>, bool) -> LocalBoxFuture<'static, Answer>>;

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

pub fn reqwest(driver: Driver, setup: Setup) -> Client {
    let configure = |mut builder: reqwest::ClientBuilder| {
        builder = builder.no_proxy().tls_certs_only([]).cookie_store(setup.cookie_jar);
        builder = setup.user_agent.iter().fold(builder, |builder, it| builder.user_agent(it));
        builder = setup.timeout.into_iter().fold(builder, reqwest::ClientBuilder::timeout);
        builder = if setup.http2 { builder.http2_prior_knowledge() } else { builder };
        if setup.key_in_middleware { builder } else { builder.default_headers(setup.key.clone()) }
    };
    let client = if setup.key_in_middleware || setup.follow_none {
        let (client, redial) = client_parts(driver, configure).unwrap();
        let redial = if setup.follow_none { redial.without_redirects() } else { redial };
        ClientBuilder::new(client).with(redial).with(AddKey(setup.key)).build()
    } else {
        client_with(driver, configure).unwrap()
    };
    Box::new(move |mut request, is_stream| {
        let (client, mut extensions) = (client.clone(), std::mem::take(request.extensions_mut()));
        let request = request.map(|bytes| match is_stream {
            true => reqwest::Body::wrap(Full::new(bytes)),
            false => bytes.into(),
        });
        Box::pin(async move {
            let sent = client.execute_with_extensions(request.try_into().unwrap(), &mut extensions);
            let response = sent.await.map_err(|error| no_response(&error).unwrap().stop.clone())?;
            Ok(Response::from(response).map(|body| body.map_err(Into::into).boxed_unsync()))
        })
    })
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

pub fn tower(driver: Driver, setup: Setup) -> Client {
    let tls = rustls::ClientConfig::builder_with_provider(default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap();
    let tls = tls.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    let hyper = hyper::Client::builder(TokioExecutor::new())
        .http2_only(setup.http2)
        .build(connector.enable_http1().build())
        .map_request(watch_upload);
    let in_memory = RedialLayer::new(driver.clone(), sort).layer(hyper.clone());
    let streaming = RedialLayer::with_replay(driver, sort, |_| None).layer(hyper);
    Box::new(move |mut request, is_stream| {
        request.headers_mut().extend(setup.key.clone());
        let service = if is_stream { &streaming } else { &in_memory };
        // The layer can see neither the bytes of a body of this type, nor its length.
        let request = request.map(|bytes| Either::<_, Full<Bytes>>::Left(Full::new(bytes)));
        let answer = |sent: Result<Response<_>, BoxError>| match sent {
            Ok(response) => Ok(response.map(BodyExt::boxed_unsync)),
            Err(error) => Err(error.downcast::<NoResponse>().unwrap().stop),
        };
        service.clone().oneshot(request).map(answer).boxed_local()
    })
}

fn sort(error: &hyper::Error) -> Failure {
    match find_cause(error) {
        Some(rustls::Error::InvalidCertificate(_)) => Failure::Permanent,
        _ if error.is_connect() => Failure::NotSent,
        _ => Failure::Interrupted,
    }
}
