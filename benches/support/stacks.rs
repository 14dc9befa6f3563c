//! The stacks under test, each around a backend that does nothing.

use std::{
    fmt::Debug,
    hint::black_box,
    io,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
    time::Duration,
};

use seatbelt::{RecoveryInfo, ResilienceContext};
use tokio::runtime::{Builder, Runtime};
use tower::{Service, ServiceBuilder};
use tower_hystrix::{
    CircuitBreaker, CircuitBreakerLayer, FallbackLayer, Registry, SemaphoreBulkheadLayer,
    TimeoutLayer,
};

const TIMEOUT: Duration = Duration::from_secs(1);
const LIMIT: usize = 10;
/// What every fallback answers with. No backend does.
pub const FALLBACK: u64 = u64::MAX;

/// A service that can be measured.
pub trait Stack: Service<u64, Response = u64, Error: Debug> + Clone + Send + 'static {}

impl<S: Service<u64, Response = u64, Error: Debug> + Clone + Send + 'static> Stack for S {}

/// Echoes its request, after returning `Pending` once if `pending` is set.
#[derive(Clone, Copy)]
pub struct Backend {
    pub pending: bool,
}

pub const READY: Backend = Backend { pending: false };
pub const PENDING_ONCE: Backend = Backend { pending: true };

pub struct Echo {
    request: u64,
    pending: bool,
}

impl Service<u64> for Backend {
    type Response = u64;
    type Error = io::Error;
    type Future = Echo;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: u64) -> Echo {
        // Hidden from the optimiser, so that no stack can skip its code for `Pending`.
        Echo {
            request,
            pending: black_box(self.pending),
        }
    }
}

impl Future for Echo {
    type Output = io::Result<u64>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if std::mem::take(&mut self.pending) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(black_box(Ok(self.request)))
    }
}

/// A runtime whose timer driver is running and has an earlier timer, as in a busy server.
pub fn runtime(mut builder: Builder) -> Runtime {
    let runtime = builder.worker_threads(1).enable_time().build().unwrap();
    runtime.spawn(async {
        loop {
            tokio::time::sleep(TIMEOUT / 10).await;
        }
    });
    runtime
}

/// Makes `calls` calls, polling by hand so that no scheduler's cost dilutes the stack's.
pub fn drive(stack: &mut impl Stack, calls: u64, expected: impl Fn(u64) -> u64) {
    let mut cx = Context::from_waker(Waker::noop());
    for request in 0..calls {
        assert!(matches!(stack.poll_ready(&mut cx), Poll::Ready(Ok(()))));
        let mut call = pin!(stack.call(black_box(request)));
        let response = loop {
            if let Poll::Ready(response) = call.as_mut().poll(&mut cx) {
                break response;
            }
        };
        assert_eq!(response.unwrap(), expected(request));
    }
}

pub fn four_layers_with(breaker: CircuitBreaker, limit: usize, backend: Backend) -> impl Stack {
    ServiceBuilder::new()
        .layer(FallbackLayer::value(FALLBACK))
        .layer(CircuitBreakerLayer::new(breaker))
        .layer(TimeoutLayer::new(TIMEOUT))
        .layer(SemaphoreBulkheadLayer::new(limit))
        .service(backend)
}

pub fn four_layers(backend: Backend) -> impl Stack {
    four_layers_with(
        CircuitBreaker::builder("bench").build().unwrap(),
        LIMIT,
        backend,
    )
}

fn command_of(registry: Registry, backend: Backend) -> impl Stack {
    let layer = registry
        .command("bench")
        .layer()
        .fallback(FallbackLayer::value(FALLBACK));
    ServiceBuilder::new().layer(layer).service(backend)
}

pub fn command(backend: Backend) -> impl Stack {
    command_of(Registry::new(), backend)
}

pub fn adaptive_command(backend: Backend) -> impl Stack {
    command_of(Registry::adaptive(), backend)
}

pub fn tower(backend: Backend) -> impl Stack {
    ServiceBuilder::new()
        .timeout(TIMEOUT)
        .load_shed()
        .concurrency_limit(LIMIT)
        .service(backend)
}

pub fn seatbelt(backend: Backend) -> impl Stack {
    use seatbelt::{breaker::Breaker, fallback::Fallback, timeout::Timeout};

    let context = ResilienceContext::<u64, io::Result<u64>>::new(tick::Clock::new_tokio());
    let fallback = Fallback::layer("bench", &context)
        .should_fallback(Result::is_err)
        .fallback(|_, _| Ok(FALLBACK));
    let breaker = Breaker::layer("bench", &context)
        .recovery_with(|result, _| {
            if result.is_ok() {
                RecoveryInfo::never()
            } else {
                RecoveryInfo::retry()
            }
        })
        .rejected_input_error(|_, _| io::ErrorKind::ConnectionRefused.into());
    let timeout = Timeout::layer("bench", &context)
        .timeout(TIMEOUT)
        .timeout_error(|_| io::ErrorKind::TimedOut.into());
    ServiceBuilder::new()
        .layer(fallback)
        .layer(breaker)
        .layer(timeout)
        .service(backend)
}

pub fn tower_resilience(backend: Backend) -> impl Stack {
    use tower_resilience::{bulkhead, circuitbreaker, fallback, timelimiter};

    ServiceBuilder::new()
        .layer(fallback::FallbackLayer::value(FALLBACK))
        .layer(
            circuitbreaker::CircuitBreakerLayer::builder()
                .build()
                .unwrap(),
        )
        .layer(
            timelimiter::TimeLimiterLayer::builder()
                .timeout_duration(TIMEOUT)
                .build(),
        )
        .layer(
            bulkhead::BulkheadLayer::builder()
                .max_concurrent_calls(LIMIT)
                .reject_when_full()
                .build()
                .unwrap(),
        )
        .service(backend)
}
