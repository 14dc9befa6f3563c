use bytes::Bytes;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};
use tower_layer::Layer;

use super::{Http, http_options};
use crate::{
    command::Command,
    error::Error,
    integration::{
        adapter::{
            Adapter, AdapterFuture, Exchange, Finish, HttpStack, Options, Route, Side, StackCall,
            Top, client_options,
        },
        body::Body,
    },
    replicas::Address,
    support::{always_ready, debug_fields},
};

/// Puts a stack around any client of `http` types, such as hyper-util's.
///
/// A response is read ahead inside the guarded call. A 5xx is a failure, and reaches the caller as
/// it came unless a fallback answers. The inner client must send this crate's [`Body`].
///
/// ```
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use tower::{Layer, ServiceExt};
/// use tower_hystrix::{Body, HttpClientLayer, Registry};
///
/// # async fn example() -> Result<(), tower::BoxError> {
/// let hyper = Client::builder(TokioExecutor::new()).build_http();
/// let users = HttpClientLayer::new(Registry::new().command("users")).layer(hyper);
///
/// let request = http::Request::get("http://localhost:3000/users/7").body(Body::empty())?;
/// let response = users.oneshot(request).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct HttpClientLayer(Adapter);

debug_fields!(HttpClientLayer, |this| { options: this.0 });

impl HttpClientLayer {
    /// Guards each call with `stack`.
    pub fn new(stack: impl HttpStack) -> Self {
        Self(Adapter::new(stack, Options::new(Http, Side::Client)))
    }

    http_options!();
    client_options!();

    /// In place of [`layer`](Layer::layer): a client that sends each request for
    /// `http://<command key>/..` to one of `command`'s [replicas](crate::replicas).
    ///
    /// `connect` gives the client for one replica, and may give clones of one client for all. The
    /// URL that it is asked for names the replica's address.
    pub fn balance<S, B>(
        &self,
        command: &Command,
        connect: impl Fn(&Address) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> HttpClient
    where
        S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let key = command.name().clone();
        let top = self.0.balance(command, move |address| {
            Ok((connect(address)?, Some(Route::direct(&key, address)?)))
        });
        HttpClient(top, StackCall::poll_answer)
    }
}

impl<S, B> Layer<S> for HttpClientLayer
where
    S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Service = HttpClient;

    fn layer(&self, inner: S) -> HttpClient {
        HttpClient(self.0.around(inner), StackCall::poll_answer)
    }
}

/// The client that [`HttpClientLayer`] makes. Clones are cheap and share the stack.
#[derive(Clone)]
pub struct HttpClient(pub(crate) Top, pub(crate) Finish<Response<Body>, Error>);

debug_fields!(HttpClient, |this| { commands: this.0.commands(), options: this.0.options() });

impl<B> Service<Request<B>> for HttpClient
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Error;
    type Future = AdapterFuture<Response<Body>>;

    always_ready!();

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let request = request.map(Body::new);
        let extensions = request.extensions();
        // Only reads are cached, and inside another adapter's stack a request has one of ours.
        let ours = || usize::from(extensions.get::<Exchange>().is_some());
        let call = match request.method().is_safe() && extensions.len() > ours() {
            true => self.0.with_extensions().call(request),
            false => self.0.call(request),
        };
        AdapterFuture {
            call,
            finish: self.1,
        }
    }
}
