//! Copies a registry's figures into the `metrics` facade's recorder.

use std::time::Duration;

use super::{
    LOG, facade,
    series::subjects,
    shared::{Published, off_the_workers},
};
use crate::{
    registry::Registry,
    support::{opaque_debug, sync::lock},
};

impl Registry {
    /// Connects this registry to the [`metrics`](::metrics) facade.
    pub fn metrics_publisher(&self) -> MetricsPublisher {
        MetricsPublisher(self.clone())
    }
}

/// Writes a [`Registry`]'s figures to the recorder of `metrics` 0.24 or 0.25 that is installed at
/// that moment. If there is none, it logs one warning.
///
/// A recorder that is installed late misses nothing, and publishing twice counts nothing twice.
/// The series are those of [`Registry::prometheus_text`].
///
/// ```
/// use std::time::Duration;
/// use tower_hystrix::Registry;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let registry = Registry::adaptive();
/// tokio::spawn(registry.metrics_publisher().publish_every(Duration::from_secs(1)));
/// # }
/// ```
#[derive(Clone)]
#[must_use = "nothing is written until `publish` or `publish_every` runs"]
pub struct MetricsPublisher(Registry);

opaque_debug!(MetricsPublisher);

impl MetricsPublisher {
    /// Writes the figures once, on this thread, as you would just before rendering a scrape.
    pub fn publish(&self) {
        publish(&self.0);
    }

    /// Writes the figures now and after each `period`, until the future is dropped.
    ///
    /// The work is done on tokio's blocking pool, so it reaches only a global recorder.
    pub async fn publish_every(self, period: Duration) {
        loop {
            off_the_workers(self.0.clone(), publish).await;
            tokio::time::sleep(period).await;
        }
    }
}

fn publish(registry: &Registry) {
    let shared = registry.published::<Published>();
    let mut ledgers = lock(&shared.ledgers);
    // Taken under the lock, so that older figures never overwrite newer ones.
    let snapshot = registry.snapshot();
    let has_recorder = facade::with_recorders(|recorder| {
        let ledger = ledgers.entry(recorder.address()).or_default();
        ledger.update(recorder, subjects(&snapshot));
    });
    if !has_recorder {
        shared.missing_recorder.call_once(|| {
            tracing::warn!(
                target: LOG,
                "no recorder of `metrics` 0.24 or 0.25 is installed, so Hystrix's figures go nowhere until one is; \
                 `cargo tree -i metrics` shows which version your exporter uses",
            );
        });
    }
}
