use std::{error::Error as _, future::pending};

use futures_util::{FutureExt, TryFutureExt, future::join};

use crate::backend::*;

#[test]
fn it_can_be_cloned_and_sent() {
    fn copy<E: std::error::Error + Clone + Send + Sync + 'static>(error: &E) -> BoxError {
        error.clone().into()
    }
    let boxed = copy(&Error::bad_request(Down));
    assert_eq!(Error::from(boxed).kind(), ErrorKind::BadRequest);
}

#[tokio::test(start_paused = true)]
async fn it_stays_flat_through_layers_that_box_it() {
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(breaker(|it| it)))
        .timeout(ms(5000))
        .layer(SemaphoreBulkheadLayer::new(1))
        .buffer(1)
        .layer(TimeoutLayer::new(ms(10)))
        .service(Backend::default());
    let service = Svc::new(service);
    for (request, kind) in [
        (fails(), ErrorKind::Failure),
        (ends(Ending::BadRequest), ErrorKind::BadRequest),
    ] {
        let error = call(&service, request).await.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.source().unwrap().is::<Down>());
    }
    assert_eq!(
        call(&service, hangs()).await.brief(),
        Err(ErrorKind::Timeout)
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_names_the_command_the_limit_and_the_setting() {
    async fn assert_says(call: Call, words: [&str; 2]) {
        let error = call.await.unwrap_err();
        let message = error.to_string();
        assert_eq!(error.command(), Some("users"));
        assert!(message.starts_with("`users` "), "{message}");
        assert!(words.iter().all(|it| message.contains(it)), "{message}");
    }
    let _clock = hold_clock();
    let command = command(|it| it.timeout(ms(250)).max_concurrent_requests(3));
    let service = Backend::default().behind(command.layer());
    let refusal = || start(&service, succeeds());

    let [hung, _second, _third] = [(); 3].map(|()| start(&service, hangs()));
    assert_says(refusal(), ["3 calls", "maxConcurrentRequests"]).await;
    command
        .update(|it| it.isolation(Isolation::Thread))
        .unwrap();
    let _full = [(); 10].map(|()| start(&service, hangs()));
    assert_says(refusal(), ["10 running and 0 queued", "coreSize"]).await;

    command.update(|it| it.request_volume_threshold(1)).unwrap();
    advance(ms(250)).await;
    assert_says(hung, ["250ms", "timeoutInMilliseconds"]).await;
    assert_says(refusal(), ["of 50", "errorThresholdPercentage"]).await;
    command.update(|it| it.force_open(true)).unwrap();
    assert_says(refusal(), ["held open", "forceOpen"]).await;
}

#[tokio::test]
async fn a_name_cannot_add_a_line_to_a_log() {
    let run = Registry::new()
        .command("a\nb")
        .run(async { Err::<(), _>(Down) });
    let error = run.await.unwrap_err();
    assert_eq!(format!("{error:#}"), "`a\\nb` failed: down");
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum DbError {
    #[error("no row {0}")]
    NotFound(u32),
    #[error("the connection broke")]
    Broken,
}

#[derive(Debug, thiserror::Error)]
enum AppError {
    #[error(transparent)]
    Transparent(Error),
    #[error("the lookup failed")]
    From(#[from] Error),
    #[error("the lookup failed: {0}")]
    Repeating(#[source] Error),
    #[error(transparent)]
    Other(anyhow::Error),
}

/// The ways in which applications pass an error on.
const WRAPPERS: [fn(Error) -> BoxError; 7] = [
    |error| error.into(),
    |error| anyhow::Error::from(error).into(),
    |error| anyhow::Error::from(error).context("loading").into(),
    |error| AppError::Transparent(error).into(),
    |error| AppError::From(error).into(),
    |error| AppError::Other(error.into()).into(),
    |error| anyhow::Error::from(AppError::Transparent(error)).into(),
];

const KINDS: [ErrorKind; 7] = [
    ErrorKind::Failure,
    ErrorKind::BadRequest,
    ErrorKind::Timeout,
    ErrorKind::ShortCircuited,
    ErrorKind::SemaphoreRejected,
    ErrorKind::ThreadPoolRejected,
    ErrorKind::FallbackRejected,
];

async fn no_row() -> Result<u32, DbError> {
    Err(DbError::NotFound(7))
}

fn is_missing(error: &DbError) -> bool {
    matches!(error, DbError::NotFound(_))
}

#[tokio::test(start_paused = true)]
async fn each_kind_can_be_made_and_survives_any_wrapper() {
    for (wrap, kind) in WRAPPERS
        .into_iter()
        .flat_map(|it| KINDS.map(|kind| (it, kind)))
    {
        let db = command(|it| it);
        let error = wrap(Error::new(kind, DbError::Broken));
        let error = db.run(async { Err::<(), _>(error) }).await.unwrap_err();
        assert_eq!(error.kind(), kind);
        let counted = u64::from(matches!(kind, ErrorKind::Failure | ErrorKind::Timeout));
        assert_eq!(health(db.circuit_breaker()), (counted, counted), "{kind:?}");
        assert_eq!(error.downcast::<DbError>().unwrap(), DbError::Broken);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_commands_bad_request_or_refusal_never_counts_however_it_is_wrapped() {
    let (db, open) = (command(|it| it), command(|it| it.force_open(true)));
    for wrap in WRAPPERS {
        let page = command(|it| it);
        let missing = db.run(no_row()).bad_request_if(is_missing).map_err(wrap);
        let error = page.run(missing).fallback(|_| Ok(SPARE)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadRequest);
        assert_eq!(error.downcast::<DbError>().unwrap(), DbError::NotFound(7));

        let refused = open.run(no_row()).map_err(wrap);
        let error = page.run(refused).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failure);
        let cause = error.find_source::<Error>().unwrap();
        assert_eq!(cause.kind(), ErrorKind::ShortCircuited);
        assert_eq!(health(page.circuit_breaker()), (0, 0));
    }
}

#[test]
fn a_bad_request_can_be_made_a_failure_on_purpose() {
    let failure = Error::failure(Error::bad_request(Down));
    for wrap in WRAPPERS {
        assert_eq!(
            Error::from(wrap(failure.clone())).kind(),
            ErrorKind::Failure
        );
    }
}

#[tokio::test]
async fn one_line_picks_the_callers_faults_in_each_form_of_call() {
    let db = command(|it| it);
    for _ in 0..10 {
        let blocking = db.run_blocking(|| Err::<u32, _>(DbError::NotFound(7)));
        for result in [
            db.run(no_row()).bad_request_if(is_missing).await,
            db.run_borrowed(no_row()).bad_request_if(is_missing).await,
            blocking.bad_request_if(is_missing).await,
        ] {
            let error = result.unwrap_err().downcast::<Down>().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::BadRequest);
            assert_eq!(error.downcast::<DbError>().unwrap(), DbError::NotFound(7));
        }
    }
    let broken = db.run(async { Err(DbError::Broken) });
    let spare = broken.bad_request_if(is_missing).fallback(|_| Ok(SPARE));
    assert_eq!(spare.await.brief(), Ok(SPARE));
    assert_eq!(health(db.circuit_breaker()), (1, 1));
}

#[tokio::test]
async fn a_picked_error_keeps_its_type_inside_anyhow_or_a_box() {
    let db = command(|it| it);
    let calls = tokio::spawn(async move {
        let anyhow = db.run(async { anyhow::Ok(no_row().await?) });
        let boxed = db.run(async { Ok::<_, BoxError>(no_row().await?) });
        let text = db.run(async { Err::<u32, _>("no row") });
        [
            anyhow.bad_request_if(|it| it.is::<DbError>()).await,
            boxed.bad_request_if(|it| it.is::<DbError>()).await,
            text.bad_request_if(|it| *it == "no row").await,
        ]
    });
    let [anyhow, boxed, text] = calls.await.unwrap().map(Result::unwrap_err);
    assert_eq!(anyhow.kind(), ErrorKind::BadRequest);
    assert_eq!(anyhow.find_source(), Some(&DbError::NotFound(7)));
    assert_eq!(boxed.downcast::<DbError>().unwrap(), DbError::NotFound(7));
    assert_eq!(format!("{text:#}"), "`users` was a bad request: no row");
}

#[tokio::test(start_paused = true)]
async fn callers_who_share_a_cache_key_each_get_their_error_by_value() {
    let db = command(|it| it);
    let lookup = async || {
        let query = sleep(ms(10)).then(|()| no_row());
        let call = db.run(query).bad_request_if(is_missing).cache_key(7);
        call.await.unwrap_err().downcast::<DbError>().unwrap()
    };
    let both = RequestScope::new().run(join(lookup(), lookup())).await;
    assert_eq!(both, (DbError::NotFound(7), DbError::NotFound(7)));
}

#[tokio::test(start_paused = true)]
async fn a_fallbacks_bad_request_reaches_the_caller() {
    let (cache, db) = (command(|it| it), command(|it| it));
    let down = || cache.run(async { Err(Down) });
    let query = || db.run(no_row()).bad_request_if(is_missing);
    let through_anyhow = async { anyhow::Ok(query().await?) };
    for result in [
        down().fallback_to(query()).await,
        down().fallback_to(through_anyhow).await,
        down().fallback_async(async |_| Ok(query().await?)).await,
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadRequest);
        assert_eq!(error.downcast::<DbError>().unwrap(), DbError::NotFound(7));
    }
    let counts = cache.snapshot().total;
    assert_eq!(counts[Event::FallbackFailure], 0);
    assert_eq!(counts[Event::FallbackSuccess], 3);
    assert_eq!(counts[Event::ExceptionThrown], 3);
}

#[tokio::test(start_paused = true)]
async fn another_call_as_a_fallback_runs_only_when_needed_and_fails_with_any_type() {
    let (cache, db) = (command(|it| it), command(|it| it));
    let hit = cache.run(async { Ok::<_, Down>(1) });
    assert_eq!(hit.fallback_to(db.run(no_row())).await.brief(), Ok(1));
    assert_eq!(db.snapshot().total.calls(), 0);

    let down = cache.run(async { Err(Down) });
    let error = down.fallback_to(no_row()).await.unwrap_err();
    assert_eq!(
        format!("{error:#}"),
        "`users` failed: down (and its fallback: no row 7)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_dependencys_own_timeouts_open_its_circuit_and_its_throttling_does_not() {
    let db = command(|it| it);
    for _ in 0..30 {
        let throttled = Error::throttled(Down).with_retry_after(ms(300));
        let call = db.run(async { Err(throttled) }).fallback(|error| {
            assert_eq!(error.retry_after(), Some(ms(300)));
            Ok(SPARE)
        });
        assert_eq!(call.await.brief(), Ok(SPARE));
    }
    assert_eq!(health(db.circuit_breaker()), (0, 0));

    let times_out = || db.run(async { Err(Error::new(ErrorKind::Timeout, Down)) });
    for _ in 0..20 {
        assert_eq!(times_out().await.brief(), Err(ErrorKind::Timeout));
    }
    assert_eq!(db.snapshot().total[Event::Timeout], 20);
    assert_eq!(times_out().await.brief(), Err(ErrorKind::ShortCircuited));
}

#[tokio::test(start_paused = true)]
async fn a_report_names_each_cause_once() {
    let registry = Registry::new();
    let (page, db) = (registry.command("page"), registry.command("db"));
    let query = || db.run(async { Err::<(), _>(Down) });
    let error = page.run(query()).await.unwrap_err();
    assert_eq!(error.to_string(), "`page` failed");
    let whole = "`page` failed: `db` failed: down";
    assert_eq!(format!("{error:#}"), whole);
    assert_eq!(format!("{:#}", anyhow::Error::from(error)), whole);

    let error = page.run(query().map_err(AppError::Repeating)).await;
    assert_eq!(
        format!("{:#}", error.unwrap_err()),
        "`page` failed: the lookup failed: `db` failed: down"
    );

    let timeout = db.run(pending::<Reply>()).await.unwrap_err();
    let message = timeout.to_string();
    assert_eq!(format!("{:#}", anyhow::Error::from(timeout)), message);
}
