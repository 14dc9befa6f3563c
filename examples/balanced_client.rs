//! What Ribbon does: one dependency at three addresses. Calls leave a replica that fails, no caller
//! sees its errors, and it gets its share again once it has recovered.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode};
use tokio::{net::TcpListener, time::sleep};
use tower::BoxError;
use tower_hystrix::{Registry, ReqwestLayer};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let b_is_down = Arc::new(AtomicBool::new(false));
    let addresses = [
        start_replica("a", Arc::default()).await?,
        start_replica("b", b_is_down.clone()).await?,
        start_replica("c", Arc::default()).await?,
    ];

    let stock = Registry::adaptive().command_with("stock", |it| it.replicas(addresses))?;
    let client = ReqwestLayer::new(stock.clone()).balance(&stock, |builder| builder);

    let requests = reqwest::Client::new();
    for (phase, is_down) in [
        ("all up", false),
        ("b is down", true),
        ("b is back", false),
        ("later", false),
    ] {
        b_is_down.store(is_down, Ordering::Relaxed);
        let mut answers = Vec::new();
        for _ in 0..450 {
            let response = client.send(requests.get("http://stock/items/7")).await?;
            answers.push(response.error_for_status()?.text().await?);
            sleep(Duration::from_millis(5)).await;
        }
        let [a, b, c] = ["a", "b", "c"].map(|name| answers.iter().filter(|it| *it == name).count());
        let state = stock.snapshot().replicas[1].state;
        println!("{phase:<10} a {a:<4} b {b:<4} c {c:<4} b is {state}");
    }
    Ok(())
}

async fn start_replica(
    name: &'static str,
    is_down: Arc<AtomicBool>,
) -> Result<SocketAddr, BoxError> {
    let answer = async move || match is_down.load(Ordering::Relaxed) {
        true => Err(StatusCode::SERVICE_UNAVAILABLE),
        false => Ok(name),
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Ok(address)
}
