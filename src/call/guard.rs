//! What a layer adds to the one future that every guarded call runs in.

use std::task::{Context, Poll};

use super::{Call, Timer};
use crate::{
    context::Mark,
    error::{Error, Knob},
    judge::{History, Lesson, Verdict},
    support::Nanos,
};

/// A breaker, a timeout, a semaphore, or a command that has all three.
pub(crate) trait Guard {
    /// What one call holds of this guard, such as a permit. The default is to hold nothing.
    type Held: Default;
    /// `()` if [`timeout`](Self::timeout) is always `None`, so that the future has no room for one.
    type Timer: Timer;

    /// The time that a call may take, and the setting that raises it. `FOREVER` still keeps to the
    /// caller's deadline, and `None` does not.
    fn timeout(&self) -> Option<(Nanos, &'static Knob)> {
        None
    }

    /// Lets the guard look around, as the call begins and before each poll. A command gives the
    /// mark that tells its layers further in that it counts this call.
    fn mark(&self, _held: &mut Self::Held, _call: &mut Call) -> Option<Mark> {
        None
    }

    /// Admits the call, has it wait, or refuses it. It is first asked in `Service::call`, and then
    /// at each poll until it is ready.
    fn poll_admit(
        &self,
        held: &mut Self::Held,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>>;

    /// Runs after each poll that gives no answer. An error ends the call.
    fn on_pending(&self, _held: &mut Self::Held, _call: &mut Call) -> Result<(), Error> {
        Ok(())
    }

    /// Polls whatever the guard runs beside the work, after each poll that gives no answer.
    fn poll_beside(&self, _held: &mut Self::Held, _call: &Call, _cx: &mut Context<'_>) {}

    /// What an error of the work is to this call.
    fn interpret(&self, error: Error) -> Error {
        error
    }

    /// What the judge may compare an unanswered call with.
    fn history(&self) -> Option<History> {
        None
    }

    /// Learns how the call ended, and gives back all that it holds. It runs exactly once, also for
    /// a call that was refused or is still waiting.
    fn settle(&self, held: &mut Self::Held, call: &mut Call, end: &mut End);
}

/// How a call ended, as the judge sees it.
pub(crate) struct End {
    pub(crate) verdict: Verdict,
    /// What the caller gets. There is none for a response, a panic or a caller who left.
    pub(crate) error: Option<Error>,
}

impl End {
    #[inline]
    pub(crate) fn is_success(&self) -> bool {
        self.verdict.lesson == Lesson::Success
    }

    pub(crate) fn is_panic(&self) -> bool {
        self.error.is_none() && self.verdict.kind.is_some()
    }

    /// Lets a guard write on the error, for the layers further out.
    pub(crate) fn edit_error(&mut self, edit: impl FnOnce(Error) -> Error) {
        self.error = self.error.take().map(edit);
    }
}
