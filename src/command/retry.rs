//! A policy for tower's own retry layer, under a command's settings.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{Sleep, sleep};
use tower::retry::{
    Policy,
    budget::{Budget, TpsBudget},
};

use super::Command;
use crate::{
    context::{Sharing, time_left},
    error::Error,
    judge::{Ending, ErrorKind},
    metrics::{Event, Receipt},
    settings::{Resolved, table},
    support::{Timestamp, copy::try_copy, debug_fields},
};

/// How long a call's share of the budget lasts. It is short, because all that healthy traffic has
/// saved up is spent in the first moments of an outage.
const BUDGET_LIFETIME: Duration = Duration::from_secs(2);
/// The retries that need no budget, so that a client with hardly any traffic can retry at all.
const FREE_RETRIES_PER_SECOND: u32 = 1;

/// A [`Policy`] for [`tower::retry::RetryLayer`] that cannot cause a storm, from
/// [`Command::retry_policy`].
///
/// It retries failures, timeouts and an answer that says to slow down, after a random backoff or the
/// dependency's `Retry-After`. It never retries a short circuit, a rejection or a bad request, nor
/// past the caller's deadline, nor beyond the command's budget of 20 retries for each 100 calls. If
/// a retry is refused, the caller gets the error of the attempt before it.
///
/// It belongs outside the breaker and inside the fallback.
///
/// ```
/// use std::sync::atomic::{AtomicBool, Ordering};
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Error, Registry};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), Error> {
/// static IS_UP: AtomicBool = AtomicBool::new(false);
/// let users = Registry::new().command("users");
/// let flaky = ServiceBuilder::new()
///     .retry(users.retry_policy().idempotent_if(|_id: &u32| true))
///     .layer(users.layer())
///     .service_fn(|id: u32| async move { IS_UP.swap(true, Ordering::Relaxed).then_some(id).ok_or("down") });
/// assert_eq!(flaky.oneshot(7).await?, 7);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RetryPolicy<I = IdempotentMethods> {
    command: Command,
    idempotent: I,
    /// How many retries this call has had. tower gives each call a clone of the policy.
    retries: u32,
    /// How the attempt before the current one ended.
    earlier: Option<Error>,
}

debug_fields!(RetryPolicy<I>, |this| { command: this.command, retries: this.retries });

impl Command {
    /// A retry policy with this command's `retry.*` settings and budget, counted in its metrics.
    ///
    /// It retries HTTP requests whose method is idempotent. For any other request, say which are
    /// safe to repeat with [`idempotent_if`](RetryPolicy::idempotent_if).
    pub fn retry_policy(&self) -> RetryPolicy {
        self.0.recorder.may_retry.store(true, Relaxed);
        RetryPolicy {
            command: self.clone(),
            idempotent: IdempotentMethods,
            retries: 0,
            earlier: None,
        }
    }
}

impl RetryPolicy {
    /// Retries the requests for which `idempotent` says `true`, and no others.
    pub fn idempotent_if<I, Req>(self, idempotent: I) -> RetryPolicy<I>
    where
        I: Fn(&Req) -> bool + Clone,
    {
        RetryPolicy {
            command: self.command,
            idempotent,
            retries: 0,
            earlier: None,
        }
    }
}

impl<I> RetryPolicy<I> {
    /// How long to wait before the next attempt, if there is to be one.
    fn delay(&self, error: &Error, settings: &Resolved) -> Option<Duration> {
        let is_transient = match error.ending() {
            Ending::RefusedFurtherIn | Ending::CallersDeadline => false,
            Ending::Pushback { .. } => true,
            _ => matches!(error.kind(), ErrorKind::Failure | ErrorKind::Timeout),
        };
        if !is_transient || self.retries >= settings.get(&table::MAX_RETRIES) {
            return None;
        }
        let longest = settings.get(&table::MAX_RETRY_BACKOFF);
        let bound = settings
            .get(&table::RETRY_BACKOFF)
            .saturating_mul(2_u32.saturating_pow(self.retries));
        // The jitter goes on top of `Retry-After`, or all who were told one time would return at once.
        let asked = error.retry_after().unwrap_or_default();
        let room = longest.checked_sub(asked)?;
        let delay = asked + bound.min(room).mul_f64(fastrand::f64());
        time_left().is_none_or(|left| delay < left).then_some(delay)
    }
}

impl<I, Req, Res> Policy<Req, Res, Error> for RetryPolicy<I>
where
    I: Idempotence<Req>,
    Req: Clone,
{
    type Future = Sleep;

    fn retry(&mut self, _: &mut Req, result: &mut Result<Res, Error>) -> Option<Sleep> {
        let command = &self.command.0;
        let settings = &command.current.load().settings;
        let budget = command.retry_budget.get_or_init(RetryBudget::new);
        if self.retries == 0 {
            budget.earn(settings.get(&table::RETRY_BUDGET).into());
        }
        let error = result.as_ref().err()?;
        let delay = self.delay(error, settings);
        // Patient calls are slowed down while they are throttled, so they cannot make a storm.
        let is_paced =
            Sharing::current().is_patient() && matches!(error.ending(), Ending::Pushback { .. });
        let is_paid_for = delay.is_some() && (is_paced || budget.retries.withdraw());
        if let Some(receipt) = Receipt::of(error, &command.recorder) {
            receipt.close(!is_paid_for);
        }
        let Some(delay) = delay else {
            // A refusal would tell the caller that the call had not run, though an attempt has.
            if error.reads_as_refusal()
                && let Some(earlier) = self.earlier.take()
            {
                *result = Err(earlier);
            }
            return None;
        };
        let event = match is_paid_for {
            true => Event::Retry,
            false => Event::RetryDenied,
        };
        (command.recorder).record_after(error, event, Timestamp::now());
        self.retries += 1;
        self.earlier = is_paid_for.then(|| error.clone());
        is_paid_for.then(|| sleep(delay))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        self.idempotent
            .is_idempotent(request)
            .then(|| try_copy(request))?
    }
}

/// tower's budget rounds a percentage up to one retry in a whole number of calls. So here each
/// deposit pays for one retry, and `hundredths_earned` says when a deposit is due.
pub(super) struct RetryBudget {
    retries: TpsBudget,
    hundredths_earned: AtomicU64,
}

impl RetryBudget {
    fn new() -> Self {
        Self {
            retries: TpsBudget::new(BUDGET_LIFETIME, FREE_RETRIES_PER_SECOND, 1.0),
            hundredths_earned: AtomicU64::new(0),
        }
    }

    fn earn(&self, hundredths: u64) {
        let before = self.hundredths_earned.fetch_add(hundredths, Relaxed);
        if before % 100 + hundredths >= 100 {
            self.retries.deposit();
        }
    }
}

/// Says which requests are safe to send twice.
#[diagnostic::on_unimplemented(
    message = "the retry policy cannot tell whether a `{Req}` is safe to send twice",
    note = "add `.idempotent_if(|request: &{Req}| ..)` to the policy"
)]
pub trait Idempotence<Req> {
    /// Whether sending `request` twice has the same effect as sending it once.
    fn is_idempotent(&self, request: &Req) -> bool;
}

impl<Req, F: Fn(&Req) -> bool> Idempotence<Req> for F {
    fn is_idempotent(&self, request: &Req) -> bool {
        self(request)
    }
}

/// A [`RetryPolicy`]'s default rule: `GET`, `HEAD`, `OPTIONS`, `TRACE`, `PUT` and `DELETE`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct IdempotentMethods;

#[cfg(feature = "http")]
impl<B> Idempotence<http::Request<B>> for IdempotentMethods {
    fn is_idempotent(&self, request: &http::Request<B>) -> bool {
        request.method().is_idempotent()
    }
}
