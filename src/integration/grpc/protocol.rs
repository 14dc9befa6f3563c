use std::{error::Error as StdError, io, iter::successors, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode, header::CONTENT_TYPE};
use tonic::{Code, Status, TimeoutExpired};
use tower::BoxError;

use super::{
    handler::FromHandler,
    wire::{GRPC, STATUS, code_of, first_message_end, is_grpc, metadata, timeout_header},
};
use crate::{
    error::{Error, find},
    integration::{
        adapter::{Options, Protocol, Shape, Side, Treatment, media_type_starts_with},
        body::Body,
        http::Http,
    },
    judge::Ending,
};

/// tonic answers a request that it cannot decode with a failing code, which would let any caller
/// open the circuit. These are its messages then, percent-encoded.
const UNDECODABLE: [&str; 4] = [
    "failed%20to%20decode%20Protobuf%20message",
    "protocol%20error:%20received%20message%20with",
    "Error%20decompressing",
    "More%20than%20one%20request%20message",
];
/// And these are its messages for a request that ends too soon.
const INCOMPLETE: [&str; 2] = [
    "Unexpected%20EOF%20decoding%20stream",
    "Missing%20request%20message",
];

/// gRPC's own services, and how a client treats their calls.
const STANDARD_METHODS: [(&str, Treatment); 5] = [
    ("/grpc.health.v1.Health/Check", Treatment::Plain),
    ("/grpc.health.v1.Health/List", Treatment::Plain),
    ("/grpc.health.v1.Health/Watch", Treatment::ServerStream),
    (
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        Treatment::ClientStream,
    ),
    (
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        Treatment::ClientStream,
    ),
];

pub(super) const PUSHBACK: &str = "grpc-retry-pushback-ms";

pub(super) fn options(side: Side) -> Options {
    let mut options = Options::new(Grpc { side }, side);
    options.deadline_header = Some(timeout_header());
    // tonic drops a handler at its caller's `grpc-timeout`.
    options.finishes_past_deadline = false;
    match side {
        // A busy server must not fail its own health check.
        Side::Server => options.declare(Treatment::Exempt, |request| {
            STANDARD_METHODS
                .iter()
                .any(|&(path, _)| path == request.uri().path())
                && request.method() == Method::POST
                && media_type_starts_with(request.headers(), &["application/grpc"])
        }),
        Side::Client => {
            for (path, treatment) in STANDARD_METHODS {
                if treatment != Treatment::Plain {
                    options.declare_path(treatment, path.to_owned());
                }
            }
        }
    }
    options
}

/// Whether `path` calls `method`. A channel's origin can put a prefix before it.
pub(super) fn is_method(method: &str, path: &str) -> bool {
    path.strip_suffix(method.trim_start_matches('/'))
        .is_some_and(|prefix| prefix.ends_with('/'))
}

/// A server may also have routes that are not gRPC, which are judged as HTTP. A client turns every
/// answer into a gRPC code.
pub(super) fn is_failure(
    side: Side,
    response: &Response<Body>,
    fails: impl Fn(Code) -> bool,
) -> bool {
    if side == Side::Server && !is_grpc(response.headers()) {
        return Http.is_failure(response);
    }
    code_of(response).is_some_and(fails)
}

struct Grpc {
    side: Side,
}

impl Protocol for Grpc {
    fn is_failure(&self, response: &Response<Body>) -> bool {
        is_failure(self.side, response, |code| {
            matches!(
                code,
                Code::Unknown
                    | Code::DeadlineExceeded
                    | Code::ResourceExhausted
                    | Code::Internal
                    | Code::Unavailable
                    | Code::DataLoss
            )
        })
    }

    fn cause(&self, response: &Response<Body>) -> Option<Ending> {
        let extensions = response.extensions();
        if let Some(error) = extensions.get::<Status>().and_then(|it| find::<Error>(it)) {
            return Some(error.ending_further_out());
        }
        // A handler may pass on the same message from a backend whose answer it could not decode.
        // That is a real failure.
        let is_undecodable = metadata(response, "grpc-message").is_some_and(|message| {
            let is_among = |starts: &[&str]| starts.iter().any(|it| message.starts_with(it));
            let is_tonics = extensions.get::<FromHandler>().is_none()
                && !message.contains("while%20receiving%20response");
            is_among(&INCOMPLETE) || (is_among(&UNDECODABLE) && is_tonics)
        });
        is_undecodable
            .then_some(Ending::BadRequest)
            .or_else(|| Http.cause(response))
    }

    fn describe(&self, response: &Response<Body>) -> String {
        match (response.status(), code_of(response)) {
            (StatusCode::OK, Some(code)) => format!("gRPC status {code:?}"),
            _ => Http.describe(response),
        }
    }

    /// tonic's timers say CANCELLED, and grpc-go's resets the stream with CANCEL.
    fn reports_timeout(&self, answer: Result<&Response<Body>, &BoxError>) -> bool {
        let is_expiry = |code| matches!(code, Code::DeadlineExceeded | Code::Cancelled);
        match answer {
            Ok(response) => code_of(response).is_some_and(is_expiry),
            Err(error) => {
                successors(Some(&**error as &dyn StdError), |&it| it.source()).any(|it| {
                    it.is::<TimeoutExpired>()
                        || it.downcast_ref().map(Status::code).is_some_and(is_expiry)
                        || it.downcast_ref().and_then(h2::Error::reason) == Some(h2::Reason::CANCEL)
                })
            }
        }
    }

    fn is_pushback(&self, response: &Response<Body>) -> bool {
        let is_throttled = || {
            metadata(response, PUSHBACK).map_or_else(
                || code_of(response) == Some(Code::ResourceExhausted),
                |millis| millis.parse::<u64>().is_ok(),
            )
        };
        self.is_failure(response) && (is_throttled() || Http.is_pushback(response))
    }

    /// A pushback that is negative or malformed means "do not retry".
    fn retry_after(&self, response: &Response<Body>) -> Option<Duration> {
        let parse = |millis: &str| millis.parse().map_or(Duration::MAX, Duration::from_millis);
        metadata(response, PUSHBACK)
            .map(parse)
            .or_else(|| Http.retry_after(response))
    }

    fn good_answers(&self) -> fn(&Response<Body>) -> bool {
        |response| code_of(response).is_none_or(|code| code == Code::Ok)
    }

    fn is_stream(&self, _: &Response<Body>) -> bool {
        false
    }

    /// tonic sends even one message as a stream of unknown length.
    fn is_worth_settling(&self, _: &Body) -> bool {
        true
    }

    fn shape(&self, response: &Response<Body>) -> Option<Shape> {
        let read = response.body().in_memory();
        is_grpc(response.headers()).then(|| match first_message_end(read) {
            None if read.is_empty() => Shape::BetweenMessages,
            Some(end) if read.len() == end => Shape::BetweenMessages,
            Some(end) if read.len() > end => Shape::Stream,
            _ => Shape::Arriving,
        })
    }

    fn ends_in_status(&self, response: &Response<Body>) -> bool {
        is_grpc(response.headers()) && !response.headers().contains_key(STATUS)
    }

    fn end_of_stream(&self, trailers: Option<HeaderMap>) -> Response<Body> {
        let mut end = Response::new(Body::without_length(Bytes::new(), trailers));
        end.headers_mut().insert(CONTENT_TYPE, GRPC);
        end
    }

    fn stall_error(&self, error: io::Error) -> BoxError {
        let mut status = Status::deadline_exceeded(error.to_string());
        status.set_source(Arc::new(error));
        status.into()
    }

    fn is_path(&self, declared: &str, path: &str) -> bool {
        match self.side {
            Side::Client => is_method(declared, path),
            // Any caller could end the path of another route with the declared one.
            Side::Server => Http.is_path(declared, path),
        }
    }
}

/// The methods of both gRPC adapters.
macro_rules! grpc_options {
    () => {
        $crate::integration::adapter::common_options!();

        /// Replaces the rule for which codes are failures: by default, UNKNOWN, DEADLINE_EXCEEDED,
        /// RESOURCE_EXHAUSTED, INTERNAL, UNAVAILABLE and DATA_LOSS.
        #[must_use]
        pub fn failure_if(
            mut self,
            matches: impl Fn(::tonic::Code) -> bool + Send + Sync + 'static,
        ) -> Self {
            let side = self.0.options().side;
            self.0.options().is_failure = ::std::sync::Arc::new(move |response| {
                super::protocol::is_failure(side, response, &matches)
            });
            self
        }
    };
}

pub(super) use grpc_options;
