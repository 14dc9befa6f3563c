use std::future::{Ready, ready};

use bytes::{BufMut, BytesMut};
use http::{HeaderMap, HeaderValue, Request, Response, header::CONTENT_TYPE};
use prost::Message;
use tower::BoxError;

use super::{
    protocol::is_method,
    wire::{GRPC, STATUS},
};
use crate::{
    error::Error,
    fallback::{FallbackLayer, Limits, Strategy},
    integration::body::Body,
};

/// A successful gRPC response that holds `message`, for a fallback's closure to return.
///
/// Nothing can check that it is the type of the method that was called.
///
/// # Panics
///
/// If the message takes 4 GiB or more, which gRPC cannot frame.
pub fn grpc_response(message: &impl Message) -> Response<Body> {
    let encoded = message.encode_to_vec();
    let mut frame = BytesMut::new();
    let is_compressed = 0;
    frame.put_u8(is_compressed);
    frame.put_u32(
        encoded
            .len()
            .try_into()
            .expect("a gRPC message is under 4 GiB"),
    );
    frame.put_slice(&encoded);

    let trailers = HeaderMap::from_iter([(STATUS, HeaderValue::from_static("0"))]);
    let mut response = Response::new(Body::without_length(frame.freeze(), Some(trailers)));
    response.headers_mut().insert(CONTENT_TYPE, GRPC);
    response
}

impl FallbackLayer<()> {
    /// Answers calls to the gRPC `method` with `message`. It declines all other methods, whose
    /// callers would decode the message as a type of their own.
    ///
    /// ```
    /// use tonic_health::pb::{HealthCheckResponse, health_check_response::ServingStatus};
    /// use tower_hystrix::FallbackLayer;
    ///
    /// let unknown = HealthCheckResponse { status: ServingStatus::Unknown.into() };
    /// let fallback = FallbackLayer::grpc_message("grpc.health.v1.Health/Check", &unknown);
    /// ```
    pub fn grpc_message(
        method: impl Into<String>,
        message: &impl Message,
    ) -> FallbackLayer<GrpcMessageFallback> {
        FallbackLayer::of(GrpcMessageFallback {
            method: method.into(),
            response: grpc_response(message),
        })
    }
}

/// What [`FallbackLayer::grpc_message`] was given.
#[derive(Debug)]
pub struct GrpcMessageFallback {
    method: String,
    response: Response<Body>,
}

impl Strategy<Request<Body>, Response<Body>> for GrpcMessageFallback {
    type Kept = bool;
    type Future = Ready<Result<Response<Body>, BoxError>>;
    const IS_ASYNC: bool = false;

    fn keep(&self, request: &Request<Body>) -> bool {
        is_method(&self.method, request.uri().path())
    }

    fn answer(&self, error: &Error, is_for_this_method: bool, _: &Limits) -> Self::Future {
        ready(match is_for_this_method {
            true => Ok(self.response.clone()),
            false => Err(error.clone().into()),
        })
    }
}
