//! A command for each axum route, and a request cache for the calls that handlers make.
//!
//! `cargo run --features full --example axum_routes`

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};
use tower::{BoxError, Layer};
use tower_hystrix::{
    Error, Event, HttpCacheLayer, HttpServerLayer, Registry, RequestScopeLayer, ReqwestLayer,
    by_route,
};

static LOOKUPS: AtomicU32 = AtomicU32::new(0);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let registry = Registry::adaptive();
    let client = reqwest::Client::builder().no_proxy().build()?;
    let directory = serve(Router::new().route("/users/{id}", get(look_up))).await?;

    let stack = registry
        .command("directory")
        .layer()
        .cache(HttpCacheLayer::new());
    let users = ReqwestLayer::new(stack).layer(client.clone());

    let builder = client.clone();
    let page = async move |Path(id): Path<u32>| -> Result<String, Error> {
        let name = async || {
            let response = users
                .send(builder.get(format!("{directory}/users/{id}")))
                .await?;
            response.text().await.map_err(Error::failure)
        };
        let (title, greeting) = tokio::try_join!(name(), name())?;
        Ok(format!("[{title}] Hello, {greeting}"))
    };
    let app = Router::new()
        .route("/page/{id}", get(page))
        .route("/report", get(async || StatusCode::INTERNAL_SERVER_ERROR))
        .layer(HttpServerLayer::new(registry.keyed("api", by_route)))
        .layer(RequestScopeLayer::new());
    let app = serve(app).await?;

    // A new command's circuit opens when its calls have done nothing but fail for three timeouts.
    let (began, mut failures) = (Instant::now(), 0);
    let report = || client.get(format!("{app}/report")).send();
    while report().await?.status() != StatusCode::SERVICE_UNAVAILABLE {
        failures += 1;
        sleep(Duration::from_millis(50)).await;
    }
    let waited = began.elapsed();
    println!("/report failed {failures} times in {waited:.1?}, and now gives 503");

    for id in [7, 7] {
        let text = client
            .get(format!("{app}/page/{id}"))
            .send()
            .await?
            .text()
            .await?;
        println!(
            "/page/{id}: {text} (lookups so far: {})",
            LOOKUPS.load(Relaxed)
        );
    }
    for command in registry.snapshot().commands {
        let (state, hits) = (
            command.circuit.state,
            command.total[Event::ResponseFromCache],
        );
        println!("{}: {state:?}, {hits} from the cache", command.key);
    }
    Ok(())
}

async fn look_up(Path(id): Path<u32>) -> String {
    LOOKUPS.fetch_add(1, Relaxed);
    format!("user {id}")
}

async fn serve(app: Router) -> Result<String, BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}
