use std::{
    fmt,
    hash::Hash,
    mem,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;

use super::{
    Deadline, Delivery, Mark, Priority, RequestScope, Sharing, Stacked, set_for_now, with_handles,
};
use crate::support::{Nanos, OnDrop, Timestamp, opaque_debug};

/// What a call passes on to the calls that it makes: its [`RequestScope`], its deadline, its
/// [`Priority`], its tenant and its patience.
///
/// It reaches every future that the call awaits, and follows the call onto a pool's thread. Carry
/// it by hand into a spawned task or across a `Buffer`. The default has normal priority, and
/// none of the others.
///
/// ```
/// use std::time::Duration;
/// use tower_hystrix::{CallContext, Registry, time_left};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower::BoxError> {
/// let handler = async {
///     let task = CallContext::current().run(async { time_left() });
///     tokio::spawn(task).await
/// };
/// let left = Registry::new().command("page").run(handler).await?;
/// assert_eq!(left, Some(Duration::from_secs(1)));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct CallContext {
    pub(crate) scope: Option<RequestScope>,
    pub(crate) deadline: Deadline,
    priority: Priority,
    sharing: Sharing,
    /// Lets a command's layers count a call once, even with a queue between them.
    mark: Mark,
    delivery: Option<Delivery>,
}

impl CallContext {
    /// The context that the running code is in.
    pub fn current() -> Self {
        Self {
            sharing: Sharing::current(),
            scope: RequestScope::current(),
            deadline: Deadline::current(),
            priority: Priority::current(),
            mark: Mark::current(),
            delivery: Delivery::current(),
        }
    }

    /// This context, for calls that are made on behalf of `tenant`, such as a customer's id.
    ///
    /// When calls must wait or be refused, tenants get equal shares, and what one leaves goes to the
    /// rest. Calls with no tenant count as one more. Only a hash of `tenant` is kept, so give each
    /// tenant as one type: `7_u32` and `7_u64` are two.
    #[must_use]
    pub fn with_tenant(mut self, tenant: impl Hash) -> Self {
        self.sharing.tenant = Sharing::hash_of(tenant).get();
        self
    }

    /// This context, for calls that would rather wait up to `patience` than be refused. Zero undoes it.
    ///
    /// Such a call waits for a permit, a thread, a rate limit or an open circuit, behind all calls
    /// that cannot wait. Its command's timeout starts when it is sent. Its caller's deadline still
    /// holds.
    ///
    /// ```
    /// use std::time::Duration;
    /// use futures_util::future::try_join_all;
    /// use tower_hystrix::{CallContext, Error, Registry};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower::BoxError> {
    /// let mail = Registry::adaptive().command_with("mail", |it| it.rate_limit(10, Duration::from_secs(1)))?;
    /// let batch = try_join_all((0..100).map(|id| mail.run(async move { Ok::<_, Error>(id) }).into_future()));
    /// let sent = CallContext::current().with_patience(Duration::from_secs(60)).run(batch).await?;
    /// assert_eq!(sent.len(), 100);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.sharing.patience = patience.into();
        self
    }

    /// This context, with a deadline at most `time_left` from now. Use it for a deadline that came
    /// by a protocol with no adapter, such as a field of a queued message.
    ///
    /// It ends nothing by itself: the commands and timeouts that run in it keep to it.
    ///
    /// ```
    /// use std::{future::pending, time::Duration};
    /// use tower_hystrix::{CallContext, Error, ErrorKind, Registry};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// let call = Registry::new().command("users").run(pending::<Result<(), Error>>());
    /// let context = CallContext::current().with_time_left(Duration::from_millis(200));
    /// assert_eq!(context.run(call).await.unwrap_err().kind(), ErrorKind::Timeout);
    /// # }
    /// ```
    #[must_use]
    pub fn with_time_left(mut self, time_left: Duration) -> Self {
        if let Some(time_left) = Nanos::from(time_left).finite() {
            self.deadline = self.deadline.by(Timestamp::now() + time_left);
        }
        self
    }

    /// Runs `future` in this context, and in no other, wherever it is polled.
    pub fn run<F: Future>(self, future: F) -> InContext<F> {
        InContext {
            context: self,
            future,
        }
    }

    /// Runs `work` in this context, as on a thread of `spawn_blocking`.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        let _deadline = self.deadline.set();
        let _priority = self.priority.set();
        let _mark = self.mark.set();
        let _sharing = self.sharing.set();
        let _delivery = Delivery::set(self.delivery.clone());
        let _unstacked = Stacked::tell_inward(Timestamp::NEVER);
        enter_scope(&mut self.scope.clone(), work)
    }
}

/// Runs `work` in `scope`. The scope moves into the thread-local and back, which saves a clone.
pub(super) fn enter_scope<R>(scope: &mut Option<RequestScope>, work: impl FnOnce() -> R) -> R {
    let _has_scope = set_for_now(|current| &current.has_scope, scope.is_some());
    let mut swap = || with_handles(|handles| mem::swap(scope, &mut handles.scope.borrow_mut()));
    swap();
    let _restore = OnDrop(swap);
    work()
}

impl Default for CallContext {
    fn default() -> Self {
        Self {
            scope: None,
            deadline: Deadline::NONE,
            priority: Priority::Normal,
            sharing: Sharing::NONE,
            mark: Mark::NOBODY,
            delivery: None,
        }
    }
}

impl fmt::Debug for CallContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time_left = self.deadline.left(Timestamp::now()).map(Duration::from);
        f.debug_struct("CallContext")
            .field("scope", &self.scope)
            .field("time_left", &time_left)
            .field("priority", &self.priority)
            .finish_non_exhaustive()
    }
}

pin_project! {
    /// The future of [`CallContext::run`].
    #[must_use = "a future does nothing until it is awaited"]
    pub struct InContext<F> {
        context: CallContext,
        #[pin]
        future: F,
    }
}

opaque_debug!(InContext<F>);

impl<F: Future> Future for InContext<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.context.enter(|| this.future.poll(cx))
    }
}
