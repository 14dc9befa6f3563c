//! The one future of a guarded call: it admits the work, polls it under a deadline, and settles it.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use pin_project_lite::pin_project;
use tokio::task::coop;

use super::{Call, End, Guard, Timer};
use crate::{
    context::{Mark, Report, Stacked},
    error::{Error, Knob},
    judge::{Ending, Timing, Verdict, judge},
};

/// When the work of a call that was not refused may begin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    /// The call has been admitted.
    Now,
    /// A guard has the call wait, so the work must do nothing before its first poll.
    Later,
}

pin_project! {
    pub(crate) struct Guarded<G: Guard, F> {
        // Before the account, so that the work is dropped before its permit is given away.
        #[pin]
        work: Option<F>,
        #[pin]
        timer: G::Timer,
        account: Account<G>,
    }
}

/// A call's dealings with its guard. Dropping it settles them, if nothing else has.
struct Account<G: Guard> {
    guard: G,
    held: G::Held,
    call: Call,
    stage: Stage,
}

enum Stage {
    Waiting,
    Running,
    Refused(Error),
    Settled,
}

impl<G: Guard, F> Guarded<G, F> {
    /// Asks `guard` to admit a call, and makes its work with `begin` unless it is refused.
    #[inline]
    pub(crate) fn start(guard: G, begin: impl FnOnce(When) -> F) -> Self {
        Self::start_with(guard, |_, when| begin(when))
    }

    #[inline]
    pub(crate) fn start_with(guard: G, begin: impl FnOnce(&G, When) -> F) -> Self {
        let (mut account, knob) = Account::open(guard);
        let work = account.begin(begin);
        Self {
            work,
            timer: G::Timer::new(knob),
            account,
        }
    }

    /// The first half of [`start`](Self::start), for a future whose place is known. Starting it
    /// there saves copying it. [`begin`](Self::begin) must follow at once.
    #[inline(always)]
    pub(crate) fn unbegun(guard: G) -> Self {
        let (account, knob) = Account::open(guard);
        Self {
            work: None,
            timer: G::Timer::new(knob),
            account,
        }
    }

    #[inline(always)]
    pub(crate) fn begin(self: Pin<&mut Self>, begin: impl FnOnce(&G, When) -> F) {
        let mut this = self.project();
        (this.account).begin(|guard, when| this.work.set(Some(begin(guard, when))));
    }

    /// The guard, what the call holds of it, and the call's record.
    #[inline]
    pub(crate) fn account(self: Pin<&mut Self>) -> (&G, &mut G::Held, &mut Call) {
        let account = self.project().account;
        (&account.guard, &mut account.held, &mut account.call)
    }

    pub(crate) fn is_refused(&self) -> bool {
        matches!(self.account.stage, Stage::Refused(_))
    }

    /// Settles a call that has only stood in for another, as that one has ended.
    pub(crate) fn end_like(self: Pin<&mut Self>, other: &End) {
        (self.project().account).end(other.verdict, other.error.clone());
    }
}

impl<G: Guard, F, T> Future for Guarded<G, F>
where
    F: Future<Output = Result<T, Error>>,
{
    type Output = Result<T, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let (account, mut timer) = (this.account, this.timer);
        account.call.note_callers_deadline();
        let Some(mut work) = this.work.as_mut().as_pin_mut() else {
            return account.poll_refusal(cx).map(Err);
        };
        let error = loop {
            // Even when the time is up, the work gets one more poll. A ready answer then wins, and
            // so does the fallback of an inner timeout that has the same deadline.
            let is_due = ready!(timer.as_mut().poll_is_due(&account.call, cx));
            let deadline = timer.deadline(&account.call).map(|it| it.set());
            let unwinding = FailOnPanic(account);
            let progress = unwinding.0.step(work.as_mut(), cx);
            mem::forget(unwinding);
            drop(deadline);
            match progress {
                Poll::Ready(Ok(_)) => {
                    account.succeed();
                    return progress;
                }
                Poll::Ready(Err(error)) => break timer.review(&account.call, error),
                Poll::Pending => {}
            }
            if let Err(error) = ready!(timer.as_mut().poll_sleep(&account.call, is_due, cx)) {
                break error;
            }
        };
        this.work.set(None);
        Poll::Ready(Err(account.fail(error)))
    }
}

impl<G: Guard> Account<G> {
    /// Begins a call's record. If the call is timed here, this also gives the setting that raises
    /// its timeout.
    #[inline(always)]
    fn open(guard: G) -> (Self, Option<&'static Knob>) {
        let (timeout, knob) = guard.timeout().unzip();
        let account = Self {
            call: Call::begin(timeout),
            held: G::Held::default(),
            guard,
            stage: Stage::Waiting,
        };
        (account, knob)
    }

    #[inline(always)]
    fn begin<F>(&mut self, begin: impl FnOnce(&G, When) -> F) -> Option<F> {
        let is_timed = self.call.holds_timeout;
        // Layers further in share this deadline, and this reading of the clock.
        let _timed = is_timed.then(|| {
            let deadline = self.call.first_deadline().set();
            (deadline, Stacked::tell_inward(self.call.timed_from()))
        });
        // A timeout further in will write here, so what earlier calls wrote must go.
        Stacked::NONE.tell_outward();

        let unwinding = FailOnPanic(self);
        let (_mark, when) = unwinding.0.ask();
        let work = when.map(|when| begin(&unwinding.0.guard, when));
        mem::forget(unwinding);

        // Separate layers of one stack agree on the timeout: it is ours, or one further in.
        if is_timed {
            let (started, timeout) = (self.call.timed_from(), self.call.timeout);
            Stacked { started, timeout }.tell_outward();
        } else if let Some(inside) = Stacked::inside() {
            self.call.adopt(inside);
        }
        work
    }

    /// Asks the guard for the first time. The guard's mark holds until the result is dropped.
    #[inline(always)]
    fn ask(&mut self) -> (impl Sized + use<G>, Option<When>) {
        let (held, call) = (&mut self.held, &mut self.call);
        let mark = self.guard.mark(held, call).map(Mark::set);
        let cx = &mut Context::from_waker(Waker::noop());
        let (stage, when) = match self.guard.poll_admit(held, call, cx) {
            Poll::Ready(Ok(())) => (Stage::Running, Some(When::Now)),
            Poll::Pending => (Stage::Waiting, Some(When::Later)),
            Poll::Ready(Err(refusal)) => (Stage::Refused(refusal), None),
        };
        self.stage = stage;
        (mark, when)
    }

    /// Polls whatever the call waits for: its guard, and then its work.
    #[inline(always)]
    fn step<F, T>(&mut self, work: Pin<&mut F>, cx: &mut Context<'_>) -> Poll<Result<T, Error>>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let _mark = (self.guard.mark(&mut self.held, &mut self.call)).map(Mark::set);
        // Inner layers leave a report of waits and bodies in the thread. Only this poll's counts.
        Report::clear();
        let mut waited = None;
        if !matches!(self.stage, Stage::Running) {
            waited = Some(ready!(self.poll_turn(cx))?);
        }
        let progress = work.poll(cx);
        if let Some(waited) = waited {
            // The work may have cleared it before the layers further out could read it.
            waited.send();
        }
        self.call.report.listen();
        match progress {
            Poll::Ready(Ok(_)) => progress,
            Poll::Ready(Err(error)) => Poll::Ready(Err(self.guard.interpret(error))),
            Poll::Pending => self.stay_pending(cx).map(Err),
        }
    }

    /// Waits to be admitted, and gives what the guard reported of that wait.
    #[cold]
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<Report, Error>> {
        assert!(
            matches!(self.stage, Stage::Waiting),
            "polled after completion"
        );
        let admission = self.guard.poll_admit(&mut self.held, &mut self.call, cx);
        self.call.report.listen();
        let Poll::Ready(admission) = admission else {
            return self.stay_pending(cx).map(Err);
        };
        admission?;
        self.stage = Stage::Running;
        Poll::Ready(Ok(Report::take()))
    }

    #[inline]
    fn stay_pending(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        self.call.has_been_pending = true;
        self.guard.poll_beside(&mut self.held, &self.call, cx);
        match self.guard.on_pending(&mut self.held, &mut self.call) {
            Ok(()) => Poll::Pending,
            Err(error) => Poll::Ready(error),
        }
    }

    fn poll_refusal(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        self.guard.mark(&mut self.held, &mut self.call);
        // A caller that is refused again and again must still let other tasks run.
        ready!(coop::poll_proceed(cx)).made_progress();
        self.call.end_at_its_start();
        match mem::replace(&mut self.stage, Stage::Waiting) {
            Stage::Refused(refusal) => Poll::Ready(self.fail(refusal)),
            settled => {
                self.stage = settled;
                panic!("polled after completion")
            }
        }
    }

    fn fail(&mut self, error: Error) -> Error {
        let timing = match error.ending() {
            // An outage must be cheap, and a refusal's times do not matter.
            Ending::Refused(_) => Timing::UNKNOWN,
            _ => self.timing(),
        };
        let verdict = error.judge(timing, || self.guard.history());
        let error = self.end(verdict, Some(error));
        error.expect("guards only write on the error")
    }

    #[cold]
    fn abandon(&mut self, ending: Ending) {
        let timing = match ending {
            Ending::CallerLeft => self.timing(),
            _ => Timing::UNKNOWN,
        };
        self.end(judge(ending, timing, || self.guard.history()), None);
    }

    fn timing(&mut self) -> Timing {
        let now = self.call.ended();
        self.call.timing(now)
    }

    #[inline]
    fn succeed(&mut self) {
        self.settle(Verdict::SUCCESS, None);
    }

    /// Keeps a second copy of [`settle`](Self::settle) for all but a success, so that the compiler
    /// can drop what a success does not need from the first.
    #[inline(never)]
    fn end(&mut self, verdict: Verdict, error: Option<Error>) -> Option<Error> {
        self.settle(verdict, error)
    }

    /// Where every call ends, whether by an answer, a panic or a drop.
    #[inline(always)]
    fn settle(&mut self, verdict: Verdict, error: Option<Error>) -> Option<Error> {
        self.stage = Stage::Settled;
        let mut end = End { verdict, error };
        self.guard.settle(&mut self.held, &mut self.call, &mut end);
        end.error
    }
}

/// Settles its call as a failure when it is dropped. It is forgotten unless the work panics.
///
/// Asking `thread::panicking()` in the call's own destructor would miss a panic that is caught
/// before the future is dropped, and would blame the call for its caller's panic.
struct FailOnPanic<'a, G: Guard>(&'a mut Account<G>);

impl<G: Guard> Drop for FailOnPanic<'_, G> {
    fn drop(&mut self) {
        if !matches!(self.0.stage, Stage::Settled) {
            self.0.abandon(Ending::Failure);
        }
    }
}

impl<G: Guard> Drop for Account<G> {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Settled) {
            self.abandon(Ending::CallerLeft);
        }
    }
}
