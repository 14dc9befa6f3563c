//! What a user can tell an adapter.

use std::{sync::Arc, time::Duration};

use http::{Request, Response};
use tower::BoxError;

use super::{DeadlineHeader, Protocol};
use crate::integration::Body;

const READ_AHEAD_LIMIT: usize = 1 << 20;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

type Predicate<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) protocol: &'static dyn Protocol,
    pub(crate) side: Side,
    pub(crate) is_failure: Predicate<Response<Body>>,
    pub(crate) is_bad_request: Predicate<BoxError>,
    pub(crate) deadline_header: Option<DeadlineHeader>,
    pub(crate) read_ahead_limit: usize,
    pub(crate) idle_timeout: Duration,
    streams: Vec<(Streaming, Predicate<Request<Body>>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Server,
    Client,
}

/// Who streams in a call. Each is guarded less than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Streaming {
    Nobody,
    Server,
    Client,
}

impl Options {
    pub(crate) fn new(protocol: &'static dyn Protocol, side: Side) -> Self {
        Self {
            protocol,
            side,
            is_failure: Arc::new(|response| protocol.is_failure(response)),
            is_bad_request: Arc::new(|_| false),
            deadline_header: None,
            read_ahead_limit: READ_AHEAD_LIMIT,
            idle_timeout: IDLE_TIMEOUT,
            streams: Vec::new(),
        }
    }

    pub(crate) fn declare(
        &mut self,
        streaming: Streaming,
        matches: impl Fn(&Request<Body>) -> bool + Send + Sync + 'static,
    ) {
        self.streams.push((streaming, Arc::new(matches)));
    }

    pub(crate) fn declare_path(&mut self, streaming: Streaming, declared: String) {
        let protocol = self.protocol;
        self.declare(streaming, move |request| {
            #[cfg(feature = "axum")]
            if let Some(route) = request.extensions().get::<axum::extract::MatchedPath>()
                && route.as_str() == declared
            {
                return true;
            }
            protocol.is_path(&declared, request.uri().path())
        });
    }

    pub(super) fn streaming(&self, request: &Request<Body>) -> Streaming {
        let declared = self.streams.iter().filter(|(_, matches)| matches(request));
        declared
            .map(|&(streaming, _)| streaming)
            .max()
            .unwrap_or(Streaming::Nobody)
    }
}

/// The methods of every adapter, which is a tuple struct with an `Adapter` first.
macro_rules! common_options {
    () => {
        /// Declares that the client streams to `path`, whether or not the server does too. Such a
        /// call is admitted like any other and counted at the response's head, but is not timed.
        ///
        /// `path` is a URL's path, an axum route, or a gRPC method as `package.Service/Method`.
        #[must_use]
        pub fn client_streaming(mut self, path: impl Into<String>) -> Self {
            let streaming = $crate::integration::adapter::Streaming::Client;
            self.0.options().declare_path(streaming, path.into());
            self
        }

        /// Like [`client_streaming`](Self::client_streaming), for the requests that `matches`.
        #[must_use]
        pub fn client_streaming_if(
            mut self,
            matches: impl Fn(&::http::Request<$crate::Body>) -> bool + Send + Sync + 'static,
        ) -> Self {
            let streaming = $crate::integration::adapter::Streaming::Client;
            self.0.options().declare(streaming, matches);
            self
        }

        /// Makes the inner service's errors that `matches` bad requests instead of failures.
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
        /// Declares that the server streams from `path`. Such a call is guarded up to the
        /// response's head, and its body may then stay quiet for any time.
        ///
        /// `path` is a URL's path, or a gRPC method as `package.Service/Method`.
        #[must_use]
        pub fn server_streaming(mut self, path: impl Into<String>) -> Self {
            let streaming = $crate::integration::adapter::Streaming::Server;
            self.0.options().declare_path(streaming, path.into());
            self
        }

        /// Like [`server_streaming`](Self::server_streaming), for the requests that `matches`.
        #[must_use]
        pub fn server_streaming_if(
            mut self,
            matches: impl Fn(&::http::Request<$crate::Body>) -> bool + Send + Sync + 'static,
        ) -> Self {
            let streaming = $crate::integration::adapter::Streaming::Server;
            self.0.options().declare(streaming, matches);
            self
        }

        /// How many bytes of a response are read inside the guarded call: 1 MiB by default.
        #[must_use]
        pub fn read_ahead_limit(mut self, bytes: usize) -> Self {
            self.0.options().read_ahead_limit = bytes;
            self
        }

        /// How long one read of a response past that limit may wait: 30 s by default.
        #[must_use]
        pub fn idle_timeout(mut self, timeout: ::std::time::Duration) -> Self {
            self.0.options().idle_timeout = timeout;
            self
        }
    };
}

pub(crate) use {client_options, common_options};
