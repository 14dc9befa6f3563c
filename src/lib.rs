#![doc = include_str!("lib.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(unreachable_pub)]

mod call;
mod circuit_breaker;
mod collapser;
mod command;
#[cfg(feature = "config")]
mod config;
mod context;
#[cfg(feature = "dashboard")]
mod dashboard;
mod error;
#[cfg(feature = "metrics")]
mod export;
mod fallback;
#[cfg(feature = "http")]
mod integration;
mod judge;
#[cfg(all(doctest, feature = "full"))]
mod manual;
mod metrics;
#[cfg(all(test, hystrix_loom))]
mod models;
mod registry;
mod request_cache;
mod semaphore;
mod settings;
mod support;
mod thread_pool;
mod timeout;
pub mod types;

pub use self::metrics::*;
pub use circuit_breaker::{
    ChangeCause, CircuitBreaker, CircuitBreakerBuilder, CircuitBreakerLayer, CircuitGateLayer,
    CircuitSnapshot, CircuitState, Outage, StateChange,
};
pub use collapser::{
    BatchResults, BatchSizes, Collapser, CollapserBuilder, CollapserCounts, CollapserSnapshot,
    MissingResult,
};
#[cfg(feature = "retry")]
pub use command::RetryPolicy;
pub use command::{
    Command, CommandLayer, CommandSettings, CommandSnapshot, ExperimentSnapshot, Run,
};
#[cfg(feature = "config")]
pub use config::{Config, ConfigError, ConfigFormat, ConfigWatcher, Diagnostic, Severity};
pub use context::{
    CallContext, Priority, RequestScope, RequestScopeLayer, is_cancelled, time_left,
};
pub use error::Error;
#[cfg(feature = "metrics")]
pub use export::MetricsPublisher;
pub use fallback::FallbackLayer;
#[cfg(feature = "http")]
pub use integration::*;
pub use judge::ErrorKind;
pub use registry::{DrainError, KeyedLayer, Registry, Snapshot};
pub use request_cache::RequestCacheLayer;
pub use semaphore::{LimitCause, LimitChange, SemaphoreBulkheadLayer};
pub use settings::{InvalidSetting, Isolation, SettingSnapshot};
pub use thread_pool::{ThreadPool, ThreadPoolBuilder, ThreadPoolBulkheadLayer, ThreadPoolSnapshot};
pub use timeout::TimeoutLayer;
