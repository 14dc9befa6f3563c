//! The recorders of the `metrics` crate.
//!
//! Each of its versions has a recorder of its own, which sees nothing that is written to another's.
//! Exporters are split between 0.24 and 0.25, so both are written to.

use std::{iter, ptr};

use super::{
    families::MetricKind,
    series::{Label, Series},
};

/// A recorder of either version.
pub(super) trait AnyRecorder {
    /// Tells it from other recorders.
    fn address(&self) -> usize;
    fn describe(&self, series: &Series);
    /// Adds the series' value to a counter, or sets a gauge to it.
    fn write(&self, subject: &Label, series: &Series);
}

macro_rules! recorder_of {
    ($metrics:ident) => {
        impl AnyRecorder for &dyn ::$metrics::Recorder {
            fn address(&self) -> usize {
                ptr::from_ref(*self).addr()
            }

            fn describe(&self, series: &Series) {
                let (name, help) = (series.name().into(), series.family.help.into());
                match series.family.kind {
                    MetricKind::Counter => (**self).describe_counter(name, None, help),
                    MetricKind::Gauge | MetricKind::Histogram => {
                        (**self).describe_gauge(name, None, help)
                    }
                }
            }

            fn write(&self, subject: &Label, series: &Series) {
                use ::$metrics::{Key, Label, Level, Metadata};
                static METADATA: Metadata<'_> = Metadata::new("tower_hystrix", Level::INFO, None);

                let labels = iter::once(subject).chain(&series.labels);
                let labels = labels.map(|(name, value)| Label::new(*name, value.clone()));
                let key = Key::from_parts(series.name(), Vec::from_iter(labels));
                match series.family.kind {
                    // statsd has no way to set a counter.
                    MetricKind::Counter => (**self)
                        .register_counter(&key, &METADATA)
                        .increment(series.value as u64),
                    // The facade's histograms take one value for each call, and exporters make
                    // summaries of them by default. So the buckets go as ready-counted series.
                    MetricKind::Gauge | MetricKind::Histogram => {
                        (**self).register_gauge(&key, &METADATA).set(series.value)
                    }
                }
            }
        }
    };
}

recorder_of!(metrics);
recorder_of!(metrics_0_24);

/// Lends `visit` each version's recorder, and returns false if neither seems to have one.
pub(super) fn with_recorders(mut visit: impl FnMut(&dyn AnyRecorder)) -> bool {
    ::metrics::with_recorder(|new| {
        ::metrics_0_24::with_recorder(|old| {
            // The facade cannot be asked whether a recorder is installed, but the no-op recorder
            // that it lends in that case has a size of zero.
            let has = [size_of_val(new) > 0, size_of_val(old) > 0];
            let has_any = has.contains(&true);
            for (recorder, is_there) in [&new as &dyn AnyRecorder, &old].into_iter().zip(has) {
                if is_there || !has_any {
                    visit(recorder);
                }
            }
            has_any
        })
    })
}
