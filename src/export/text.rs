//! Prometheus's text format.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use super::{
    families::{Family, MetricKind},
    series::{Label, Series, subjects},
    shared::off_the_workers,
};
use crate::registry::Registry;

impl Registry {
    /// Every figure in Prometheus's text format, to answer a scrape with. It needs no recorder, and
    /// can be appended to another exporter's text.
    ///
    /// The text is written on tokio's blocking pool, so that a scrape delays no call.
    ///
    /// ```
    /// use axum::{Router, routing::get};
    /// use tower_hystrix::Registry;
    ///
    /// let registry = Registry::adaptive();
    /// let admin: Router = Router::new().route("/metrics", get(move || registry.prometheus_scrape()));
    /// ```
    pub fn prometheus_scrape(&self) -> impl Future<Output = String> + Send + use<> {
        off_the_workers(self.clone(), Self::prometheus_text)
    }

    /// The text of [`prometheus_scrape`](Self::prometheus_scrape), written on this thread.
    pub fn prometheus_text(&self) -> String {
        // The format wants each family's lines together.
        let mut families = BTreeMap::new();
        for subject in subjects(&self.snapshot()) {
            for series in &subject.series {
                let text = families
                    .entry(series.family.name)
                    .or_insert_with(|| header(series.family));
                write_line(text, &subject.label, series).expect("a String takes any text");
            }
        }
        families.into_values().collect()
    }
}

fn header(Family { name, kind, help }: &Family) -> String {
    let kind = match kind {
        MetricKind::Counter => "counter",
        MetricKind::Gauge => "gauge",
        MetricKind::Histogram => "histogram",
    };
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")
}

fn write_line(text: &mut String, (kind, key): &Label, series: &Series) -> fmt::Result {
    let (family, suffix) = (series.family.name, series.suffix);
    write!(text, "{family}{suffix}{{{kind}=\"{}\"", Escaped(key))?;
    for (name, value) in &series.labels {
        write!(text, ",{name}=\"{}\"", Escaped(value))?;
    }
    writeln!(text, "}} {}", series.value)
}

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '\\' => f.write_str(r"\\"),
            '"' => f.write_str(r#"\""#),
            '\n' => f.write_str(r"\n"),
            other => f.write_char(other),
        })
    }
}
