//! Random stacks. A new kind of layer needs a [`Part`], and a line each in `random` and `around`.

use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use http::{Method, Request, Response};
use tower::{
    BoxError, Layer, Service, ServiceExt, buffer::Buffer, layer::layer_fn, retry::Retry,
    service_fn, util::BoxCloneSyncService,
};
use tower_hystrix::*;

use super::backend::{Journal, Transport};

pub type Client = BoxCloneSyncService<Request<Body>, Response<Body>, Error>;

/// All that lies between the callers and the first backend.
#[derive(Debug)]
pub struct Plan {
    is_server: bool,
    /// Outside the adapter.
    outer: Vec<Part>,
    first: Upstream,
}

/// An adapter's stack, outermost part first, and what is under it.
#[derive(Clone, Debug)]
struct Upstream(Vec<Part>, Transport);

#[derive(Clone, Debug)]
enum Part {
    Command {
        limit: usize,
        is_adaptive: bool,
        is_threaded: bool,
        is_left_to_finish: bool,
    },
    /// A command whose circuit is open for a random half of the calls.
    Flapping,
    Timeout,
    Retry,
    /// Somebody else's retry layer, which meets an open circuit when it tries again.
    RetryIntoOpenCircuit,
    Cache,
    LastGood,
    SecondUpstream(Upstream),
    SecondClient(Upstream),
    SecondServiceWithNoAdapter,
    /// A guarded client, whose inner service is the rest of the stack.
    Nested(Vec<Part>),
    ReplaceBody,
    /// Keeps only the method, the URI and the headers.
    RebuildRequest,
    /// Keeps only the text of an error.
    ReplaceError,
    Buffer,
    Spawn {
        carries_context: bool,
    },
}

impl Plan {
    pub fn random(rng: &mut Rng) -> Self {
        let mut plan = Self {
            is_server: rng.u8(..4) == 0,
            outer: Part::several(rng, 2, 1),
            first: Upstream(Part::several(rng, 6, 2), Transport::random(rng)),
        };
        // A stored answer needs a success and then a failure under one key, which is rare.
        if rng.u8(..3) == 0 {
            plan.first.0.insert(0, Part::LastGood);
        }
        // Neither the context nor the error could tell of an attempt under these two together.
        match plan.may_lose_context() && plan.has(|it| matches!(it, Part::RetryIntoOpenCircuit)) {
            true => Self::random(rng),
            false => plan,
        }
    }

    /// Behind a `Buffer`, a call that moves to another task has no context to take along.
    fn may_lose_context(&self) -> bool {
        let moves = |it: &Part| {
            matches!(
                it,
                Part::Spawn { .. }
                    | Part::Command {
                        is_threaded: true,
                        ..
                    }
            )
        };
        self.has(|it| {
            matches!(
                it,
                Part::Spawn {
                    carries_context: false
                }
            )
        }) || (self.has(|it| matches!(it, Part::Buffer)) && self.has(moves))
    }

    fn has(&self, matches: fn(&Part) -> bool) -> bool {
        let mut parts = self.outer.iter().chain(&self.first.0);
        parts.any(|part| part.is_or_has(matches))
    }

    /// Whether a refusal may stand for a call that ran. Somebody else's retry layer reports what it
    /// likes, and a read that fails at a second upstream gets the first one's error.
    pub fn may_hide_a_run(&self, method: &Method) -> bool {
        use Part::{SecondClient, SecondServiceWithNoAdapter, SecondUpstream};
        // A server answers for one attempt, and knows nothing of its client's earlier ones.
        let is_retry = |it: &Part| it.is_or_has(|it| matches!(it, Part::Retry));
        let is_server_retried = self.is_server && self.outer.iter().any(is_retry);
        let is_second = |it: &Part| {
            matches!(
                it,
                SecondUpstream(_) | SecondClient(_) | SecondServiceWithNoAdapter
            )
        };
        self.has(|it| matches!(it, Part::RetryIntoOpenCircuit))
            || (method.is_safe() && self.has(is_second))
            || (method.is_idempotent() && is_server_retried)
    }

    pub fn build(&self, journal: &Journal) -> Client {
        let adapted = match self.is_server {
            true => {
                let adapter = HttpServerLayer::new(stack(&self.first.0, journal));
                boxed(adapter.layer(journal.backend("first", false)))
            }
            false => boxed(self.first.build(journal, "first", "first")),
        };
        wrap(&self.outer, adapted, journal)
    }
}

impl Upstream {
    /// `host` is the one that its requests name.
    fn build(&self, journal: &Journal, name: &'static str, host: &str) -> HttpClient {
        let adapter = HttpClientLayer::new(stack(&self.0, journal));
        self.1.under(&adapter, journal, name, host)
    }
}

impl Part {
    /// Up to `most` parts, which may hold stacks of their own down to `depth`.
    fn several(rng: &mut Rng, most: usize, depth: u8) -> Vec<Self> {
        let count = rng.usize(..=most);
        (0..count).map(|_| Self::random(rng, depth)).collect()
    }

    fn random(rng: &mut Rng, depth: u8) -> Self {
        let inner = |rng: &mut Rng| Self::several(rng, 3, depth - 1);
        match rng.u8(..if depth == 0 { 17 } else { 23 }) {
            0..3 => Self::Command {
                limit: rng.usize(1..6),
                is_adaptive: rng.bool(),
                is_threaded: rng.u8(..8) == 0,
                is_left_to_finish: rng.bool(),
            },
            3 | 4 => Self::Flapping,
            5 => Self::Timeout,
            6 => Self::Retry,
            7 => Self::RetryIntoOpenCircuit,
            8 => Self::Cache,
            9 | 10 => Self::LastGood,
            11 => Self::ReplaceBody,
            12 => Self::RebuildRequest,
            13 => Self::ReplaceError,
            14 => Self::Buffer,
            15 => Self::Spawn {
                carries_context: rng.bool(),
            },
            16 => Self::SecondServiceWithNoAdapter,
            17..20 => Self::SecondUpstream(Upstream(inner(rng), Transport::random(rng))),
            20 | 21 => Self::SecondClient(Upstream(inner(rng), Transport::random(rng))),
            _ => Self::Nested(inner(rng)),
        }
    }

    fn is_or_has(&self, matches: fn(&Self) -> bool) -> bool {
        let inner = match self {
            Self::SecondUpstream(Upstream(parts, _))
            | Self::SecondClient(Upstream(parts, _))
            | Self::Nested(parts) => &**parts,
            _ => &[],
        };
        matches(self) || inner.iter().any(|part| part.is_or_has(matches))
    }

    fn around(&self, inner: Client, journal: &Journal) -> Client {
        match self {
            &Self::Command {
                limit,
                is_adaptive,
                is_threaded,
                is_left_to_finish,
            } => {
                let registry = if is_adaptive {
                    Registry::adaptive()
                } else {
                    Registry::new()
                };
                let isolation = if is_threaded {
                    Isolation::Thread
                } else {
                    Isolation::Semaphore
                };
                let command = registry.command_with("part", |it| {
                    it.timeout(Duration::from_millis(100))
                        .request_volume_threshold(5)
                        .sleep_window(Duration::from_millis(300))
                        .max_concurrent_requests(limit)
                        .isolation(isolation)
                        .interrupt_on_timeout(!is_left_to_finish)
                });
                boxed(command.unwrap().layer().layer(inner))
            }
            Self::Flapping => {
                let (open, journal) = (short_circuit(inner.clone()), journal.clone());
                boxed(service_fn(move |request| {
                    let chosen = if journal.rng().bool() { &open } else { &inner };
                    chosen.clone().oneshot(request)
                }))
            }
            Self::Timeout => boxed(TimeoutLayer::new(Duration::from_millis(200)).layer(inner)),
            Self::Retry => boxed(Retry::new(
                Registry::new().command("part").retry_policy(),
                inner,
            )),
            Self::RetryIntoOpenCircuit => {
                let open = short_circuit(inner.clone());
                boxed(service_fn(move |request: Request<Body>| {
                    let again = open.clone().oneshot(request.clone());
                    inner
                        .clone()
                        .oneshot(request)
                        .then(async |result| match result {
                            Ok(response) => Ok(response),
                            Err(_) => again.await,
                        })
                }))
            }
            Self::Cache => boxed(HttpCacheLayer::new().layer(inner)),
            Self::LastGood => {
                boxed(FallbackLayer::last_good_response(HttpCacheKey::of).layer(inner))
            }
            Self::SecondUpstream(second) => {
                let base = "http://second".parse().unwrap();
                boxed(
                    FallbackLayer::upstream(base, second.build(journal, "second", "second"))
                        .layer(inner),
                )
            }
            Self::SecondClient(second) => {
                boxed(FallbackLayer::service(second.build(journal, "second", "first")).layer(inner))
            }
            Self::SecondServiceWithNoAdapter => {
                boxed(FallbackLayer::service(journal.backend("second", false)).layer(inner))
            }
            Self::Nested(parts) => boxed(HttpClientLayer::new(stack(parts, journal)).layer(inner)),
            Self::ReplaceBody => boxed(inner.map_request(|request: Request<Body>| {
                request.map(|body| body.as_bytes().unwrap_or_default().to_vec().into())
            })),
            Self::RebuildRequest => boxed(inner.map_request(|mut request: Request<Body>| {
                request.extensions_mut().clear();
                request
            })),
            Self::ReplaceError => boxed(inner.map_err(|error| error.to_string())),
            Self::Buffer => boxed(Buffer::new(inner, 4)),
            &Self::Spawn { carries_context } => boxed(service_fn(move |request| {
                let context = carries_context.then(CallContext::current);
                let call = context
                    .unwrap_or_default()
                    .run(inner.clone().oneshot(request));
                tokio::spawn(call).map(|joined| joined.map_err(Error::failure)?)
            })),
        }
    }
}

fn short_circuit(inner: Client) -> Client {
    let command = Registry::new().command("open");
    command.circuit_breaker().force_open();
    boxed(command.layer().layer(inner))
}

fn stack(parts: &[Part], journal: &Journal) -> impl HttpStack + use<> {
    let (parts, journal) = (parts.to_vec(), journal.clone());
    layer_fn(move |endpoint: integration::Endpoint| wrap(&parts, Client::new(endpoint), &journal))
}

fn wrap(parts: &[Part], inner: Client, journal: &Journal) -> Client {
    (parts.iter()).rfold(inner, |inner, part| part.around(inner, journal))
}

fn boxed<S>(service: S) -> Client
where
    S: Service<Request<Body>, Response = Response<Body>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    Client::new(service.map_err(|error| Error::from(error.into())))
}
