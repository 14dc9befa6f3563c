//! The guards that are compared. Each has the same timeout, and is otherwise as it comes.

use std::{io, time::Duration};

use seatbelt::{RecoveryInfo, ResilienceContext};
use tower::ServiceBuilder;

use crate::sim::{self, Backend, Guard, Guarded, Request, guarded};

/// The first is the one that the headline is about.
pub const GUARDS: [(&str, Guard); 5] = [
    ("Registry::adaptive()", sim::adaptive),
    (BARE_TIMEOUT, sim::bare_timeout),
    ("Registry::new()", sim::hystrix),
    ("seatbelt", seatbelt),
    ("tower-resilience", tower_resilience),
];

pub const BARE_TIMEOUT: &str = "a bare timeout";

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
