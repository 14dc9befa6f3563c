//! What all services, layers and setters have in common, beside how they treat a call.

use std::{fmt::Debug, future::pending, panic::catch_unwind, time::Duration};

use tower::load::Load;
use tower_hystrix::{
    command::{CommandCache, CommandService, IntoSource, Run, Unstarted},
    fallback::Strategy,
    timeout::ChooseTimeout,
};

use crate::backend::*;

#[derive(Clone, Debug, PartialEq)]
struct Loaded(u32);

impl Load for Loaded {
    type Metric = u32;

    fn load(&self) -> u32 {
        self.0
    }
}

#[test]
fn every_service_gives_its_inner_service_and_forwards_its_load() {
    macro_rules! check {
        ($($layer:expr),+ $(,)?) => {$({
            let mut service = Layer::layer(&$layer, Loaded(1));
            assert_eq!((service.get_ref(), service.load()), (&Loaded(1), 1));
            service.get_mut().0 = 2;
            assert_eq!(service.load(), 2);
            let shown = format!("{service:?}");
            assert!(shown.contains("inner: Loaded(2)"), "{shown}");
            assert_eq!(service.into_inner(), Loaded(2));
        })+};
    }
    let users = command(|it| it);
    check!(
        TimeoutLayer::new(ms(1)),
        TimeoutLayer::per_request(|_: &Request| ms(1)),
        SemaphoreBulkheadLayer::new(1),
        ThreadPoolBulkheadLayer::new(pool(|it| it)),
        CircuitBreakerLayer::new(breaker(|it| it)),
        CircuitGateLayer::new(breaker(|it| it)),
        FallbackLayer::value(SPARE),
        by_key(),
        by_key().invalidate_layer(|request: &Request| request.key),
        RequestScopeLayer::new(),
        Registry::new().keyed("users", |_: &Request| 1),
        users.layer(),
        users.circuit_breaker_layer(),
        users.timeout_layer(),
        users.bulkhead_layer(),
    );
    #[cfg(feature = "http")]
    check!(HttpCacheLayer::new());
}

#[test]
fn debug_shows_names_and_limits() {
    #[track_caller]
    fn shows(value: impl Debug, expected: &str) {
        let shown = format!("{value:?}");
        assert!(shown.contains(expected), "{shown}");
    }
    let users = command(|it| it.fallback_timeout(ms(70)));
    let service: CommandService<Loaded> = users.layer().layer(Loaded(1));
    shows(service, r#"command: Command { key: "users""#);
    shows(SemaphoreBulkheadLayer::new(3), "limit: 3, in_use: 0");
    shows(TimeoutLayer::new(ms(30)).layer(()), "timeout: 30ms");
    shows(
        users.fallback_layer(FallbackLayer::value(SPARE)),
        r#"command: Some("users"), max_concurrent_requests: 10, timeout: 70ms"#,
    );
    shows(
        Registry::new().keyed("shard", |id: &u32| *id).max_keys(8),
        r#"group: "shard", max_keys: 8"#,
    );
    #[cfg(feature = "http")]
    shows(
        HttpClientLayer::new(users).idle_timeout(ms(40)),
        "idle_timeout: Some(40ms)",
    );
}

#[cfg(feature = "http")]
#[test]
fn an_adapters_service_shows_the_commands_of_any_stack() {
    use tower_hystrix::{Body, HttpStack};

    #[track_caller]
    fn shows(stack: impl HttpStack, expected: &str) {
        let inner = tower::service_fn(async |_: http::Request<Body>| {
            Ok::<_, Error>(http::Response::new(Body::default()))
        });
        let shown = format!("{:?}", HttpClientLayer::new(stack).layer(inner));
        assert!(shown.contains(&format!("commands: {expected}")), "{shown}");
    }
    let registry = Registry::new();
    let (users, all) = (registry.command("users"), registry.command("all"));
    shows(users.clone(), r#"["users"]"#);
    shows(users.layer().cache(HttpCacheLayer::new()), r#"["users"]"#);
    shows(registry.keyed("web", by_host), r#"["web"]"#);
    shows(TimeoutLayer::new(ms(1)), "[]");
    let mixed = ServiceBuilder::new()
        .layer(all.bulkhead_layer())
        .map_request(|request: http::Request<Body>| request)
        .layer(users.circuit_breaker_layer())
        .layer(users.timeout_layer());
    shows(mixed, r#"["all", "users"]"#);
}

#[tokio::test(start_paused = true)]
async fn keyed_layers_of_one_group_share_the_settings_of_the_keys_that_both_call() {
    let plain = Registry::new().keyed("shard", |request: &Request| request.key.unwrap());
    let with_timeout = |limit| plain.clone().settings(|it| it.timeout(ms(limit))).unwrap();
    let time_given = async |layer, key| {
        let began = Instant::now();
        call(&Backend::default().behind(layer), hangs().keyed(key))
            .await
            .unwrap_err();
        began.elapsed()
    };
    assert_eq!(time_given(plain.clone(), 1).await, ms(1000));
    assert_eq!(time_given(with_timeout(50), 1).await, ms(50));
    assert_eq!(time_given(plain.clone(), 1).await, ms(50));
    assert_eq!(time_given(with_timeout(70), 1).await, ms(50));
    assert_eq!(time_given(with_timeout(70), 2).await, ms(70));
}

#[tokio::test(start_paused = true)]
async fn generic_code_can_name_every_bound() {
    async fn guarded<F, C, T>(
        fallback: FallbackLayer<F>,
        cache: C,
        timeout: TimeoutLayer<T>,
    ) -> Reply
    where
        F: Strategy<Request, u32>,
        C: CommandCache,
        T: ChooseTimeout<Request> + Clone,
    {
        let _bound = command(|it| it).cache_layer(cache);
        let service = fallback.layer(timeout.layer(Backend::default()));
        service.oneshot(hangs()).await
    }
    async fn blame_the_caller<F, Shape>(call: Run<F>) -> Reply
    where
        F: Future<Output = Reply> + Unstarted<Error: IntoSource<Shape>>,
    {
        call.bad_request_if(|_| true).await
    }

    let timeout = TimeoutLayer::new(ms(5));
    let reply = guarded(FallbackLayer::value(SPARE), by_key(), timeout).await;
    assert_eq!(reply.brief(), Ok(SPARE));
    let reply = blame_the_caller(command(|it| it).run(async { Err(Down) })).await;
    assert_eq!(reply.brief(), Err(ErrorKind::BadRequest));
}

#[test]
fn a_limit_or_timeout_of_zero_is_refused_everywhere() {
    const ZERO: Duration = Duration::ZERO;
    #[track_caller]
    fn panics_naming<T>(method: &str, build: fn() -> T) {
        let panic = catch_unwind(build).err().expect("zero was taken");
        let message = panic.downcast_ref::<&str>().unwrap();
        assert!(message.contains(method), "{message}");
    }
    panics_naming("TimeoutLayer::new", || TimeoutLayer::new(ZERO));
    panics_naming("SemaphoreBulkheadLayer::new", || {
        SemaphoreBulkheadLayer::new(0)
    });
    panics_naming("timeout", || FallbackLayer::value(0).timeout(ZERO));
    panics_naming("max_concurrent_requests", || {
        FallbackLayer::value(0).max_concurrent_requests(0)
    });
    panics_naming("max_keys", || {
        Registry::new().keyed("shard", u32::clone).max_keys(0)
    });
    #[cfg(feature = "last-good")]
    {
        panics_naming("max_entries", || {
            FallbackLayer::last_good(|id: &u32| Some(*id), |it: u32, _| it).max_entries(0)
        });
        panics_naming("max_age", || {
            FallbackLayer::last_good(|id: &u32| Some(*id), |it: u32, _| it).max_age(ZERO)
        });
    }
    #[cfg(feature = "http")]
    {
        panics_naming("idle_timeout", || {
            HttpClientLayer::new(command(|it| it)).idle_timeout(ZERO)
        });
        panics_naming("finish_timeout", || {
            HttpServerLayer::new(command(|it| it)).finish_timeout(ZERO)
        });
    }

    let settings: [fn(CommandSettings) -> CommandSettings; 6] = [
        |it| it.timeout(ZERO),
        |it| it.max_concurrent_requests(0),
        |it| it.fallback_timeout(ZERO),
        |it| it.fallback_max_concurrent_requests(0),
        |it| it.finish_timeout(ZERO),
        |it| it.max_open_streams(0),
    ];
    for zero in settings {
        assert!(Registry::new().command_with("users", zero).is_err());
    }
    assert!(ThreadPool::builder("users").core_size(0).build().is_err());
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_leaves_a_clones_limit_alone() {
    let fixed = SemaphoreBulkheadLayer::new(1);
    let adaptive = fixed.clone().adaptive_limit(5..=10).unwrap();
    let _running = start(&Backend::default().behind(adaptive.clone()), hangs());
    assert_eq!((adaptive.limit(), adaptive.in_use()), (5, 1));
    assert_eq!((fixed.limit(), fixed.in_use()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn fallbacks_under_a_new_limit_do_not_use_up_a_clones() {
    let narrow = FallbackLayer::with_async(|_| pending()).max_concurrent_requests(1);
    let wide = narrow.clone().max_concurrent_requests(5);
    let backend = Backend::default();
    let _running = start(&backend.behind(wide), fails());

    let began = Instant::now();
    call(&backend.behind(narrow), fails()).await.unwrap_err();
    assert_eq!(began.elapsed(), ms(5000), "it ran until its timeout");
}

#[cfg(feature = "last-good")]
#[tokio::test(start_paused = true)]
async fn a_smaller_store_does_not_evict_a_clones_responses() {
    let layer = FallbackLayer::last_good(|request: &Request| request.key, |it: u32, _| it);
    let backend = Backend::default();
    let large = backend.behind(layer.clone());
    let small = backend.behind(layer.max_entries(1));
    call(&large, succeeds().keyed(1)).await.unwrap();
    call(&small, succeeds().keyed(2)).await.unwrap();
    assert_eq!(call(&large, fails().keyed(1)).await.brief(), Ok(1));
}
