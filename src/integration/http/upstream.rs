//! A second upstream in place of a failed call.

use std::{borrow::Cow, future::ready};

use futures_util::{TryFutureExt, stream};
use http::{
    HeaderValue, Method, Request, Response, Uri, Version,
    header::{CONTENT_LENGTH, HOST, TE},
};
use http_body_util::StreamBody;
use percent_encoding::percent_decode;
use tower::BoxError;

use super::{
    client::HttpClient,
    fallback::Answer,
    hop::{drop_hop_by_hop, sending_client, whole_uri},
    protocol::lists,
};
use crate::{
    error::Error,
    fallback::{FallbackLayer, Limits, Strategy},
    integration::body::Body,
    support::{copy::try_copy, opaque_debug},
};

/// Each proxy on the way may decode a path once more. No honest path is encoded deeper than this.
const MOST_DECODINGS: usize = 4;

impl FallbackLayer<()> {
    /// Sends the request to a second upstream, through `client`: an [`HttpClient`] or a
    /// `ReqwestClient` with a stack of its own.
    ///
    /// `base` gives the scheme and host, and any path in it goes before the request's. The headers
    /// are kept, credentials included. It declines a request whose body was streamed, and a POST
    /// or PATCH unless an open circuit or a full bulkhead kept it from the first upstream. It also
    /// declines a path with a `..` segment, however that is spelled.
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
    type Kept = Option<Request<Body>>;
    type Future = Answer;
    const IS_ASYNC: bool = true;

    fn keep(&self, request: &Request<Body>) -> Self::Kept {
        try_copy(request)
    }

    fn needs_time(request: &Self::Kept) -> bool {
        request
            .as_ref()
            .is_some_and(|it| it.method().is_idempotent())
    }

    fn answer(&self, error: Error, request: Self::Kept, _: &Limits) -> Answer {
        let was_sent = error.was_sent();
        let Some(mut request) = request.filter(|it| !was_sent || it.method().is_idempotent())
        else {
            return Box::pin(ready(Err(error.into())));
        };
        if could_climb(whole_uri(&request).path()) {
            return Box::pin(ready(Err(error.into())));
        }
        match self.rebase(whole_uri(&request)) {
            Ok(uri) => *request.uri_mut() = uri,
            Err(error) => return Box::pin(ready(Err(error))),
        }
        request.headers_mut().remove(HOST);
        if sending_client(&request).is_some() {
            return Box::pin(self.client.0.attempt(request).err_into());
        }
        prepare_for_next_hop(&mut request);
        let is_head = request.method() == Method::HEAD;
        let call = self.client.0.attempt(request).err_into();
        Box::pin(call.map_ok(move |response| prepare_for_caller(response, is_head)))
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

/// Removes all that belongs to the connection that a server's request came on, so that it can be
/// forwarded.
fn prepare_for_next_hop(request: &mut Request<Body>) {
    *request.version_mut() = Version::default();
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
}

fn prepare_for_caller(mut response: Response<Body>, is_head: bool) -> Response<Body> {
    *response.version_mut() = Version::default();
    drop_hop_by_hop(response.headers_mut());
    if is_head && !response.headers().contains_key(CONTENT_LENGTH) {
        // A server would give the length of an empty body as that of the resource.
        let no_frames = stream::empty::<Result<_, BoxError>>();
        *response.body_mut() = Body::new(StreamBody::new(no_frames));
    }
    response
}
