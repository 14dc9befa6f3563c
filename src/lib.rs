#![doc = include_str!("lib.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(unnameable_types, unreachable_pub)]

// No public module has the name of a well-known crate, such as `http`, `config` or `metrics`.
// It would hide that crate from a program that says `use tower_hystrix::*`.
pub mod circuit_breaker;
pub mod collapser;
pub mod command;
#[cfg(feature = "config")]
pub mod configuration;
pub mod context;
pub mod fallback;
#[cfg(feature = "http")]
pub mod integration;
pub mod rate_limit;
pub mod registry;
pub mod replicas;
pub mod request_cache;
pub mod semaphore;
pub mod telemetry;
pub mod thread_pool;
pub mod timeout;

mod call;
#[cfg(feature = "config")]
mod config;
#[cfg(feature = "dashboard")]
mod dashboard;
mod error;
#[cfg(feature = "metrics")]
mod export;
mod judge;
#[cfg(any(doc, doctest))]
pub mod manual;
mod metrics;
#[cfg(all(test, hystrix_loom))]
mod models;
mod settings;
mod support;
mod waiting_room;

// The root has what most programs name. Builders, services, futures and snapshots are only in
// their modules.
pub use circuit_breaker::{CircuitBreaker, CircuitBreakerLayer, CircuitGateLayer, CircuitState};
pub use collapser::{BatchResults, Collapser, MissingResult};
#[cfg(feature = "retry")]
pub use command::RetryPolicy;
pub use command::{Command, CommandLayer, CommandSettings};
#[cfg(feature = "config")]
pub use configuration::{Config, ConfigError, ConfigFormat, ConfigWatcher, Severity};
pub use context::{
    CallContext, Priority, RequestScope, RequestScopeLayer, is_cancelled, time_left,
};
pub use error::Error;
pub use fallback::FallbackLayer;
#[cfg(feature = "reqwest-middleware")]
pub use integration::reqwest::ReqwestMiddleware;
#[cfg(feature = "reqwest")]
pub use integration::reqwest::{ReqwestClient, ReqwestLayer};
#[cfg(feature = "http")]
pub use integration::{
    Body, FailedResponse, HttpStack, by_host,
    http::{HttpCacheKey, HttpCacheLayer, HttpClient, HttpClientLayer, HttpServerLayer},
};
#[cfg(feature = "tonic")]
pub use integration::{
    by_grpc_method,
    grpc::{GrpcClient, GrpcClientLayer, GrpcServerLayer, grpc_response},
};
#[cfg(feature = "axum")]
pub use integration::{by_method_and_route, by_route};
pub use judge::ErrorKind;
pub use rate_limit::RateLimitLayer;
pub use registry::{KeyedLayer, Registry};
pub use request_cache::RequestCacheLayer;
pub use semaphore::SemaphoreBulkheadLayer;
pub use settings::{InvalidSetting, Isolation};
#[cfg(feature = "metrics")]
pub use telemetry::MetricsPublisher;
pub use telemetry::{Condition, Event};
pub use thread_pool::{ThreadPool, ThreadPoolBulkheadLayer};
pub use timeout::TimeoutLayer;
