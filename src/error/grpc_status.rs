//! tonic takes a call's code from the first `Status` in the chain of sources, so each of our own
//! refusals offers one.

use tonic::{Code, Status};

use super::{Error, ErrorKind};

pub(super) fn of_refusal(error: &Error) -> Status {
    let code = match error.kind() {
        ErrorKind::ShortCircuited => Code::Unavailable,
        // The only bad request that we raise ourselves is an upload that ran out of time.
        ErrorKind::Timeout | ErrorKind::BadRequest => Code::DeadlineExceeded,
        ErrorKind::SemaphoreRejected
        | ErrorKind::ThreadPoolRejected
        | ErrorKind::FallbackRejected => Code::ResourceExhausted,
        ErrorKind::Failure => Code::Unknown,
    };
    Status::new(code, error.to_string())
}
