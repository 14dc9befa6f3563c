//! A fixed response or a local route in place of a failed call.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE, uri::PathAndQuery};
use http_body::Body as HttpBody;
use tower::{BoxError, Service, ServiceExt};

use crate::{
    call::{FinishTerms, Finishing},
    context::{Delivery, Reprieve},
    error::{Error, Knob},
    fallback::{FallbackLayer, Limits, Strategy, ValueFallback},
    integration::body::Body,
    metrics::why_failed,
    settings::table,
    support::{copy::copy, opaque_debug},
};

pub(super) type Replacement = BoxFuture<'static, Result<Response<Body>, BoxError>>;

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
    /// The method, query and headers are kept, and the [`Error`] is a request extension. So is
    /// a body of up to 64 KiB. One that was streamed is gone, and fails if it is read. The route runs
    /// even if the call was sent, so it must not repeat the call's write. Its own is left to finish.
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
    type Kept = (Request<Body>, Option<Delivery>);
    type Future = Replacement;
    const IS_ASYNC: bool = true;

    fn keep(&self, request: &Request<Body>) -> Self::Kept {
        (copy(request).0, Delivery::before_copying(request))
    }

    /// The route always runs, but a write that it may have carried out is not reported as refused.
    fn delivery((_, delivery): &Self::Kept) -> Option<&Delivery> {
        delivery.as_ref()
    }

    fn answer(&self, error: &Error, (mut request, _): Self::Kept, _: &Limits) -> Replacement {
        let error = error.clone();
        let target = match self.path.query().or(request.uri().query()) {
            Some(query) => format!("{}?{query}", self.path.path()),
            None => self.path.path().to_owned(),
        };
        let service = self.service.clone();
        let is_write = !request.method().is_safe();
        let route = async move {
            *request.uri_mut() = target.parse()?;
            request.extensions_mut().insert(error);
            #[cfg(feature = "axum")]
            forget_route(&mut request).await;
            let response = service.oneshot(request).await.map_err(Into::into)?;
            Ok(response.map(Body::new))
        };
        if !is_write {
            return Box::pin(route);
        }
        // It is a handler like the server's own, and a write is not cut halfway.
        let terms = FinishTerms {
            reprieve: Reprieve {
                outlives_timeout: true,
                outlives_caller: true,
                limit: table::FINISH_TIMEOUT.built_in().into(),
            },
            command: None,
            knob: Knob::Code("FallbackLayer::timeout"),
        };
        Box::pin(Finishing::start(terms, None, why_failed, || route))
    }
}

/// Lets a request be routed afresh. axum asserts that it has matched no path, and adds to its path
/// parameters, whose type is private: only those of a route that has none can replace them.
#[cfg(feature = "axum")]
async fn forget_route(request: &mut Request<Body>) {
    use std::future::ready;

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
