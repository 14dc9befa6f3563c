//! Real servers on loopback: an edge, and a backend that answers with the priority that it got.

use std::time::Duration;

use axum::{Router, routing::get};
use http::HeaderName;
use tower::{ServiceBuilder, ServiceExt};
use tower_hystrix::{Command, HttpServerLayer, Priority, Registry, ReqwestLayer};

use crate::support::{clients::plain, servers::serve};

const HEADER: HeaderName = HeaderName::from_static("x-priority");

fn hop_command() -> Command {
    let patient = Duration::from_secs(600);
    let command = Registry::adaptive().command_with("hop", |it| it.timeout(patient));
    command.unwrap()
}

fn telling() -> Router {
    Router::new().fallback(get(async || Priority::current().as_str()))
}

async fn ask(url: String, header: &str) -> String {
    let response = plain().get(url).header(HEADER, header).send();
    response.await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn a_server_reads_only_the_header_that_it_was_told_of() {
    let layer = || HttpServerLayer::new(hop_command());
    let public = serve(telling().layer(layer())).await;
    let inner = serve(telling().layer(layer().priority_header(HEADER))).await;
    for (sent, read) in [
        ("critical", "critical"),
        ("Sheddable", "sheddable"),
        ("urgent", "normal"),
        ("", "normal"),
    ] {
        assert_eq!(ask(public.url("/"), sent).await, "normal");
        assert_eq!(ask(inner.url("/"), sent).await, read);
    }
}

#[tokio::test]
async fn the_edges_choice_crosses_a_hop_and_an_outsiders_does_not() {
    let inner = HttpServerLayer::new(hop_command()).priority_header(HEADER);
    let backend = serve(telling().layer(inner)).await;
    let guarded = ServiceBuilder::new()
        .layer(ReqwestLayer::new(hop_command()).priority_header(HEADER))
        .service(plain());
    let url = backend.url("/");
    // It passes every header on, as a proxy does.
    let forward = async move |headers| {
        let request = plain().get(url).headers(headers).build().unwrap();
        guarded
            .oneshot(request)
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    let choose =
        HttpServerLayer::new(hop_command()).priority(|request| match request.uri().path() {
            "/pay" => Priority::Critical,
            "/ads" => Priority::Sheddable,
            _ => Priority::Normal,
        });
    let edge = serve(Router::new().fallback(get(forward)).layer(choose)).await;
    for (path, priority) in [("/pay", "critical"), ("/ads", "sheddable"), ("/", "normal")] {
        assert_eq!(ask(edge.url(path), "critical").await, priority);
    }
}
