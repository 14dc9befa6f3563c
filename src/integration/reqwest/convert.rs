//! Between reqwest's types and the ones that a stack sees, losing nothing.

use std::{
    convert::identity,
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::{Extensions, Request, Response};
use http_body::Body as _;
use reqwest::{ResponseBuilderExt, Url};

use crate::{
    error::Error,
    integration::{
        adapter::{AdapterFuture, Top},
        body::Body,
        http::OwnTimeout,
    },
    support::opaque_debug,
};

/// Marks a response that has its URL. A fallback's answer has none.
#[derive(Clone)]
struct HasUrl;

/// The future of a [`ReqwestClient`](crate::ReqwestClient).
#[must_use = "a future does nothing until it is awaited"]
pub struct ReqwestFuture {
    call: Result<AdapterFuture<Response<Body>>, Error>,
    /// The request's URL, for a fallback's answer that has none.
    url: Option<Url>,
}

opaque_debug!(ReqwestFuture);

impl ReqwestFuture {
    /// Sends `request` through the stack under `top`.
    pub(super) fn start(
        top: &Top,
        request: reqwest::Request,
        prepare: impl FnOnce(&mut Request<Body>),
    ) -> Self {
        let (url, timeout) = (Some(request.url().clone()), request.timeout().copied());
        let call = Request::try_from(request).map(|request| {
            let mut request = request.map(Body::new);
            if let Some(timeout) = timeout {
                request.extensions_mut().insert(OwnTimeout(timeout));
            }
            prepare(&mut request);
            top.call(request, identity)
        });
        let call = call.map_err(Error::bad_request);
        Self { call, url }
    }
}

impl Future for ReqwestFuture {
    type Output = Result<reqwest::Response, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let call = self.call.as_mut().map_err(|error| error.clone())?;
        let mut response = ready!(Pin::new(call).poll(cx))?;
        if let (None, Some(url)) = (response.extensions().get::<HasUrl>(), self.url.take()) {
            // A URL that the fallback has set itself stays.
            let own = mem::replace(response.extensions_mut(), url_extension(url));
            response.extensions_mut().extend(own);
        }
        Poll::Ready(Ok(response.map(body_to_reqwest).into()))
    }
}

pub(super) fn request_to_reqwest(request: Request<Body>) -> Result<reqwest::Request, Error> {
    request
        .map(body_to_reqwest)
        .try_into()
        .map_err(Error::bad_request)
}

pub(super) fn response_from_reqwest(response: reqwest::Response) -> Response<reqwest::Body> {
    let url = url_extension(response.url().clone());
    let mut response = Response::from(response);
    response.extensions_mut().extend(url);
    response.extensions_mut().insert(HasUrl);
    response
}

/// reqwest keeps a response's URL in an extension that only a builder can make.
fn url_extension(url: Url) -> Extensions {
    let mut builder = Response::builder().url(url);
    builder.extensions_mut().map(mem::take).unwrap_or_default()
}

/// Bytes stay bytes, which reqwest can send again after a redirect.
fn body_to_reqwest(body: Body) -> reqwest::Body {
    match body.whole() {
        Some(bytes) if body.trailers().is_none() && body.size_hint().exact().is_some() => {
            bytes.clone().into()
        }
        _ => reqwest::Body::wrap(body),
    }
}
