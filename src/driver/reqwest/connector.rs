//! One connector for several clients.

use std::sync::Arc;
use std::task::{Context, Poll};

use tower_service::Service;

/// reqwest clones its connector several times for each request, and seldom connects. So a clone of
/// this copies the connector only when it is used.
pub(super) struct SharedConnector<S> {
    original: Arc<S>,
    copy: Option<S>,
}

impl<S: Clone> SharedConnector<S> {
    pub fn new(connector: S) -> Self {
        Self { original: Arc::new(connector), copy: None }
    }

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
