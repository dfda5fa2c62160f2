//! What a policy reads of a request.

use super::Policy;
use crate::reply::Request;

impl Policy {
    /// Whether [`CallOptions::describe`](crate::CallOptions::describe) reads this request's body,
    /// going by its method and URL. If not, a driver need not find the body's bytes.
    pub fn reads_request_body(&self, _request: &Request<'_>) -> bool {
        false
    }

    /// Whether [`reads_request_body`](Self::reads_request_body) is true of any request.
    pub fn reads_any_request_body(&self) -> bool {
        false
    }
}
