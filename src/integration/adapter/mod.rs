//! What all adapters share.
//!
//! ```text
//! caller -> Top -> the user's stack -> Endpoint -> the inner service
//! ```
//!
//! `Top` and `Endpoint` each erase a type, which costs one box for each call. In return, the
//! services can be named in a struct, and they compile inside `tokio::spawn` over any stack. A stack
//! that is just a command takes the shorter way in `direct`.

mod attempt;
mod attempting;
mod deadline;
mod direct;
mod endpoint;
mod exchange;
mod failed;
mod finishing;
mod future;
mod handling;
mod intake;
mod observed;
mod options;
mod outcome;
mod pause;
mod priority;
mod protocol;
mod read_ahead;
mod replicas;
mod route;
mod stream;
mod tenant;
mod top;
#[cfg(feature = "reqwest")]
mod unconverted;
mod wakeup;

use std::{any::Any, fmt, sync::Arc};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use tower::{BoxError, Service};
use tower_layer::Layer;

pub(super) use deadline::DeadlineHeader;
pub use endpoint::{Endpoint, EndpointFuture};
pub(super) use exchange::Exchange;
pub use failed::FailedResponse;
pub(super) use finishing::server_finishing;
pub use future::AdapterFuture;
pub(super) use future::{Finish, StackCall, finish};
pub(super) use options::{Options, Side, Treatment, client_options, common_options};
pub(super) use pause::is_message_stream;
#[cfg(feature = "tonic")]
pub(super) use pause::media_type_starts_with;
pub(super) use priority::server_priority;
pub(super) use protocol::{Protocol, Shape};
pub(super) use route::Route;
pub(super) use tenant::server_tenant;
pub(super) use top::Top;
#[cfg(feature = "reqwest")]
pub(super) use unconverted::Unconverted;

use self::{direct::Direct, endpoint::InnerService};
use super::{body::Body, sending::Sending};
use crate::{
    call::Dispatch,
    command::{Command, CommandLayer, Roster},
    error::Error,
};

pub(super) type Outcome = Result<Response<Body>, Error>;
pub(super) type BoxedCall = BoxFuture<'static, Outcome>;
type Handler = Box<dyn Fn(Request<Body>) -> BoxedCall + Send + Sync>;

/// Why a request that is passed as `&mut Option` is there. Each function on its way would copy a
/// request that was passed by value.
const LENT: &str = "the caller lends a request";

/// Boxes the future that `make` returns. The box comes first, so that the future, which is several
/// hundred bytes, can be built in it.
#[inline]
fn boxed<F: Future<Output = Outcome> + Send + 'static>(make: impl FnOnce() -> F) -> BoxedCall {
    Box::<F>::into_pin(Box::write(Box::new_uninit(), make()))
}

/// A stack around its endpoint, and the commands in it.
#[allow(
    unnameable_types,
    missing_debug_implementations,
    reason = "sealed: named only by `HttpStack`"
)]
pub struct Wrapped(Handler, Roster);

/// What an adapter takes: a [`Command`](crate::Command), one layer, or a `ServiceBuilder` of them.
///
/// It is implemented for every layer whose service is `Clone + Send + Sync` and turns an
/// `http::Request<Body>` into an `http::Response<Body>`, with this crate's [`Body`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a stack that an adapter can hold",
    note = "it must be a `Layer` whose service takes `http::Request<tower_hystrix::Body>` and \
            gives `http::Response<tower_hystrix::Body>`; check the type of each fallback and key",
    note = "its service must be `Clone + Send + Sync`: put a `BufferLayer` over one that is not"
)]
pub trait HttpStack: Send + Sync + 'static {
    #[doc(hidden)]
    fn wrap(&self, endpoint: Endpoint) -> Wrapped;
}

impl<L, S> HttpStack for L
where
    L: Layer<Endpoint, Service = S> + Send + Sync + 'static,
    S: Service<Request<Body>, Response = Response<Body>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    fn wrap(&self, endpoint: Endpoint) -> Wrapped {
        let (service, roster) = Roster::of(|| self.layer(endpoint));
        let call = move |request| boxed(|| Dispatch::start(&mut service.clone(), request));
        Wrapped(Box::new(call), roster)
    }
}

/// A stack and the way to treat the calls through it: the content of every adapter's layer.
#[derive(Clone)]
pub(super) struct Adapter {
    stack: Arc<dyn HttpStack>,
    /// The stack, if its type shows that it is nothing but a command.
    sole_command: Option<Command>,
    options: Arc<Options>,
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.options.fmt(f)
    }
}

impl Adapter {
    pub(super) fn new(stack: impl HttpStack, options: Options) -> Self {
        let any = &stack as &dyn Any;
        let as_layer = || any.downcast_ref().map(<CommandLayer>::command);
        Self {
            sole_command: any.downcast_ref().or_else(as_layer).cloned(),
            stack: Arc::new(stack),
            options: Arc::new(options),
        }
    }

    pub(super) fn options(&mut self) -> &mut Options {
        Arc::make_mut(&mut self.options)
    }

    pub(super) fn around<S, B>(&self, inner: S) -> Top
    where
        S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: http_body::Body<Data = bytes::Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let inner = Sending::new(inner, self.options.throttling_is_refusal);
        let direct = self.sole_command.clone().map(|command| {
            let (service, options) = (inner.clone(), self.options.clone());
            (command, Box::new(InnerService { service, options }) as _)
        });
        self.on_top_of(Endpoint::new(self.options.clone(), inner), direct)
    }

    fn on_top_of(&self, endpoint: Endpoint, direct: Option<(Command, Box<dyn Direct>)>) -> Top {
        let Wrapped(stack, commands) = self.stack.wrap(endpoint.clone());
        Top::new(self.options.clone(), stack, commands, endpoint, direct)
    }
}
