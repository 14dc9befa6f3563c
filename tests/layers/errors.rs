use std::error::Error as _;

use crate::support::*;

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
    assert_eq!(run.await.unwrap_err().to_string(), "`a\\nb` failed: down");
}
