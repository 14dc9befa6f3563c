//! What any reverse proxy must do to a message, guarded or not.

use axum::{
    body::HttpBody,
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, Response, Version, header},
};
use reqwest::Url;
use tower_hystrix::{Body, Error};

/// Headers that speak of one connection, not of the message.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub fn parse_upstream(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).map_err(|_| "expected a URL such as http://127.0.0.1:8000")?;
    match url.scheme() {
        "https" => Err(
            "this example is built without TLS; turn on reqwest's `rustls` feature in your copy",
        ),
        "http" if url.query().is_none() && url.username().is_empty() => Ok(url),
        "http" => Err("the URL can have a path, but no query or user name"),
        _ => Err("the URL must begin with http://"),
    }
}

/// Only the path and query come from the caller, so no request can choose the host.
pub fn request(request: Request, mut url: Url) -> Result<reqwest::Request, Error> {
    let (mut head, body) = request.into_parts();
    if head.method == Method::CONNECT {
        return Err(Error::bad_request("a reverse proxy opens no tunnels"));
    }
    // The path is resolved by itself first, so that `..` cannot climb out of the upstream's own.
    let base = url.path().trim_end_matches('/').to_owned();
    url.set_path(head.uri.path());
    if !base.is_empty() && climbs_once_decoded(url.path()) {
        return Err(Error::bad_request("the path hides a `..`"));
    }
    url.set_path(&(base + url.path()));
    url.set_query(head.uri.query());

    drop_hop_by_hop(&mut head.headers);
    head.headers.remove(header::HOST);
    if body.size_hint().exact().is_none() {
        // Without it, a `GET` would lose a body of unknown length.
        head.headers.insert(
            header::TRANSFER_ENCODING,
            HeaderValue::from_static("chunked"),
        );
    }

    let mut request = reqwest::Request::new(head.method, url);
    *request.headers_mut() = head.headers;
    *request.body_mut() = Some(reqwest::Body::wrap(Body::new(body)));
    Ok(request)
}

/// Many servers decode a path before they resolve it, and some end a segment at a `;`.
fn climbs_once_decoded(path: &str) -> bool {
    let path = path.to_ascii_lowercase().replace("%2e", ".");
    let path = path.replace("%2f", "/").replace("%5c", "/");
    path.split(['/', ';']).any(|segment| segment == "..")
}

pub fn response(response: reqwest::Response) -> Response<reqwest::Body> {
    let mut response = Response::from(response);
    drop_hop_by_hop(response.headers_mut());
    *response.version_mut() = Version::default();
    response
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        // It did not frame this message, and must not frame the next.
        headers.remove(header::CONTENT_LENGTH);
    }
    let lists: Vec<_> = headers
        .get_all(header::CONNECTION)
        .iter()
        .cloned()
        .collect();
    let listed = lists
        .iter()
        .flat_map(|list| list.to_str().unwrap_or_default().split(','));
    for name in listed.chain(HOP_BY_HOP) {
        headers.remove(name.trim());
    }
}
