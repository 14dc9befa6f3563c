use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use http::{HeaderName, Request, Response};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

use super::*;
use crate::support::paced::paced;

fn by_path(request: &Request<Body>) -> String {
    request.uri().path().into()
}

/// What a handler can tell of the adapter around it.
#[derive(Debug, PartialEq)]
struct Signs {
    began_late: bool,
    has_deadline: bool,
    lost_header: bool,
    outlived_caller: bool,
}

impl Signs {
    const fn all(value: bool) -> Self {
        Self {
            began_late: value,
            has_deadline: value,
            lost_header: value,
            outlived_caller: value,
        }
    }

    async fn of(stack: impl HttpStack, path: &str) -> Self {
        let (signs, began) = (Arc::new(Mutex::new(Self::all(false))), Instant::now());
        let noted = signs.clone();
        let handler = service_fn(move |request: Request<Body>| {
            let signs = noted.clone();
            async move {
                *signs.lock().unwrap() = Self {
                    began_late: began.elapsed() > ms(0),
                    has_deadline: time_left().is_some(),
                    lost_header: !request.headers().contains_key("priority"),
                    outlived_caller: false,
                };
                sleep(ms(300)).await;
                signs.lock().unwrap().outlived_caller = true;
                Ok::<_, Infallible>(Response::new(Body::empty()))
            }
        });
        let server = HttpServerLayer::new(stack)
            .priority_header(HeaderName::from_static("priority"))
            .deadline_header(HeaderName::from_static("deadline"))
            .layer(handler);
        for method in ["GET", "POST"] {
            let request = Request::builder().method(method).uri(path);
            let request = request
                .header("priority", "critical")
                .header("deadline", "900");
            let had_deadline = signs.lock().unwrap().has_deadline;
            let began_late = signs.lock().unwrap().began_late;
            let call = server
                .clone()
                .oneshot(request.body(paced(1, [10])).unwrap());
            timeout(ms(100), call).await.unwrap_err();
            sleep(ms(1000)).await;
            // Only a read sees its deadline, and only a write is left to finish.
            if method == "POST" {
                let signs = &mut *signs.lock().unwrap();
                (signs.has_deadline, signs.began_late) = (had_deadline, began_late);
            }
        }
        std::mem::replace(&mut *signs.lock().unwrap(), Self::all(false))
    }
}

#[tokio::test(start_paused = true)]
async fn the_adapter_follows_each_key_of_a_keyed_layer() {
    for group_observes in [false, true] {
        let registry = Registry::adaptive();
        let keyed = registry.keyed("api", by_path);
        let keyed = keyed
            .settings(|it| it.observe_only(group_observes))
            .unwrap();
        load(
            &registry,
            &format!("hystrix.command.api#/odd.observeOnly={}", !group_observes),
        );
        assert_eq!(
            Signs::of(keyed.clone(), "/odd").await,
            Signs::all(group_observes)
        );
        assert_eq!(
            Signs::of(keyed.clone(), "/other").await,
            Signs::all(!group_observes)
        );

        load(&registry, "# nothing");
        (registry
            .command("api#/other")
            .update(|it| it.observe_only(!group_observes)))
        .unwrap();
        assert_eq!(
            Signs::of(keyed.clone(), "/odd").await,
            Signs::all(!group_observes)
        );
        assert_eq!(Signs::of(keyed, "/other").await, Signs::all(group_observes));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_function_gets_no_request_that_skipped_the_layers_before_it() {
    let registry = Registry::adaptive();
    registry.observe_only(true);
    load(&registry, "hystrix.command.api#/enforced.observeOnly=false");
    let stack = ServiceBuilder::new()
        .map_request(|mut request: Request<Body>| {
            let key = by_path(&request);
            request.extensions_mut().insert(key);
            request
        })
        .layer(registry.keyed("api", |it: &Request<Body>| {
            it.extensions().get::<String>().unwrap().clone()
        }));
    assert_eq!(Signs::of(stack.clone(), "/").await, Signs::all(false));
    assert!(Signs::of(stack, "/enforced").await.outlived_caller);
}

#[tokio::test(start_paused = true)]
async fn the_adapter_acts_if_any_of_its_commands_does() {
    let (observer, other) = (observing(|it| it), Registry::new().command("other"));
    let stack = ServiceBuilder::new().layer(observer.clone()).layer(other);
    assert_eq!(Signs::of(stack, "/").await, Signs::all(true));
    assert_eq!(Signs::of(observer, "/").await, Signs::all(false));
}

/// The handler works for `before`, reads the upload, and works for `after`.
async fn upload(command: &Command, before: u64, pauses: &'static [u64], after: u64) -> bool {
    let handler = service_fn(move |request: Request<Body>| async move {
        sleep(ms(before)).await;
        request.into_body().collect().await?;
        sleep(ms(after)).await;
        Ok::<_, tower::BoxError>(Response::new(Body::empty()))
    });
    let server = HttpServerLayer::new(command.clone()).layer(handler);
    let request = Request::post("/").body(paced(1, pauses.to_vec())).unwrap();
    server.oneshot(request).await.unwrap().status() == 200
}

/// The response's head takes 200 ms, and its reader begins after `delay`.
async fn download(command: &Command, pauses: &'static [u64], delay: u64) -> bool {
    let upstream = service_fn(async move |_| {
        answer_after(200)
            .await
            .map(|()| Response::new(paced(1, pauses.to_vec())))
    });
    let client = HttpClientLayer::new(command.clone()).layer(upstream);
    let Ok(response) = client.oneshot(Request::new(Body::empty())).await else {
        return false;
    };
    sleep(ms(delay)).await;
    response.into_body().collect().await.is_ok()
}

async fn assert_agrees(exchange: impl AsyncFn(&Command) -> bool, suggested: u64) {
    let enforcing = |timeout| {
        Registry::new()
            .command_with("test", |it| it.timeout(ms(timeout)))
            .unwrap()
    };
    for timeout in [100, 500, 1000, 5000] {
        let observer = observing(|it| it.timeout(ms(timeout)));
        assert!(exchange(&observer).await);
        let would_pass = seen(&observer).would_have[Event::Timeout] == 0;
        assert_eq!(
            exchange(&enforcing(timeout)).await,
            would_pass,
            "under {timeout} ms"
        );
        assert_eq!(
            seen(&observer).suggested_timeout,
            Some(ms(suggested.max(timeout)))
        );
    }
    assert!(exchange(&enforcing(suggested)).await);
}

#[tokio::test(start_paused = true)]
async fn a_callers_upload_is_not_the_dependencys_time() {
    assert_agrees(async |it| upload(it, 0, &[5000; 4], 200).await, 400).await;
    assert_agrees(async |it| upload(it, 700, &[5000; 4], 700).await, 3000).await;
}

#[tokio::test(start_paused = true)]
async fn a_suggestion_from_large_uploads_fits_small_ones() {
    let command = observing(|it| it);
    let handler = service_fn(|request: Request<Body>| async move {
        request.into_body().collect().await?;
        sleep(ms(1200)).await;
        Ok::<_, tower::BoxError>(Response::new(Body::empty()))
    });
    let server = HttpServerLayer::new(command.clone()).layer(handler);
    let request = Request::post("/")
        .body(Body::from(vec![0; 1 << 20]))
        .unwrap();
    server.oneshot(request).await.unwrap();
    assert_eq!(seen(&command).suggested_timeout, Some(ms(3000)));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_would_have_timed_out_counts_while_it_still_runs() {
    let command = observing(|it| it);
    let call = upload(&command, 5000, &[], 0);
    tokio::select! {
        _ = call => panic!("the call ended early"),
        () = async {
            sleep(ms(2000)).await;
            let seen = seen(&command);
            assert_eq!((seen.calls, seen.would_have[Event::Timeout]), (1, 1));
        } => {}
    }
}

#[tokio::test(start_paused = true)]
async fn would_be_timeouts_of_slow_requests_agree_with_an_adaptive_command_that_enforces() {
    async fn traffic(method: &str, only_observes: bool) -> (Command, usize) {
        let registry = Registry::adaptive();
        registry.observe_only(only_observes);
        let command = registry.command("test");
        let handler = service_fn(async |_: Request<Body>| {
            answer_after(1500)
                .await
                .map(|()| Response::new(Body::empty()))
        });
        let server = HttpServerLayer::new(command.clone()).layer(handler);
        let mut calls = Vec::new();
        for _ in 0..51 {
            let request = Request::builder().method(method).body(Body::empty());
            calls.push(tokio::spawn(server.clone().oneshot(request.unwrap())));
            sleep(ms(333)).await;
        }
        let mut timeouts = 0;
        for call in calls {
            timeouts += usize::from(call.await.unwrap().unwrap().status() == 504);
        }
        (command, timeouts)
    }

    // A write is left to finish, which keeps the circuit closed. A read is dropped.
    for (method, all_time_out) in [("POST", true), ("GET", false)] {
        let (_, timeouts) = traffic(method, false).await;
        assert_eq!(timeouts == 51, all_time_out, "{method}");
        let (observer, _) = traffic(method, true).await;
        assert_eq!(
            seen(&observer).would_have[Event::Timeout],
            timeouts as u64,
            "{method}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_would_be_read_ahead_is_the_dependencys_time() {
    assert_agrees(async |it| download(it, &[0, 1300], 0).await, 3000).await;
    assert_agrees(async |it| download(it, &[0, 0], 9000).await, 400).await;
    assert_agrees(async |it| download(it, &[0, 150, 9000, 9000], 0).await, 700).await;
}
