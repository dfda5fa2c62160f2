use async_openai::middleware::HttpRequestFactory;
use async_openai::{Client, config::OpenAIConfig, error::OpenAIError};
use redial::{Policy, driver::Driver};

pub fn openai(config: OpenAIConfig) -> reqwest::Result<Client<OpenAIConfig>> {
    let http = redial::driver::reqwest::client(Driver::new(Policy::openai()))?;
    let send = move |request: HttpRequestFactory| {
        let http = http.clone();
        async move {
            let response = http.execute(request.build().await?).await;
            response.map_err(|error| OpenAIError::Boxed(error.into()))
        }
    };
    Ok(Client::with_config(config).with_http_service(tower::service_fn(send)))
}
