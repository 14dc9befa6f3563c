//! Guards one call that is not a tower service.

use std::{
    fmt,
    future::{Ready, ready},
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{
    TryFutureExt,
    future::{ErrInto, lazy},
};
use pin_project_lite::pin_project;
use tower::BoxError;

use super::{
    Command,
    unstarted::{Blocking, RunCall, Unstarted, Work},
};
use crate::{
    error::{Error, IntoSource},
    fallback::{Limits, Standby, WithFallback},
    settings::table,
};

impl Command {
    /// Guards `future`, in whichever bulkhead the settings name. Nothing begins until it is awaited.
    ///
    /// For a future that borrows or is not `Send`, use [`run_borrowed`](Self::run_borrowed).
    pub fn run<F, T, E>(
        &self,
        future: F,
    ) -> Run<impl Future<Output = Result<T, Error>> + Unstarted<Error = E> + Send + use<F, T, E>>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Send + 'static,
        E: Into<BoxError> + 'static,
    {
        self.prepare::<_, T, E, Owned, _>(future)
    }

    /// Guards a closure that blocks, always on the command's pool.
    ///
    /// After a timeout the closure runs on, and keeps its thread; see
    /// [`is_cancelled`](crate::is_cancelled).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
    /// let disk = tower_hystrix::Registry::new().command("disk");
    /// let folder = disk.run_blocking(std::env::current_dir).await?;
    /// # Ok(()) }
    /// ```
    pub fn run_blocking<F, T, E>(
        &self,
        work: F,
    ) -> Run<impl Future<Output = Result<T, Error>> + Unstarted<Error = E> + Send + use<F, T, E>>
    where
        F: FnOnce() -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: Into<BoxError> + 'static,
    {
        self.prepare::<_, T, E, Blocking, _>(lazy(|_| work()))
    }

    /// Guards a future that borrows or is not `Send`, always under the command's semaphore. It
    /// cannot outlive its caller, so a timeout drops it whatever `interrupt_on_timeout` says.
    ///
    /// ```
    /// # use tower_hystrix::Error;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
    /// let search = tower_hystrix::Registry::new().command("search");
    /// let query = String::from("ada");
    /// assert_eq!(search.run_borrowed(async { Ok::<_, Error>(query.len()) }).await?, 3);
    /// # Ok(()) }
    /// ```
    pub fn run_borrowed<F, T, E>(
        &self,
        future: F,
    ) -> Run<impl Future<Output = Result<T, Error>> + Unstarted<Error = E> + use<F, T, E>, Borrowed>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<BoxError> + 'static,
    {
        self.prepare::<_, T, E, Borrowed, _>(future)
    }

    #[inline]
    fn prepare<F, T, E, How, O>(&self, future: F) -> Run<RunCall<Work<F, E>, T, How>, O> {
        Run {
            call: RunCall::new(self, future),
            command_of: |call| call.command().cloned(),
            ownership: PhantomData,
        }
    }
}

pin_project! {
    /// One guarded call, from [`Command::run`] or its like. Await it, or first add, in this
    /// order, a rule for bad requests, a fallback and a cache key.
    #[must_use = "a call does nothing until it is awaited"]
    pub struct Run<F, O = Owned> {
        #[pin]
        call: F,
        // The call holds the command, and a second handle would cost each call two atomic writes.
        command_of: fn(&F) -> Option<Command>,
        ownership: PhantomData<O>,
    }
}

/// Marks a [`Run`] that can outlive its caller.
#[derive(Debug)]
pub enum Owned {}

/// Marks a [`Run`] from [`Command::run_borrowed`].
#[derive(Debug)]
pub enum Borrowed {}

impl<F, T, O> Run<F, O>
where
    F: Future<Output = Result<T, Error>>,
{
    /// Treats an error as the caller's fault when `matches` returns true. It then gets no fallback
    /// and does not count against the circuit, and [`Error::downcast`] gives it back.
    ///
    /// ```
    /// #[derive(Debug, PartialEq, thiserror::Error)]
    /// enum DbError {
    ///     #[error("no such row")]
    ///     NotFound,
    ///     #[error("the connection broke")]
    ///     Broken,
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let db = tower_hystrix::Registry::new().command("db");
    /// let query = async { Err::<u32, _>(DbError::NotFound) };
    /// let error = db.run(query).bad_request_if(|error| *error == DbError::NotFound).await.unwrap_err();
    /// assert_eq!(error.downcast::<DbError>().unwrap(), DbError::NotFound);
    /// # }
    /// ```
    pub fn bad_request_if<Shape>(
        mut self,
        matches: impl FnOnce(&F::Error) -> bool + Send + 'static,
    ) -> Run<impl Future<Output = Result<T, Error>>, O>
    where
        F: Unstarted<Error: IntoSource<Shape>>,
    {
        self.call.set_rule(Box::new(|error| match matches(&error) {
            true => Ok(Error::callers_own(error.into_source())),
            false => Err(error),
        }));
        self
    }

    /// Answers from a closure if the call fails, as [`FallbackLayer::with`](crate::FallbackLayer::with) does.
    pub fn fallback<G>(self, answer: G) -> Run<impl Future<Output = Result<T, Error>>, O>
    where
        G: FnOnce(Error) -> Result<T, BoxError>,
    {
        self.with_fallback::<false, _, _, _>(at_once(answer))
    }

    /// Answers from an async closure if the call fails, as
    /// [`FallbackLayer::with_async`](crate::FallbackLayer::with_async) does.
    pub fn fallback_async<G, Fut>(self, answer: G) -> Run<impl Future<Output = Result<T, Error>>, O>
    where
        G: FnOnce(Error) -> Fut,
        Fut: Future<Output = Result<T, BoxError>>,
    {
        self.with_fallback::<true, _, _, _>(answer)
    }

    /// Awaits `other` if the call fails, under the limits of an async fallback. It may fail with
    /// any type of error, and is often another command's call.
    ///
    /// ```
    /// # use std::io;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
    /// let registry = tower_hystrix::Registry::new();
    /// let from_cache = registry.command("cache").run(async { Err("down") });
    /// let from_db = registry.command("db").run(async { io::Result::Ok("Ada") });
    /// assert_eq!(from_cache.fallback_to(from_db).await?, "Ada");
    /// # Ok(()) }
    /// ```
    pub fn fallback_to<Fut, E>(self, other: Fut) -> Run<impl Future<Output = Result<T, Error>>, O>
    where
        Fut: Future<Output = Result<T, E>>,
        E: Into<BoxError>,
    {
        self.with_fallback::<true, _, _, _>(regardless(other))
    }
}

impl<F, O> Run<F, O> {
    fn with_fallback<const IS_ASYNC: bool, G, A, T>(
        self,
        answer: G,
    ) -> Run<WithFallback<F, Closure<G, IS_ASYNC>, A>, O>
    where
        F: Future<Output = Result<T, Error>>,
        G: FnOnce(Error) -> A,
        A: Future<Output = Result<T, BoxError>>,
    {
        let (command, answer) = (self.command(), Some(answer));
        Run {
            call: WithFallback::new(self.call, Closure { command, answer }),
            command_of: |call| Some(call.standby().command.clone()),
            ownership: PhantomData,
        }
    }

    fn command(&self) -> Command {
        (self.command_of)(&self.call).expect("a call that has been polled is pinned")
    }
}

impl<F, T> Run<F>
where
    F: Future<Output = Result<T, Error>> + Send + 'static,
    T: Clone + Send + 'static,
{
    /// Within one [`RequestScope`](crate::RequestScope), makes this command's calls with an equal
    /// key share one execution, as [`RequestCacheLayer`](crate::RequestCacheLayer) does.
    pub fn cache_key<K: fmt::Display>(
        self,
        key: K,
    ) -> impl Future<Output = Result<T, Error>> + Send + use<F, T, K> {
        // Boxed, or each async function on the way would hold it twice.
        let (command, call, key) = (self.command(), Box::pin(self.call), key.to_string());
        async move { command.0.cache.share(None, key, call).await }
    }
}

impl<F, T> Run<F, Borrowed>
where
    F: Future<Output = Result<T, Error>>,
    T: Clone + Send + 'static,
{
    /// The same for a call that borrows. It cannot outlive its caller, so if that one leaves, those
    /// who wait for it make their own calls.
    pub fn cache_key<K: fmt::Display>(
        self,
        key: K,
    ) -> impl Future<Output = Result<T, Error>> + use<F, T, K> {
        let (command, call, key) = (self.command(), Box::pin(self.call), key.to_string());
        let settings = &command.0.current.load_full().settings;
        let longest = settings
            .get(&table::TIMEOUT)
            .saturating_add(settings.get(&table::FALLBACK_TIMEOUT));
        async move { command.0.cache.share_borrowed(key, longest, call).await }
    }
}

// These closures are made outside `Run`'s methods. There, their types would name the call's type
// again, and nested calls' types would double in size at each level.

fn at_once<R>(answer: impl FnOnce(Error) -> R) -> impl FnOnce(Error) -> Ready<R> {
    |error| ready(answer(error))
}

fn regardless<F, T, E>(other: F) -> impl FnOnce(Error) -> ErrInto<F, BoxError>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    |_| other.err_into()
}

/// A closure that stands by under a command's limits.
struct Closure<G, const IS_ASYNC: bool> {
    command: Command,
    answer: Option<G>,
}

impl<G, A, T, const IS_ASYNC: bool> Standby<T> for Closure<G, IS_ASYNC>
where
    G: FnOnce(Error) -> A,
    A: Future<Output = Result<T, BoxError>>,
{
    type Answer = A;
    const IS_ASYNC: bool = IS_ASYNC;

    fn limits(&self) -> &Limits {
        &self.command.0.fallback
    }

    fn take(&mut self) -> (&Limits, impl FnOnce(&Error) -> A) {
        let answer = self.answer.take().expect("polled after completion");
        (&self.command.0.fallback, |error: &Error| {
            answer(error.clone())
        })
    }
}

impl<F: Future, O> Future for Run<F, O> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().call.poll(cx)
    }
}

impl<F, O> fmt::Debug for Run<F, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("command", &(self.command_of)(&self.call))
            .finish_non_exhaustive()
    }
}
