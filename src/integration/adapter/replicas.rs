//! Puts a command's replicas under an adapter's stack, each with an [`Endpoint`] of its own.
//!
//! ```text
//! caller -> Top -> the user's stack -> Balanced -> a replica's Endpoint -> its client
//! ```
//!
//! So an attempt includes reading ahead, and a failing status is a failed attempt.

use std::{
    future::{poll_fn, ready},
    sync::Arc,
};

use bytes::Bytes;
use futures_util::{FutureExt, future::Either};
use http::{Method, Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{Adapter, BoxedCall, Endpoint, Outcome, Route, Top, endpoint::ErasedService};
use crate::{
    call::Finishing,
    command::Command,
    context::Delivery,
    error::Error,
    integration::{body::Body, sending::Sending},
    replicas::{Address, Balanced, RequestRules},
    support::always_ready,
};

impl Adapter {
    /// Like [`around`](Self::around), with a client from `connect` for each replica. A client that
    /// is tied to its replica needs no route.
    pub(in crate::integration) fn balance<S, B>(
        &self,
        command: &Command,
        connect: impl Fn(&Address) -> Result<(S, Option<Route>), BoxError> + Send + Sync + 'static,
    ) -> Top
    where
        S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let options = self.options.clone();
        let replicas = command.balance(move |address| {
            let (client, route) = connect(address)?;
            let client = Sending::new(client, options.throttling_is_refusal);
            let endpoint = Endpoint::new(options.clone(), client);
            Ok(ReplicaEndpoint {
                endpoint,
                route: route.map(Arc::new),
            })
        });
        let replicas = replicas.with_rules(RequestRules {
            is_idempotent: self.options.is_idempotent.clone(),
            // The loser could be carried out after a later write, and undo it.
            may_race: |request| !matches!(*request.method(), Method::PUT | Method::DELETE),
            is_good: self.options.protocol.good_answers(),
            knows_what_was_sent: true,
        });
        self.on_top_of(Endpoint::of(replicas), None)
    }
}

/// A request extension: the user has exempted this request, which still needs a replica.
#[derive(Clone)]
struct Bypassing;

impl ErasedService for Balanced<ReplicaEndpoint, Request<Body>> {
    fn guarded(&self, request: Request<Body>) -> Either<BoxedCall, Finishing<Outcome>> {
        Either::Left(Box::pin(self.start(request)))
    }

    fn bypass(&self, mut request: Request<Body>) -> BoxedCall {
        request.extensions_mut().insert(Bypassing);
        Box::pin(self.start(request))
    }
}

/// Its errors tell whether a write was sent.
#[derive(Clone)]
struct ReplicaEndpoint {
    endpoint: Endpoint,
    route: Option<Arc<Route>>,
}

impl Service<Request<Body>> for ReplicaEndpoint {
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxedCall;

    always_ready!();

    fn call(&mut self, mut request: Request<Body>) -> BoxedCall {
        if let Some(Err(error)) = self.route.as_ref().map(|route| route.apply(&mut request)) {
            return Box::pin(ready(Err(error.sent(false))));
        }
        let delivery = (!request.method().is_safe()).then(|| Delivery::of_write(()));
        let _open = delivery.as_ref().map(Delivery::enter);
        let mut call = match request.extensions_mut().remove() {
            Some(Bypassing) => self.endpoint.bypass(request),
            None => self.endpoint.call(request).into_boxed(),
        };
        let Some(delivery) = delivery else {
            return call;
        };
        Box::pin(poll_fn(move |cx| {
            let _open = delivery.enter();
            let was_sent = || !delivery.take_over(false);
            call.poll_unpin(cx).map_err(|error| error.sent(was_sent()))
        }))
    }
}
