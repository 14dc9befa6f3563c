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

    /// Whether the response asks this caller to slow down.
    fn is_pushback(&self, response: &Response<Body>) -> bool;

    fn retry_after(&self, response: &Response<Body>) -> Option<Duration>;

    /// Tells the responses that speak well of a replica. A 4xx is the caller's mistake, unless one
    /// replica gives far more of them than the others.
    fn good_answers(&self) -> fn(&Response<Body>) -> bool {
        |response| !response.status().is_client_error()
    }

    /// Whether a request's `path` is the one that a user `declared`.
    fn is_path(&self, declared: &str, path: &str) -> bool;

    /// Whether the head shows that the body may never end.
    fn is_stream(&self, response: &Response<Body>) -> bool;

    /// Whether a body that looks like a stream is probably in memory already, so that
    /// `Body::settle` is worth trying.
    fn is_worth_settling(&self, body: &Body) -> bool;

    /// What the messages read so far show of a response. `None` if it has no messages.
    fn shape(&self, _response: &Response<Body>) -> Option<Shape> {
        None
    }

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

/// What is known of the rest of a response that is being read ahead.
#[derive(Clone, Copy)]
#[cfg_attr(
    not(feature = "tonic"),
    allow(dead_code, reason = "only gRPC has messages")
)]
pub(crate) enum Shape {
    /// The body, or its first message, is on its way.
    Arriving,
    /// It has no message or one whole message, so a unary answer would go on at once.
    BetweenMessages,
    /// A second message has begun.
    Stream,
}
