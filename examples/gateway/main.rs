//! A reverse proxy that guards its upstream with one command.
//!
//! `cargo run --release --features full --example gateway` plays an outage by itself. Add
//! `-- --listen 127.0.0.1:8080 --upstream http://127.0.0.1:8000` to guard a server of your own.

mod demo;
mod forwarding;
mod proxy;
mod signals;

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
};

use axum::{Router, http::HeaderName, routing::get, serve::ListenerExt};
use clap::Parser;
use futures_util::FutureExt;
use tokio::{net::TcpListener, sync::oneshot, task::JoinHandle};
use tower::BoxError;
use tower_hystrix::{Config, Registry};

/// A reverse proxy that guards its upstream. With no upstream, it plays an outage by itself.
#[derive(Parser)]
struct Options {
    /// Where the proxy listens
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// The server to guard, such as http://127.0.0.1:8000. Give it once for each replica, or list
    /// them in the configuration as `upstream.ribbon.listOfServers`
    #[arg(long, value_name = "URL")]
    // Not parsed by clap, whose refusal would quote a password in it.
    upstream: Vec<String>,
    /// Where the dashboard, /hystrix.stream and /metrics are served
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    admin: String,
    /// A Hystrix configuration file, reloaded when it changes. The command's key is `upstream`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A header that names each request's tenant. Tenants share an overloaded upstream equally
    #[arg(long, value_name = "NAME")]
    tenant_header: Option<HeaderName>,
    /// Change no exchange, and only show what guarding would do. The configuration outranks it
    #[arg(long)]
    observe: bool,
    /// Repeat the demo until interrupted
    #[arg(long, conflicts_with = "upstream")]
    forever: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
    match run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<(), BoxError> {
    let registry = Registry::adaptive();
    registry.observe_only(options.observe);
    let watcher = options
        .config
        .map(|file| registry.watch(Config::new().file(file)))
        .transpose()?;
    let command = registry.command("upstream");

    let (addresses, upstream) = forwarding::parse_upstreams(&options.upstream)
        .map_err(|why| format!("invalid --upstream: {why}"))?;
    if !addresses.is_empty() {
        command.update(|it| it.replicas(addresses))?;
    }
    let router = proxy::router(&command, upstream, options.tenant_header);
    let demo = match command.snapshot().replicas.is_empty() {
        true => Some(demo::Upstream::start().await?),
        false => None,
    };
    if let Some(demo) = &demo {
        command.update(|it| it.replicas([&demo.url]))?;
    }
    let mut signals = signals::Signals::listen()?;
    let proxy = Server::start(&options.listen, router).await?;
    let admin = Server::start(&options.admin, admin(registry)).await?;
    println!("proxy: http://{}", proxy.address);
    println!("dashboard: http://{}/", admin.address);

    match &demo {
        Some(demo) => tokio::select! {
            played = demo.play(proxy.address, &command, options.forever) => played?,
            () = signals.next() => {}
        },
        None => signals.next().await,
    }
    tracing::info!("stopping once the open requests have ended");
    tokio::select! {
        finished = proxy.finish() => finished?,
        () = signals.next() => return Err("stopped with requests still open".into()),
    }
    if let Some(watcher) = watcher {
        watcher.stop();
    }
    Ok(())
}

fn admin(registry: Registry) -> Router {
    let dashboard = registry.dashboard();
    dashboard.route("/metrics", get(move || registry.prometheus_scrape()))
}

/// Serves a router in the background, and takes connections until it is dropped.
struct Server {
    address: SocketAddr,
    task: JoinHandle<io::Result<()>>,
    keep_listening: oneshot::Sender<()>,
}

impl Server {
    async fn start(address: &str, router: Router) -> Result<Self, BoxError> {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
        let address = listener.local_addr()?;
        // A streamed body comes in small writes, which must not wait for each other.
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let (keep_listening, dropped) = oneshot::channel();
        let server = axum::serve(listener, service).with_graceful_shutdown(dropped.map(drop));
        let task = tokio::spawn(server.into_future());
        Ok(Self {
            address,
            task,
            keep_listening,
        })
    }

    /// Takes no more connections, and waits for the requests that are open.
    async fn finish(self) -> Result<(), BoxError> {
        drop(self.keep_listening);
        Ok(self.task.await??)
    }
}
