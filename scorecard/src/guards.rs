//! The guards that are compared. Each has the row's timeout, and is otherwise as it comes.

use std::{io, time::Duration};

use seatbelt::{RecoveryInfo, ResilienceContext};
use tower::ServiceBuilder;
use tower_hystrix::Registry;

use crate::sim::{self, Backend, ELAPSED, Guard, Guarded, Request, guarded};

pub const GUARDS: [(&str, Guard); 5] = [
    ("Registry::adaptive()", sim::adaptive),
    ("Registry::new()", hystrix),
    ("timeout alone", timeout_alone),
    ("seatbelt", seatbelt),
    ("tower-resilience", tower_resilience),
];

fn hystrix(backend: Backend, timeout: Duration) -> Guarded {
    sim::command(Registry::new(), backend, timeout)
}

fn timeout_alone(backend: Backend, timeout: Duration) -> Guarded {
    guarded(ServiceBuilder::new().timeout(timeout).service(backend))
}

fn seatbelt(backend: Backend, timeout: Duration) -> Guarded {
    use seatbelt::{breaker::Breaker, timeout::Timeout};

    let context = ResilienceContext::<Request, io::Result<()>>::new(tick::Clock::new_tokio());
    let breaker = Breaker::layer("backend", &context)
        .recovery_with(|result, _| match result {
            Ok(()) => RecoveryInfo::never(),
            Err(_) => RecoveryInfo::retry(),
        })
        .rejected_input_error(|_, _| io::ErrorKind::ConnectionRefused.into());
    let timeout = Timeout::layer("backend", &context)
        .timeout(timeout)
        .timeout_error(|_| io::ErrorKind::TimedOut.into());
    guarded(
        ServiceBuilder::new()
            .layer(breaker)
            .layer(timeout)
            .service(backend),
    )
}

fn tower_resilience(backend: Backend, timeout: Duration) -> Guarded {
    use tower_resilience::{circuitbreaker::CircuitBreakerLayer, timelimiter::TimeLimiterLayer};

    let breaker = CircuitBreakerLayer::builder()
        .build()
        .expect("its defaults");
    let timeout = TimeLimiterLayer::builder()
        .timeout_duration(timeout)
        .build();
    guarded(
        ServiceBuilder::new()
            .layer(breaker)
            .layer(timeout)
            .service(backend),
    )
}

/// The peers read the system's clock, so it is made to give the simulated time. The linker takes
/// this function in place of the C library's.
///
/// # Safety
///
/// `time` must be valid to write.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(_: libc::clockid_t, time: *mut libc::timespec) -> libc::c_int {
    // Far from zero, so that a peer can look back from it.
    let now = ELAPSED.get() + Duration::from_secs(1_000_000);
    let now = libc::timespec {
        tv_sec: now.as_secs() as _,
        tv_nsec: now.subsec_nanos() as _,
    };
    // SAFETY: the caller's promise.
    unsafe { time.write(now) };
    0
}
