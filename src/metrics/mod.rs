//! Counts, latencies, diagnoses and the request log, in bounded memory.

mod cause;
mod counters;
mod diagnosis;
mod event;
mod histogram;
mod limit_advice;
mod marker;
mod monitor;
mod named_causes;
mod outcomes;
mod outline;
mod peak;
mod receipt;
mod recent_errors;
mod recorder;
mod request_log;
mod spell;
mod summary;
mod tally;
mod trace;
mod why;
mod window;

pub(crate) use cause::cause_of;
pub(crate) use diagnosis::{Circuit, Facts, Silence};
pub use diagnosis::{Condition, Diagnosis, Symptom};
pub use event::{Event, EventCounts};
pub use histogram::Latencies;
pub(crate) use histogram::{Distribution, Histogram};
pub(crate) use marker::{Parts, expect_fallback};
pub(crate) use monitor::{Monitor, Monitored};
pub(crate) use outcomes::Outcomes;
pub(crate) use peak::Peak;
pub(crate) use receipt::Receipt;
pub use recent_errors::RecentError;
pub(crate) use recorder::Recorder;
pub(crate) use request_log::LogEntry;
pub use request_log::{LoggedCall, RequestLog};
pub(crate) use tally::Tally;
pub(crate) use trace::{fallback_span, trace_after, why_failed};
pub(crate) use why::Why;
pub(crate) use window::Window;

/// How many buckets a window of counts has.
pub(crate) const COUNT_BUCKETS: usize = 10;
