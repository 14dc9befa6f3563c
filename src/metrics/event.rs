use std::{fmt, ops::Index};

use super::Outcomes;
use crate::judge::{ErrorKind, Lesson, Verdict};

macro_rules! events {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal,)+) => {
        /// Something that happened to a call.
        ///
        /// Each call ends in exactly one of the events up to [`ResponseFromCache`](Self::ResponseFromCache).
        /// The rest come on top of that one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Event {
            $($(#[$doc])+ $variant,)+
        }

        impl Event {
            /// Every event, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in Hystrix's spelling, such as `SHORT_CIRCUITED`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

events! {
    /// The call gave a response.
    Success = "SUCCESS",
    /// The call gave an error, or panicked.
    Failure = "FAILURE",
    /// The dependency gave no answer in its whole timeout, or was overdue when the wait ended.
    Timeout = "TIMEOUT",
    /// Time ran out too early to blame the dependency.
    DeadlineExceeded = "DEADLINE_EXCEEDED",
    /// The caller was at fault.
    BadRequest = "BAD_REQUEST",
    /// The circuit was open.
    ShortCircuited = "SHORT_CIRCUITED",
    /// The thread pool was full.
    ThreadPoolRejected = "THREAD_POOL_REJECTED",
    /// The semaphore was full.
    SemaphoreRejected = "SEMAPHORE_REJECTED",
    /// A rate limit, or a quota that the command has found, had no room.
    RateLimited = "RATE_LIMITED",
    /// The caller left before the call ended, and before it was overdue.
    Cancelled = "CANCELLED",
    /// The request cache answered.
    ResponseFromCache = "RESPONSE_FROM_CACHE",
    /// The fallback answered.
    FallbackSuccess = "FALLBACK_SUCCESS",
    /// The fallback failed or timed out.
    FallbackFailure = "FALLBACK_FAILURE",
    /// Too many async fallbacks were running.
    FallbackRejection = "FALLBACK_REJECTION",
    /// There was no fallback, or it declined.
    FallbackMissing = "FALLBACK_MISSING",
    /// The fallback's answer was an earlier call's response.
    FallbackStale = "FALLBACK_STALE",
    /// The caller got an error.
    ExceptionThrown = "EXCEPTION_THROWN",
    /// A key went into a batch that this command ran.
    Collapsed = "COLLAPSED",
    /// A failed call was tried again.
    Retry = "RETRY",
    /// A failed call was not tried again, because the retry budget was spent.
    RetryDenied = "RETRY_DENIED",
}

pub(super) const EVENTS: usize = Event::ALL.len();

impl Event {
    /// The outcome of a call.
    pub(crate) fn of(Verdict { kind, lesson }: Verdict) -> Self {
        match (kind, lesson) {
            (_, Lesson::Success) => Self::Success,
            (
                None | Some(ErrorKind::Timeout),
                Lesson::Timeout | Lesson::Overdue | Lesson::OverdueEarly,
            ) => Self::Timeout,
            (Some(ErrorKind::BadRequest), _) => Self::BadRequest,
            (Some(ErrorKind::ShortCircuited), _) => Self::ShortCircuited,
            (Some(ErrorKind::SemaphoreRejected), _) => Self::SemaphoreRejected,
            (Some(ErrorKind::ThreadPoolRejected), _) => Self::ThreadPoolRejected,
            (Some(ErrorKind::RateLimited), _) => Self::RateLimited,
            (Some(ErrorKind::Timeout), _) | (_, Lesson::CutShort) | (None, Lesson::Full) => {
                Self::DeadlineExceeded
            }
            (Some(ErrorKind::Failure | ErrorKind::FallbackRejected), _) => Self::Failure,
            (None, _) => Self::Cancelled,
        }
    }

    /// Whether the call ran to an end, and so has a latency.
    #[inline]
    pub(super) fn is_timed(self) -> bool {
        matches!(
            self,
            Self::Success | Self::Failure | Self::Timeout | Self::BadRequest
        )
    }

    /// Whether it means that the caller gets an error.
    #[inline]
    pub(super) fn is_thrown(self) -> bool {
        matches!(
            self,
            Self::FallbackFailure | Self::FallbackRejection | Self::FallbackMissing
        )
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How often each [`Event`] happened: `counts[Event::Timeout]`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct EventCounts(pub(super) [u64; EVENTS]);

impl EventCounts {
    pub(crate) fn from_fn(count: impl Fn(Event) -> u64) -> Self {
        Self(std::array::from_fn(|index| count(Event::ALL[index])))
    }

    /// How many calls ended, in any way.
    pub fn calls(&self) -> u64 {
        self.0[..=Event::ResponseFromCache as usize].iter().sum()
    }

    pub(crate) fn outcomes(&self) -> Outcomes {
        Outcomes {
            succeeded: self[Event::Success],
            failed: self[Event::Failure],
            timed_out: self[Event::Timeout],
            rejected: self[Event::SemaphoreRejected]
                + self[Event::ThreadPoolRejected]
                + self[Event::RateLimited],
            short_circuited: self[Event::ShortCircuited],
            fallback_failed: self[Event::FallbackFailure] + self[Event::FallbackRejection],
            ..Outcomes::default()
        }
    }
}

impl Index<Event> for EventCounts {
    type Output = u64;

    fn index(&self, event: Event) -> &u64 {
        &self.0[event as usize]
    }
}

impl fmt::Debug for EventCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = Event::ALL
            .iter()
            .zip(self.0)
            .filter(|&(_, count)| count > 0);
        f.debug_map().entries(counts).finish()
    }
}
