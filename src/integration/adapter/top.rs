//! Where a call enters the user's stack, and where its error turns back into a response.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::FutureExt;
use http::{HeaderName, Request, Response, header::EXPECT};

use super::{AdapterFuture, FailedResponse, Handler, Options, Side, Streaming};
use crate::{
    Error,
    context::{Deadline, Transfer, with_expired_deadline},
    integration::{Body, body::Upload},
    support::{Id, Timestamp},
};

#[derive(Clone)]
pub(crate) struct Top {
    options: Arc<Options>,
    stack: Handler,
    sender: Sender,
}

/// What the top tells the layers below it. It travels in the request's extensions, since a shared
/// or buffered call is not always run by its own caller.
#[derive(Clone)]
pub(crate) struct Exchange {
    pub(super) transfer: Arc<Transfer>,
    pub(super) upload: Option<Arc<Upload>>,
    pub(super) streaming: Streaming,
    pub(crate) sender: Sender,
    options: Arc<Options>,
}

impl Exchange {
    pub(crate) fn deadline_header(&self) -> Option<&HeaderName> {
        Some(&self.options.deadline_header.as_ref()?.name)
    }
}

/// What a cache must know about whatever is below the stack.
#[derive(Clone, Copy)]
pub(crate) struct Sender {
    /// Clients may add credentials of their own, so two of them never share an answer.
    pub(crate) client: Option<Id>,
    /// The call has inputs that are not in its request.
    pub(crate) is_opaque: bool,
    /// The call cannot go on without its caller.
    pub(crate) is_borrowed: bool,
}

impl Top {
    pub(super) fn new(options: Arc<Options>, stack: Handler) -> Self {
        let sender = Sender {
            client: (options.side == Side::Client).then(Id::unique),
            is_opaque: false,
            is_borrowed: false,
        };
        Self {
            options,
            stack,
            sender,
        }
    }

    /// The same stack, for one call that only its caller can drive.
    #[cfg(feature = "reqwest-middleware")]
    pub(crate) fn borrowed(&self, is_opaque: bool) -> Self {
        let mut top = self.clone();
        top.sender.is_borrowed = true;
        top.sender.is_opaque = is_opaque;
        top
    }

    /// Makes a request's body copyable if it is in memory. It leaves alone one whose sender waits
    /// to be asked for it.
    pub(crate) fn settled(&self, mut request: Request<Body>) -> Request<Body> {
        if self.options.protocol.is_worth_settling(request.body())
            && !request.headers().contains_key(EXPECT)
        {
            request.body_mut().settle();
        }
        request
    }

    /// Calls the stack. A failing response that no fallback replaced is given back as it came.
    pub(crate) fn call(
        &self,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Body>, Error>> + Send + use<> {
        self.attempt(request)
            .map(|result| result.or_else(FailedResponse::recover))
    }

    /// Like [`call`](Self::call), but a failing response stays an error.
    pub(crate) fn attempt(
        &self,
        mut request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Body>, Error>> + Send + use<> {
        let streaming = self.options.streaming(&request);
        let transfer = Transfer::new(streaming == Streaming::Client);
        let exchange = Exchange {
            upload: Upload::watch(request.body_mut(), &transfer),
            transfer: transfer.clone(),
            streaming,
            sender: self.sender,
            options: self.options.clone(),
        };
        request.extensions_mut().insert(exchange);

        let header = self.options.deadline_header.as_ref();
        let adopted = header.and_then(|header| header.adopt(request.headers()));
        let deadline = move || {
            let callers = Deadline::current();
            adopted
                .filter(|asked| asked.at < callers.at)
                .unwrap_or(callers)
        };
        let call = Transfer::enter(Some(transfer.clone()), || {
            deadline().enter(|| (self.stack)(request))
        });
        let mut running = Running {
            call: Some(call),
            adopted: adopted.map(|deadline| (deadline, Timestamp::now())),
        };
        let call = poll_fn(move |cx| deadline().enter(|| running.poll(cx)));
        Transfer::around(Some(transfer), call)
    }
}

/// A call through the stack. The peer's timer may start before ours, and then drops it just short
/// of the deadline: that is an expiry, not a caller who left.
struct Running {
    call: Option<AdapterFuture<Response<Body>>>,
    /// The request's deadline, and when it was read.
    adopted: Option<(Deadline, Timestamp)>,
}

impl Running {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Response<Body>, Error>> {
        self.call
            .as_mut()
            .expect("taken only by drop")
            .poll_unpin(cx)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((deadline, started)) = self.adopted
            && deadline.is_near(started, Timestamp::now())
        {
            with_expired_deadline(Some(deadline), || self.call = None);
        }
    }
}
