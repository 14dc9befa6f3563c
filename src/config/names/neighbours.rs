//! Keys that stand beside Hystrix's in a Spring application, and what does their job here.

/// A relaxed name, which also covers the names under it, and its note.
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
    (
        "feign.hystrix.enabled",
        "is Feign's, and has no effect here; a client is guarded when you wrap it in a command's layer",
    ),
    (
        "spring.config.import",
        "is not followed; add each file that holds Hystrix keys as a source",
    ),
];

/// These also stand after a client's name, as in `users.ribbon.ReadTimeout`.
const RIBBON_NOTES: &[(&str, &str)] = &[
    (
        "ribbon.readtimeout",
        "is Ribbon's, and has no effect here; `hystrix.command.<key>.execution.isolation.thread.timeoutInMilliseconds` covers the whole call, body included",
    ),
    (
        "ribbon.connecttimeout",
        "is Ribbon's, and has no effect here; the command's timeout covers connecting, and your client's `connect_timeout` can set a shorter limit",
    ),
];

const BROKER: &str = "is Spring's, and has no effect here; figures are served as `hystrix.stream`, and not sent to a message broker";
const ROUTES: &str = "is Spring's, and has no effect here; the stream and the dashboard are served where you add their routes";
const OTHER_STREAM: &str =
    "has no effect here; of Hystrix's streams, only `hystrix.stream` is served";
const METRICS: &str =
    "is Spring's, and has no effect here; the `metrics` feature exports the figures";

pub(super) fn note(relaxed_name: &str) -> Option<&'static str> {
    let is_under = |name| {
        let rest = relaxed_name.strip_prefix(name);
        rest.is_some_and(|rest: &str| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let ends_in = |name| {
        let rest = relaxed_name.strip_suffix(name);
        rest.is_some_and(|rest: &str| rest.is_empty() || rest.ends_with('.'))
    };
    let own = NOTES.iter().find(|(name, _)| is_under(*name));
    let found = own.or_else(|| RIBBON_NOTES.iter().find(|(name, _)| ends_in(*name)));
    found.map(|(_, note)| *note)
}
