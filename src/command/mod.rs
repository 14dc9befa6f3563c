//! A named dependency, whose layers follow live settings and keep metrics.
//!
//! A [`Command`] comes from a [`Registry`](crate::Registry), and composes a circuit breaker, a
//! timeout and a bulkhead in Hystrix's order. It guards a service as a [`CommandLayer`], or one
//! call as a [`Run`].

mod bind;
mod boundary;
mod bulkhead;
mod catalog;
mod experiment;
mod handle;
mod layer;
mod meter;
mod names;
mod parts;
mod ranking;
#[cfg(feature = "retry")]
mod retry;
mod run;
mod service;
mod settings;
mod snapshot;
mod uninterrupted;
mod unstarted;

pub use bind::{Bind, CommandCache};
use boundary::Boundary;
use bulkhead::{Bulkhead, BulkheadFuture};
pub(crate) use catalog::Catalog;
pub use experiment::ExperimentSnapshot;
pub use handle::Command;
pub use layer::CommandLayer;
use meter::{Metered, MeteredFuture};
#[cfg(feature = "http")]
pub(crate) use names::collect_names;
pub(crate) use names::note_name;
use parts::LiveTimeout;
pub use parts::{CommandBreakerLayer, CommandBulkheadLayer, CommandTimeoutLayer};
pub(crate) use ranking::Ranking;
#[cfg(feature = "retry")]
pub use retry::{Idempotence, IdempotentMethods, RetryPolicy};
pub use run::{Borrowed, Owned, Run};
pub use service::{
    CommandBreaker, CommandBreakerFuture, CommandBulkhead, CommandBulkheadFuture, CommandFuture,
    CommandService, CommandTimeout, CommandTimeoutFuture,
};
pub use settings::CommandSettings;
pub(crate) use settings::{Code, KeyedSettings};
pub use snapshot::{BulkheadSnapshot, CommandSnapshot};
pub use unstarted::Unstarted;

pub use crate::{error::IntoSource, settings::SettingSnapshot};
