//! Copies a registry's figures into the `metrics` facade's recorder.

use std::{
    collections::{HashMap, HashSet},
    fmt, iter, mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use ::metrics::{Gauge, Key, Level, Metadata, Recorder};

use super::{
    families::Kind,
    series::{Label, Series, Subject, subjects},
};
use crate::{
    registry::Registry,
    support::{Id, sync::lock},
};

/// A recorder cannot be told to forget a key, so evicted commands count too.
const MAX_KEYS: usize = 20_000;

static METADATA: Metadata<'_> = Metadata::new("tower_hystrix", Level::INFO, None);

impl Registry {
    /// Connects this registry to the [`metrics`](::metrics) facade. Make one, and keep it.
    pub fn metrics_publisher(&self) -> MetricsPublisher {
        MetricsPublisher {
            registry: self.clone(),
            published: Arc::default(),
        }
    }
}

/// Writes a [`Registry`]'s figures to the `metrics` recorder that is installed at that moment.
///
/// It writes totals, not increments, so a recorder that is installed late misses nothing, and
/// publishing twice counts nothing twice. The series are those of [`Registry::prometheus_text`].
///
/// ```
/// use std::time::Duration;
/// use tower_hystrix::Registry;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let registry = Registry::new();
/// tokio::spawn(registry.metrics_publisher().publish_every(Duration::from_secs(1)));
/// # }
/// ```
#[derive(Clone)]
#[must_use = "nothing is written until `publish` or `publish_every` runs"]
pub struct MetricsPublisher {
    registry: Registry,
    published: Arc<Mutex<Published>>,
}

impl MetricsPublisher {
    /// Writes the figures once, as you would just before rendering a scrape.
    pub fn publish(&self) {
        let mut published = lock(&self.published);
        // Taken under the lock, so that older figures never overwrite newer ones.
        let snapshot = self.registry.snapshot();
        ::metrics::with_recorder(|recorder| published.update(recorder, subjects(&snapshot)));
    }

    /// Writes the figures now and after each `period`, until the future is dropped.
    pub async fn publish_every(self, period: Duration) {
        loop {
            self.publish();
            tokio::time::sleep(period).await;
        }
    }
}

impl fmt::Debug for MetricsPublisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricsPublisher").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Published {
    totals: HashMap<Label, Totals>,
    /// The gauges that were last set, to be zeroed when their command is gone.
    levels: HashMap<(&'static str, Label, Vec<Label>), Gauge>,
    has_warned: bool,
}

/// Keeps one key's counts rising when its command is evicted and made again, since a recorder's
/// counter cannot go back to zero.
#[derive(Default)]
struct Totals {
    instance: Option<Id>,
    /// For each series, what earlier instances counted.
    inherited: Vec<f64>,
    latest: Vec<f64>,
}

impl Totals {
    fn carry_over(&mut self, subject: &mut Subject) {
        if mem::replace(&mut self.instance, subject.instance) != subject.instance {
            self.inherited = mem::take(&mut self.latest);
        }
        for (series, inherited) in subject.series.iter_mut().zip(&self.inherited) {
            if series.family.kind != Kind::Gauge {
                series.value += inherited;
            }
        }
        self.latest = subject.series.iter().map(|series| series.value).collect();
    }
}

impl Published {
    fn update(&mut self, recorder: &dyn Recorder, subjects: impl Iterator<Item = Subject>) {
        let mut stale = mem::take(&mut self.levels);
        let mut described = HashSet::new();
        for mut subject in subjects {
            let Some(totals) = self.totals_of(&subject.label) else {
                continue;
            };
            totals.carry_over(&mut subject);
            for series in subject.series {
                let key = key_of(&subject.label, &series);
                if described.insert((series.family.name, series.suffix)) {
                    describe(recorder, &key, &series);
                }
                if series.family.kind == Kind::Counter {
                    let counter = recorder.register_counter(&key, &METADATA);
                    counter.absolute(series.value as u64);
                    continue;
                }
                // The facade's histograms take one value for each call, and exporters make
                // summaries of them by default. So the buckets go as ready-counted series.
                let gauge = recorder.register_gauge(&key, &METADATA);
                gauge.set(series.value);
                if series.family.kind == Kind::Gauge {
                    let level = (series.family.name, subject.label.clone(), series.labels);
                    stale.remove(&level);
                    self.levels.insert(level, gauge);
                }
            }
        }
        for gauge in stale.values() {
            gauge.set(0.0);
        }
    }

    fn totals_of(&mut self, label: &Label) -> Option<&mut Totals> {
        if self.totals.len() < MAX_KEYS || self.totals.contains_key(label) {
            return Some(self.totals.entry(label.clone()).or_default());
        }
        if !mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                target: "tower_hystrix::metrics",
                key = ?label.1,
                "the recorder has had {MAX_KEYS} keys, so new ones are not published; \
                 `Registry::prometheus_text` has no such limit",
            );
        }
        None
    }
}

fn key_of(subject: &Label, series: &Series) -> Key {
    let labels: Vec<_> = iter::once(subject)
        .chain(&series.labels)
        .map(|(name, value)| ::metrics::Label::new(*name, value.clone()))
        .collect();
    Key::from_parts([series.family.name, series.suffix].concat(), labels)
}

fn describe(recorder: &dyn Recorder, key: &Key, series: &Series) {
    let (name, help) = (key.name_shared(), series.family.help.into());
    match series.family.kind {
        Kind::Counter => recorder.describe_counter(name, None, help),
        Kind::Gauge | Kind::Histogram => recorder.describe_gauge(name, None, help),
    }
}

#[cfg(test)]
mod tests {
    use ::metrics::NoopRecorder;

    use super::*;

    #[test]
    fn keys_past_the_limit_are_left_out_and_earlier_ones_go_on() {
        let label = |key: usize| ("command", key.to_string().into());
        let subject = |key| Subject {
            label: label(key),
            instance: None,
            series: Vec::new(),
        };
        let mut published = Published::default();
        published.update(&NoopRecorder, (0..=MAX_KEYS).map(subject));
        assert!(published.has_warned);
        assert!(published.totals_of(&label(MAX_KEYS)).is_none());
        assert!(published.totals_of(&label(MAX_KEYS - 1)).is_some());
    }
}
