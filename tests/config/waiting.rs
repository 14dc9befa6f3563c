//! Calls go on while a reload, or the making of a key, is stopped halfway.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::{Config, Error, RequestCacheLayer};
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::{reports::*, support::clock::runtime};

/// Runs `calls` on another thread, and fails where they would wait for this one for ever.
fn on_another_thread(calls: impl Future + Send + 'static) {
    let (done, is_done) = mpsc::channel();
    thread::spawn(move || {
        runtime().block_on(calls);
        done.send(())
    });
    is_done.recv_timeout(Duration::from_secs(60)).unwrap();
}

/// A reload that forces a circuit open logs that while it applies the settings.
struct OnCircuitChange<F>(F);

impl<S: tracing::Subscriber, F: Fn() + 'static> tracing_subscriber::Layer<S>
    for OnCircuitChange<F>
{
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == "tower_hystrix::circuit_breaker" {
            self.0();
        }
    }
}

#[test]
fn no_call_waits_for_a_reload_and_a_key_made_during_one_has_its_settings() {
    let registry = registry();
    let backend = service_fn(async |_| Ok::<_, Error>(()));
    let keyed = registry.keyed("api", u32::clone).layer(backend);
    runtime().block_on(keyed.clone().oneshot(1)).unwrap();
    registry.command("opened");
    let patient = |it: tower_hystrix::CommandSettings| it.timeout_enabled(false);
    registry.command_with("disk", patient).unwrap();

    let shared = registry.clone();
    let calls = move || {
        let (registry, keyed) = (shared.clone(), keyed.clone());
        on_another_thread(async move {
            keyed.clone().oneshot(1).await.unwrap();
            keyed.oneshot(2).await.unwrap();
            let disk = registry.command_with("disk", patient).unwrap();
            disk.run_blocking(|| Ok::<_, Error>(())).await.unwrap();
            registry.command("new");
            registry.snapshot();
            // This posts an alert.
            registry
                .load(&Config::new().pairs([(SIZE, "many")]))
                .unwrap_err();
        });
    };
    let config = properties(&format!(
        "hystrix.command.opened.circuitBreaker.forceOpen=true\nhystrix.command.default.{LIMIT}=3"
    ));
    let subscriber = tracing_subscriber::registry().with(OnCircuitChange(calls));
    tracing::subscriber::with_default(subscriber, || registry.load(&config)).unwrap();

    let commands = registry.snapshot().commands;
    let limits: Vec<_> = commands.iter().map(|it| it.permit_limit).collect();
    assert_eq!(limits, [3; 5]);
}

/// Making a key clones its layer's cache, and so this.
struct OnClone(Arc<dyn Fn() + Send + Sync>);

impl Clone for OnClone {
    fn clone(&self) -> Self {
        self.0();
        Self(self.0.clone())
    }
}

#[test]
fn no_call_waits_for_another_key_to_be_made() {
    let (hand_over, handed_over) = mpsc::channel::<futures_util::future::BoxFuture<'_, ()>>();
    let handed_over = std::sync::Mutex::new(handed_over);
    let hook = OnClone(Arc::new(move || {
        let calls = handed_over.lock().unwrap().try_recv();
        calls.into_iter().for_each(on_another_thread);
    }));
    let cache = RequestCacheLayer::new(move |_: &u32| {
        let _captured = &hook;
        None::<u32>
    });
    let registry = registry();
    let backend = service_fn(async |_| Ok::<_, Error>(()));
    let keyed = registry
        .keyed("api", u32::clone)
        .cache(cache)
        .layer(backend);
    runtime().block_on(keyed.clone().oneshot(1)).unwrap();

    let (old_key, new_key) = (keyed.clone().oneshot(1), keyed.oneshot(2));
    let has_run = Arc::new(AtomicBool::new(false));
    let has_run_there = has_run.clone();
    let calls = async move {
        old_key.await.unwrap();
        registry.command("api#1");
        has_run_there.store(true, Ordering::Relaxed);
    };
    hand_over.send(Box::pin(calls)).unwrap();
    runtime().block_on(new_key).unwrap();
    assert!(has_run.load(Ordering::Relaxed));
}
