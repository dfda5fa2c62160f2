//! Compiles the Rust code in the docs as doctests. The drivers' own tests are in `tests/`.
#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../docs/wrapping.md")]
struct Wrapping;

#[doc = include_str!("../../../docs/state.md")]
struct State;

#[doc = include_str!("../../../docs/fleet.md")]
struct Fleet;

#[doc = include_str!("../../../docs/expand.md")]
struct Expand;

#[doc = include_str!("../../../docs/service.md")]
struct Service;

#[doc = include_str!("../../../docs/waits.md")]
struct Waits;

#[doc = include_str!("../../../docs/batch.md")]
///
/// The page's rule for nginx, against the real one:
///
/// ```
/// use redial::{Decision, Policy, Reply, Situation, decide, driver};
///
/// let json = include_str!("../../../docs/batch.md").split("```json").nth(1).unwrap();
/// let policy = Policy::from_json(json.split("```").next().unwrap())?;
/// let nginx = redial_mock::Nginx::with("limit_req_zone all zone=z:1m rate=1r/m;", "limit_req zone=z;")?;
/// let post = || ureq::post(nginx.url() + "/large").config().http_status_as_error(false).build().send("");
/// post()?;
/// let page = post()?.body_mut().read_to_vec()?;
///
/// let situation = Situation::new(1, driver::now(), 1);
/// let on_503 = |policy, body| decide(policy, Reply::response(503, &(), body), &situation);
/// assert!(matches!(on_503(&policy, &page)?, Decision::Retry(_)));
/// assert!(matches!(on_503(&policy, b"the upstream's own")?, Decision::Stop(_)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
struct Batch;
