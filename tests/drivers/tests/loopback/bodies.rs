//! What the caller gets of a response's body, beyond the table of wire cases.

use std::time::Duration;

use futures_util::future::join_all;
use http_body::Body;
use redial::{CallOptions, MAX_BODY, Policy};
use redial_mock::Mock;
use serde_json::json;
use tokio::time::timeout;

use crate::client::{FOREVER, Stack, read, request, stop_of, with};

on_both_drivers!(
    an_error_body_keeps_its_size,
    a_batchs_bodies_can_be_read_long_after,
    a_batchs_unread_bodies_hold_no_slot,
);

async fn an_error_body_keeps_its_size(stack: Stack) {
    let (mock, client) = (Mock::start(), stack.quick());
    for size in [0, 1, MAX_BODY - 1, MAX_BODY, MAX_BODY + 1, 1_000_000] {
        let url = mock.script("x", json!([{"status": 400, "fill_to": size}]));
        let answer = client.send(request("POST", &url)).await.unwrap();
        let stop = stop_of(&answer).clone();

        assert_eq!(answer.body().size_hint().exact(), Some(size as u64));
        assert!(stop.body() == &read(answer).await[..size.min(MAX_BODY)], "{size}");
    }
}

async fn a_batchs_bodies_can_be_read_long_after(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"fill_to": 200_000}]));
    let (client, options) = (stack.quick(), CallOptions::new().deadline(FOREVER / 2));
    let answers =
        join_all((0..20).map(|_| client.send(with(options, request("POST", &url))))).await;

    tokio::time::pause();
    tokio::time::sleep(FOREVER).await;
    tokio::time::resume();
    for answer in answers {
        assert_eq!(read(answer.unwrap()).await.len(), 200_000);
    }
}

async fn a_batchs_unread_bodies_hold_no_slot(stack: Stack) {
    let mock = Mock::start();
    let url = mock.script("x", json!([{"fill_to": 200_000}]));
    let policy = Policy::from_json(r#"{"extends": "http", "max_in_flight": 2}"#).unwrap();
    let client = stack.client(redial::driver::Driver::new(policy));
    let batch = join_all((0..20).map(|_| client.send(request("POST", &url))));
    for answer in timeout(Duration::from_secs(50), batch).await.unwrap() {
        assert_eq!(read(answer.unwrap()).await.len(), 200_000);
    }
}
