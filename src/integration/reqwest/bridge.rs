//! Lets a stack, which must own what it calls, call the borrowed rest of a middleware chain.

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

/// The way back to one call's chain, kept in its request's extensions.
#[derive(Clone)]
pub(super) struct Bridge(mpsc::Sender<Errand>);

struct Errand {
    request: reqwest::Request,
    context: CallContext,
    reply: oneshot::Sender<thread::Result<reqwest_middleware::Result<reqwest::Response>>>,
}

/// A bridge, and the future that runs what crosses it: one attempt at a time, as they all borrow
/// the same `extensions`.
pub(super) fn to<'a>(
    next: Next<'a>,
    extensions: &'a mut Extensions,
) -> (Bridge, impl Future<Output = ()> + 'a) {
    let (sender, mut errands) = mpsc::channel::<Errand>(1);
    let serve = async move {
        while let Some(Errand {
            request,
            context,
            mut reply,
        }) = errands.recv().await
        {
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
    let Some(Bridge(errands)) = request.extensions_mut().remove() else {
        return Err(Error::bad_request(
            "a layer in a `ReqwestMiddleware`'s stack dropped the request's extensions",
        ));
    };
    let (reply, outcome) = oneshot::channel();
    let errand = Errand {
        request: convert::request_to_reqwest(request)?,
        context: CallContext::current(),
        reply,
    };
    // If this fails, so does the wait for the reply.
    let _ = errands.send(errand).await;
    let left = |_| Error::bad_request("the caller whose middleware chain ran the call has left");
    match outcome.await.map_err(left)? {
        Ok(result) => result
            .map(convert::response_from_reqwest)
            .map_err(ChainError::carry),
        // Here it is counted as the failure that it is.
        Err(panic) => resume_unwind(panic),
    }
}
