//! Where a call enters the user's stack.

use std::{future::poll_fn, pin::pin, sync::Arc};

use http::Request;

use super::{
    BoxedCall, Direct, Endpoint, Exchange, Handler, LENT, Options, Outcome, Side, StackCall,
    Treatment, deadline, exchange::Sender, future::ChosenContext, intake,
};
use crate::{
    command::{Command, Roster},
    context::Deadline,
    integration::body::Body,
    support::{Id, Timestamp},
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

    #[inline(always)]
    pub(crate) fn call(&self, request: Request<Body>) -> StackCall<'static> {
        self.call_lent(&mut Some(request))
    }

    fn call_lent(&self, lent: &mut Option<Request<Body>>) -> StackCall<'static> {
        let (options, request) = (&*self.shared.options, lent.as_mut().expect(LENT));
        if self.shared.commands.only_observes(request) {
            return StackCall::new(
                self.observe(lent.take().expect(LENT)),
                ChosenContext::default(),
            );
        }
        let mut chosen = ChosenContext::default();
        if options.side == Side::Server {
            chosen.priority = options.priorities.adopt(request);
            let _priority = chosen.set();
            chosen.tenant = options.tenant.as_ref().and_then(|choose| choose(request));
        }
        let _chosen = chosen.set();
        let treatment = options.treatment(request);
        let is_plain = options.side == Side::Server
            && treatment == Treatment::Plain
            && options.deadline_header.is_none()
            && !request.body().is_live();
        let call = match is_plain {
            true => self.shared.enter(lent, None),
            false => self.prepare(lent, treatment),
        };
        StackCall::new(call, chosen)
    }

    /// Like [`call`](Self::call), but a failing response stays an error.
    pub(crate) fn attempt(&self, request: Request<Body>) -> impl Future<Output = Outcome> + use<> {
        let mut call = self.call(request);
        poll_fn(move |cx| call.poll_outcome(cx))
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

    fn prepare(&self, lent: &mut Option<Request<Body>>, treatment: Treatment) -> BoxedCall {
        if treatment == Treatment::Exempt {
            return self.shared.endpoint.bypass(lent.take().expect(LENT));
        }
        let (options, request) = (&self.shared.options, lent.as_mut().expect(LENT));
        let may_read = request.body().is_live()
            && treatment != Treatment::ClientStream
            && !intake::awaits_invitation(request);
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
            let call = self.shared.enter(lent, Some(&exchange));
            return match asked {
                Some(_) => Box::pin(keeping_to(asked, call)),
                None => call,
            };
        }
        let (shared, mut request) = (self.shared.clone(), lent.take().expect(LENT));
        Box::pin(keeping_to(asked, async move {
            let quiet_since = intake::read(request.body_mut(), shared.options.idle_timeout).await;
            let exchange = Exchange {
                quiet_since,
                ..exchange
            };
            let call = shared.enter(&mut Some(request), Some(&exchange));
            call.await
        }))
    }
}

impl Assembly {
    #[inline(always)]
    fn enter(&self, lent: &mut Option<Request<Body>>, exchange: Option<&Exchange>) -> BoxedCall {
        if let Some((command, inner)) = &self.direct
            && command.runs_in_callers_future()
        {
            return inner.call(command, lent, exchange);
        }
        let request = lent.as_mut().expect(LENT);
        if let Some(exchange) = exchange.filter(|it| self.needs(it, request)) {
            request.extensions_mut().insert(exchange.clone());
        }
        (self.stack)(lent.take().expect(LENT))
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

async fn keeping_to(asked: Option<Timestamp>, call: impl Future<Output = Outcome>) -> Outcome {
    let mut call = pin!(call);
    poll_fn(|cx| {
        let _deadline = asked.map(|at| Deadline::current().by(at).set());
        call.as_mut().poll(cx)
    })
    .await
}
