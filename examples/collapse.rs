//! A thousand requests each look up one user, first with a call apiece and then through a
//! collapser. The clock is paused, so the times are exact.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use futures_util::future::try_join_all;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tower::BoxError;
use tower_hystrix::{Error, Registry, RequestScope};

const LOOKUPS: u32 = 1000;

/// Ten connections. A query takes 5 ms, however many rows it asks for.
struct Database {
    connections: Semaphore,
    queries: AtomicU32,
}

impl Database {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            connections: Semaphore::new(10),
            queries: AtomicU32::new(0),
        })
    }

    async fn names(self: Arc<Self>, ids: Vec<u32>) -> Result<Vec<(u32, String)>, BoxError> {
        let _connection = self.connections.acquire().await?;
        self.queries.fetch_add(1, Ordering::Relaxed);
        sleep(Duration::from_millis(5)).await;
        Ok(ids.into_iter().map(|id| (id, name_of(id))).collect())
    }
}

fn name_of(id: u32) -> String {
    format!("user {id}")
}

/// Runs each lookup as a request of its own, and gives the number of queries.
async fn measure<F>(
    label: &str,
    database: &Database,
    look_up: impl Fn(u32) -> F,
) -> Result<u32, BoxError>
where
    F: Future<Output = Result<String, Error>> + Send + 'static,
{
    let began = Instant::now();
    let requests = (0..LOOKUPS).map(|id| tokio::spawn(RequestScope::new().run(look_up(id))));
    for (id, name) in (0..).zip(try_join_all(requests).await?) {
        assert_eq!(name?, name_of(id));
    }
    let (queries, time) = (database.queries.load(Ordering::Relaxed), began.elapsed());
    println!("{label:<12} {LOOKUPS} lookups, {queries:>4} backend calls, all answered in {time:?}");
    Ok(queries)
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), BoxError> {
    let registry = Registry::new();

    let database = Database::new();
    let single = registry.command_with("user", |c| c.max_concurrent_requests(LOOKUPS as usize))?;
    measure("one by one", &database, |id| {
        let query = database.clone().names(vec![id]);
        single.run(async { query.await.map(|mut rows| rows.remove(0).1) })
    })
    .await?;

    let database = Database::new();
    let source = database.clone();
    let names = registry
        .collapser("names")
        .global()
        .max_requests_in_batch(100)
        .build(&registry.command("users"), move |ids| {
            let query = source.clone().names(ids);
            async { Ok(query.await?.into_iter().collect()) }
        })?;
    let queries = measure("collapsed", &database, |id| names.get(id)).await?;

    assert!(queries <= 20);
    Ok(())
}
