//! Where a call enters the user's stack, and where its error turns back into a response.

use std::{
    future::poll_fn,
    num::NonZeroU64,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
};

use http::Request;

use super::{
    BoxedCall, Direct, Endpoint, Exchange, FailedResponse, Handler, Options, Outcome, Side,
    Treatment, deadline, exchange::Sender, intake,
};
use crate::{
    command::{Command, Roster},
    context::{Deadline, EndOfReport, Priority, Report, Sharing},
    error::Error,
    integration::body::Body,
    support::{Id, Timestamp, opaque_debug},
};

#[derive(Clone)]
pub(crate) struct Top {
    shared: Arc<Assembly>,
    sender: Sender,
}

struct Assembly {
    options: Arc<Options>,
    stack: Handler,
    commands: Roster,
    endpoint: Endpoint,
    direct: Option<(Command, Box<dyn Direct>)>,
}

impl Top {
    pub(super) fn new(
        options: Arc<Options>,
        stack: Handler,
        commands: Roster,
        endpoint: Endpoint,
        direct: Option<(Command, Box<dyn Direct>)>,
    ) -> Self {
        let sender = Sender {
            client: (options.side == Side::Client).then(Id::unique),
            ..Sender::default()
        };
        let shared = Arc::new(Assembly {
            options,
            stack,
            commands,
            endpoint,
            direct,
        });
        Self { shared, sender }
    }

    pub(crate) fn commands(&self) -> &[String] {
        &self.shared.commands.names
    }

    pub(crate) fn options(&self) -> &Options {
        &self.shared.options
    }

    /// This stack, for one call that borrows from its caller, so that no other task can poll it.
    #[cfg(feature = "reqwest-middleware")]
    pub(crate) fn borrowed(&self, is_opaque: bool) -> Self {
        let mut top = self.clone();
        top.sender.is_borrowed = true;
        top.sender.is_opaque = is_opaque;
        top
    }

    /// This stack, for one call whose request comes with extensions.
    pub(crate) fn with_extensions(&self) -> Self {
        let mut top = self.clone();
        top.sender.has_extensions = true;
        top
    }

    /// Calls the stack, and passes the outcome to `finish`. A failing response that no fallback
    /// replaced is a response again by then.
    #[inline(always)]
    pub(crate) fn call<T, E>(
        &self,
        mut request: Request<Body>,
        finish: fn(Outcome) -> Result<T, E>,
    ) -> AdapterFuture<T, E> {
        let options = &self.shared.options;
        let is_observed = self.shared.commands.only_observes(&mut request);
        let priority = match options.side {
            Side::Server if !is_observed => options.priorities.adopt(&mut request),
            _ => None,
        };
        let _priority = priority.map(Priority::set);
        let tenant = options.tenant.as_ref().filter(|_| !is_observed);
        let tenant = tenant.and_then(|choose| choose(&request));
        let _tenant = tenant.map(set_tenant);
        let call = match is_observed {
            true => self.observe(request),
            false => self.begin(request),
        };
        AdapterFuture {
            priority,
            tenant,
            ..AdapterFuture::new(call, finish)
        }
    }

    /// Like [`call`](Self::call), but a failing response stays an error.
    pub(crate) fn attempt(&self, request: Request<Body>) -> impl Future<Output = Outcome> + use<> {
        let mut call = self.call(request, |outcome| outcome);
        poll_fn(move |cx| call.poll_stack(cx))
    }

    #[inline(always)]
    fn begin(&self, request: Request<Body>) -> BoxedCall {
        let options = &self.shared.options;
        let treatment = options.treatment(&request);
        let is_plain = options.side == Side::Server
            && treatment == Treatment::Plain
            && options.deadline_header.is_none()
            && !request.body().is_live();
        match is_plain {
            true => self.shared.enter(request, None),
            false => self.prepare(request, treatment),
        }
    }

    #[cold]
    fn observe(&self, mut request: Request<Body>) -> BoxedCall {
        let treatment = self.shared.options.treatment(&request);
        if treatment == Treatment::Exempt {
            return self.shared.endpoint.bypass(request);
        }
        request.extensions_mut().insert(Exchange {
            sender: self.sender,
            treatment,
            observed_under: Some(Deadline::current()),
            ..Exchange::default()
        });
        (self.shared.stack)(request)
    }

    fn prepare(&self, mut request: Request<Body>, treatment: Treatment) -> BoxedCall {
        let options = &self.shared.options;
        if treatment == Treatment::Exempt {
            return self.shared.endpoint.bypass(request);
        }
        let may_read = request.body().is_live()
            && treatment != Treatment::ClientStream
            && !intake::awaits_invitation(&request);
        let is_small = may_read && intake::is_worth_waiting(request.body(), options.side);
        if is_small
            || (may_read
                && options.side == Side::Client
                && options.protocol.is_worth_settling(request.body()))
        {
            request.body_mut().settle();
        }
        let must_wait = is_small && request.body().is_live();

        let header = options.deadline_header.as_ref();
        let asked = header.and_then(|header| header.adopt(request.headers()));
        let exchange = Exchange {
            sender: self.sender,
            treatment,
            deadline_header: header.map(|header| header.name.clone()),
            asked,
            inherited: deadline::inherited(),
            quiet_since: None,
            observed_under: None,
        };
        if !must_wait {
            let _deadline = asked.map(|at| Deadline::current().by(at).set());
            let call = self.shared.enter(request, Some(exchange));
            return match asked {
                Some(_) => Box::pin(keeping_to(asked, call)),
                None => call,
            };
        }
        let shared = self.shared.clone();
        Box::pin(keeping_to(asked, async move {
            let quiet_since = intake::read(request.body_mut(), shared.options.idle_timeout).await;
            let exchange = Exchange {
                quiet_since,
                ..exchange
            };
            shared.enter(request, Some(exchange)).await
        }))
    }
}

impl Assembly {
    #[inline(always)]
    fn enter(&self, mut request: Request<Body>, exchange: Option<Exchange>) -> BoxedCall {
        if let Some((command, inner)) = &self.direct
            && command.runs_in_callers_future()
        {
            return inner.call(command, &mut Some(request), exchange);
        }
        if let Some(exchange) = exchange.filter(|it| self.needs(it, &request)) {
            request.extensions_mut().insert(exchange);
        }
        (self.stack)(request)
    }

    fn needs(&self, exchange: &Exchange, request: &Request<Body>) -> bool {
        self.options.side == Side::Client
            || exchange.treatment != Treatment::Plain
            || exchange.quiet_since.is_some()
            || exchange.asked.is_some()
            // A cache needs the name of the deadline's header, to leave it out of its key.
            || (exchange.deadline_header.is_some() && request.method().is_safe())
    }
}

fn set_tenant(tenant: NonZeroU64) -> impl Sized {
    let tenant = tenant.get();
    Sharing {
        tenant,
        ..Sharing::current()
    }
    .set()
}

async fn keeping_to(asked: Option<Timestamp>, call: impl Future<Output = Outcome>) -> Outcome {
    let mut call = pin!(call);
    poll_fn(|cx| {
        let _deadline = asked.map(|at| Deadline::current().by(at).set());
        call.as_mut().poll(cx)
    })
    .await
}

/// The future of an adapter's service.
#[must_use = "a future does nothing until it is awaited"]
pub struct AdapterFuture<T, E = Error> {
    call: BoxedCall,
    _end: EndOfReport,
    finish: fn(Outcome) -> Result<T, E>,
    priority: Option<Priority>,
    tenant: Option<NonZeroU64>,
}

opaque_debug!(AdapterFuture<T, E>);

impl<T, E> AdapterFuture<T, E> {
    /// For a `call` that has just been started.
    #[inline]
    pub(super) fn new(call: BoxedCall, finish: fn(Outcome) -> Result<T, E>) -> Self {
        // Reports about this adapter's bodies are not for the layers outside it.
        Report::clear();
        Self {
            call,
            _end: EndOfReport,
            finish,
            priority: None,
            tenant: None,
        }
    }

    #[inline]
    fn poll_stack(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        let _priority = self.priority.map(Priority::set);
        let _tenant = self.tenant.map(set_tenant);
        let progress = self.call.as_mut().poll(cx);
        Report::clear();
        progress
    }
}

impl<T, E> Future for AdapterFuture<T, E> {
    type Output = Result<T, E>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut outcome = ready!(self.poll_stack(cx));
        match outcome {
            Ok(ref response) if response.body().is_doomed() => {
                outcome = Err(Error::failure(
                    "a layer answered with a clone of a stream that can no longer be read whole",
                ));
            }
            Ok(_) => {}
            Err(error) => outcome = FailedResponse::recover(error),
        }
        Poll::Ready((self.finish)(outcome))
    }
}
