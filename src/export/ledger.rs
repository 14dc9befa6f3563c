//! What one recorder has been told, so that it is told only what is new.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use super::{
    LOG,
    facade::AnyRecorder,
    families::MetricKind,
    series::{Label, REPLICA, Series, Subject},
};
use crate::support::Id;

/// A recorder cannot be told to forget a key, so evicted commands count too. Replicas have a limit
/// of the same size, which those that have left their lists count against.
const MAX_KEYS: usize = 20_000;

#[derive(Default)]
pub(super) struct Ledger {
    totals: HashMap<Label, Totals>,
    /// The gauges that are not at zero. Each is set to zero when its command or label is gone.
    raised: HashMap<(&'static str, Label, Vec<Label>), Series>,
    replicas: HashSet<(Label, Label)>,
    has_warned: bool,
}

impl Ledger {
    pub(super) fn update(
        &mut self,
        recorder: &dyn AnyRecorder,
        subjects: impl Iterator<Item = Subject>,
    ) {
        let mut stale = mem::take(&mut self.raised);
        let mut described = HashSet::new();
        for mut subject in subjects {
            let Some(totals) = self.totals_of(&subject.label) else {
                continue;
            };
            totals.convert(&mut subject);
            for series in subject.series {
                if !self.has_room_for(&subject.label, &series) {
                    continue;
                }
                if described.insert((series.family.name, series.suffix)) {
                    recorder.describe(&series);
                }
                recorder.write(&subject.label, &series);
                if series.family.kind == MetricKind::Gauge && series.value != 0.0 {
                    let id = (
                        series.family.name,
                        subject.label.clone(),
                        series.labels.clone(),
                    );
                    stale.remove(&id);
                    self.raised.insert(id, series);
                }
            }
        }
        for ((_, subject, _), series) in stale {
            recorder.write(
                &subject,
                &Series {
                    value: 0.0,
                    ..series
                },
            );
        }
    }

    fn totals_of(&mut self, label: &Label) -> Option<&mut Totals> {
        if self.totals.len() < MAX_KEYS || self.totals.contains_key(label) {
            return Some(self.totals.entry(label.clone()).or_default());
        }
        self.warn_of(label);
        None
    }

    fn has_room_for(&mut self, command: &Label, series: &Series) -> bool {
        let Some(replica) = series.labels.iter().find(|label| label.0 == REPLICA) else {
            return true;
        };
        let key = (command.clone(), replica.clone());
        if self.replicas.len() < MAX_KEYS || self.replicas.contains(&key) {
            self.replicas.insert(key);
            return true;
        }
        self.warn_of(replica);
        false
    }

    fn warn_of(&mut self, label: &Label) {
        if !mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                target: LOG,
                key = ?label.1,
                "the recorder has had {MAX_KEYS} keys, so new ones are not published; \
                 `Registry::prometheus_scrape` has no such limit",
            );
        }
    }
}

/// One key's counts, which go on rising when its command is evicted and made again.
#[derive(Default)]
struct Totals {
    instance: Option<Id>,
    /// For each series, what the key's current command had counted when it was last published.
    last: Vec<f64>,
    /// For each series, the sum over all the commands that the key has had.
    overall: Vec<f64>,
}

impl Totals {
    /// Turns each counter into its rise since the last time, and each bucket into its overall total.
    fn convert(&mut self, subject: &mut Subject) {
        if mem::replace(&mut self.instance, subject.instance) != subject.instance {
            self.last.clear();
        }
        self.last.resize(subject.series.len(), 0.0);
        self.overall.resize(subject.series.len(), 0.0);
        let held = self.last.iter_mut().zip(&mut self.overall);
        for (series, (last, overall)) in subject.series.iter_mut().zip(held) {
            // A counter may later take the place of a gauge.
            if series.family.kind == MetricKind::Gauge {
                continue;
            }
            let rise = series.value - mem::replace(last, series.value);
            *overall += rise;
            series.value = match series.family.kind {
                MetricKind::Histogram => *overall,
                _ => rise,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_past_the_limit_are_left_out_and_earlier_ones_go_on() {
        let label = |key: usize| ("command", key.to_string().into());
        let subject = |key| Subject {
            label: label(key),
            instance: None,
            series: Vec::new(),
        };
        let recorder: &dyn ::metrics::Recorder = &::metrics::NoopRecorder;
        let mut ledger = Ledger::default();
        ledger.update(&recorder, (0..=MAX_KEYS).map(subject));
        assert!(ledger.has_warned);
        assert!(ledger.totals_of(&label(MAX_KEYS)).is_none());
        assert!(ledger.totals_of(&label(MAX_KEYS - 1)).is_some());
    }
}
