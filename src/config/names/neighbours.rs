//! Keys that stand beside Hystrix's in a Spring application, and what does their job here.

use self::Neighbour::{ConnectTimeout, NextServer, Other, ReadTimeout, Retries};
use crate::config::Severity;

/// Names in lower case and without `-` or `_`, each with a note that also covers the names under it.
const NOTES: &[(&str, &str)] = &[
    (
        "hystrix.sharesecuritycontext",
        "is Spring's, and has no effect here; the request scope, deadline and tracing span always follow a call onto its pool",
    ),
    ("hystrix.stream.queue", BROKER),
    ("hystrix.stream.bus", BROKER),
    ("hystrix.stream.enabled", ROUTES),
    ("hystrix.stream.endpoint", ROUTES),
    ("hystrix.dashboard", ROUTES),
    ("hystrix.stream.config", OTHER_STREAM),
    ("hystrix.stream.utilization", OTHER_STREAM),
    ("hystrix.metrics.enabled", METRICS),
    ("hystrix.metrics.pollingintervalms", METRICS),
    (
        "hystrix.plugin",
        "names a Java class, and has no effect here; there are no plugins",
    ),
    (
        "hystrix.timer.threadpool",
        "has no effect here; timeouts and collapsers use tokio's timer",
    ),
    ("feign.hystrix.enabled", SWITCH),
    ("feign.circuitbreaker", SWITCH),
    ("spring.cloud.openfeign.circuitbreaker", SWITCH),
    ("spring.cloud.circuit.breaker.enabled", SWITCH),
    ("spring.cloud.circuitbreaker.hystrix.enabled", SWITCH),
    ("zuul.retryable", RETRIES),
    (
        "spring.config.import",
        "is not followed; add each file that holds Hystrix keys as a source",
    ),
];

/// The settings of the HTTP clients that Hystrix used to wrap, as what a name begins and ends with.
const CLIENT_SETTINGS: &[(&str, &str, Neighbour)] = &[
    ("", "ribbon.readtimeout", ReadTimeout),
    ("", "ribbon.connecttimeout", ConnectTimeout),
    ("", "ribbon.maxautoretries", Retries),
    ("", "ribbon.maxautoretriesnextserver", NextServer),
    ("", "ribbon.oktoretryonalloperations", Other(ALL_OPERATIONS)),
    ("feign.client.config.", "readtimeout", ReadTimeout),
    ("feign.client.config.", "connecttimeout", ConnectTimeout),
    ("feign.client.config.", "retryer", Retries),
    ("spring.cloud.openfeign.", "readtimeout", ReadTimeout),
    ("spring.cloud.openfeign.", "connecttimeout", ConnectTimeout),
    ("spring.cloud.openfeign.", "retryer", Retries),
    ("spring.cloud.gateway.", "responsetimeout", ReadTimeout),
    ("spring.cloud.gateway.", "connecttimeout", ConnectTimeout),
    ("zuul.host.", "sockettimeoutmillis", ReadTimeout),
    ("zuul.host.", "connecttimeoutmillis", ConnectTimeout),
    ("zuul.routes.", "retryable", Retries),
];

const READ_TIMEOUT: &str = "is the Java client's, and has no effect here; `hystrix.command.<key>.execution.isolation.thread.timeoutInMilliseconds` covers the whole call, body included";
const NO_TIMEOUT_LEFT: &str = "is the Java client's, so with `execution.timeout.enabled` off nothing here ends a call that hangs; turn that on, or give your client a timeout and remove this line";
const CONNECT_TIMEOUT: &str = "is the Java client's, and has no effect here; the command's timeout covers connecting, and your client's `connect_timeout` can set a shorter limit";
const RETRIES: &str = "is the Java client's, and retries nothing here; add the command's retry policy to your client, and set `hystrix.command.<key>.retry.maxRetries`";
const NEXT_SERVER: &str = "has no effect as it is written; `<key>.ribbon.MaxAutoRetriesNextServer` with a whole number sets `hystrix.command.<key>.replicas.maxRetries`";
const ALL_OPERATIONS: &str = "is the Java client's, and has no effect here; a request that was sent is repeated only if its method is idempotent or the client's `idempotent_if` picks it";
const SWITCH: &str = "is Spring's, and has no effect here; a client is guarded when you wrap it in a command's layer";
const BROKER: &str = "is Spring's, and has no effect here; figures are served as `hystrix.stream`, and not sent to a message broker";
const ROUTES: &str = "is Spring's, and has no effect here; the stream and the dashboard are served where you add their routes";
const OTHER_STREAM: &str =
    "has no effect here; of Hystrix's streams, only `hystrix.stream` is served";
const METRICS: &str =
    "is Spring's, and has no effect here; the `metrics` feature exports the figures";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::config) enum Neighbour {
    /// In Java this ended a call that hung, even with Hystrix's timeout off.
    ReadTimeout,
    ConnectTimeout,
    Retries,
    NextServer,
    Other(&'static str),
}

impl Neighbour {
    pub(super) fn named(relaxed_name: &str) -> Option<Self> {
        let is_under = |name| {
            let rest = relaxed_name.strip_prefix(name);
            rest.is_some_and(|rest: &str| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let ends_in = |name| {
            let rest = relaxed_name.strip_suffix(name);
            rest.is_some_and(|rest: &str| rest.is_empty() || rest.ends_with('.'))
        };
        if let Some((_, note)) = NOTES.iter().find(|(name, _)| is_under(*name)) {
            return Some(Self::Other(note));
        }
        let mut settings = CLIENT_SETTINGS.iter();
        let found =
            settings.find(|(start, end, _)| relaxed_name.starts_with(start) && ends_in(*end));
        found.map(|(.., neighbour)| *neighbour)
    }

    /// What to say of it. `is_applied` if a setting was worked out from it.
    pub(in crate::config) fn finding(
        self,
        calls_time_out: bool,
        is_applied: bool,
    ) -> Option<(Severity, &'static str)> {
        Some(match self {
            Self::ReadTimeout if !calls_time_out => (Severity::Warning, NO_TIMEOUT_LEFT),
            Self::ReadTimeout | Self::ConnectTimeout | Self::NextServer if is_applied => {
                return None;
            }
            Self::ReadTimeout => (Severity::Note, READ_TIMEOUT),
            Self::ConnectTimeout => (Severity::Note, CONNECT_TIMEOUT),
            Self::Retries => (Severity::Note, RETRIES),
            Self::NextServer => (Severity::Note, NEXT_SERVER),
            Self::Other(note) => (Severity::Note, note),
        })
    }
}
