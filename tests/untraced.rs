//! With no subscriber, an error is never put into words. tracing remembers whether the process has
//! ever had one, so this test has a target of its own.

use std::{
    fmt,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use tower::{ServiceBuilder, ServiceExt};
use tower_hystrix::FallbackLayer;

static TIMES_WORDED: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
struct Down;

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TIMES_WORDED.fetch_add(1, Relaxed);
        f.write_str("down")
    }
}

impl std::error::Error for Down {}

#[tokio::test]
async fn a_fallback_does_not_word_an_error_that_nobody_reads() {
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::value(7))
        .service_fn(async |()| Err::<u32, _>(Down));
    assert_eq!(service.oneshot(()).await.unwrap(), 7);
    assert_eq!(TIMES_WORDED.load(Relaxed), 0);
}
