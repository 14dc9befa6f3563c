use std::{
    cell::Cell,
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;

use super::{Counting, Deadline, Delivery, HANDLES, Priority, RequestScope, Stacked, set_for_now};
use crate::support::{Nanos, OnDrop, Timestamp, opaque_debug};

thread_local! {
    /// The tenant and the patience of the running code.
    static SHARING: Cell<(u64, Nanos)> = const { Cell::new((0, Nanos::ZERO)) };
}

/// What a call passes on to the calls that it makes: its [`RequestScope`], its deadline and its
/// [`Priority`].
///
/// It reaches every future that the call awaits, and follows the call onto a pool's thread. Carry
/// it by hand into a spawned task or across a `Buffer`. The default has no scope, no deadline and
/// normal priority.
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
    /// A hash of the tenant's name, or zero.
    tenant: u64,
    patience: Nanos,
    /// Lets a command's layers count a call once, even with a queue between them.
    counting: Counting,
    delivery: Option<Delivery>,
}

impl CallContext {
    /// The context that the running code is in.
    pub fn current() -> Self {
        let (tenant, patience) = Self::current_sharing();
        Self {
            tenant,
            patience,
            scope: RequestScope::current(),
            deadline: Deadline::current(),
            priority: Priority::current(),
            counting: Counting::current(),
            delivery: Delivery::current(),
        }
    }

    #[inline]
    pub(crate) fn current_sharing() -> (u64, Nanos) {
        SHARING.get()
    }

    /// This context, for calls that are made on behalf of `tenant`, such as a customer's id.
    ///
    /// When calls must wait or be refused, tenants get equal shares, and what one leaves goes to the
    /// rest. Calls with no tenant count as one more. Only a hash of `tenant` is kept, so give each
    /// tenant as one type: `7_u32` and `7_u64` are two.
    #[must_use]
    pub fn with_tenant(mut self, tenant: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        tenant.hash(&mut hasher);
        self.tenant = hasher.finish().max(1);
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
        let _counting = self.counting.set();
        let outer = SHARING.replace((self.tenant, self.patience));
        let _sharing = OnDrop(|| SHARING.set(outer));
        let _delivery = Delivery::set(self.delivery.clone());
        let _unstacked = Stacked::tell_inward(Timestamp::NEVER);
        enter_scope(&mut self.scope.clone(), work)
    }
}

/// Runs `work` in `scope`. The scope moves into the thread-local and back, which saves a clone.
pub(super) fn enter_scope<R>(scope: &mut Option<RequestScope>, work: impl FnOnce() -> R) -> R {
    let _has_scope = set_for_now(|current| &current.has_scope, scope.is_some());
    let mut swap = || HANDLES.with(|handles| mem::swap(scope, &mut handles.scope.borrow_mut()));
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
            tenant: 0,
            patience: Nanos::ZERO,
            counting: Counting::NOBODY,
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
