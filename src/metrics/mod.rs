//! Counts, latencies and the request log, in fixed memory.

mod concurrency;
mod event;
mod histogram;
mod marker;
mod receipt;
mod recorder;
mod request_log;
mod tally;
mod window;

pub(crate) use concurrency::Concurrency;
pub use event::{Event, EventCounts};
pub use histogram::Latencies;
pub(crate) use histogram::{Distribution, Histogram};
pub(crate) use marker::{Marker, Parts, expect_fallback};
pub(crate) use receipt::Receipt;
pub(crate) use recorder::Recorder;
pub(crate) use request_log::LogEntry;
pub use request_log::{LoggedCall, RequestLog};
pub(crate) use tally::Tally;
pub(crate) use window::Window;

/// How many buckets a window of counts has.
pub(crate) const COUNT_BUCKETS: usize = 10;
