use http::Response;
use tower::BoxError;

use crate::integration::Body;

/// What HTTP and gRPC do differently.
pub(crate) trait Protocol: Send + Sync {
    /// The default classifier.
    fn is_failure(&self, response: &Response<Body>) -> bool;

    /// Whether a server's failing response says that the request was malformed.
    fn blames_request(&self, _response: &Response<Body>) -> bool {
        false
    }

    /// The response's status, in words for an error.
    fn describe(&self, response: &Response<Body>) -> String;

    /// Whether the head shows that the body may never end.
    fn is_stream(&self, response: &Response<Body>) -> bool;

    /// Whether a body that looks like a stream is likely to be in memory.
    fn is_worth_settling(&self, body: &Body) -> bool;

    /// Whether this is how a peer ends a call whose deadline has passed.
    fn expiry(&self, outcome: Result<&Response<Body>, &BoxError>) -> Option<Expiry>;

    /// Whether a request's `path` is the one that a user `declared`.
    fn is_path(&self, declared: &str, path: &str) -> bool;

    /// What a timeout during read-ahead adds to its message.
    fn advice(&self) -> &'static str;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expiry {
    /// The peer says that time ran out, and the caller can be told just that.
    Reported,
    /// A timer of the transport's gave up in words that mean something else.
    Disguised,
}
