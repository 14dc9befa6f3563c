/// What happened to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The inner service returned an error, or panicked on a pool's thread.
    Failure,
    /// The caller was at fault, not the dependency.
    BadRequest,
    /// The call's time ran out, or its caller's did, or the dependency reported a timeout.
    Timeout,
    /// The circuit was open, so the call was not made.
    ShortCircuited,
    /// The semaphore was full, or too many streams were open, so the call was not made.
    SemaphoreRejected,
    /// The thread pool and its queue were full, so the call was not made.
    ThreadPoolRejected,
    /// A rate limit, or a quota that the command has found, had no room, so the call was not made.
    RateLimited,
    /// Too many async fallbacks were running. Only a
    /// [`fallback_error`](crate::Error::fallback_error) has this kind.
    FallbackRejected,
}
