//! The client for other origins. reqwest can't leave a client's default headers and cookies off one
//! request, so a redirect that leaves the origin takes a second client, which has none.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder};
use tower_layer::layer_fn;
use tower_service::Service;

use crate::redirect::is_harmless;

#[derive(Debug)]
pub(super) struct Elsewhere {
    pub client: Client,
    /// The first client's `timeout`.
    pub timeout: Option<Duration>,
}

/// Builds the client that `configured` describes, and the second one. That starts from `plain`,
/// and takes the first one's connector, harmless default headers and timeout.
pub(super) fn build_both(
    configured: ClientBuilder,
    plain: ClientBuilder,
) -> reqwest::Result<(Client, Elsewhere)> {
    let (headers, timeout) = harmless_settings(&configured);
    let connector = Arc::new(OnceLock::new());
    let shared = layer_fn(move |own| SharedConnector {
        original: Arc::clone(connector.get_or_init(|| Arc::new(own))),
        copy: None,
    });
    let build = |builder: ClientBuilder| {
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        builder.retry(reqwest::retry::never()).connector_layer(shared.clone()).build()
    };
    let first = build(configured)?;
    let client = build(plain.no_proxy().tls_certs_only([]).default_headers(headers))?;
    Ok((first, Elsewhere { client, timeout }))
}

/// A builder shows its settings only in its debug form, one to a line. Should that form change,
/// they are left behind, which gives nothing away.
fn harmless_settings(builder: &ClientBuilder) -> (HeaderMap, Option<Duration>) {
    let (mut headers, mut timeout) = (HeaderMap::new(), None);
    for line in format!("{builder:#?}").lines().map(str::trim) {
        if let Some(length) = line.strip_prefix("timeout: ") {
            timeout = humantime::parse_duration(length.trim_end_matches(',')).ok();
        }
        let header =
            line.strip_prefix('"').and_then(|it| it.strip_suffix("\",")?.split_once("\": \""));
        if let Some((name, value)) = header.filter(|(name, _)| is_harmless(name))
            && let Ok(name) = HeaderName::try_from(name)
            && let Ok(value) = HeaderValue::try_from(value.replace("\\\"", "\""))
        {
            headers.append(name, value);
        }
    }
    (headers, timeout)
}

/// reqwest clones its connector several times for each request, and seldom connects. So a clone of
/// this copies the connector only when it is used.
struct SharedConnector<S> {
    original: Arc<S>,
    copy: Option<S>,
}

impl<S: Clone> SharedConnector<S> {
    fn copy(&mut self) -> &mut S {
        self.copy.get_or_insert_with(|| S::clone(&self.original))
    }
}

impl<S> Clone for SharedConnector<S> {
    fn clone(&self) -> Self {
        Self { original: self.original.clone(), copy: None }
    }
}

impl<S: Service<Target> + Clone, Target> Service<Target> for SharedConnector<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.copy().poll_ready(cx)
    }

    fn call(&mut self, target: Target) -> S::Future {
        self.copy().call(target)
    }
}
