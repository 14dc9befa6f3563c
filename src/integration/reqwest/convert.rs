//! Between reqwest's types and the ones that a stack sees, losing nothing.

use http::{Extensions, Request, Response};
use http_body::Body as _;
use reqwest::{ResponseBuilderExt, Url};

use crate::{
    Error,
    integration::{Body, adapter::Top, http::OwnTimeout},
};

/// Sends `request` through the stack under `top`.
pub(super) fn call(
    top: &Top,
    request: reqwest::Request,
    prepare: impl FnOnce(&mut Request<Body>),
) -> impl Future<Output = Result<reqwest::Response, Error>> + Send + 'static {
    let (url, timeout) = (request.url().clone(), request.timeout().copied());
    let call = Request::try_from(request).map(|request| {
        let mut request = request.map(body_from_reqwest);
        if let Some(timeout) = timeout {
            request.extensions_mut().insert(OwnTimeout(timeout));
        }
        prepare(&mut request);
        top.call(request)
    });
    async move {
        let mut response = call.map_err(Error::bad_request)?.await?;
        // A fallback's answer has the request's URL. A real one brings its own.
        let own = std::mem::replace(response.extensions_mut(), url_extension(url));
        response.extensions_mut().extend(own);
        Ok(response.map(body_to_reqwest).into())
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
    response
}

/// reqwest keeps a response's URL in an extension that only a builder can make.
fn url_extension(url: Url) -> Extensions {
    let mut builder = Response::builder().url(url);
    builder
        .extensions_mut()
        .map(std::mem::take)
        .unwrap_or_default()
}

fn body_from_reqwest(body: reqwest::Body) -> Body {
    let is_in_memory = body.as_bytes().is_some();
    let mut body = Body::new(body);
    if is_in_memory {
        body.settle();
    }
    body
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
