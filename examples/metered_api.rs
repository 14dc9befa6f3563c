//! Three tenants and a batch share one metered streaming API, which runs here on loopback.
//!
//! One tenant asks for twice the whole quota. The quiet ones are still served, the batch waits for
//! what is left, and the provider throttles nothing.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Sse, sse},
    routing::post,
    serve::ListenerExt,
};
use futures_util::{StreamExt, future::join_all, stream};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{Instant, sleep},
};
use tower::{BoxError, Layer};
use tower_hystrix::{CallContext, Registry, ReqwestClient, ReqwestLayer};

const SECOND: Duration = Duration::from_secs(1);
/// The provider's limits: calls in any second, and streams that are open at once.
const QUOTA: usize = 100;
const STREAMS: usize = 20;
/// For how many seconds the tenants call.
const SECONDS: u32 = 4;
const BATCH: u32 = 200;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (provider, url) = Provider::start().await?;
    let command = Registry::adaptive().command_with("model", |it| {
        // A little under the quota, since the network delays some calls more than others.
        it.rate_limit(QUOTA * 9 / 10, SECOND)
            .max_concurrent_requests(STREAMS)
            .streams_hold_permits(true)
    })?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let model = Model {
        guarded: ReqwestLayer::new(command).layer(client.clone()),
        client,
        url,
    };

    let tenant = |name, rate| {
        let context = CallContext::current().with_tenant(name);
        context.run(model.offer(name, rate * SECONDS, SECOND / rate))
    };
    let patient = CallContext::current().with_patience(60 * SECOND);
    let batch = patient.run(model.offer("batch", BATCH, Duration::ZERO));
    tokio::join!(
        tenant("noisy", 200),
        tenant("ann", 10),
        tenant("bob", 10),
        batch
    );
    println!(
        "the provider throttled {} calls",
        provider.throttled.load(Relaxed)
    );
    Ok(())
}

struct Model {
    guarded: ReqwestClient,
    client: reqwest::Client,
    url: String,
}

impl Model {
    async fn complete(&self) -> Result<String, BoxError> {
        let request = self.client.post(&self.url).body("Once upon a time");
        let response = self.guarded.send(request).await?.error_for_status()?;
        Ok(response.text().await?)
    }

    /// Begins `calls` that are `gap` apart, and prints how they went.
    async fn offer(&self, name: &str, calls: u32, gap: Duration) {
        let began = Instant::now();
        let served = join_all((0..calls).map(async |index| {
            sleep(gap * index).await;
            u32::from(self.complete().await.is_ok())
        }));
        let served: u32 = served.await.iter().sum();
        println!(
            "{name:>5}: {served:3} of {calls:3} served in {:.1?}",
            began.elapsed()
        );
    }
}

struct Provider {
    /// When the calls of the last second came.
    accepted: Mutex<VecDeque<Instant>>,
    streams: Arc<Semaphore>,
    throttled: AtomicU32,
}

impl Provider {
    async fn start() -> Result<(Arc<Self>, String), BoxError> {
        let provider = Arc::new(Self {
            accepted: Mutex::default(),
            streams: Arc::new(Semaphore::new(STREAMS)),
            throttled: AtomicU32::new(0),
        });
        let router = Router::new().route("/complete", post(Self::complete));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/complete", listener.local_addr()?);
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, router.with_state(provider.clone())).into_future());
        Ok((provider, url))
    }

    fn is_within_quota(&self) -> bool {
        let mut accepted = self.accepted.lock().unwrap();
        accepted.retain(|came| came.elapsed() < SECOND);
        let has_room = accepted.len() < QUOTA;
        accepted.extend(has_room.then(Instant::now));
        has_room
    }

    async fn complete(State(this): State<Arc<Self>>, _prompt: String) -> impl IntoResponse {
        let place = this.streams.clone().try_acquire_owned();
        let Some(place) = place.ok().filter(|_| this.is_within_quota()) else {
            this.throttled.fetch_add(1, Relaxed);
            return Err(StatusCode::TOO_MANY_REQUESTS);
        };
        let words = stream::iter(["there", "was", "a", "queue"]).then(move |word| {
            let _held_by_the_stream = &place;
            async move {
                sleep(SECOND / 40).await;
                Ok::<_, Infallible>(sse::Event::default().data(word))
            }
        });
        Ok(Sse::new(words))
    }
}
