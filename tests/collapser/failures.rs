use std::future::{Ready, pending};

use tokio::join;
use tower::BoxError;

use crate::{support::clock::paused_runtime, *};

fn collapser<Fut>(
    load: impl Fn(Vec<u32>) -> Fut + Send + Sync + 'static,
) -> (Collapser<u32, u32>, Command)
where
    Fut: Future<Output = Result<BatchResults<u32, u32>, BoxError>> + Send + 'static,
{
    let registry = Registry::new();
    let command = registry.command("backend");
    let collapser = registry.collapser("lookups").build(&command, load);
    (collapser.unwrap(), command)
}

fn mixed_results() -> (Collapser<u32, u32>, Command) {
    collapser(|_| async {
        let mut results = BatchResults::new();
        results.insert(1, 10);
        results.insert(99, 990);
        results.fail(2, "row is corrupt");
        results.fail(3, Error::bad_request("no such user"));
        Ok(results)
    })
}

#[tokio::test(start_paused = true)]
async fn each_key_gets_its_own_value_or_error() {
    let (c, command) = mixed_results();
    let (value, failed, bad, missing) = join!(c.get(1), c.get(2), c.get(3), c.get(4));
    assert_eq!(value.unwrap(), 10);
    assert_eq!(
        format!("{:#}", failed.unwrap_err()),
        "`lookups` failed: row is corrupt"
    );
    assert_eq!(bad.unwrap_err().kind(), ErrorKind::BadRequest);
    assert!(
        missing
            .unwrap_err()
            .find_source::<MissingResult>()
            .is_some()
    );
    assert_eq!(command.snapshot().total[Event::Success], 1);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_answers_nobody_fails_its_callers() {
    let (c, _) = collapser(|_| async { Ok(BatchResults::new()) });
    for result in <[_; 2]>::from(join!(c.get(1), c.get(2))) {
        assert_eq!(
            format!("{:#}", result.unwrap_err()),
            "`lookups` failed: the batch function gave no result for this key"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_commands_timeout_does_not_cover_the_wait_for_the_batch() {
    let (c, _) = collapser(|_| pending());
    let began = Instant::now();
    let error = c.get(1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_eq!(
        (error.command(), began.elapsed()),
        (Some("backend"), ms(1010))
    );
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_refuses_the_batch() {
    let f = Fixture::plain();
    f.command.update(|c| c.force_open(true)).unwrap();
    for result in f.get_all([1, 2]).await {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::ShortCircuited);
    }
    assert!(f.batches().is_empty());
    assert_eq!(f.count(Event::ShortCircuited), 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_its_batch_and_no_later_one() {
    let (c, command) = collapser(|keys| -> Ready<_> {
        assert!(!keys.contains(&0), "zero");
        std::future::ready(Ok(keys.into_iter().map(|key| (key, key)).collect()))
    });
    for result in <[_; 2]>::from(join!(c.get(0), c.get(1))) {
        assert_eq!(
            format!("{:#}", result.unwrap_err()),
            "`lookups` failed: the call panicked: zero"
        );
    }
    assert_eq!(c.get(1).await.unwrap(), 1);
    let after = command.snapshot();
    assert_eq!((after.total[Event::Failure], after.permits_in_use), (1, 0));
    assert_eq!(c.snapshot().pending_keys, 0);
}

#[tokio::test(start_paused = true)]
async fn to_an_outer_command_every_error_but_a_bad_request_is_a_failure() {
    let page = Registry::new().command("page");
    let kind = async |lookup| page.run(lookup).await.unwrap_err().kind();

    let f = Fixture::new(|c| c.max_pending_keys(1));
    f.command.update(|c| c.force_open(true)).unwrap();
    let (short_circuited, refused) = join!(kind(f.collapser.get(1)), kind(f.collapser.get(2)));
    assert_eq!([short_circuited, refused], [ErrorKind::Failure; 2]);

    let (c, _) = mixed_results();
    assert_eq!(kind(c.get(3)).await, ErrorKind::BadRequest);
    let counts = page.snapshot().total;
    assert_eq!((counts[Event::Failure], counts.calls()), (2, 3));
}

#[test]
fn a_batch_whose_runtime_shuts_down_fails_its_callers_on_another() {
    let (stays, goes) = (paused_runtime(), paused_runtime());
    let f = stays.block_on(async { Fixture::new(|c| c.max_requests_in_batch(2)) });
    let mut waits = f.collapser.get(1);
    assert!(stays.block_on(async { futures_util::poll!(&mut waits).is_pending() }));
    assert!(goes.block_on(async { futures_util::poll!(f.collapser.get(2)).is_pending() }));
    drop(goes);
    let error = stays.block_on(waits).unwrap_err();
    assert!(
        format!("{error:#}").contains("runtime shut down"),
        "{error:#}"
    );
    assert_eq!(f.pending(), 0);
}

#[cfg(feature = "http")]
#[tokio::test(start_paused = true)]
async fn a_stream_goes_to_one_caller_and_the_others_look_their_key_up_again() {
    use http_body_util::{BodyExt, StreamBody};

    let registry = Registry::new();
    let files = registry
        .collapser("files")
        .build(&registry.command("backend"), |_| async {
            let frame = http_body::Frame::data(bytes::Bytes::from("text"));
            let frames = futures_util::stream::iter([Ok::<_, Error>(frame)]);
            let body = Body::new(StreamBody::new(frames));
            Ok([((), body)].into_iter().collect())
        })
        .unwrap();
    for body in <[_; 2]>::from(join!(files.get(()), files.get(()))) {
        assert_eq!(body.unwrap().collect().await.unwrap().to_bytes(), "text");
    }
    assert_eq!(files.snapshot().total.batches, 2);
}
