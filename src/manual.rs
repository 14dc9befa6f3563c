//! Compiles and runs every Rust snippet of the manual, as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)+) => {$(
        #[doc = include_str!(concat!("../", $path))]
        mod $name {}
    )+};
}

pages! {
    readme: "README.md",
    adaptive_limit: "docs/adaptive-limit.md",
    architecture: "docs/architecture.md",
    axum: "docs/axum.md",
    collapsing: "docs/collapsing.md",
    coming_from_hystrix: "docs/coming-from-hystrix.md",
    commands: "docs/commands.md",
    compiler_errors: "docs/compiler-errors.md",
    composing: "docs/composing.md",
    configuration: "docs/configuration.md",
    dashboard: "docs/dashboard.md",
    deadlines: "docs/deadlines.md",
    errors: "docs/errors.md",
    finishing: "docs/finishing.md",
    game_days: "docs/game-days.md",
    gateway: "docs/gateway.md",
    http: "docs/http.md",
    hyper: "docs/hyper.md",
    last_good: "docs/last-good.md",
    layers: "docs/layers.md",
    metrics: "docs/metrics.md",
    performance: "docs/performance.md",
    prometheus: "docs/prometheus.md",
    properties: "docs/properties.md",
    reqwest: "docs/reqwest.md",
    retries: "docs/retries.md",
    tonic: "docs/tonic.md",
    what_counts: "docs/what-counts.md",
}
