use std::sync::Arc;

use futures_util::{FutureExt, future};
use http::{Request, Response};
use reqwest::{ClientBuilder, Url};
use tower::{BoxError, Service, ServiceExt, service_fn};
use tower_layer::Layer;

use super::{
    convert::{self, ReqwestFuture},
    replicas,
};
use crate::{
    command::Command,
    error::Error,
    integration::{
        adapter::{Adapter, HttpStack, Options, Side, StackCall, Top, Unconverted, client_options},
        body::Body,
        http::{Http, HttpClient, http_options},
    },
    support::{always_ready, debug_fields},
};

/// Puts a stack around a `reqwest::Client`, or any other service of reqwest's types.
///
/// A response is read ahead inside the guarded call. A 5xx is a failure, and reaches the caller as
/// it came unless a fallback answers.
///
/// ```
/// use tower::Layer;
/// use tower_hystrix::{Registry, ReqwestLayer};
///
/// # async fn example() -> Result<(), tower::BoxError> {
/// let client = reqwest::Client::new();
/// let users = ReqwestLayer::new(Registry::new().command("users")).layer(client.clone());
///
/// let response = users.send(client.get("http://localhost:3000/users/7")).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ReqwestLayer(Adapter);

debug_fields!(ReqwestLayer, |this| { options: this.0 });

impl ReqwestLayer {
    /// Guards each call with `stack`.
    pub fn new(stack: impl HttpStack) -> Self {
        Self(Adapter::new(stack, Options::new(Http, Side::Client)))
    }

    http_options!();
    client_options!();

    /// In place of [`layer`](Layer::layer): a client that sends each request for
    /// `http://<command key>/..` to one of `command`'s [replicas](crate::replicas).
    ///
    /// Each replica gets a `reqwest::Client` of its own, which uses no proxy. `configure` gives it
    /// your settings, such as certificates. TLS verifies the replica's name, or the command key if
    /// it was listed as an IP address.
    pub fn balance(
        &self,
        command: &Command,
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> ReqwestClient {
        ReqwestClient::new(replicas::balance(&self.0, command, configure), None)
    }
}

impl<S> Layer<S> for ReqwestLayer
where
    S: Service<reqwest::Request, Response = reqwest::Response> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    type Service = ReqwestClient;

    fn layer(&self, inner: S) -> ReqwestClient {
        let unconverted = Unconverted::of(&self.0).map(|unconverted| {
            let service = asking(inner.clone());
            let send: SendUnconverted =
                Box::new(move |unconverted, request| unconverted.call(service.clone(), request));
            (unconverted, send)
        });
        ReqwestClient::new(self.0.around(sending_by(inner)), unconverted)
    }
}

/// A service of reqwest's types, as one of the types that a stack sees.
pub(super) fn sending_by<S>(
    inner: S,
) -> impl Service<Request<Body>, Response = Response<reqwest::Body>, Error = BoxError, Future: Send>
+ Clone
where
    S: Service<reqwest::Request, Response = reqwest::Response> + Clone + Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    service_fn(move |request| match convert::request_to_reqwest(request) {
        Ok(request) => ask(inner.clone(), request).left_future(),
        Err(error) => future::err(error.into()).right_future(),
    })
}

/// The same, for requests that have stayed reqwest's.
fn asking<S>(
    inner: S,
) -> impl Service<reqwest::Request, Response = Response<reqwest::Body>, Error = BoxError, Future: Send>
+ Clone
where
    S: Service<reqwest::Request, Response = reqwest::Response> + Clone + Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    service_fn(move |request| ask(inner.clone(), request))
}

#[inline]
fn ask<S>(
    inner: S,
    request: reqwest::Request,
) -> impl Future<Output = Result<Response<reqwest::Body>, BoxError>>
where
    S: Service<reqwest::Request, Response = reqwest::Response, Error: Into<BoxError>>,
{
    let asked = request.url().clone();
    inner.oneshot(request).map(move |result| match result {
        Ok(response) => Ok(convert::response_from_reqwest(response, asked)),
        Err(error) => Err(blame(error.into(), &asked)),
    })
}

/// Marks the error as the caller's, if it is.
fn blame(error: BoxError, asked: &Url) -> BoxError {
    // reqwest-middleware's wrapper hides reqwest's error from the chain of sources.
    #[cfg(feature = "reqwest-middleware")]
    let error: BoxError = match error.downcast().map(|error| *error) {
        Ok(reqwest_middleware::Error::Reqwest(error)) => error.into(),
        Ok(other) => other.into(),
        Err(error) => error,
    };
    match error
        .downcast_ref()
        .is_some_and(|it| convert::is_unsendable(it, asked))
    {
        true => Error::bad_request(error).into(),
        false => error,
    }
}

/// The client that [`ReqwestLayer`] makes. Clones are cheap and share the stack.
#[derive(Clone)]
pub struct ReqwestClient(Arc<WaysToSend>);

struct WaysToSend {
    top: Top,
    /// Converting a request there and back costs more than all the rest of a call.
    unconverted: Option<(Unconverted, SendUnconverted)>,
}

type SendUnconverted =
    Box<dyn Fn(&Unconverted, reqwest::Request) -> StackCall<'static> + Send + Sync>;

debug_fields!(ReqwestClient, |this| { commands: this.0.top.commands(), options: this.0.top.options() });

impl ReqwestClient {
    fn new(top: Top, unconverted: Option<(Unconverted, SendUnconverted)>) -> Self {
        Self(Arc::new(WaysToSend { top, unconverted }))
    }

    /// Sends the request that `builder` holds, in place of `builder.send()`.
    ///
    /// The wrapped client sends it, whichever client the builder came from.
    ///
    /// # Errors
    ///
    /// If there is no response and no fallback answers. reqwest's own error is then the
    /// [source](Error::find_source). A builder's error is a bad request.
    pub fn send(
        &self,
        builder: reqwest::RequestBuilder,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + Send + use<> {
        let client = self.clone();
        async move {
            client
                .oneshot(builder.build().map_err(Error::bad_request)?)
                .await
        }
    }
}

impl Service<reqwest::Request> for ReqwestClient {
    type Response = reqwest::Response;
    type Error = Error;
    type Future = ReqwestFuture;

    always_ready!();

    fn call(&mut self, request: reqwest::Request) -> Self::Future {
        match &self.0.unconverted {
            Some((unconverted, send)) if unconverted.takes(&request) => {
                ReqwestFuture::of(send(unconverted, request))
            }
            _ => ReqwestFuture::start(&self.0.top, request, |_| {}),
        }
    }
}

/// The same client and stack, for requests and responses of `http` types.
impl From<ReqwestClient> for HttpClient {
    fn from(client: ReqwestClient) -> Self {
        Self(client.0.top.clone(), StackCall::poll_answer)
    }
}
