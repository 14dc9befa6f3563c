//! A fixed response, a local route or a second upstream in place of a failed call.

use std::future::ready;

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{
    HeaderValue, Request, Response, StatusCode, Uri, Version,
    header::{CONNECTION, CONTENT_TYPE, HOST},
    uri::PathAndQuery,
};
use http_body::Body as HttpBody;
use tower::{BoxError, Service, ServiceExt};

use crate::{
    Error, FallbackLayer, HttpClient,
    fallback::{Limits, Strategy, ValueFallback},
    integration::{Body, adapter::Exchange},
    support::{
        copy::{copy, try_copy},
        opaque_debug,
    },
};

/// `te` is left, since gRPC needs it on every hop.
const HOP_BY_HOP: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

type Answer = futures_util::future::BoxFuture<'static, Result<Response<Body>, BoxError>>;

impl FallbackLayer<()> {
    /// Answers with a fixed HTTP response. For more headers, build one and use
    /// [`value`](Self::value).
    ///
    /// ```
    /// # use tower_hystrix::FallbackLayer;
    /// let nothing = FallbackLayer::response(http::StatusCode::OK, "application/json", "[]");
    /// ```
    ///
    /// # Panics
    ///
    /// If `content_type` is not a valid header value.
    pub fn response(
        status: StatusCode,
        content_type: &'static str,
        body: impl Into<Bytes>,
    ) -> FallbackLayer<ValueFallback<Response<Body>>> {
        let mut response = Response::new(Body::from(body.into()));
        *response.status_mut() = status;
        let content_type = HeaderValue::from_static(content_type);
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        Self::value(response)
    }

    /// Hands the request to a local service, such as an axum router, as a request for `path`.
    ///
    /// The method, query and headers are kept, and the [`Error`] is a request extension. A body
    /// that was streamed is gone, and fails if it is read.
    ///
    /// ```
    /// use axum::{Extension, Router, routing::any};
    /// use tower_hystrix::{Error, FallbackLayer};
    ///
    /// let sorry = async |Extension(error): Extension<Error>| format!("{:?}", error.kind());
    /// let fallback = FallbackLayer::forward("/sorry", Router::new().route("/sorry", any(sorry)));
    /// ```
    ///
    /// # Panics
    ///
    /// If `path` is not a valid path.
    pub fn forward<S, B>(path: &'static str, service: S) -> FallbackLayer<ForwardFallback<S>>
    where
        S: Service<Request<Body>, Response = Response<B>>,
    {
        let path = PathAndQuery::from_static(path);
        FallbackLayer::of(ForwardFallback { path, service })
    }

    /// Sends the request to a second upstream, through `client`: an [`HttpClient`] or a
    /// `ReqwestClient` with a stack of its own.
    ///
    /// `base` gives the scheme and host, and any path in it goes before the request's. The headers
    /// are kept, credentials included. It declines a request whose body was streamed, and a POST
    /// or PATCH unless an open circuit or a full bulkhead kept it from the first upstream.
    ///
    /// ```
    /// use tower_hystrix::{FallbackLayer, HttpClient};
    ///
    /// # fn example(backup: HttpClient) -> Result<(), tower::BoxError> {
    /// let fallback = FallbackLayer::upstream("http://backup:8080".parse()?, backup);
    /// # Ok(()) }
    /// ```
    pub fn upstream(base: Uri, client: impl Into<HttpClient>) -> FallbackLayer<UpstreamFallback> {
        let client = client.into();
        FallbackLayer::of(UpstreamFallback { base, client })
    }
}

/// What [`FallbackLayer::forward`] was given.
pub struct ForwardFallback<S> {
    path: PathAndQuery,
    service: S,
}

opaque_debug!(ForwardFallback<S>);

impl<S, B> Strategy<Request<Body>, Response<Body>> for ForwardFallback<S>
where
    S: Service<Request<Body>, Response = Response<B>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Kept = Request<Body>;
    type Future = Answer;
    const IS_ASYNC: bool = true;

    fn keep(&self, request: &Request<Body>) -> Request<Body> {
        copy(request).0
    }

    fn answer(&self, error: Error, mut request: Request<Body>, _: &Limits) -> Answer {
        let target = match self.path.query().or(request.uri().query()) {
            Some(query) => format!("{}?{query}", self.path.path()),
            None => self.path.path().to_owned(),
        };
        let service = self.service.clone();
        Box::pin(async move {
            *request.uri_mut() = target.parse()?;
            request.extensions_mut().insert(error);
            #[cfg(feature = "axum")]
            forget_route(&mut request).await;
            let response = service.oneshot(request).await.map_err(Into::into)?;
            Ok(response.map(Body::new))
        })
    }
}

/// Lets a request be routed afresh. axum asserts that it has matched no path, and adds to its path
/// parameters, whose type is private: only those of a route that has none can replace them.
#[cfg(feature = "axum")]
async fn forget_route(request: &mut Request<Body>) {
    use axum::{
        Router,
        extract::{MatchedPath, OriginalUri},
        routing::any,
    };
    use http::Extensions;
    use tokio::sync::OnceCell;

    static BLANK: OnceCell<Extensions> = OnceCell::const_new();
    let blank = BLANK.get_or_init(|| async {
        let echo = Router::new().route("/", any(|found: Extensions| ready(found)));
        let Ok(mut found) = echo.oneshot(Request::new(Body::empty())).await;
        found.extensions_mut().remove::<OriginalUri>();
        found.into_parts().0.extensions
    });
    let extensions = request.extensions_mut();
    extensions.extend(blank.await.clone());
    extensions.remove::<MatchedPath>();
}

/// What [`FallbackLayer::upstream`] was given.
pub struct UpstreamFallback {
    base: Uri,
    client: HttpClient,
}

opaque_debug!(UpstreamFallback);

impl UpstreamFallback {
    fn rebase(&self, uri: &Uri) -> Result<Uri, BoxError> {
        let (Some(scheme), Some(authority)) = (self.base.scheme(), self.base.authority()) else {
            return Err("the second upstream's URL needs a scheme and a host".into());
        };
        let prefix = self.base.path().trim_end_matches('/');
        let query = uri.query().map(|query| format!("?{query}"));
        let builder = Uri::builder()
            .scheme(scheme.clone())
            .authority(authority.clone());
        let target = format!("{prefix}{}{}", uri.path(), query.unwrap_or_default());
        Ok(builder.path_and_query(target).build()?)
    }
}

impl Strategy<Request<Body>, Response<Body>> for UpstreamFallback {
    type Kept = Option<Request<Body>>;
    type Future = Answer;
    const IS_ASYNC: bool = true;

    fn keep(&self, request: &Request<Body>) -> Self::Kept {
        try_copy(request)
    }

    fn answer(&self, error: Error, request: Self::Kept, _: &Limits) -> Answer {
        let was_sent = error.was_sent();
        let Some(mut request) = request.filter(|it| !was_sent || it.method().is_idempotent())
        else {
            return Box::pin(ready(Err(error.into())));
        };
        let exchange = request.extensions().get::<Exchange>();
        if exchange.is_none_or(|exchange| exchange.sender.client.is_none()) {
            prepare_for_next_hop(&mut request);
        }
        match self.rebase(request.uri()) {
            Ok(uri) => *request.uri_mut() = uri,
            Err(error) => return Box::pin(ready(Err(error))),
        }
        request.headers_mut().remove(HOST);
        Box::pin(self.client.0.attempt(request).err_into())
    }
}

/// Takes from a request that a server received all that belongs to the way it came.
fn prepare_for_next_hop(request: &mut Request<Body>) {
    *request.version_mut() = Version::default();
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(whole)) = request.extensions_mut().remove() {
        *request.uri_mut() = whole;
    }
    let headers = request.headers_mut();
    let lists: Vec<_> = headers.get_all(CONNECTION).iter().cloned().collect();
    let listed = lists
        .iter()
        .flat_map(|list| list.to_str().unwrap_or_default().split(','));
    for name in listed.chain(HOP_BY_HOP) {
        headers.remove(name.trim());
    }
}
