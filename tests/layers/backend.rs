//! A backend that does what each request says, and ways to drive calls and the clock.

use std::{
    cell::Cell,
    future::{pending, ready},
    marker::PhantomData,
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{Arc, Weak},
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::{oneshot, watch};
pub(crate) use tokio::time::{Instant, advance, sleep};
use tower::util::BoxCloneSyncService;

pub(crate) use crate::support::{clock::hold_clock, commands::command, times::ms};
pub(crate) use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};
pub(crate) use tower_hystrix::{
    circuit_breaker::{ChangeCause, CircuitBreakerBuilder, StateChange},
    telemetry::LoggedCall,
    thread_pool::{ThreadPoolBuilder, ThreadPoolSnapshot},
    *,
};

/// A response is the number of the backend's call that gave it, from 1.
pub(crate) type Reply = Result<u32, Error>;
pub(crate) type Call = BoxFuture<'static, Reply>;
pub(crate) type Svc = BoxCloneSyncService<Request, u32, Error>;

/// What fallbacks answer.
pub(crate) const SPARE: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Success,
    Failure,
    BadRequest,
    Panic,
}

/// The backend's own error.
#[derive(Debug)]
pub(crate) struct Down;

impl std::fmt::Display for Down {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("down")
    }
}

impl std::error::Error for Down {}

impl Ending {
    fn reply(self, number: u32) -> Result<u32, BoxError> {
        match self {
            Self::Success => Ok(number),
            Self::Failure => Err(Down.into()),
            Self::BadRequest => Err(Error::bad_request(Down).into()),
            Self::Panic => boom(),
        }
    }
}

/// Panics without printing.
pub(crate) fn boom() -> ! {
    resume_unwind(Box::new("boom"))
}

/// Neither `Clone` nor `Sync`.
pub(crate) struct Request {
    pub(crate) key: Option<u32>,
    /// Runs in `Service::call`, and gives the rest of the work.
    work: Box<dyn FnOnce() -> BoxFuture<'static, Ending> + Send>,
    alive: Arc<()>,
    not_sync: PhantomData<Cell<()>>,
}

impl Request {
    pub(crate) fn new<F>(work: impl FnOnce() -> F + Send + 'static) -> Self
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        Self {
            key: None,
            work: Box::new(|| work().boxed()),
            alive: Arc::default(),
            not_sync: PhantomData,
        }
    }

    pub(crate) fn keyed(self, key: u32) -> Self {
        Self {
            key: Some(key),
            ..self
        }
    }

    /// Has a strong count until the request and the work on it are dropped.
    pub(crate) fn watch(&self) -> Weak<()> {
        Arc::downgrade(&self.alive)
    }
}

pub(crate) fn ends(ending: Ending) -> Request {
    Request::new(move || ready(ending))
}

pub(crate) fn succeeds() -> Request {
    ends(Ending::Success)
}

pub(crate) fn fails() -> Request {
    ends(Ending::Failure)
}

pub(crate) fn hangs() -> Request {
    Request::new(pending)
}

pub(crate) fn ends_after(millis: u64, ending: Ending) -> Request {
    Request::new(move || sleep(ms(millis)).map(move |()| ending))
}

pub(crate) fn takes(millis: u64) -> Request {
    ends_after(millis, Ending::Success)
}

pub(crate) fn panics_in_call() -> Request {
    Request::new(|| -> std::future::Ready<Ending> { boom() })
}

/// Ends a [`held`] or [`blocking`] request. Dropping it is a success.
pub(crate) struct Release(oneshot::Sender<Ending>);

impl Release {
    pub(crate) fn end(self, ending: Ending) {
        let _unless_dropped = self.0.send(ending);
    }
}

/// Pends until it is released.
pub(crate) fn held() -> (Request, Release) {
    let (release, ending) = oneshot::channel();
    let work = || ending.map(|ending| ending.unwrap_or(Ending::Success));
    (Request::new(work), Release(release))
}

/// Blocks its thread until it is released.
pub(crate) fn blocking() -> (Request, Release) {
    let (release, ending) = oneshot::channel();
    let work = || ready(ending.blocking_recv().unwrap_or(Ending::Success));
    (Request::new(work), Release(release))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Readiness {
    #[default]
    Ready,
    /// Each instance pends the first time that it is asked.
    Late,
    Never,
    Broken,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seen {
    pub(crate) calls: u32,
    pub(crate) running: usize,
    pub(crate) peak: usize,
    pub(crate) readiness_polls: u32,
    readiness: Readiness,
}

/// Panics if an instance is called that has not just become ready.
#[derive(Default)]
pub(crate) struct Backend {
    seen: watch::Sender<Seen>,
    was_asked: bool,
    is_ready: bool,
}

impl Clone for Backend {
    fn clone(&self) -> Self {
        Self {
            seen: self.seen.clone(),
            was_asked: false,
            is_ready: false,
        }
    }
}

impl Backend {
    pub(crate) fn seen(&self) -> Seen {
        *self.seen.borrow()
    }

    pub(crate) fn set(&self, readiness: Readiness) {
        self.seen.send_modify(|seen| seen.readiness = readiness);
    }

    pub(crate) async fn until_running(&self, calls: usize) {
        eventually(|| self.seen().running == calls).await;
    }

    pub(crate) fn behind<L>(&self, layer: L) -> Svc
    where
        L: Layer<Svc>,
        L::Service: Service<Request, Response = u32, Error = Error> + Clone + Send + Sync + 'static,
        <L::Service as Service<Request>>::Future: Send,
    {
        Svc::new(layer.layer(self.bare()))
    }

    pub(crate) fn bare(&self) -> Svc {
        Svc::new(self.clone().map_err(Error::from))
    }
}

struct Running(watch::Sender<Seen>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.send_modify(|seen| seen.running -= 1);
    }
}

impl Service<Request> for Backend {
    type Response = u32;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<u32, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.seen.send_modify(|seen| seen.readiness_polls += 1);
        match self.seen().readiness {
            Readiness::Late if !self.was_asked => {
                self.was_asked = true;
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Readiness::Never => Poll::Pending,
            Readiness::Broken => Poll::Ready(Err(Down.into())),
            Readiness::Ready | Readiness::Late => {
                self.is_ready = true;
                Poll::Ready(Ok(()))
            }
        }
    }

    fn call(&mut self, request: Request) -> Self::Future {
        assert!(std::mem::take(&mut self.is_ready), "called while not ready");
        let mut number = 0;
        self.seen.send_modify(|seen| {
            seen.calls += 1;
            seen.running += 1;
            seen.peak = seen.peak.max(seen.running);
            number = seen.calls;
        });
        let held = (Running(self.seen.clone()), request.alive);
        let work = (request.work)();
        Box::pin(async move {
            let _held = held;
            work.await.reply(number)
        })
    }
}

/// A call that begins when it is first polled.
pub(crate) fn call(service: &Svc, request: Request) -> Call {
    service.clone().oneshot(request).boxed()
}

/// A call that has been made and polled once.
pub(crate) fn start(service: &Svc, request: Request) -> Call {
    poll_once(service.clone().call(request))
}

pub(crate) fn poll_once(mut call: Call) -> Call {
    match (&mut call).now_or_never() {
        Some(reply) => ready(reply).boxed(),
        None => call,
    }
}

/// Makes `times` calls, one after another.
pub(crate) async fn repeat(times: usize, service: &Svc, request: fn() -> Request) {
    for _ in 0..times {
        let _ = call(service, request()).await;
    }
}

pub(crate) trait ReplyExt {
    /// The response or the kind of error, which can be compared.
    fn brief(self) -> Result<u32, ErrorKind>;
}

impl ReplyExt for Reply {
    fn brief(self) -> Result<u32, ErrorKind> {
        self.map_err(|error| error.kind())
    }
}

/// How a call ends that must not wait at all.
#[track_caller]
pub(crate) fn at_once(service: &Svc, request: Request) -> Result<u32, ErrorKind> {
    let reply = call(service, request).now_or_never();
    reply.expect("the call waited").brief()
}

pub(crate) async fn panics(future: impl Future) -> bool {
    AssertUnwindSafe(future).catch_unwind().await.is_err()
}

/// Waits for another thread, without moving the paused clock.
pub(crate) async fn eventually(mut condition: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never held");
        std::thread::sleep(Duration::from_micros(200));
        tokio::task::yield_now().await;
    }
}

pub(crate) type Cache = RequestCacheLayer<fn(&Request) -> Option<u32>, u32>;

pub(crate) fn by_key() -> Cache {
    RequestCacheLayer::new((|request| request.key) as fn(&Request) -> Option<u32>)
}

pub(crate) fn breaker(
    settings: impl FnOnce(CircuitBreakerBuilder) -> CircuitBreakerBuilder,
) -> CircuitBreaker {
    settings(CircuitBreaker::builder("users")).build().unwrap()
}

pub(crate) fn pool(settings: impl FnOnce(ThreadPoolBuilder) -> ThreadPoolBuilder) -> ThreadPool {
    settings(ThreadPool::builder("users")).build().unwrap()
}

/// The calls and the errors in a breaker's window.
pub(crate) fn health(breaker: &CircuitBreaker) -> (u64, u64) {
    let snapshot = breaker.snapshot();
    (snapshot.calls, snapshot.errors)
}

/// The events of each call in `scope`, as `"FAILURE FALLBACK_SUCCESS"`.
pub(crate) fn logged(scope: &RequestScope) -> Vec<String> {
    let names = |call: LoggedCall| {
        let names: Vec<_> = call.events.iter().map(|event| event.name()).collect();
        names.join(" ")
    };
    scope.log().calls.into_iter().map(names).collect()
}

/// Every order of `items`.
pub(crate) fn orders<T: Copy>(items: &[T]) -> Vec<Vec<T>> {
    let Some((first, rest)) = items.split_first() else {
        return vec![Vec::new()];
    };
    let mut all = Vec::new();
    for order in orders(rest) {
        for place in 0..=order.len() {
            all.push([&order[..place], &[*first], &order[place..]].concat());
        }
    }
    all
}

/// One of the layers that a command is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Cache,
    Fallback,
    Breaker,
    Timeout,
    Bulkhead,
}

impl Part {
    pub(crate) const ALL: [Self; 5] = [
        Self::Cache,
        Self::Fallback,
        Self::Breaker,
        Self::Timeout,
        Self::Bulkhead,
    ];
}

/// `command`'s single layers around `backend`, outermost first.
pub(crate) fn single_layers(command: &Command, order: &[Part], backend: &Backend) -> Svc {
    single_layers_with(command, &by_key(), order, backend)
}

pub(crate) fn single_layers_with(
    command: &Command,
    cache: &Cache,
    order: &[Part],
    backend: &Backend,
) -> Svc {
    let wrap = |inner, part: &Part| match part {
        Part::Cache => Svc::new(command.cache_layer(cache.clone()).layer(inner)),
        Part::Fallback => {
            let fallback = command.fallback_layer(FallbackLayer::value(SPARE));
            Svc::new(fallback.layer(inner))
        }
        Part::Breaker => Svc::new(command.circuit_breaker_layer().layer(inner)),
        Part::Timeout => Svc::new(command.timeout_layer().layer(inner)),
        Part::Bulkhead => Svc::new(command.bulkhead_layer().layer(inner)),
    };
    order.iter().rev().fold(backend.bare(), wrap)
}

/// A handler that works for `millis` and then calls `dependency`.
pub(crate) fn late(millis: u64, dependency: Svc) -> Svc {
    Svc::new(service_fn(move |request| {
        let dependency = dependency.clone();
        async move {
            sleep(ms(millis)).await;
            dependency.oneshot(request).await
        }
    }))
}
