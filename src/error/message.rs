//! How an [`Error`] is written.

use std::fmt;

use super::{Error, Reason};
use crate::judge::{Ending, ErrorKind};

impl Error {
    /// For an error whose details are in its source.
    fn what_happened(&self) -> &'static str {
        match self.kind() {
            _ if matches!(self.0.ending, Ending::Pushback { .. }) => "was throttled",
            ErrorKind::Failure => "failed",
            ErrorKind::BadRequest => "was a bad request",
            ErrorKind::Timeout => "timed out",
            ErrorKind::ShortCircuited => "was short-circuited",
            ErrorKind::SemaphoreRejected
            | ErrorKind::ThreadPoolRejected
            | ErrorKind::RateLimited
            | ErrorKind::FallbackRejected => "was rejected",
        }
    }
}

/// `{}` leaves the sources to whoever walks the chain, and `{:#}` writes them too.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.command() {
            Some(name) => write!(f, "`{}` ", name.escape_debug())?,
            None => f.write_str("the call ")?,
        }
        match &self.0.reason {
            Reason::Source(source) if f.alternate() => {
                write!(f, "{}: {source}", self.what_happened())?;
            }
            Reason::Source(_) => f.write_str(self.what_happened())?,
            reason => write!(f, "{reason}")?,
        }
        match self.fallback_error() {
            Some(error) => write!(f, " (and its fallback: {})", error.0.reason),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Error");
        debug
            .field("kind", &self.kind())
            .field("message", &self.to_string());
        if let Reason::Source(source) = &self.0.reason {
            debug.field("source", source);
        }
        debug.finish()
    }
}
