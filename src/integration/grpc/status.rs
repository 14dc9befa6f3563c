//! Between this crate's errors and tonic's statuses.

use std::sync::Arc;

use tonic::{Code, Status};

use super::protocol::PUSHBACK;
use crate::{error::Error, integration::refusal::Refusal};

fn code_of(refusal: Refusal) -> Code {
    match refusal {
        Refusal::CircuitOpen { .. } => Code::Unavailable,
        Refusal::Overloaded | Refusal::RateLimited { .. } => Code::ResourceExhausted,
        Refusal::TimedOut | Refusal::StalledUpload => Code::DeadlineExceeded,
        Refusal::BadRequest => Code::InvalidArgument,
        Refusal::Failed => Code::Internal,
    }
}

/// Lets a handler use `?`, with the answers of [`GrpcServerLayer`](crate::GrpcServerLayer): a code,
/// and none of the error's text.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        status_of(Refusal::logged(&error), error)
    }
}

fn status_of(refusal: Refusal, error: Error) -> Status {
    let mut status = Status::new(code_of(refusal), refusal.message());
    if let Refusal::RateLimited { retry_after } = refusal {
        let millis = (retry_after.as_secs_f64() * 1000.0).ceil() as u64;
        status.metadata_mut().insert(PUSHBACK, millis.into());
    }
    // The source is never sent to the peer. The adapter around the handler reads it, to judge the
    // call.
    status.set_source(Arc::new(error));
    status
}

/// A server's answer when its stack fails. A layer there may have chosen a status of its own.
pub(super) fn for_peer(error: Error) -> Status {
    match (Refusal::of(&error), error.find_source::<Status>()) {
        (Refusal::Failed, Some(status)) => status.clone(),
        _ => status_of(Refusal::by_stack(&error), error),
    }
}

/// tonic takes a call's code from the first `Status` among the error's sources.
pub(super) fn for_client(error: Error) -> Error {
    match Refusal::of(&error) {
        Refusal::Failed | Refusal::BadRequest => error,
        refusal => {
            let status = Status::new(code_of(refusal), format!("{error:#}"));
            error.with_source(status)
        }
    }
}
