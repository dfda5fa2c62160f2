//! An SDK on the reqwest middleware (`sdk.rs`), and an application that uses it against the mock.
//!
//! `cargo run --example expand_sdk --features reqwest`

mod sdk;

use redial::Printable;
use redial::driver::Driver;
use redial::expand::ErrorKind;
use redial_mock::{API_KEY, Mock};
use sdk::{Error, Expand};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mock = Mock::start();
    let driver = Driver::default().on_event(|event| println!("  {event}"));
    let expand = Expand::new(&mock.url(), API_KEY, driver.clone())?;

    for page in ["busy-once", "slow", "blocked"] {
        println!("fetch {page}");
        match expand.fetch(&format!("https://example.com/{page}")).await {
            Ok(page) => println!("  {}: {}", Printable(&page.url), Printable(&page.markdown)),
            Err(Error::Api { error, .. })
                if matches!(error.kind(), ErrorKind::FetchBlocked { .. }) =>
            {
                println!("  skipped: {error}");
            }
            Err(error) if error.stop().is_some_and(|stop| stop.is_retryable()) => {
                println!("  kept for a deliberate retry");
            }
            Err(error) => return Err(error),
        }
    }

    println!("usage");
    let usage = expand.usage().await?;
    println!("  {} requests this month", usage.requests);
    // The API's count includes other processes' requests.
    driver.set_month_count(usage.requests);
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}

#[tokio::test]
async fn a_wrong_key_is_typed_and_not_printed() {
    let mock = Mock::start();
    let result = Expand::new(&mock.url(), "s3cret", Driver::default()).unwrap().usage().await;
    assert!(!format!("{result:?}").contains("s3cret"));
    let Err(Error::Api { error, .. }) = result else { panic!("{result:?}") };
    assert!(matches!(error.kind(), ErrorKind::AuthFailed { .. }));
}
