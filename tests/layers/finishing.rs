//! Calls that are not interrupted by their timeout, or by a caller who leaves.

use std::sync::{Arc, Mutex, mpsc};

use ErrorKind::{SemaphoreRejected, ThreadPoolRejected, Timeout};
use futures_util::FutureExt;
use tokio::{sync::oneshot, time::timeout};
use tracing::Instrument;

use crate::{
    backend::*,
    support::{clock::runtime, logs::Log},
};

fn uninterrupted(settings: CommandSettings) -> CommandSettings {
    settings.interrupt_on_timeout(false)
}

/// How long `call`'s work lived, if its caller stays for `patience`.
async fn lifetime(command: &Command, request: Request, patience: u64) -> u128 {
    let (began, work) = (Instant::now(), request.watch());
    let service = Backend::default().behind(command.layer());
    let _ = timeout(ms(patience), call(&service, request)).await;
    while work.strong_count() > 0 {
        assert!(began.elapsed() < ms(700_000), "it never ended");
        sleep(ms(5)).await;
    }
    // The work may end just after a look.
    began.elapsed().as_millis() / 10 * 10
}

#[tokio::test(start_paused = true)]
async fn the_two_settings_say_what_ends_the_work() {
    // A timeout of 1 s, work that takes 3 s, and a caller who stays or leaves after 200 ms.
    for (on_timeout, on_cancel, if_it_stays, if_it_leaves) in [
        (None, None, 1000, 200),
        (Some(true), Some(true), 1000, 200),
        (Some(true), Some(false), 1000, 1000),
        (None, Some(false), 1000, 1000),
        (Some(false), None, 3000, 3000),
        (Some(false), Some(false), 3000, 3000),
        (Some(false), Some(true), 3000, 200),
    ] {
        let command = command(|it| {
            let it = on_timeout
                .into_iter()
                .fold(it, CommandSettings::interrupt_on_timeout);
            on_cancel
                .into_iter()
                .fold(it, CommandSettings::interrupt_on_cancel)
        });
        let lifetimes = (
            lifetime(&command, takes(3000), 5000).await,
            lifetime(&command, takes(3000), 200).await,
        );
        assert_eq!(
            lifetimes,
            (if_it_stays, if_it_leaves),
            "{on_timeout:?} {on_cancel:?}"
        );
        assert_eq!(command.snapshot().permits_in_use, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_caller_gets_its_fallback_on_time_and_the_work_keeps_its_permit() {
    let (command, backend) = (
        command(|it| uninterrupted(it).max_concurrent_requests(1)),
        Backend::default(),
    );
    let service = backend.behind(command.layer());
    let guarded = backend.behind(command.layer().fallback(FallbackLayer::value(SPARE)));
    let began = Instant::now();
    assert_eq!(call(&guarded, takes(3000)).await.brief(), Ok(SPARE));
    assert_eq!(began.elapsed(), ms(1000));

    sleep(ms(1990)).await;
    assert_eq!((backend.seen().running, command.snapshot().running), (1, 1));
    assert_eq!(at_once(&service, succeeds()), Err(SemaphoreRejected));
    sleep(ms(20)).await;
    assert_eq!((backend.seen().running, command.snapshot().running), (0, 0));
    assert_eq!(at_once(&service, succeeds()), Ok(2));

    let counts = command.snapshot().total;
    assert_eq!((counts[Event::Timeout], counts[Event::Success]), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn work_that_never_ends_is_dropped_at_the_limit_with_a_warning() {
    let warnings = Log::at(tracing::Level::WARN);
    let patient = command(uninterrupted);
    assert_eq!(lifetime(&patient, hangs(), 5000).await, 601_000);
    let strict = command(|it| uninterrupted(it).finish_timeout(ms(500)));
    assert_eq!(lifetime(&strict, hangs(), 200).await, 700);
    assert_eq!(strict.snapshot().permits_in_use, 0);

    // This one ends at its timeout, as it was told to.
    let timed = command(|it| it.interrupt_on_cancel(false));
    assert_eq!(lifetime(&timed, hangs(), 200).await, 1000);
    let [first, second] = warnings.with("unfinished").try_into().unwrap();
    assert!(first.contains("600s") && second.contains("500ms"));
    assert!(first.contains("`finish_timeout`") && first.contains("users"));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_not_begun_never_begins() {
    let command = command(|it| {
        uninterrupted(it)
            .max_concurrent_requests(1)
            .max_wait(ms(9000))
    });
    let backend = Backend::default();
    let service = backend.behind(command.layer());
    let (first, queued) = (start(&service, takes(3000)), start(&service, succeeds()));
    assert_eq!(
        (first.await.brief(), queued.await.brief()),
        (Err(Timeout), Err(Timeout))
    );
    sleep(ms(5000)).await;

    backend.set(Readiness::Never);
    assert_eq!(call(&service, succeeds()).await.brief(), Err(Timeout));
    assert_eq!(
        (backend.seen().calls, command.snapshot().permits_in_use),
        (1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn its_own_calls_have_their_whole_timeouts_and_its_callers_context() {
    tokio::task_local!(static TENANT: u32);
    CallContext::carry_to_pools(
        || TENANT.try_get().ok(),
        |it, call| TENANT.sync_scope(it, call),
    );
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let (checkout, card) = (command(uninterrupted), command(|it| it.timeout(ms(10_000))));
    let (sender, seen) = oneshot::channel();
    let work = async move {
        card.run(sleep(ms(1500)).map(Ok::<_, Error>)).await?;
        sleep(ms(10)).await;
        let span = tracing::Span::current().metadata().map(|it| it.name());
        let has_scope = RequestScope::current().is_some();
        let _ = sender.send((
            time_left(),
            span,
            has_scope,
            TENANT.try_get().ok(),
            Priority::current(),
        ));
        Ok::<_, Error>(1)
    };
    let call = checkout
        .run(work)
        .instrument(tracing::info_span!("request"));
    let call = TENANT.scope(7, Priority::Critical.run(RequestScope::new().run(call)));
    assert_eq!(call.await.brief(), Err(Timeout));
    assert_eq!(
        seen.await.unwrap(),
        (None, Some("request"), true, Some(7), Priority::Critical)
    );
}

#[tokio::test(start_paused = true)]
async fn an_outer_call_is_freed_while_the_one_nested_in_it_finishes() {
    let page = command(|it| it);
    let card = command(|it| uninterrupted(it).timeout(ms(2000)));
    let charge = || card.run(sleep(ms(3000)).map(|()| Ok::<_, Error>(1)));
    assert_eq!(page.run(charge()).await.brief(), Err(Timeout));
    assert!(timeout(ms(100), page.run(charge())).await.is_err());
    let in_use = |command: &Command| {
        (
            command.snapshot().permits_in_use,
            command.snapshot().running,
        )
    };
    assert_eq!((in_use(&page), in_use(&card)), ((0, 0), (2, 2)));
    sleep(ms(3000)).await;
    assert_eq!(in_use(&card), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_panic_frees_the_permit_before_or_after_the_timeout() {
    let command = command(uninterrupted);
    let service = Backend::default().behind(command.layer());
    assert!(panics(call(&service, ends_after(10, Ending::Panic))).await);
    assert_eq!(command.snapshot().permits_in_use, 0);
    assert_eq!(
        call(&service, ends_after(2000, Ending::Panic))
            .await
            .brief(),
        Err(Timeout)
    );
    sleep(ms(1010)).await;
    assert_eq!(
        (
            command.snapshot().permits_in_use,
            command.snapshot().running
        ),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn on_a_pool_the_work_finishes_on_its_thread_and_keeps_it() {
    let _clock = hold_clock();
    let registry = Registry::new();
    registry
        .configure_thread_pool("users", |it| it.core_size(1))
        .unwrap();
    let command = registry.command_with("users", uninterrupted).unwrap();
    let (backend, threads) = (Backend::default(), Arc::new(Mutex::new(Vec::new())));
    let service = backend.behind(command.layer());
    let ((release, released), seen) = (oneshot::channel::<()>(), threads.clone());
    let note = move || {
        seen.lock()
            .unwrap()
            .push((std::thread::current().id(), is_cancelled()))
    };
    let work = async move {
        note();
        let _ = released.await;
        note();
        Ending::Success
    };
    let slow = start(&service, Request::new(|| work));
    eventually(|| threads.lock().unwrap().len() == 1).await;
    advance(ms(1000)).await;
    assert_eq!(slow.await.brief(), Err(Timeout));
    assert_eq!(
        call(&service, succeeds()).await.brief(),
        Err(ThreadPoolRejected)
    );

    drop(release);
    eventually(|| registry.snapshot().thread_pools[0].active == 0).await;
    let threads = threads.lock().unwrap();
    assert_eq!(*threads, [(threads[0].0, false); 2]);
    assert_eq!(command.snapshot().running, 0);
}

#[tokio::test(start_paused = true)]
async fn blocking_work_is_told_to_stop_only_at_the_limit() {
    let _clock = hold_clock();
    let ((ask, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
    let command = command(uninterrupted);
    let work = move || asked.iter().try_for_each(|()| answer.send(is_cancelled()));
    let is_told = || ask.send(()).map(|()| answers.recv().unwrap()).unwrap();
    let mut call = command.run_blocking(work).boxed();
    assert!((&mut call).now_or_never().is_none());
    assert!(!is_told());

    advance(ms(1000)).await;
    assert_eq!(call.await.unwrap_err().kind(), Timeout);
    advance(ms(599_999)).await;
    assert!(!is_told());
    advance(ms(1)).await;
    assert!(is_told());
}

#[test]
fn a_call_can_be_dropped_with_its_runtime() {
    let runtime = runtime();
    let (command, backend) = (command(uninterrupted), Backend::default());
    let service = backend.behind(command.layer());
    runtime.spawn(call(&service, hangs()));
    runtime.block_on(backend.until_running(1));
    drop(runtime);
    assert_eq!(
        (backend.seen().running, command.snapshot().permits_in_use),
        (0, 0)
    );
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn hystrixs_property_applies_live() {
    let registry = Registry::new();
    let command = registry.command("users");
    assert_eq!(lifetime(&command, takes(3000), 5000).await, 1000);
    let name = "hystrix.command.default.execution.isolation.thread.interruptOnTimeout";
    registry
        .load(&Config::new().pairs([(name, "false")]))
        .unwrap();
    assert_eq!(lifetime(&command, takes(3000), 5000).await, 3000);
}
