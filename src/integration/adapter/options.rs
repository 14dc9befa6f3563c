//! What a user can tell an adapter.

use std::{sync::Arc, time::Duration};

use http::{Request, Response};
use tower::BoxError;

use super::{DeadlineHeader, Protocol, priority::Priorities, tenant::ChooseTenant};
use crate::{
    call::FinishTerms, context::Reprieve, error::Knob, integration::body::Body, settings::table,
    support::debug_fields,
};

const READ_AHEAD_LIMIT: usize = 1 << 20;

type Predicate<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) protocol: Arc<dyn Protocol>,
    pub(crate) side: Side,
    pub(crate) is_failure: Predicate<Response<Body>>,
    pub(crate) is_bad_request: Predicate<BoxError>,
    pub(crate) is_idempotent: Predicate<Request<Body>>,
    pub(crate) deadline_header: Option<DeadlineHeader>,
    pub(crate) priorities: Priorities,
    pub(crate) tenant: Option<ChooseTenant>,
    /// The user has declared that the dependency carries out no request that it throttles.
    pub(crate) throttling_is_refusal: bool,
    pub(crate) read_ahead_limit: usize,
    /// How long any body may pause. `None` leaves that to the kind of body.
    pub(crate) idle_timeout: Option<Duration>,
    /// Picks the requests whose handlers are left to finish.
    pub(crate) must_finish: Option<Predicate<Request<Body>>>,
    /// Such a handler outlives even a deadline that its caller has asked for.
    pub(crate) finishes_past_deadline: bool,
    pub(crate) finish_timeout: Duration,
    declarations: Vec<(Treatment, Predicate<Request<Body>>)>,
}

debug_fields!(Options, |this| {
    deadline_header: this.deadline_header.as_ref().map(|header| &header.name),
    priority_header: this.priorities.header,
    read_ahead_limit: this.read_ahead_limit,
    idle_timeout: this.idle_timeout,
    finish_timeout: this.finish_timeout,
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Server,
    Client,
}

/// What the user has declared about a call. Each variant gets less guarding than the one before, so
/// the greatest wins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Treatment {
    #[default]
    Plain,
    ServerStream,
    ClientStream,
    Exempt,
}

impl Options {
    pub(crate) fn new(protocol: impl Protocol + 'static, side: Side) -> Self {
        let protocol = Arc::new(protocol);
        let is_write = |request: &Request<Body>| !request.method().is_safe();
        Self {
            protocol: protocol.clone(),
            side,
            is_failure: Arc::new(move |response| protocol.is_failure(response)),
            is_bad_request: Arc::new(|_| false),
            is_idempotent: Arc::new(|request| request.method().is_idempotent()),
            deadline_header: None,
            priorities: Priorities::default(),
            tenant: None,
            throttling_is_refusal: false,
            read_ahead_limit: READ_AHEAD_LIMIT,
            idle_timeout: None,
            must_finish: (side == Side::Server).then(|| Arc::new(is_write) as Predicate<_>),
            finishes_past_deadline: true,
            finish_timeout: table::FINISH_TIMEOUT.built_in(),
            declarations: Vec::new(),
        }
    }

    pub(crate) fn declare(
        &mut self,
        treatment: Treatment,
        matches: impl Fn(&Request<Body>) -> bool + Send + Sync + 'static,
    ) {
        self.declarations.push((treatment, Arc::new(matches)));
    }

    pub(crate) fn declare_path(&mut self, treatment: Treatment, declared: String) {
        let protocol = self.protocol.clone();
        self.declare(treatment, move |request| {
            #[cfg(feature = "axum")]
            if let Some(route) = request.extensions().get::<axum::extract::MatchedPath>()
                && route.as_str() == declared
            {
                return true;
            }
            protocol.is_path(&declared, request.uri().path())
        });
    }

    /// How long a handler that must finish may outlive its caller.
    pub(super) fn terms(&self) -> FinishTerms {
        FinishTerms {
            reprieve: Reprieve {
                outlives_timeout: true,
                outlives_caller: true,
                limit: self.finish_timeout.into(),
            },
            command: None,
            knob: Knob::Code("finish_timeout"),
        }
    }

    /// Whether a client has to show each request to the user's code, or read a deadline from it.
    #[cfg(feature = "reqwest")]
    pub(super) fn looks_at_requests(&self) -> bool {
        !self.declarations.is_empty() || self.deadline_header.is_some()
    }

    #[inline]
    pub(super) fn treatment(&self, request: &Request<Body>) -> Treatment {
        let declared = self
            .declarations
            .iter()
            .filter(|(_, matches)| matches(request));
        declared
            .map(|&(treatment, _)| treatment)
            .max()
            .unwrap_or_default()
    }
}

/// The methods of every adapter, which is a tuple struct with an `Adapter` first.
macro_rules! common_options {
    () => {
        /// Lets calls to `path` go past the stack: they are not limited, timed or counted.
        ///
        /// `path` is a URL's path, an axum route, or a gRPC method as `package.Service/Method`.
        #[must_use]
        pub fn exempt(mut self, path: impl Into<String>) -> Self {
            let treatment = $crate::integration::adapter::Treatment::Exempt;
            self.0.options().declare_path(treatment, path.into());
            self
        }

        /// Like [`exempt`](Self::exempt), for the requests that `matches`.
        #[must_use]
        pub fn exempt_if(
            mut self,
            matches: impl Fn(&::http::Request<$crate::Body>) -> bool + Send + Sync + 'static,
        ) -> Self {
            let treatment = $crate::integration::adapter::Treatment::Exempt;
            self.0.options().declare(treatment, matches);
            self
        }

        /// Declares that calls to `path` have no timeout, and may stay quiet in both directions,
        /// even before the response's head. Such a call is admitted and counted like any other, and
        /// its caller's deadline still holds.
        ///
        /// `path` is a URL's path, an axum route, or a gRPC method as `package.Service/Method`.
        #[must_use]
        pub fn client_streaming(mut self, path: impl Into<String>) -> Self {
            let treatment = $crate::integration::adapter::Treatment::ClientStream;
            self.0.options().declare_path(treatment, path.into());
            self
        }

        /// Like [`client_streaming`](Self::client_streaming), for the requests that `matches`.
        #[must_use]
        pub fn client_streaming_if(
            mut self,
            matches: impl Fn(&::http::Request<$crate::Body>) -> bool + Send + Sync + 'static,
        ) -> Self {
            let treatment = $crate::integration::adapter::Treatment::ClientStream;
            self.0.options().declare(treatment, matches);
            self
        }

        /// How long a request's or a response's body may pause, whatever its kind. By default that
        /// is 30 s, or the call's timeout if that is longer. A server's responses, declared streams
        /// and streams of messages, such as gRPC's and server-sent events, have no default limit.
        ///
        /// # Panics
        ///
        /// If `timeout` is zero.
        #[must_use]
        #[track_caller]
        pub fn idle_timeout(mut self, timeout: ::std::time::Duration) -> Self {
            $crate::support::refuse_zero!(timeout.is_zero(), "idle_timeout");
            self.0.options().idle_timeout = Some(timeout);
            self
        }

        /// Carries [priorities](crate::Priority) in the header `name`, as `critical`, `normal` or
        /// `sheddable`. A client sends its call's, and a server takes up the one that it is sent.
        ///
        /// Any caller can send any header, so use it only on servers that outsiders cannot reach.
        #[must_use]
        pub fn priority_header(mut self, name: ::http::HeaderName) -> Self {
            self.0.options().priorities.header = Some(name);
            self
        }

        /// Treats an error of the inner service as the caller's fault when `matches` returns true.
        /// It then gets no fallback and does not count against the circuit.
        #[must_use]
        pub fn bad_request_if(
            mut self,
            matches: impl Fn(&::tower::BoxError) -> bool + Send + Sync + 'static,
        ) -> Self {
            self.0.options().is_bad_request = ::std::sync::Arc::new(matches);
            self
        }
    };
}

/// The methods that only clients have.
macro_rules! client_options {
    () => {
        /// Declares that the response from `path` is a stream that may stay quiet. Such a call is
        /// timed up to the response's head, and handed on there.
        ///
        /// `path` is a URL's path, or a gRPC method as `package.Service/Method`.
        #[must_use]
        pub fn server_streaming(mut self, path: impl Into<String>) -> Self {
            let treatment = $crate::integration::adapter::Treatment::ServerStream;
            self.0.options().declare_path(treatment, path.into());
            self
        }

        /// Like [`server_streaming`](Self::server_streaming), for the requests that `matches`.
        #[must_use]
        pub fn server_streaming_if(
            mut self,
            matches: impl Fn(&::http::Request<$crate::Body>) -> bool + Send + Sync + 'static,
        ) -> Self {
            let treatment = $crate::integration::adapter::Treatment::ServerStream;
            self.0.options().declare(treatment, matches);
            self
        }

        /// Declares that the dependency carries out no request that it answers with 429, or with
        /// RESOURCE_EXHAUSTED before any message. Such an answer then gets the fallback, and even a
        /// POST goes on to a [second upstream](crate::FallbackLayer::upstream).
        ///
        /// Do not declare it over a client that retries by itself, since an earlier attempt may
        /// have been carried out.
        #[must_use]
        pub fn throttling_is_refusal(mut self) -> Self {
            self.0.options().throttling_is_refusal = true;
            self
        }

        /// Replaces the rule for which requests [`balance`](Self::balance) may hedge, or try on
        /// another replica after they were sent: by default, those whose HTTP method is idempotent,
        /// which no gRPC call's is.
        #[must_use]
        pub fn idempotent_if(
            mut self,
            matches: impl Fn(&::http::Request<$crate::Body>) -> bool + Send + Sync + 'static,
        ) -> Self {
            self.0.options().is_idempotent = ::std::sync::Arc::new(matches);
            self
        }

        /// How many bytes of a response are read inside the guarded call: 1 MiB by default.
        #[must_use]
        pub fn read_ahead_limit(mut self, bytes: usize) -> Self {
            self.0.options().read_ahead_limit = bytes;
            self
        }
    };
}

pub(crate) use client_options;
pub(crate) use common_options;
