use std::{io, time::Duration};

use http::{HeaderMap, Response};
use tower::BoxError;

use crate::{integration::body::Body, judge::Ending};

/// What HTTP and gRPC do differently. The provided methods are HTTP's.
pub(crate) trait Protocol: Send + Sync {
    /// The default classifier.
    fn is_failure(&self, response: &Response<Body>) -> bool;

    /// What led to a server's failing response, if that was not the handler itself.
    fn cause(&self, response: &Response<Body>) -> Option<Ending>;

    /// The response's status, in words for an error.
    fn describe(&self, response: &Response<Body>) -> String;

    /// Whether this is how a peer ends a call whose deadline has passed.
    fn reports_timeout(&self, answer: Result<&Response<Body>, &BoxError>) -> bool;

    /// Whether the response asks this caller to come back after a stated time.
    fn is_pushback(&self, response: &Response<Body>) -> bool;

    fn retry_after(&self, response: &Response<Body>) -> Option<Duration>;

    /// Whether the request surely never reached the peer.
    fn is_failure_to_connect(&self, error: &BoxError) -> bool;

    /// Whether a request's `path` is the one that a user `declared`.
    fn is_path(&self, declared: &str, path: &str) -> bool;

    /// Whether the head shows that the body may never end.
    fn is_stream(&self, response: &Response<Body>) -> bool;

    /// Whether a body that looks like a stream is probably in memory already, so that
    /// `Body::settle` is worth trying.
    fn is_worth_settling(&self, body: &Body) -> bool;

    /// What a timeout during read-ahead adds to its message.
    fn advice(&self) -> &'static str;

    /// Whether the bytes read so far go past the first message. `None` if the protocol has no
    /// messages.
    fn has_second_message(&self, _read: &[u8]) -> Option<bool> {
        None
    }

    /// Whether calls to `path` are unary or streams, if that is known. A peer would cut a stream at
    /// any deadline that we sent.
    fn expected_shape(&self, _path: &str) -> Option<Shape> {
        Some(Shape::Unary)
    }

    fn learn_shape(&self, _path: &str, _response: &Response<Body>) {}

    /// Whether the response's status is yet to come, in its trailers.
    fn ends_in_status(&self, _response: &Response<Body>) -> bool {
        false
    }

    /// Wraps a stream's trailers in a response, so that the rule for failing responses can judge
    /// them.
    fn end_of_stream(&self, trailers: Option<HeaderMap>) -> Response<Body> {
        Response::new(Body::without_length(<_>::default(), trailers))
    }

    /// The error that ends a stalled stream, as its reader would best understand it.
    fn stall_error(&self, error: io::Error) -> BoxError {
        error.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Unary,
    #[cfg_attr(
        not(feature = "tonic"),
        allow(dead_code, reason = "only gRPC learns it")
    )]
    Stream,
}
