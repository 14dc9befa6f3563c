use std::{
    error::Error as StdError,
    fmt,
    future::poll_fn,
    pin::pin,
    sync::{Arc, OnceLock},
};

use futures_util::future::{Either, select};
use http::{Extensions, HeaderMap, Method, Response};
use reqwest::{ClientBuilder, Url};
use reqwest_middleware::{Middleware, Next};
use tower::service_fn;

use super::{
    bridge,
    convert::{ReqwestFuture, is_unsendable, response_from_reqwest, response_to_reqwest},
    replicas,
};
use crate::{
    command::Command,
    error::Error,
    integration::{
        adapter::{Adapter, HttpStack, Options, Side, Top, Unconverted, client_options},
        http::{Http, http_options},
        sending::Outgoing,
    },
    support::debug_fields,
};

/// Puts a stack in a reqwest-middleware chain, around the middleware after it and the client.
///
/// It treats responses as [`ReqwestLayer`](crate::ReqwestLayer) does. If no fallback answers, an
/// error from further in comes back as it was, and a timeout or refusal is an
/// `Error::Middleware` that holds this crate's [`Error`].
///
/// The rest of the chain is borrowed, so it stays on the caller's task: a thread pool limits it but
/// does not isolate it. For that, put a `ReqwestLayer` around the whole `ClientWithMiddleware`.
///
/// ```
/// use reqwest_middleware::ClientBuilder;
/// use tower_hystrix::{Registry, ReqwestMiddleware};
///
/// let client = ClientBuilder::new(reqwest::Client::new())
///     .with(ReqwestMiddleware::new(Registry::new().command("users")))
///     .build();
/// ```
// The stack is built once, at the first call, since some of tower's layers create their state in
// `Layer::layer`.
pub struct ReqwestMiddleware(Adapter, OnceLock<(Top, Option<Unconverted>)>);

debug_fields!(ReqwestMiddleware, |this| { options: this.0 });

impl ReqwestMiddleware {
    /// Guards each call with `stack`.
    pub fn new(stack: impl HttpStack) -> Self {
        let adapter = Adapter::new(stack, Options::new(Http, Side::Client));
        Self(adapter, OnceLock::new())
    }

    http_options!();
    client_options!();

    /// A middleware that sends each request for `http://<command key>/..` to one of `command`'s
    /// [replicas](crate::replicas), as [`ReqwestLayer::balance`](crate::ReqwestLayer::balance) does.
    /// Requests for other hosts go on unguarded.
    ///
    /// It takes the client's place for those that it sends. So add it after all other middleware,
    /// and give `configure` the settings that you gave the client.
    pub fn balance<F>(self, command: &Command, configure: F) -> impl Middleware + use<F>
    where
        F: Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    {
        Balancing {
            key: command.name().clone(),
            top: replicas::balance(&self.0, command, configure),
        }
    }
}

struct Balancing {
    key: Arc<str>,
    top: Top,
}

#[async_trait::async_trait]
impl Middleware for Balancing {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let host = request.url().host_str();
        if !host.is_some_and(|host| host.eq_ignore_ascii_case(&self.key)) {
            return next.run(request, extensions).await;
        }
        let call = ReqwestFuture::start(&self.top, request, |_| {});
        call.await.map_err(reqwest_middleware::Error::middleware)
    }
}

#[async_trait::async_trait]
impl Middleware for ReqwestMiddleware {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let build = || {
            (
                self.0.around(service_fn(bridge::send)),
                Unconverted::of(&self.0),
            )
        };
        let (top, unconverted) = self.1.get_or_init(build);
        if let Some(unconverted) = unconverted.as_ref().filter(|it| it.takes(&request)) {
            let rest = RestOfChain {
                request,
                extensions,
                next,
            };
            let mut call = unconverted.call(service_fn(RestOfChain::run), rest);
            let outcome = poll_fn(|cx| call.poll_answer(cx)).await;
            return outcome
                .map(response_to_reqwest)
                .map_err(ChainError::restore);
        }
        // Later middleware can make credentials out of extensions, which no key can compare.
        let top = top.borrowed(!extensions.is_empty());
        let (bridge, chain) = bridge::to(next, extensions);
        let call = ReqwestFuture::start(&top, request, |request| {
            request.extensions_mut().insert(bridge);
        });
        let result = match select(pin!(call), pin!(chain)).await {
            Either::Left((result, _)) => result,
            Either::Right(((), call)) => call.await,
        };
        result.map_err(ChainError::restore)
    }
}

/// A request with all that sends it. A stack that is just a command can take it though it borrows,
/// and so needs no [`bridge`].
struct RestOfChain<'a, 'n> {
    request: reqwest::Request,
    extensions: &'a mut Extensions,
    next: Next<'n>,
}

impl RestOfChain<'_, '_> {
    async fn run(self) -> Result<Response<reqwest::Body>, Error> {
        let asked = self.request.url().clone();
        match self.next.run(self.request, self.extensions).await {
            Ok(response) => Ok(response_from_reqwest(response, asked)),
            Err(error) => Err(ChainError::carry(error, &asked)),
        }
    }
}

impl Outgoing for RestOfChain<'_, '_> {
    fn method(&self) -> &Method {
        self.request.method()
    }

    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.request.headers_mut()
    }
}

/// An error from the rest of the chain. The stack can look at it, and the caller gets it back.
#[derive(Debug)]
pub(super) struct ChainError(Arc<reqwest_middleware::Error>);

impl ChainError {
    pub(super) fn carry(error: reqwest_middleware::Error, asked: &Url) -> Error {
        let is_callers_fault =
            matches!(&error, reqwest_middleware::Error::Reqwest(it) if is_unsendable(it, asked));
        let error = Self(Arc::new(error));
        // reqwest's error cannot be cloned, so callers who share this call must each get their own.
        match is_callers_fault {
            true => Error::bad_request(error).single_use(),
            false => Error::failure(error).single_use(),
        }
    }

    /// reqwest-retry retries only an error that is reqwest's own, so a fallback's cannot go with it.
    fn restore(error: Error) -> reqwest_middleware::Error {
        let Some(Self(original)) = error.find_source() else {
            return reqwest_middleware::Error::middleware(error);
        };
        let original = original.clone();
        drop(error);
        Arc::try_unwrap(original)
            .unwrap_or_else(|shared| reqwest_middleware::Error::middleware(Self(shared)))
    }
}

impl fmt::Display for ChainError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl StdError for ChainError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match &*self.0 {
            reqwest_middleware::Error::Reqwest(error) => Some(error),
            reqwest_middleware::Error::Middleware(error) => Some(error.as_ref()),
        }
    }
}
