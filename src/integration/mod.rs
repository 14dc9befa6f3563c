//! Adapters that put any stack on HTTP and gRPC clients and servers.

mod adapter;
mod body;
#[cfg(feature = "tonic")]
mod grpc;
mod http;
mod keys;
mod refusal;
#[cfg(feature = "reqwest")]
mod reqwest;
#[cfg(feature = "axum")]
mod route_key;

#[cfg(feature = "tonic")]
pub use self::grpc::{GrpcClient, GrpcClientLayer, GrpcServerLayer, grpc_response};
#[cfg(feature = "tonic")]
pub use self::keys::by_grpc_method;
#[cfg(feature = "axum")]
pub use self::keys::by_route;
#[cfg(feature = "reqwest-middleware")]
pub use self::reqwest::ReqwestMiddleware;
#[cfg(feature = "reqwest")]
pub use self::reqwest::{ReqwestClient, ReqwestLayer};
pub use self::{
    adapter::{FailedResponse, HttpStack},
    body::Body,
    http::{HttpCacheKey, HttpCacheLayer, HttpClient, HttpClientLayer, HttpServerLayer},
    keys::by_host,
};

pub(crate) mod types {
    #[cfg(feature = "tonic")]
    pub use super::grpc::{GrpcMessageFallback, GrpcServer};
    #[cfg(feature = "last-good")]
    pub use super::http::LastGoodResponse;
    #[cfg(feature = "reqwest")]
    pub use super::reqwest::ReqwestFuture;
    #[cfg(feature = "axum")]
    pub use super::route_key::RouteKey;
    pub use super::{
        adapter::{AdapterFuture, Endpoint, EndpointFuture},
        http::{ForwardFallback, HttpCache, HttpServer, UpstreamFallback},
    };
}
