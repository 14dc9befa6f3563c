//! Starts the service, and stops it without losing work. `./run` sets what it needs.

use std::{env, time::Duration};

use anyhow::Context;
use axum::Router;
use checkout::Shop;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tower_hystrix::{Config, Registry};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let filter: Targets = env::var("RUST_LOG").as_deref().unwrap_or("info").parse()?;
    let log = tracing_subscriber::registry().with(fmt::layer());
    log.with(filter).init();

    let registry = Registry::adaptive();
    let watcher = registry.watch(Config::new().file(variable("HYSTRIX_FILE")?))?;
    let (database, redis) = (variable("DATABASE_URL")?, variable("REDIS_URL")?);
    let shop = Shop::open(&registry, &database, &redis, &variable("PAYMENTS_URL")?).await?;
    let settler = tokio::spawn(checkout::settle_forgotten_orders(shop.clone()));

    // On a port of its own: it has no authentication, and its open pages would hold up a shutdown.
    let dashboard = Router::new().nest_service("/hystrix", registry.dashboard());
    tokio::spawn(axum::serve(listen("ADMIN_ADDRESS").await?, dashboard).into_future());

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let server = axum::serve(listen("ADDRESS").await?, checkout::routes(&registry, shop));
    tracing::info!("ready to accept connections");
    server.with_graceful_shutdown(stop).await?;

    settler.abort();
    watcher.stop();
    // The server has waited for its clients. This waits for the handlers whose clients have gone.
    registry.drain(Duration::from_secs(30)).await?;
    Ok(())
}

fn variable(name: &str) -> anyhow::Result<String> {
    env::var(name).with_context(|| format!("cannot read {name}"))
}

async fn listen(name: &str) -> anyhow::Result<TcpListener> {
    let address = variable(name)?;
    let listener = TcpListener::bind(&address).await;
    listener.with_context(|| format!("cannot listen on {address}"))
}
