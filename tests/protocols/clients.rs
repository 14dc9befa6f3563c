//! What every HTTP client adapter does with a response.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use tower::{Layer, ServiceExt};
use tower_hystrix::*;

use crate::support::{
    adapters::{ADAPTERS, Client, Via, every_client},
    clients::{plain, request},
    clock::jump,
    commands::count,
    patient::{ISOLATIONS, TIMEOUT, VOLUME, patient_command},
    servers::dead_port,
    upstream::upstream,
};

#[tokio::test]
async fn a_5xx_is_a_failure_that_reaches_the_caller_as_it_came() {
    let (server, script) = upstream().await;
    for (via, command) in every_client() {
        let client = Client::new(via, command.clone());
        for code in [500, 502, 503, 504] {
            let response = client
                .get(server.url(&format!("/status/{code}?x-own=1")))
                .await
                .unwrap();
            assert_eq!(response.status(), code);
            assert_eq!(response.headers()["x-own"], "1");
            assert_eq!(response.text().await.unwrap(), "the upstream's words");
        }
        assert_eq!(count(&command, Event::Failure), VOLUME);

        let hits = script.hits();
        let error = client.get(server.url("/hit")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ShortCircuited);
        assert_eq!(script.hits(), hits);
    }
}

#[tokio::test]
async fn other_statuses_are_successes() {
    let (server, _) = upstream().await;
    for (via, command) in every_client() {
        let client = Client::new(via, command.clone());
        for code in [200, 204, 304, 400, 404, 409, 501, 505] {
            let response = client
                .get(server.url(&format!("/status/{code}")))
                .await
                .unwrap();
            assert_eq!(response.status(), code);
        }
        assert_eq!(count(&command, Event::Success), 8);
    }
}

#[tokio::test]
async fn a_refused_connection_is_a_failure() {
    let (_socket, url) = dead_port();
    for (via, command) in every_client() {
        let error = Client::new(via, command.clone())
            .get(url.clone())
            .await
            .unwrap_err();
        assert_eq!(count(&command, Event::Failure), 1);
        if via != Via::Hyper {
            assert!(error.find_source::<reqwest::Error>().unwrap().is_connect());
        }
    }
}

#[tokio::test]
async fn a_timeout_hangs_up_on_the_upstream_and_a_full_bulkhead_rejects() {
    for via in ADAPTERS {
        let (server, script) = upstream().await;
        let command = patient_command(Isolation::Semaphore);
        command.update(|it| it.max_concurrent_requests(1)).unwrap();
        let client = Client::new(via, command.clone());

        let hung = tokio::spawn(client.get(server.url("/hang")));
        script.arrived.wait().await;
        let error = client.get(server.url("/hit")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::SemaphoreRejected);

        jump(TIMEOUT).await;
        assert_eq!(hung.await.unwrap().unwrap_err().kind(), ErrorKind::Timeout);
        script.dropped.wait().await;
        assert_eq!(client.text(server.url("/hit")).await, "hit 2");
    }
}

#[tokio::test]
async fn reqwest_keeps_its_builder_and_the_responses_url_headers_and_length() {
    let (server, script) = upstream().await;
    for isolation in ISOLATIONS {
        let client = plain();
        let guarded = ReqwestLayer::new(patient_command(isolation)).layer(client.clone());

        let builder = client
            .post(server.url("/redirect"))
            .bearer_auth("ann")
            .body("hello");
        let response = guarded.send(builder).await.unwrap();
        assert_eq!(script.last_header("authorization").unwrap(), "Bearer ann");
        assert_eq!(response.url().as_str(), server.url("/echo"));
        assert_eq!(response.content_length(), Some(5));
        assert_eq!(response.headers()["content-length"], "5");
        assert!(response.remote_addr().is_some());
        assert_eq!(response.text().await.unwrap(), "hello");

        let failed = guarded
            .send(client.get(server.url("/status/500")))
            .await
            .unwrap();
        let error = failed.error_for_status().unwrap_err();
        assert_eq!(error.url().unwrap().as_str(), server.url("/status/500"));

        let chunked = guarded
            .send(client.get(server.url("/bytes/200/9")))
            .await
            .unwrap();
        assert_eq!(chunked.content_length(), None);

        let head = guarded
            .send(client.head(server.url("/status/200")))
            .await
            .unwrap();
        assert_eq!(head.headers()["content-length"], "20");
    }
}

#[tokio::test]
async fn reqwests_own_timeout_for_a_request_is_kept() {
    let (server, _) = upstream().await;
    let guarded = ReqwestLayer::new(patient_command(Isolation::Semaphore)).layer(plain());
    let builder = plain()
        .get(server.url("/hang"))
        .timeout(Duration::from_millis(1));
    let error = guarded.send(builder).await.unwrap_err();
    assert!(error.find_source::<reqwest::Error>().unwrap().is_timeout());
}

#[tokio::test]
async fn a_request_that_reqwest_will_not_send_is_a_bad_request() {
    let (server, _) = upstream().await;
    let command = patient_command(Isolation::Semaphore);
    let guarded = ReqwestLayer::new(command.clone()).layer(plain());
    for url in ["not a url".to_owned(), server.base.replace("http", "ftp")] {
        let error = guarded.send(plain().get(url)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadRequest);
    }
    assert_eq!(command.snapshot().circuit.calls, 0);
}

#[tokio::test]
async fn the_classifier_can_be_replaced_for_responses_and_errors() {
    let ((server, _), (_socket, dead)) = (upstream().await, dead_port());
    let command = patient_command(Isolation::Semaphore);
    let guarded = ReqwestLayer::new(command.clone())
        .failure_if(|response| {
            response.status() == 429 || response.body().as_bytes() == Some(b"no")
        })
        .bad_request_if(|error| error.downcast_ref().is_some_and(reqwest::Error::is_connect))
        .layer(plain());

    guarded
        .send(plain().get(server.url("/status/500")))
        .await
        .unwrap();
    assert_eq!(count(&command, Event::Success), 1);
    guarded
        .send(plain().get(server.url("/status/429")))
        .await
        .unwrap();
    guarded
        .send(plain().post(server.url("/echo")).body("no"))
        .await
        .unwrap();
    assert_eq!(count(&command, Event::Failure), 2);
    let error = guarded.send(plain().get(dead)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadRequest);
}

#[tokio::test]
async fn a_failing_responses_status_and_retry_after_are_on_the_error() {
    let (server, _) = upstream().await;
    let report = FallbackLayer::with(|error| {
        let status = error.find_source::<FailedResponse>().unwrap().status();
        assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE);
        let minutes = error
            .retry_after()
            .map(|it| (it.as_secs_f64() / 60.0).ceil());
        Ok(http::Response::new(format!("{minutes:?}").into()))
    });
    let client = Client::new(Via::Reqwest, report);
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    for (header, minutes) in [
        ("120", "Some(2.0)"),
        (&in_an_hour, "Some(60.0)"),
        ("Sun, 06 Nov 1994 08:49:37 GMT", "Some(0.0)"),
        ("soon", "None"),
        ("-1", "None"),
    ] {
        let url = server.url(&format!("/status/503?retry-after={header}"));
        assert_eq!(client.text(url).await, minutes, "{header}");
    }
}

#[tokio::test]
async fn a_failing_response_comes_back_through_nested_commands() {
    let (server, _) = upstream().await;
    let (outer, inner) = (
        patient_command(Isolation::Semaphore),
        patient_command(Isolation::Thread),
    );
    let stack = tower::ServiceBuilder::new()
        .layer(outer.clone())
        .layer(inner.clone());
    let guarded = ReqwestLayer::new(stack).layer(plain());
    let response = guarded
        .oneshot(request("GET", server.url("/status/500")))
        .await
        .unwrap();
    assert_eq!(response.text().await.unwrap(), "the upstream's words");
    assert_eq!(
        (count(&outer, Event::Failure), count(&inner, Event::Failure)),
        (1, 1)
    );
}
