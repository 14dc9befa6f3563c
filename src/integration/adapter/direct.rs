//! The short way through an adapter whose stack is just a command.
//!
//! No layer can then look at the request or call the inner service twice. So the request needs no
//! [`Exchange`] among its extensions, there is no [`Endpoint`](super::Endpoint) to erase, and the
//! whole call is one box.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{BoxedCall, Exchange, Options, attempt::Attempt, attempting::Attempting, boxed};
use crate::{
    command::Command,
    integration::{body::Body, sending::Outgoing},
};

pub(super) type Direct = Box<dyn Fn(Request<Body>, Option<Exchange>) -> BoxedCall + Send + Sync>;

pub(super) fn direct<S, B>(command: Command, options: Arc<Options>, service: S) -> Direct
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send>,
    S: Clone + Send + Sync + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    Box::new(move |request, exchange| {
        let options = options.clone();
        let plan = |request: &mut _| Attempt::new(options, exchange, request);
        guard(&command, service.clone(), request, plan)
    })
}

/// Has `command` guard the one attempt that `plan` makes for `request`.
#[inline]
pub(super) fn guard<S, R, B>(
    command: &Command,
    service: S,
    mut request: R,
    plan: impl FnOnce(&mut R) -> Attempt + Send + 'static,
) -> BoxedCall
where
    S: Service<R, Response = Response<B>, Error = BoxError, Future: Send> + Send + 'static,
    R: Outgoing + Send + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    boxed(|| command.guard(move || Attempting::start(plan(&mut request), service, request)))
}
