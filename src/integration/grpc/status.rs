//! Between this crate's errors and tonic's statuses.

use std::sync::Arc;

use tonic::{Code, Status};

use crate::{error::Error, integration::refusal::Refusal};

fn code_of(refusal: Refusal) -> Code {
    match refusal {
        Refusal::CircuitOpen { .. } => Code::Unavailable,
        Refusal::Overloaded => Code::ResourceExhausted,
        Refusal::TimedOut | Refusal::StalledUpload => Code::DeadlineExceeded,
        Refusal::BadRequest => Code::InvalidArgument,
        Refusal::Failed => Code::Internal,
    }
}

/// Lets a handler use `?`, with the answers of [`GrpcServerLayer`](crate::GrpcServerLayer): a code,
/// and none of the error's text.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let refusal = Refusal::logged(&error);
        let mut status = Self::new(code_of(refusal), refusal.message());
        // The source is never sent to the peer. The adapter around the handler reads it, to judge
        // the call.
        status.set_source(Arc::new(error));
        status
    }
}

/// A server's answer when its stack fails. A layer there may have chosen a status of its own.
pub(super) fn for_peer(error: Error) -> Status {
    match (Refusal::of(&error), error.find_source::<Status>()) {
        (Refusal::Failed, Some(status)) => status.clone(),
        _ => error.into(),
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
