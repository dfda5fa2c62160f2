//! async-openai on redial, by the recipe in the docs.

use async_openai::config::OpenAIConfig;
use async_openai::error::OpenAIError;
use async_openai::types::chat::{ChatCompletionRequestUserMessage, CreateChatCompletionRequest};
use futures_util::TryStreamExt;
use redial::StopReason;
use redial::driver::reqwest::no_response;
use redial_mock::Mock;
use serde_json::json;

use crate::recipe;

#[test]
fn the_recipe_is_the_one_in_the_docs() {
    assert!(include_str!("../../../../docs/wrapping.md").contains(include_str!("recipe.rs")));
}

fn client(mock: &Mock) -> async_openai::Client<OpenAIConfig> {
    recipe::openai(OpenAIConfig::new().with_api_base(mock.url() + "/v1").with_api_key("test"))
        .unwrap()
}

fn question(text: &str) -> CreateChatCompletionRequest {
    let messages = vec![ChatCompletionRequestUserMessage::from(text).into()];
    CreateChatCompletionRequest { model: "m".into(), messages, ..Default::default() }
}

#[tokio::test]
async fn answers_and_streams_come_through_a_token_limit() {
    let mock = Mock::start();
    mock.models(json!({"minute_ms": 2000, "limit": {"requests": 500, "tokens": 1000}}));
    let client = client(&mock);
    for number in 0..4 {
        let question = question(&format!("{number} {}", "word ".repeat(300)));
        assert_eq!(client.chat().create(question).await.unwrap().choices.len(), 1);
    }
    let events = client.chat().create_stream(question("and then?")).await.unwrap();
    assert!(!events.try_collect::<Vec<_>>().await.unwrap().is_empty());
    assert_eq!(mock.arrivals("v1").len(), 5);
}

#[tokio::test]
async fn only_redial_retries() {
    let mock = Mock::start();
    let error = json!({"error": {"message": "down", "type": "server_error"}}).to_string();
    mock.script("v1", json!([{"status": 500, "body": error}]));
    let result = client(&mock).chat().create(question("hello")).await;
    assert!(matches!(result, Err(OpenAIError::ApiError(_))), "{result:?}");
    assert_eq!(mock.arrivals("v1").len(), 3);
}

#[tokio::test]
async fn a_call_with_no_response_keeps_its_stop() {
    let mock = Mock::start();
    mock.script("v1", json!([{"drop": true}]));
    let result = client(&mock).chat().create(question("hello")).await;
    let Err(OpenAIError::Boxed(error)) = result else { panic!("{result:?}") };
    let stop = &no_response(error.downcast_ref().unwrap()).unwrap().stop;
    assert_eq!((stop.reason(), mock.arrivals("v1").len()), (StopReason::OutcomeUnknown, 1));
}
