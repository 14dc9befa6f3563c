#![doc = include_str!("../docs/crate.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod circuit_breaker;
mod command;
mod context;
mod error;
mod fallback;
mod metrics;
mod request_cache;
mod semaphore;
mod settings;
mod support;
mod thread_pool;
mod timeout;
pub mod types;

pub use self::metrics::{Event, EventCounts, Latencies, LoggedCall, RequestLog};
pub use circuit_breaker::{
    ChangeCause, CircuitBreaker, CircuitBreakerBuilder, CircuitBreakerLayer, CircuitGateLayer,
    CircuitSnapshot, CircuitState, StateChange,
};
pub use command::{
    Command, CommandLayer, CommandSettings, CommandSnapshot, Registry, Run, Snapshot,
};
pub use context::{RequestScope, RequestScopeLayer, is_cancelled, time_left};
pub use error::{Error, ErrorKind};
pub use fallback::FallbackLayer;
pub use request_cache::RequestCacheLayer;
pub use semaphore::SemaphoreBulkheadLayer;
pub use settings::{InvalidSetting, Isolation, SettingSnapshot};
pub use thread_pool::{ThreadPool, ThreadPoolBuilder, ThreadPoolBulkheadLayer, ThreadPoolSnapshot};
pub use timeout::TimeoutLayer;
