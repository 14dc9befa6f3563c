//! A second upstream in place of a failed call.

use std::{borrow::Cow, future::ready, mem};

use futures_util::{TryFutureExt, stream};
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, Uri, Version,
    header::{CONTENT_LENGTH, COOKIE, HOST, TE, TRANSFER_ENCODING, VIA},
};
use http_body_util::StreamBody;
use percent_encoding::percent_decode;
use tower::BoxError;

use super::{
    client::HttpClient,
    fallback::Replacement,
    hop::{drop_hop_by_hop, sending_client, whole_uri},
    protocol::lists,
};
use crate::{
    context::Delivery,
    error::Error,
    fallback::{FallbackLayer, Limits, SpareRequest, Strategy},
    integration::{adapter::FailedResponse, body::Body},
    support::opaque_debug,
};

/// Each proxy on the way may decode a path once more. No honest path is encoded deeper than this.
const MOST_DECODINGS: usize = 4;

impl FallbackLayer<()> {
    /// Sends the request to a second upstream, through `client`: an [`HttpClient`] or a
    /// `ReqwestClient` with a stack of its own.
    ///
    /// `base` gives the scheme and host, and any path in it goes before the request's. The headers
    /// are kept, credentials included. It declines a request whose body was streamed, one that is
    /// not idempotent and may have been sent, and a path with a `..` segment in any spelling.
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
    type Kept = Option<SpareRequest<Request<Body>>>;
    type Future = Replacement;
    const IS_ASYNC: bool = true;

    fn keep(&self, request: &Request<Body>) -> Self::Kept {
        SpareRequest::of(request)
    }

    fn needs_time(spare: &Self::Kept) -> bool {
        spare.as_ref().is_some_and(SpareRequest::outlasts_timeout)
    }

    fn delivery(spare: &Self::Kept) -> Option<&Delivery> {
        spare.as_ref()?.delivery()
    }

    fn answer(&self, error: &Error, spare: Self::Kept, _: &Limits) -> Replacement {
        let request = spare.and_then(|spare| spare.take(error));
        let Some(mut request) = request.filter(|it| !could_climb(whole_uri(it).path())) else {
            return Box::pin(ready(Err(error.clone().into())));
        };
        match self.rebase(whole_uri(&request)) {
            Ok(uri) => *request.uri_mut() = uri,
            Err(error) => return Box::pin(ready(Err(Error::from(error).sent(false).into()))),
        }
        request.headers_mut().remove(HOST);
        if sending_client(&request).is_some() {
            return Box::pin(self.client.0.attempt(request).err_into());
        }
        prepare_for_next_hop(&mut request);
        let is_head = request.method() == Method::HEAD;
        let call = self.client.0.attempt(request);
        Box::pin(async move {
            let mut outcome = call.await;
            match &mut outcome {
                Ok(response) => prepare_for_caller(response, is_head),
                Err(error) => {
                    _ = FailedResponse::visit(error, |it| prepare_for_caller(it, is_head))
                }
            }
            Ok(outcome?)
        })
    }
}

/// Whether a client or a server could take `path`, put after a base, to lead out of it.
fn could_climb(path: &str) -> bool {
    if !path.starts_with('/') {
        return true;
    }
    let mut path = path.as_bytes().to_vec();
    for _ in 0..=MOST_DECODINGS {
        if path.split(|byte| b"/\\".contains(byte)).any(is_parent) {
            return true;
        }
        match percent_decode(&path).into() {
            Cow::Owned(decoded) => path = decoded,
            Cow::Borrowed(_) => return false,
        }
    }
    true
}

/// True if some server could read `segment` as `..`. Some stop at `;` or the like, and some ignore
/// blanks and extra dots.
fn is_parent(segment: &[u8]) -> bool {
    let name = segment.iter().take_while(|byte| !b";?#\0".contains(byte));
    let mut visible = name.filter(|&&byte| byte > b' ');
    visible.clone().count() >= 2 && visible.all(|&byte| byte == b'.')
}

/// Makes a request that a server received fit to be forwarded (RFC 9110, section 7.6).
fn prepare_for_next_hop(request: &mut Request<Body>) {
    let via = HeaderValue::from_static(match mem::take(request.version_mut()) {
        Version::HTTP_10 => "1.0 tower-hystrix",
        Version::HTTP_2 => "2 tower-hystrix",
        Version::HTTP_3 => "3 tower-hystrix",
        _ => "1.1 tower-hystrix",
    });
    #[cfg(feature = "axum")]
    request
        .extensions_mut()
        .remove::<axum::extract::OriginalUri>();
    let headers = request.headers_mut();
    // gRPC needs this on every hop.
    let takes_trailers = lists(headers, TE, "trailers");
    drop_hop_by_hop(headers);
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    headers.append(VIA, via);
    join_cookies(headers);
    frame_body(request);
}

/// HTTP/2 may split a request's cookies, which HTTP/1.1 allows only in one header (RFC 9113,
/// section 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    let cookies = Vec::from_iter(headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes));
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::try_from(cookies.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}

/// hyper sends a GET with no body unless it is told the body's length or coding.
fn frame_body(request: &mut Request<Body>) {
    if request.body().trailers().is_some() {
        let chunked = HeaderValue::from_static("chunked");
        request.headers_mut().insert(TRANSFER_ENCODING, chunked);
    } else if let Some(bytes) = request.body().whole() {
        *request.body_mut() = bytes.clone().into();
    }
}

fn prepare_for_caller(response: &mut Response<Body>, is_head: bool) {
    *response.version_mut() = Version::default();
    drop_hop_by_hop(response.headers_mut());
    if is_head && !response.headers().contains_key(CONTENT_LENGTH) {
        // A server would give the length of an empty body as that of the resource.
        let no_frames = stream::empty::<Result<_, BoxError>>();
        *response.body_mut() = Body::new(StreamBody::new(no_frames));
    }
}
