//! Merges single lookups into batch calls.

pub(crate) mod types {}
