//! A named dependency, whose layers follow live settings and keep metrics.
//!
//! A [`Command`] comes from a [`Registry`](crate::Registry), and composes a circuit breaker, a
//! timeout and a bulkhead in Hystrix's order. It guards a service as a [`CommandLayer`], or one
//! call as a [`Run`].

mod bind;
mod boarding;
mod catalog;
mod experiment;
mod guard;
mod handle;
mod layer;
mod meter;
mod observing;
mod parts;
mod patience;
mod ranking;
mod replicas;
#[cfg(feature = "retry")]
mod retry;
mod roster;
mod run;
mod running;
mod service;
mod settings;
mod sharing;
mod snapshot;
mod start;
mod unstarted;

pub use bind::{Bind, CommandCache};
pub(crate) use catalog::Catalog;
pub use experiment::ExperimentSnapshot;
pub use handle::Command;
pub use layer::CommandLayer;
pub use observing::Observation;
pub use parts::{CommandBreakerLayer, CommandBulkheadLayer, CommandTimeoutLayer};
pub(crate) use ranking::Ranking;
#[cfg(feature = "retry")]
pub use retry::{Idempotence, IdempotentMethods, RetryPolicy};
pub(crate) use roster::Roster;
pub use run::{Borrowed, Owned, Run};
pub use service::{CommandBreaker, CommandBulkhead, CommandFuture, CommandService, CommandTimeout};
pub use settings::CommandSettings;
pub(crate) use settings::{Code, KeyedSettings};
pub use sharing::SharingSnapshot;
pub use snapshot::{BulkheadSnapshot, CommandSnapshot};
pub use unstarted::Unstarted;

pub use crate::{error::IntoSource, settings::SettingSnapshot};
