//! A generated tonic client, unary and streaming, through an outage of its server.
//!
//! `cargo run --features full --example tonic_client`

use std::{net::SocketAddr, time::Duration};

use tokio::{sync::oneshot, time::sleep};
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic_health::{
    ServingStatus,
    pb::{HealthCheckRequest, HealthCheckResponse, health_client::HealthClient},
    server::{HealthReporter, health_reporter},
};
use tower::{BoxError, Layer};
use tower_hystrix::{FallbackLayer, GrpcClientLayer, Registry};

const TIMEOUT: Duration = Duration::from_millis(500);
const SLEEP_WINDOW: Duration = Duration::from_millis(500);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (address, reporter, stop) = start_server("127.0.0.1:0".parse()?)?;
    let channel = Channel::from_shared(format!("http://{address}"))?.connect_lazy();
    let command = Registry::new().command_with("health", |health| {
        health
            .timeout(TIMEOUT)
            .request_volume_threshold(4)
            .sleep_window(SLEEP_WINDOW)
    })?;

    let unknown = FallbackLayer::grpc_message(
        "grpc.health.v1.Health/Check",
        &HealthCheckResponse::default(),
    );
    let guard = GrpcClientLayer::new(command.layer().fallback(unknown));
    let mut client = HealthClient::new(guard.layer(channel));

    let mut checker = client.clone();
    let mut check = async |phase: &str| -> Result<(), BoxError> {
        let status = checker
            .check(HealthCheckRequest::default())
            .await?
            .into_inner()
            .status();
        println!(
            "{phase}: check gives {status:?}, circuit {:?}",
            command.circuit_breaker().state()
        );
        Ok(())
    };

    check("healthy").await?;
    let mut watch = client
        .watch(HealthCheckRequest::default())
        .await?
        .into_inner();
    println!("healthy: watch gives {:?}", watch.message().await?);
    sleep(2 * TIMEOUT).await;
    reporter
        .set_service_status("", ServingStatus::NotServing)
        .await;
    println!(
        "quiet for twice the timeout: watch gives {:?}",
        watch.message().await?
    );

    drop((watch, stop));
    sleep(Duration::from_millis(100)).await;
    for _ in 0..3 {
        check("outage").await?;
    }
    if let Err(status) = client.watch(HealthCheckRequest::default()).await {
        println!(
            "outage: watch has no fallback, and gives {:?}: {}",
            status.code(),
            status.message()
        );
    }

    let _server = start_server(address)?;
    sleep(SLEEP_WINDOW).await;
    check("recovered").await
}

/// The server stops when the sender is dropped.
fn start_server(
    address: SocketAddr,
) -> Result<(SocketAddr, HealthReporter, oneshot::Sender<()>), BoxError> {
    let incoming = TcpIncoming::bind(address)?;
    let address = incoming.local_addr()?;
    let ((reporter, service), (stop, stopped)) = (health_reporter(), oneshot::channel());
    let stopped = async { stopped.await.unwrap_or_default() };
    tokio::spawn(Server::builder().serve_with_incoming_shutdown(service, incoming, stopped));
    Ok((address, reporter, stop))
}
