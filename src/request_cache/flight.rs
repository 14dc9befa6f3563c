//! A *flight* is one execution that several callers wait for. Any of them may poll it, and it is
//! dropped when the last one leaves. Its *leader* is the caller whose request it runs.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{Arc, Mutex},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};

use crate::{
    error::Error,
    support::{copy::try_copy, sync::lock},
};

pub(super) type Flight<T> = Shared<BoxFuture<'static, FlightOutcome<T>>>;
pub(super) type WeakFlight<T> = WeakShared<BoxFuture<'static, FlightOutcome<T>>>;

/// How a flight ended.
#[derive(Clone)]
pub(super) struct FlightOutcome<T>(Arc<Mutex<FlightEnding<T>>>);

enum FlightEnding<T> {
    /// The result. One that cannot be copied is here only until the leader takes it.
    Returned(Option<Result<T, Error>>),
    Panicked(Box<dyn Any + Send>),
}

impl<T: Clone> FlightOutcome<T> {
    pub(super) fn of<F>(call: F) -> impl Future<Output = Self>
    where
        F: Future<Output = Option<Result<T, Error>>>,
    {
        AssertUnwindSafe(call).catch_unwind().map(|ending| {
            let ending = ending.map_or_else(FlightEnding::Panicked, FlightEnding::Returned);
            Self(Arc::new(Mutex::new(ending)))
        })
    }

    /// A copy of the result. One that cannot be copied may be private, so only the leader gets it.
    /// A panic resumes in the first caller to ask, and is a failure to the others.
    pub(super) fn share(&self, is_leader: bool) -> Option<Result<T, Error>> {
        let mut ending = lock(&self.0);
        match &mut *ending {
            FlightEnding::Returned(result) => {
                copy_of(result.as_ref()?).or_else(|| result.take_if(|_| is_leader))
            }
            FlightEnding::Panicked(panic) => {
                let failure = FlightEnding::Returned(Some(Err(Error::from_panic(&**panic))));
                let panic = std::mem::replace(panic, Box::new(()));
                *ending = failure;
                drop(ending);
                resume_unwind(panic)
            }
        }
    }

    /// Whether it is a response that every later caller can have a copy of.
    pub(super) fn is_worth_keeping(&self) -> bool {
        let ending = lock(&self.0);
        matches!(&*ending, FlightEnding::Returned(Some(Ok(response))) if try_copy(response).is_some())
    }
}

pub(super) fn copy_of<T: Clone>(result: &Result<T, Error>) -> Option<Result<T, Error>> {
    match result {
        Ok(response) => try_copy(response).map(Ok),
        Err(error) => (!error.is_single_use()).then(|| Err(error.clone())),
    }
}
