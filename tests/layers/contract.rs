//! What every layer promises, run against each layer and against commands.

use std::task::Context;

use futures_util::{FutureExt, task::noop_waker_ref};

use crate::backend::*;

/// One layer value, with room for one call if it has a limit.
struct Subject {
    wrap: Box<dyn Fn(&Backend) -> Svc>,
    /// How many permits or threads are taken.
    taken: Box<dyn Fn() -> usize>,
    breaker: Option<CircuitBreaker>,
    rejection: Option<ErrorKind>,
    has_cache: bool,
}

impl Subject {
    fn of<L>(layer: L) -> Self
    where
        L: Layer<Backend> + Clone + 'static,
        L::Service: Service<Request, Response = u32, Error = Error> + Clone + Send + Sync + 'static,
        <L::Service as Service<Request>>::Future: Send,
    {
        Self {
            wrap: Box::new(move |backend| Svc::new(layer.clone().layer(backend.clone()))),
            taken: Box::new(|| 0),
            breaker: None,
            rejection: None,
            has_cache: false,
        }
    }

    fn command(isolation: Isolation, rejection: ErrorKind) -> Self {
        let registry = Registry::new();
        let one_thread = |pool: ThreadPoolBuilder| pool.core_size(1);
        registry.configure_thread_pool("users", one_thread).unwrap();
        let settings = |it: CommandSettings| it.isolation(isolation).max_concurrent_requests(1);
        let command = registry.command_with("users", settings).unwrap();
        let declines = FallbackLayer::with(|error| Err(error.into()));
        let layer = command.layer().fallback(declines).cache(by_key());
        Self {
            breaker: Some(command.circuit_breaker().clone()),
            taken: Box::new(move || {
                let (own, pools) = (command.snapshot(), registry.snapshot().thread_pools);
                let threads = pools.iter().map(|pool| pool.active + pool.queued).sum();
                own.running.max(own.permits_in_use).max(threads)
            }),
            rejection: Some(rejection),
            has_cache: true,
            ..Self::of(layer)
        }
    }

    fn serve(&self) -> (Svc, Backend) {
        let backend = Backend::default();
        ((self.wrap)(&backend), backend)
    }

    fn assert_health(&self, expected: (u64, u64)) {
        if let Some(breaker) = &self.breaker {
            assert_eq!(health(breaker), expected);
        }
    }

    fn is_pool(&self) -> bool {
        self.rejection == Some(ErrorKind::ThreadPoolRejected)
    }

    /// Only a pool frees a dropped call's place later than at once.
    async fn assert_idle(&self, backend: &Backend) {
        let is_idle = || (self.taken)() == 0 && backend.seen().running == 0;
        if self.is_pool() {
            eventually(is_idle).await;
        }
        assert!(is_idle());
    }
}

async fn passes_on_each_ending(subject: Subject) {
    let (service, _) = subject.serve();
    assert_eq!(call(&service, succeeds().keyed(1)).await.brief(), Ok(1));
    for (ending, kind) in [
        (Ending::Failure, ErrorKind::Failure),
        (Ending::BadRequest, ErrorKind::BadRequest),
    ] {
        let error = call(&service, ends(ending).keyed(2)).await.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(std::error::Error::source(&error).unwrap().is::<Down>());
    }
    subject.assert_health((2, 1));
}

async fn readiness_reserves_nothing(subject: Subject) {
    let (service, backend) = subject.serve();
    backend.set(Readiness::Never);
    let mut idle = vec![service.clone(); 10];
    for clone in &mut idle {
        let cx = &mut Context::from_waker(noop_waker_ref());
        assert!(clone.poll_ready(cx).is_ready());
    }
    assert_eq!((backend.seen().readiness_polls, (subject.taken)()), (0, 0));
    backend.set(Readiness::Ready);
    assert_eq!(call(&service, succeeds().keyed(1)).await.brief(), Ok(1));
}

async fn calls_the_instance_that_became_ready(subject: Subject) {
    let (mut service, backend) = subject.serve();
    backend.set(Readiness::Late);
    for number in 1..=3 {
        let reply = service.call(succeeds().keyed(number)).await;
        assert_eq!(reply.brief(), Ok(number));
    }
}

async fn a_readiness_error_is_a_failure(subject: Subject) {
    let (service, backend) = subject.serve();
    backend.set(Readiness::Broken);
    let error = call(&service, succeeds().keyed(1)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failure);
    assert!(error.find_source::<Down>().is_some());
    assert_eq!((subject.taken)(), 0);
    subject.assert_health((1, 1));
}

async fn a_backend_that_is_never_ready_times_out(subject: Subject) {
    let (inner, backend) = subject.serve();
    let service = Svc::new(TimeoutLayer::new(ms(1000)).layer(inner));
    backend.set(Readiness::Never);
    let waiting = tokio::spawn(start(&service, succeeds().keyed(1)));
    eventually(|| backend.seen().readiness_polls > 0).await;
    // In steps, since a call under a fallback ends sooner.
    for _ in 0..100 {
        advance(ms(10)).await;
    }
    assert_eq!(waiting.await.unwrap().brief(), Err(ErrorKind::Timeout));
    subject.assert_idle(&backend).await;
    subject.assert_health((1, 1));

    backend.set(Readiness::Ready);
    assert_eq!(call(&service, succeeds().keyed(1)).await.brief(), Ok(1));
}

async fn a_drop_at_any_stage_frees_everything(subject: Subject) {
    let (mut service, backend) = subject.serve();
    for stage in ["unpolled", "waiting for readiness", "running"] {
        let request = hangs().keyed(1);
        let (alive, polls) = (request.watch(), backend.seen().readiness_polls);
        backend.set(Readiness::Ready);
        match stage {
            "unpolled" => drop(service.call(request)),
            "running" => {
                let _call = start(&service, request);
                backend.until_running(1).await;
            }
            _ => {
                backend.set(Readiness::Never);
                let _call = start(&service, request);
                eventually(|| backend.seen().readiness_polls > polls).await;
            }
        }
        subject.assert_idle(&backend).await;
        assert_eq!(alive.strong_count(), 0, "{stage}");
    }
    subject.assert_health((0, 0));
    assert!(call(&service, succeeds().keyed(1)).await.is_ok());
}

async fn an_ended_call_holds_nothing_though_its_future_lives(subject: Subject) {
    let (mut service, _) = subject.serve();
    let mut ended = Vec::new();
    for (request, reply) in [(fails(), Err(ErrorKind::Failure)), (succeeds(), Ok(2))] {
        let alive = request.watch();
        let mut future = service.call(request.keyed(1));
        assert_eq!((&mut future).await.brief(), reply);
        assert_eq!(((subject.taken)(), alive.strong_count()), (0, 0));
        ended.push(future);
    }
}

async fn a_panic_is_a_failure_and_frees_everything(subject: Subject) {
    let (service, backend) = subject.serve();
    let mut kept = Vec::new();
    for request in [panics_in_call(), ends(Ending::Panic)] {
        let mut future = call(&service, request.keyed(1));
        if subject.is_pool() {
            let error = (&mut future).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Failure);
            assert!(format!("{error:#}").contains("panicked: boom"), "{error:#}");
        } else {
            assert!(panics(&mut future).await);
        }
        assert_eq!(((subject.taken)(), backend.seen().running), (0, 0));
        kept.push(future);
    }
    subject.assert_health((2, 2));
    drop(kept);
    subject.assert_health((2, 2));
    assert_eq!(call(&service, succeeds().keyed(1)).await.brief(), Ok(3));
}

async fn a_callers_own_panic_is_not_the_backends(subject: Subject) {
    let (service, backend) = subject.serve();
    let running = start(&service, hangs().keyed(1));
    let caller = async move {
        let _running = running;
        boom()
    };
    assert!(panics(caller).await);
    subject.assert_idle(&backend).await;
    subject.assert_health((0, 0));
}

async fn every_service_of_one_layer_shares_its_state(subject: Subject) {
    let backend = Backend::default();
    let services: Vec<_> = (0..50).map(|_| (subject.wrap)(&backend)).collect();
    let (request, release) = held();
    let first = start(&services[0], request.keyed(1));
    backend.until_running(1).await;
    for service in &services[1..] {
        assert_eq!(at_once(service, succeeds()).err(), subject.rejection);
    }
    drop(release);
    assert_eq!(first.await.brief(), Ok(1));

    let again = call(&services[1], succeeds().keyed(1)).await;
    assert_eq!(again.brief() == Ok(1), subject.has_cache);
    if let Some(breaker) = &subject.breaker {
        assert_eq!(health(breaker), (backend.seen().calls.into(), 0));
        breaker.force_open();
        for service in &services {
            assert_eq!(at_once(service, succeeds()), Err(ErrorKind::ShortCircuited));
        }
    }
}

async fn a_call_outlives_its_layer_and_its_task(subject: Subject) {
    let (service, _) = subject.serve();
    let (request, release) = held();
    let running = start(&service, request.keyed(1));
    drop((service, subject));
    let task = tokio::spawn(running);
    tokio::task::yield_now().await;
    drop(release);
    assert_eq!(task.await.unwrap().brief(), Ok(1));
}

async fn check<F: Future>(promise: fn(Subject) -> F, subject: Subject) {
    let _clock = hold_clock();
    RequestScope::new().run(promise(subject).map(drop)).await;
}

macro_rules! contract {
    ($($name:ident: $subject:expr;)+) => {$(
        mod $name {
            use super::*;
            contract!(@tests $subject;
                passes_on_each_ending
                readiness_reserves_nothing
                calls_the_instance_that_became_ready
                a_readiness_error_is_a_failure
                a_backend_that_is_never_ready_times_out
                a_drop_at_any_stage_frees_everything
                an_ended_call_holds_nothing_though_its_future_lives
                a_panic_is_a_failure_and_frees_everything
                a_callers_own_panic_is_not_the_backends
                every_service_of_one_layer_shares_its_state
                a_call_outlives_its_layer_and_its_task
            );
        }
    )+};
    (@tests $subject:expr; $($promise:ident)+) => {$(
        #[tokio::test(start_paused = true)]
        async fn $promise() {
            check(super::$promise, $subject).await;
        }
    )+};
}

fn semaphore() -> Subject {
    let layer = SemaphoreBulkheadLayer::new(1);
    let subject = Subject::of(layer.clone());
    Subject {
        taken: Box::new(move || layer.in_use()),
        rejection: Some(ErrorKind::SemaphoreRejected),
        ..subject
    }
}

fn thread_pool() -> Subject {
    let pool = pool(|pool| pool.core_size(1));
    let subject = Subject::of(ThreadPoolBulkheadLayer::new(pool.clone()));
    Subject {
        taken: Box::new(move || pool.snapshot().active),
        rejection: Some(ErrorKind::ThreadPoolRejected),
        ..subject
    }
}

fn circuit_breaker() -> Subject {
    let breaker = breaker(|it| it);
    Subject {
        breaker: Some(breaker.clone()),
        ..Subject::of(CircuitBreakerLayer::new(breaker))
    }
}

contract! {
    timeout: Subject::of(TimeoutLayer::new(ms(1000)));
    semaphore: semaphore();
    thread_pool: thread_pool();
    circuit_breaker: circuit_breaker();
    request_cache: Subject { has_cache: true, ..Subject::of(by_key()) };
    invalidation: Subject::of(by_key().invalidate_layer(|write: &Request| write.key));
    fallback: Subject::of(FallbackLayer::with(|error| Err(error.into())));
    async_fallback: Subject::of(FallbackLayer::with_async(async |error: Error| Err(error.into())));
    semaphore_command: Subject::command(Isolation::Semaphore, ErrorKind::SemaphoreRejected);
    thread_command: Subject::command(Isolation::Thread, ErrorKind::ThreadPoolRejected);
}

#[tokio::test]
async fn neither_request_nor_response_need_be_clone_or_send() {
    struct Local(std::rc::Rc<u32>);
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::with(|error| Err(error.into())))
        .layer(CircuitBreakerLayer::new(breaker(|it| it)))
        .layer(TimeoutLayer::new(ms(1000)))
        .layer(SemaphoreBulkheadLayer::new(1))
        .service_fn(|request: Local| async { Ok::<_, Error>(request) });
    assert_eq!(*service.oneshot(Local(7.into())).await.unwrap().0, 7);
}

#[tokio::test]
async fn a_backend_that_is_not_clone_goes_behind_a_buffer() {
    let (mut total, unique) = (0, Box::new(()) as Box<dyn Send>);
    let service = ServiceBuilder::new()
        .layer(command(|it| it.timeout_enabled(false)).layer())
        .buffer(1)
        .service_fn(move |amount: u32| {
            let _ = &unique;
            total += amount;
            std::future::ready(Ok::<_, BoxError>(total))
        });
    let calls = (0..5).map(|_| service.clone().oneshot(1));
    let mut totals = futures_util::future::try_join_all(calls).await.unwrap();
    totals.sort_unstable();
    assert_eq!(totals, [1, 2, 3, 4, 5]);
}

/// An optimized build asks whether each future is `Unpin`. This asks the same in any build, and
/// does not compile if the search passes the compiler's recursion limit.
#[tokio::test(start_paused = true)]
async fn nested_commands_stay_within_the_compilers_recursion_limit() {
    trait NotUnpin<Which>: Sized {
        fn not_unpin(self) -> Self {
            self
        }
    }
    impl<T> NotUnpin<()> for T {}
    impl<T: Unpin> NotUnpin<u8> for T {}

    let users = Registry::new().command("users");
    let one = users.run(async { Ok::<_, Error>(7) }).fallback(|_| Ok(0));
    let two = users.run(one).fallback(|_| Ok(0));
    let three = users.run(two).fallback(|_| Ok(0));
    assert_eq!(three.not_unpin().await.unwrap(), 7);
}
