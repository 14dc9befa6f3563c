//! Several registries, each mounted in another way, and routes for a script to make calls through them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{Path, State},
    routing::post,
};
use futures_util::future::join_all;
use serde::Deserialize;
use tokio::{
    task::{JoinSet, unconstrained},
    time::sleep,
};
use tower_hystrix::{telemetry::ShowErrorText, *};

use crate::support::random::exponential;

#[derive(Default)]
struct Site {
    registry: Registry,
    traffic: Mutex<HashMap<String, JoinSet<()>>>,
}

type Sites = Arc<HashMap<&'static str, Site>>;

/// These are mounted under their names, with nothing added.
const ORDINARY: [&str; 12] = [
    "empty",
    "many",
    "quiet",
    "slow",
    "staged",
    "plain",
    "hystrix",
    "adaptive",
    "ignored",
    "restarted",
    "unused",
    "observing",
];

pub(crate) fn router() -> Router {
    let names = ["merged", "nested", "slash", "either", "phone"]
        .into_iter()
        .chain(ORDINARY);
    let sites: Sites = Arc::new(names.map(|name| (name, Site::default())).collect());
    let registry = |name| &sites[name].registry;
    registry("staged")
        .command_with("users", |it| it.allow_experiments(true))
        .unwrap();
    let mount = |router: Router<Sites>, name| {
        // The page tells two runs of a service apart by the millisecond in which each began.
        std::thread::sleep(Duration::from_millis(2));
        router.nest(&format!("/{name}"), registry(name).dashboard())
    };
    (ORDINARY.into_iter().fold(Router::new(), mount))
        .merge(registry("merged").dashboard().layer(ShowErrorText))
        .nest("/admin/nested", registry("nested").dashboard())
        .nest("/slash/", registry("slash").dashboard())
        .nest_service("/either", registry("either").dashboard())
        .nest("/phone", registry("phone").dashboard().layer(ShowErrorText))
        .route("/control/{site}/configure", post(configure))
        .route("/control/{site}/call", post(call))
        .route("/control/{site}/traffic", post(keep_calling))
        .with_state(sites)
}

async fn configure(State(sites): State<Sites>, Path(site): Path<String>, Json(text): Json<String>) {
    let config = Config::new().text("application.properties", ConfigFormat::Properties, text);
    sites[&*site].registry.load(&config).unwrap();
}

/// Calls to a pretend dependency. Shares are from 0 to 1.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Calls {
    command: String,
    /// How many, or for traffic, how many a second.
    count: u32,
    millis: f64,
    failing: f64,
    error: Option<String>,
    /// All at once, and not one after another.
    together: bool,
    /// The share that is asked for twice in one request.
    repeated: f64,
    fallback: bool,
    sheddable: bool,
    /// The dependency's errors ask for fewer calls.
    throttled: bool,
    /// They block a thread of the command's pool.
    blocking: bool,
    /// The command that each call passes through on its way to the dependency.
    through: Option<String>,
    collapser: Option<String>,
}

impl Calls {
    async fn answer(self) -> Result<(), Error> {
        let long_tail = 0.6 + 0.5 * exponential(fastrand::f64());
        sleep(Duration::from_secs_f64(self.millis * long_tail / 1000.0)).await;
        let is_up = fastrand::f64() >= self.failing;
        let text = self.error.as_deref().unwrap_or("down");
        match (is_up, self.throttled) {
            (true, _) => Ok(()),
            (false, true) => Err(Error::throttled(text)),
            (false, false) => Err(Error::failure(text)),
        }
    }

    fn collapser(&self, registry: &Registry) -> Option<Collapser<u64, ()>> {
        let calls = self.clone();
        let load = move |ids: Vec<u64>| {
            let answer = calls.clone().answer();
            async move {
                answer.await?;
                Ok(ids.into_iter().map(|id| (id, ())).collect())
            }
        };
        let builder = registry.collapser(self.collapser.as_ref()?);
        builder.build(&registry.command(&self.command), load).ok()
    }

    /// Its result shows in the metrics.
    async fn make(self, registry: Registry, collapser: Option<Collapser<u64, ()>>) {
        let command = registry.command(&self.command);
        if let Some(inner) = &self.through {
            let inner = registry.command(inner).run(self.clone().answer());
            return drop(command.run(inner).await);
        }
        if self.blocking {
            let work = move || {
                std::thread::sleep(Duration::from_secs_f64(self.millis / 1000.0));
                Ok::<_, Error>(())
            };
            return drop(command.run_blocking(work).await);
        }
        if let Some(collapser) = collapser {
            return drop(collapser.get(fastrand::u64(..)).await);
        }
        let request = async {
            for _ in 0..=u8::from(fastrand::f64() < self.repeated) {
                let call = command.run(self.clone().answer());
                drop(match self.fallback {
                    true => call.fallback(|_| Ok(())).cache_key("key").await,
                    false => call.cache_key("key").await,
                });
            }
        };
        let priority = if self.sheddable {
            Priority::Sheddable
        } else {
            Priority::Normal
        };
        priority.run(RequestScope::new().run(request)).await;
    }
}

async fn call(State(sites): State<Sites>, Path(site): Path<String>, Json(all): Json<Vec<Calls>>) {
    let registry = &sites[&*site].registry;
    for calls in all {
        registry.command(&calls.command);
        let collapser = calls.collapser(registry);
        let each =
            (0..calls.count).map(|_| calls.clone().make(registry.clone(), collapser.clone()));
        if calls.together {
            // Or the first would leave before the last had come.
            unconstrained(join_all(each)).await;
        } else {
            for call in each {
                call.await;
            }
        }
    }
}

/// Keeps calls coming, in place of each command's earlier traffic.
async fn keep_calling(
    State(sites): State<Sites>,
    Path(site): Path<String>,
    Json(all): Json<Vec<Calls>>,
) {
    let Site { registry, traffic } = &sites[&*site];
    for calls in all {
        let (registry, collapser) = (registry.clone(), calls.collapser(registry));
        let (key, mut source) = (calls.command.clone(), JoinSet::new());
        source.spawn(async move {
            let mut due = tokio::time::Instant::now();
            loop {
                due +=
                    Duration::from_secs_f64(exponential(fastrand::f64()) / f64::from(calls.count));
                tokio::time::sleep_until(due).await;
                tokio::spawn(calls.clone().make(registry.clone(), collapser.clone()));
            }
        });
        traffic.lock().unwrap().insert(key, source);
    }
}
