//! Between reqwest's types and the ones that a stack sees, losing nothing.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
};

use http::{Extensions, HeaderMap, Method, Request, Response};
use http_body::Body as _;
use reqwest::{ResponseBuilderExt, Url};

use crate::{
    error::Error,
    integration::{
        adapter::{StackCall, Top},
        body::Body,
        http::{HasUrl, OwnTimeout, Redirected},
        sending::Outgoing,
    },
    support::opaque_debug,
};

/// Marks a request whose caller gave its body as a stream. reqwest sends such a body only once, and
/// must not follow a 307 with it just because the adapter has read it ahead.
#[derive(Clone)]
struct Streamed;

/// The future of a [`ReqwestClient`](crate::ReqwestClient).
#[must_use = "a future does nothing until it is awaited"]
pub struct ReqwestFuture {
    call: Result<StackCall<'static>, Error>,
    /// The request's URL, for a fallback's answer that has none.
    url: Option<Url>,
}

opaque_debug!(ReqwestFuture);

impl Outgoing for reqwest::Request {
    #[inline]
    fn method(&self) -> &Method {
        self.method()
    }

    #[inline]
    fn headers_mut(&mut self) -> &mut HeaderMap {
        self.headers_mut()
    }
}

impl ReqwestFuture {
    /// For a call that no fallback can answer.
    #[inline]
    pub(super) fn of(call: StackCall<'static>) -> Self {
        Self {
            call: Ok(call),
            url: None,
        }
    }

    /// Sends `request` through the stack under `top`.
    pub(super) fn start(
        top: &Top,
        request: reqwest::Request,
        prepare: impl FnOnce(&mut Request<Body>),
    ) -> Self {
        let (url, timeout) = (Some(request.url().clone()), request.timeout().copied());
        let call = Request::try_from(request).map(|mut request| {
            if request.body().as_bytes().is_none() {
                request.extensions_mut().insert(Streamed);
            }
            let mut request = request.map(body_from_reqwest);
            if let Some(timeout) = timeout {
                request.extensions_mut().insert(OwnTimeout(timeout));
            }
            prepare(&mut request);
            top.call(request)
        });
        let call = call.map_err(Error::bad_request);
        Self { call, url }
    }
}

impl Future for ReqwestFuture {
    type Output = Result<reqwest::Response, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let call = self.call.as_mut().map_err(|error| error.clone())?;
        let mut response = ready!(call.poll_answer(cx))?;
        if let Some(url) = self.url.take()
            && response.extensions().get::<HasUrl>().is_none()
        {
            // A URL that the fallback has set itself stays.
            let own = mem::replace(response.extensions_mut(), url_extension(url));
            response.extensions_mut().extend(own);
        }
        Poll::Ready(Ok(response_to_reqwest(response)))
    }
}

#[inline]
pub(super) fn response_to_reqwest(response: Response<Body>) -> reqwest::Response {
    let response = response.map(|body| match body.is_charged() {
        // Its bytes count as read ahead for as long as our body holds them.
        true => reqwest::Body::wrap(body),
        false => body_to_reqwest(body),
    });
    response.into()
}

pub(super) fn request_to_reqwest(mut request: Request<Body>) -> Result<reqwest::Request, Error> {
    let request = match request.extensions_mut().remove() {
        Some(Streamed) => request.map(reqwest::Body::wrap),
        None => request.map(body_to_reqwest),
    };
    request.try_into().map_err(Error::bad_request)
}

pub(super) fn response_from_reqwest(
    response: reqwest::Response,
    asked: Url,
) -> Response<reqwest::Body> {
    let is_redirected = !is_same_resource(&asked, response.url());
    // The response's own URL cannot be moved out of it.
    let url = url_extension(match asked == *response.url() {
        true => asked,
        false => response.url().clone(),
    });
    let mut response = Response::from(response);
    let extensions = response.extensions_mut();
    extensions.extend(url);
    extensions.insert(HasUrl);
    if is_redirected {
        extensions.insert(Redirected);
    }
    response
}

/// Whether reqwest would not even send the request for `asked`, which says nothing about the
/// dependency. It has the same error for a `Location` that it cannot follow, with that URL.
pub(super) fn is_unsendable(error: &reqwest::Error, asked: &Url) -> bool {
    error.is_builder() && error.url().is_none_or(|url| is_same_resource(asked, url))
}

/// A fragment is never sent, so a client may or may not keep it.
fn is_same_resource(one: &Url, other: &Url) -> bool {
    one == other || one.as_str().split('#').next() == other.as_str().split('#').next()
}

/// reqwest keeps a response's URL in an extension that only a builder can make.
fn url_extension(url: Url) -> Extensions {
    let mut builder = Response::builder().url(url);
    builder.extensions_mut().map(mem::take).unwrap_or_default()
}

/// Bytes stay bytes, whether or not the adapter goes on to read the body ahead.
fn body_from_reqwest(mut body: reqwest::Body) -> Body {
    if body.as_bytes().is_none() {
        return Body::new(body);
    }
    match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Ok(frame))) => frame.into_data().unwrap_or_default().into(),
        _ => Body::empty(),
    }
}

/// Bytes stay bytes, which reqwest can send again after a redirect.
fn body_to_reqwest(mut body: Body) -> reqwest::Body {
    match body.take_plain_bytes() {
        Some(bytes) => bytes.into(),
        None => reqwest::Body::wrap(body),
    }
}
