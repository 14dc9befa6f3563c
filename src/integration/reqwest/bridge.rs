//! Connects a stack to the rest of a middleware chain. A stack must own the service that it calls,
//! but the chain is only borrowed. So the stack sends each request over a channel, and the caller's
//! task runs it.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, resume_unwind},
    pin::pin,
    task::Poll,
    thread,
};

use futures_util::FutureExt;
use http::{Extensions, Request, Response};
use reqwest_middleware::Next;
use tokio::sync::{mpsc, oneshot};

use super::{convert, middleware::ChainError};
use crate::{context::CallContext, error::Error, integration::body::Body};

/// The channel to one call's chain. It travels in the request's extensions.
#[derive(Clone)]
pub(super) struct Bridge(mpsc::Sender<Box<PendingRequest>>);

struct PendingRequest {
    request: reqwest::Request,
    context: CallContext,
    reply: oneshot::Sender<thread::Result<reqwest_middleware::Result<reqwest::Response>>>,
}

/// Makes a bridge, and the future that runs the requests sent over it. They run one at a time,
/// since they all borrow the same `extensions`.
pub(super) fn to<'a>(
    next: Next<'a>,
    extensions: &'a mut Extensions,
) -> (Bridge, impl Future<Output = ()> + 'a) {
    // Boxed, since a channel allocates room for 32 messages at once.
    let (sender, mut requests) = mpsc::channel::<Box<PendingRequest>>(1);
    let serve = async move {
        while let Some(pending) = requests.recv().await {
            let PendingRequest {
                request,
                context,
                mut reply,
            } = *pending;
            let run = async { next.clone().run(request, extensions).await };
            let mut run = pin!(AssertUnwindSafe(run).catch_unwind());
            let outcome = poll_fn(|cx| match reply.poll_closed(cx) {
                Poll::Ready(()) => Poll::Ready(None),
                Poll::Pending => context.enter(|| run.as_mut().poll(cx)).map(Some),
            });
            if let Some(outcome) = outcome.await {
                // It fails only if the stack has given up on the attempt.
                let _ = reply.send(outcome);
            }
        }
    };
    (Bridge(sender), serve)
}

/// The service under the stack.
pub(super) async fn send(mut request: Request<Body>) -> Result<Response<reqwest::Body>, Error> {
    let Some(Bridge(requests)) = request.extensions_mut().remove() else {
        return Err(Error::bad_request(
            "a layer in a `ReqwestMiddleware`'s stack dropped the request's extensions",
        ));
    };
    let request = convert::request_to_reqwest(request)?;
    let asked = request.url().clone();
    let (reply, outcome) = oneshot::channel();
    let pending = PendingRequest {
        request,
        context: CallContext::current(),
        reply,
    };
    // If this fails, so does the wait for the reply.
    let _ = requests.send(Box::new(pending)).await;
    let left = |_| Error::bad_request("the caller whose middleware chain ran the call has left");
    match outcome.await.map_err(left)? {
        Ok(Ok(response)) => Ok(convert::response_from_reqwest(response, asked)),
        Ok(Err(error)) => Err(ChainError::carry(error, &asked)),
        // Resumed inside the stack, so that its layers count the panic as a failure.
        Err(panic) => resume_unwind(panic),
    }
}
