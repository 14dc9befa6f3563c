//! Adapters that put any stack on HTTP and gRPC clients and servers.

mod adapter;
mod body;
mod http;
mod refusal;
#[cfg(feature = "reqwest")]
mod reqwest;

#[cfg(feature = "reqwest")]
pub use self::reqwest::{ReqwestClient, ReqwestLayer};
pub use self::{
    adapter::{FailedResponse, HttpStack},
    body::Body,
    http::{HttpClient, HttpClientLayer, HttpServerLayer},
};

pub(crate) mod types {
    pub use super::{
        adapter::{AdapterFuture, Endpoint},
        http::HttpServer,
    };
}
