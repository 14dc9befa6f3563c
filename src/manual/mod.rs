// Publishes the pages of `docs/` in rustdoc, which also makes their snippets doctests.
//
// `links.md` comes before each page, so that its targets for the page's links are the ones used.
// `pictures.md` does the same for images. `tests/manual.rs` writes both.
#![doc = include_str!("links.md")]
#![doc = include_str!("../../docs/README.md")]

macro_rules! pages {
    ($($name:ident: $file:literal $(with $pictures:literal)?,)+) => {$(
        $(#[cfg_attr(doc, doc = include_str!($pictures))])?
        #[doc = include_str!("links.md")]
        // The snippets need every feature.
        #[cfg_attr(
            any(not(doctest), feature = "full"),
            doc = include_str!(concat!("../../docs/", $file))
        )]
        pub mod $name {}
    )+};
}

pages! {
    adaptive: "adaptive.md",
    architecture: "architecture.md",
    axum: "axum.md",
    circuit_breaker: "circuit-breaker.md",
    collapsing: "collapsing.md",
    coming_from_hystrix: "coming-from-hystrix.md",
    commands: "commands.md",
    compiler_errors: "compiler-errors.md",
    configuration: "configuration.md",
    dashboard: "dashboard.md" with "pictures.md",
    deadlines: "deadlines.md",
    errors: "errors.md",
    fallback: "fallback.md",
    finishing: "finishing.md",
    game_days: "game-days.md",
    gateway: "gateway.md",
    guide: "guide.md",
    http: "http.md",
    hyper: "hyper.md",
    last_good: "last-good.md",
    layers: "layers.md",
    metrics: "metrics.md",
    observing: "observing.md",
    scorecard: "scorecard.md",
    performance: "performance.md",
    prometheus: "prometheus.md",
    properties: "properties.md",
    rate_limit: "rate-limit.md",
    replicas: "replicas.md",
    request_cache: "request-cache.md",
    reqwest: "reqwest.md",
    retries: "retries.md",
    semaphore: "semaphore.md",
    sharing: "sharing.md",
    thread_pool: "thread-pool.md",
    timeout: "timeout.md",
    tonic: "tonic.md",
    what_counts: "what-counts.md",
}

// Its snippets need sqlx and redis, so `examples/checkout` compiles them.
#[doc = include_str!("links.md")]
#[cfg_attr(not(doctest), doc = include_str!(concat!("../../docs/", "recipes.md")))]
pub mod recipes {}

#[cfg(all(doctest, feature = "full"))]
#[doc = include_str!("../../README.md")]
mod readme {}
