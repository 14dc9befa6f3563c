use std::{error::Error as StdError, iter::successors};

use http::{Response, StatusCode};
use tonic::{Code, TimeoutExpired};
use tower::BoxError;

use super::wire::{code_of, timeout_header};
use crate::integration::{
    Body,
    adapter::{Expiry, Options, Protocol, Side, Streaming},
};

/// tonic answers a request that it cannot decode with a failing code, which would let any caller
/// open the circuit. Only the message, here percent-encoded, tells that from a handler's failure.
const UNDECODABLE: [&str; 6] = [
    "failed%20to%20decode%20Protobuf%20message",
    "protocol%20error:%20received%20message%20with",
    "Error%20decompressing",
    "Unexpected%20EOF%20decoding%20stream",
    "Missing%20request%20message",
    "More%20than%20one%20request%20message",
];

pub(super) fn options(side: Side) -> Options {
    let mut options = Options::new(&Grpc, side);
    options.deadline_header = Some(timeout_header());
    for (streaming, method) in [
        (Streaming::Server, "grpc.health.v1.Health/Watch"),
        (
            Streaming::Client,
            "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        ),
        (
            Streaming::Client,
            "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        ),
    ] {
        options.declare_path(streaming, method.to_owned());
    }
    options
}

/// Whether `path` calls `method`. A channel's origin can put a prefix before it.
pub(super) fn is_method(method: &str, path: &str) -> bool {
    path.strip_suffix(method.trim_start_matches('/'))
        .is_some_and(|prefix| prefix.ends_with('/'))
}

struct Grpc;

impl Protocol for Grpc {
    fn is_failure(&self, response: &Response<Body>) -> bool {
        matches!(
            code_of(response),
            Some(
                Code::Unknown
                    | Code::DeadlineExceeded
                    | Code::ResourceExhausted
                    | Code::Internal
                    | Code::Unavailable
                    | Code::DataLoss
            )
        )
    }

    fn blames_request(&self, response: &Response<Body>) -> bool {
        let message = response
            .headers()
            .get("grpc-message")
            .or_else(|| response.body().trailers()?.get("grpc-message"));
        message.is_some_and(|message| {
            UNDECODABLE
                .iter()
                .any(|start| message.as_bytes().starts_with(start.as_bytes()))
        })
    }

    fn describe(&self, response: &Response<Body>) -> String {
        match (response.status(), code_of(response)) {
            (StatusCode::OK, Some(code)) => format!("gRPC status {code:?}"),
            (status, _) => format!("HTTP {status}"),
        }
    }

    fn is_stream(&self, _: &Response<Body>) -> bool {
        false
    }

    /// tonic sends even one message as a stream of unknown length.
    fn is_worth_settling(&self, _: &Body) -> bool {
        true
    }

    /// tonic's timers, in a channel and in a server, both say CANCELLED.
    fn expiry(&self, outcome: Result<&Response<Body>, &BoxError>) -> Option<Expiry> {
        match outcome.map(code_of) {
            Ok(Some(Code::DeadlineExceeded)) => Some(Expiry::Reported),
            Ok(Some(Code::Cancelled)) => Some(Expiry::Disguised),
            Ok(_) => None,
            Err(error) => successors(Some(&**error as &dyn StdError), |&error| error.source())
                .any(|error| error.is::<TimeoutExpired>())
                .then_some(Expiry::Disguised),
        }
    }

    fn is_path(&self, declared: &str, path: &str) -> bool {
        is_method(declared, path)
    }

    fn advice(&self) -> &'static str {
        "the response had begun, so if it is a stream, declare it with \
         `.server_streaming(\"package.Service/Method\")` on the `GrpcClientLayer`"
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
            self.0.options().is_failure = ::std::sync::Arc::new(move |response| {
                super::wire::code_of(response).is_some_and(&matches)
            });
            self
        }
    };
}

pub(super) use grpc_options;
