//! What commands record about their calls.
//!
//! A [`CommandSnapshot`](crate::command::CommandSnapshot) has the count of each [`Event`], the
//! [`Latencies`], and a [`Diagnosis`] of what is happening now. A [`RequestLog`] lists the calls
//! that one request has made.

#[cfg(feature = "dashboard")]
pub use crate::dashboard::ShowErrorText;
#[cfg(feature = "metrics")]
pub use crate::export::MetricsPublisher;
pub use crate::metrics::{
    Condition, Diagnosis, Event, EventCounts, Latencies, LoggedCall, RecentError, RequestLog,
    Symptom,
};
