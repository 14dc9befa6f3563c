//! A successful call allocates nothing. The allocator counts for the whole process, so this target
//! has one test.

use std::{
    alloc::System,
    future::{Future, poll_fn},
    task::Poll,
    time::Duration,
};

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Service, ServiceBuilder, ServiceExt, service_fn};
use tower_hystrix::*;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn backend(mut pends: bool) -> impl Future<Output = Result<u32, Error>> {
    poll_fn(move |cx| {
        if std::mem::take(&mut pends) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(Ok(7))
    })
}

/// The allocations of 2,000 calls over 40 s, which is four times round the rolling window.
///
/// It is the least of three rounds: the first warms tokio up, and the test harness's own thread
/// may allocate during any one.
async fn allocations(mut call: impl AsyncFnMut(bool) -> Result<u32, Error>) -> usize {
    let mut least = usize::MAX;
    for _ in 0..3 {
        let region = Region::new(ALLOCATOR);
        for _ in 0..1000 {
            assert_eq!(call(false).await.unwrap(), 7);
            assert_eq!(call(true).await.unwrap(), 7);
            tokio::time::advance(Duration::from_millis(40)).await;
        }
        let change = region.change();
        least = least.min(change.allocations + change.reallocations);
    }
    least
}

/// Of calls on one instance, and of calls on a clone each.
async fn allocations_of<S>(mut service: S) -> [usize; 2]
where
    S: Service<bool, Response = u32, Error = Error> + Clone,
{
    [
        allocations(async |pends| service.ready().await?.call(pends).await).await,
        allocations(async |pends| service.clone().oneshot(pends).await).await,
    ]
}

#[tokio::test(start_paused = true)]
async fn a_successful_call_allocates_nothing() {
    let boxed = allocations(async |pends| Box::pin(backend(pends)).await).await;
    assert_eq!(boxed, 2000, "the count itself");

    let stack = ServiceBuilder::new()
        .layer(FallbackLayer::value(0))
        .layer(CircuitBreakerLayer::new(
            CircuitBreaker::builder("users").build().unwrap(),
        ))
        .layer(TimeoutLayer::new(Duration::from_secs(1)))
        .layer(SemaphoreBulkheadLayer::new(10));
    assert_eq!(
        allocations_of(stack.service_fn(backend)).await,
        [0, 0],
        "four layers"
    );

    let command = Registry::new().command("users");
    let layer = command.layer().fallback(FallbackLayer::value(0));
    let service = ServiceBuilder::new()
        .layer(layer)
        .service(service_fn(backend));
    assert_eq!(allocations_of(service).await, [0, 0], "a command's layer");

    let run = async |pends| command.run(backend(pends)).fallback(|_| Ok(0)).await;
    assert_eq!(allocations(run).await, 0, "run");
    let run_borrowed = async |pends| command.run_borrowed(backend(pends)).await;
    assert_eq!(allocations(run_borrowed).await, 0, "run_borrowed");

    let adaptive = Registry::adaptive().command("users");
    let service = ServiceBuilder::new()
        .layer(adaptive.layer())
        .service_fn(backend);
    assert_eq!(allocations_of(service).await, [0, 0], "an adaptive command");
    let critical = async |pends| Priority::Critical.run(adaptive.run(backend(pends))).await;
    assert_eq!(allocations(critical).await, 0, "with a priority");

    let picky = async |pends| command.run(backend(pends)).bad_request_if(|_| true).await;
    assert_eq!(allocations(picky).await, 0, "bad_request_if");
    let writes = Registry::new().command_with("writes", |it| it.interrupt_on_timeout(false));
    let writes = writes.unwrap();
    let finishing = async |pends| writes.run(backend(pends)).await;
    assert_eq!(allocations(finishing).await, 2 * 2000, "not interrupted");

    let keyed = Registry::new().keyed("shard", |pends: &bool| *pends);
    let service = ServiceBuilder::new()
        .layer(keyed.fallback(FallbackLayer::value(0)))
        .service_fn(backend);
    assert_eq!(allocations_of(service).await, [0, 0], "a keyed layer");

    let stock = Registry::adaptive().command_with("stock", |it| it.replicas(["a", "b", "c"]));
    let stock = stock.unwrap();
    let replicas = stock.balance(|_| Ok(service_fn(backend)));
    let service = ServiceBuilder::new().layer(stock.layer()).service(replicas);
    assert_eq!(allocations_of(service).await, [0, 0], "replicas");

    #[cfg(feature = "axum")]
    {
        let request = routed_request().await;
        let mut service = ServiceBuilder::new()
            .layer(Registry::new().keyed("api", |_: &bool| by_route(&request)))
            .service_fn(backend);
        let call = async |pends| service.call(pends).await;
        assert_eq!(allocations(call).await, 0, "by_route");

        let mut service = ServiceBuilder::new()
            .layer(Registry::new().keyed("api", |_: &bool| by_method_and_route(&request)))
            .service_fn(backend);
        let call = async |pends| service.call(pends).await;
        assert_eq!(allocations(call).await, 0, "by_method_and_route");
    }
}

/// A request as it leaves axum's router.
#[cfg(feature = "axum")]
async fn routed_request() -> http::Request<Body> {
    use axum::{Extension, Router, extract::MatchedPath, routing::get};

    let router = Router::new().route("/{id}", get(async |path: MatchedPath| Extension(path)));
    let request = http::Request::get("/7").body(String::new()).unwrap();
    let (response, _) = router.oneshot(request).await.unwrap().into_parts();
    let mut request = http::Request::new(Body::empty());
    *request.extensions_mut() = response.extensions;
    assert_eq!(by_route(&request), "/{id}");
    request
}
