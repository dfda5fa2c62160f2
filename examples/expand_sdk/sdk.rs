//! A small typed client of the Expand API. It has no retry code of its own.

use redial::Stop;
use redial::driver::Driver;
use redial::driver::reqwest::{client_with, no_response};
use redial::expand::ApiError;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, InvalidHeaderValue};
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// A captured page, in the mock's shape.
#[derive(Debug, Deserialize)]
pub struct Page {
    pub url: String,
    pub markdown: String,
}

/// The key's consumption, in the mock's shape.
#[derive(Debug, Deserialize)]
pub struct Usage {
    pub requests: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API answered with an error, and the stop says what to do about it.
    #[error("{stop}")]
    Api {
        stop: Stop,
        #[source]
        error: ApiError,
    },
    /// No answer came, or nothing was sent.
    #[error(transparent)]
    Send(#[from] reqwest_middleware::Error),
    /// The client could not be built, or a success could not be read to its end.
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error("the API's answer has an unexpected shape")]
    Shape(#[from] serde_json::Error),
    #[error("the API key holds a character that no header can carry")]
    Key(#[from] InvalidHeaderValue),
}

impl Error {
    /// Why redial gave up, and whether and when to try again.
    pub fn stop(&self) -> Option<&Stop> {
        match self {
            Self::Api { stop, .. } => Some(stop),
            Self::Send(error) => no_response(error).map(|end| &end.stop),
            _ => None,
        }
    }
}

/// Clones share the connections and the key's limits.
#[derive(Clone)]
pub struct Expand {
    http: ClientWithMiddleware,
    base_url: String,
}

impl Expand {
    /// The application brings the driver, so that all its clients on one key share one.
    pub fn new(base_url: &str, api_key: &str, driver: Driver) -> Result<Self, Error> {
        let mut key = HeaderValue::from_str(api_key)?;
        key.set_sensitive(true);
        let headers = HeaderMap::from_iter([(HeaderName::from_static("x-expand-api-key"), key)]);
        let http = client_with(driver, |builder| builder.default_headers(headers))?;
        Ok(Self { http, base_url: base_url.trim_end_matches('/').into() })
    }

    /// Captures a page. As a POST, it is sent again only where it can't have run.
    pub async fn fetch(&self, url: &str) -> Result<Page, Error> {
        let request = self.http.post(format!("{}/v1/fetch", self.base_url));
        let body = json!({"url": url}).to_string();
        send(request.header(CONTENT_TYPE, "application/json").body(body)).await
    }

    /// Reads the key's consumption. As a GET, it is also sent again after a reset or a bare 502.
    pub async fn usage(&self) -> Result<Usage, Error> {
        send(self.http.get(format!("{}/v1/usage", self.base_url))).await
    }
}

async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Error> {
    let mut response = request.send().await?;
    let status = response.status();
    if let Some(stop) = response.extensions_mut().remove::<Stop>() {
        return Err(Error::Api { error: ApiError::new(status.as_u16(), stop.body()), stop });
    }
    Ok(serde_json::from_slice(&response.bytes().await?)?)
}
