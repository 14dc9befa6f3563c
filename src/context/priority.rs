//! Which calls a full bulkhead refuses first.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;

use super::{CURRENT, set_for_now};
use crate::support::opaque_debug;

/// How much a call matters when a bulkhead is full. A greater priority matters more.
///
/// It is part of the [`CallContext`](crate::CallContext), so the calls that a call makes have it
/// too. While a bulkhead has room, it changes nothing.
///
/// ```
/// use tower_hystrix::{Error, Priority, Registry};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let users = Registry::adaptive().command("users");
/// let prefetch = async { Ok::<_, Error>(Priority::current()) };
/// assert_eq!(Priority::Sheddable.run(users.run(prefetch)).await?, Priority::Sheddable);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Work that nobody waits for, such as a prefetch. It is refused first.
    Sheddable,
    /// A call that was given no priority.
    #[default]
    Normal,
    /// Work that must get through, such as a payment. It is refused last.
    Critical,
}

impl Priority {
    /// Every priority, from the lowest to the highest.
    pub const ALL: [Self; 3] = [Self::Sheddable, Self::Normal, Self::Critical];

    /// The priority that the running code has.
    #[inline]
    pub fn current() -> Self {
        CURRENT.with(|current| current.priority.get())
    }

    /// Gives this priority to the calls that `future` makes.
    ///
    /// A bulkhead decides in `Service::call`, so that must happen inside `future`, as it does in
    /// an `async` block, in `oneshot` and in [`Command::run`](crate::Command::run).
    pub fn run<F: IntoFuture>(self, future: F) -> WithPriority<F::IntoFuture> {
        WithPriority {
            priority: self,
            future: future.into_future(),
        }
    }

    /// Makes this the current priority, until the result is dropped.
    #[inline]
    pub(crate) fn set(self) -> impl Sized {
        set_for_now(|current| &current.priority, self)
    }

    /// Its name in a header, a label or a log: `sheddable`, `normal` or `critical`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Sheddable => "sheddable",
            Self::Normal => "normal",
            Self::Critical => "critical",
        }
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

pin_project! {
    /// The future of [`Priority::run`].
    #[must_use = "a future does nothing until it is awaited"]
    pub struct WithPriority<F> {
        priority: Priority,
        #[pin]
        future: F,
    }
}

opaque_debug!(WithPriority<F>);

impl<F: Future> Future for WithPriority<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _priority = this.priority.set();
        this.future.poll(cx)
    }
}
