//! What any reverse proxy must do to a message, guarded or not.

use std::net::IpAddr;

use axum::{
    body::HttpBody,
    extract::Request,
    http::{
        HeaderMap, HeaderName, HeaderValue, Method, Response, Version,
        header::{self, InvalidHeaderValue},
        request::Parts,
    },
};
use http_body_util::BodyExt;
use reqwest::Url;
use tower_hystrix::{Body, Error};

pub const FORWARDED_HOST: &str = "x-forwarded-host";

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

/// The addresses of the upstream's replicas, and the URL that stands for any of them.
pub fn parse_upstreams(texts: &[String]) -> Result<(Vec<String>, Url), &'static str> {
    let urls = texts.iter().map(|text| parse_upstream(text));
    let urls: Vec<_> = urls.collect::<Result<_, _>>()?;
    let mut paths = urls.iter().map(|url| url.path().trim_end_matches('/'));
    let path = paths.next().unwrap_or_default();
    if paths.any(|other| other != path) {
        return Err("all of the URLs must have the same path");
    }
    let addresses = urls.iter().map(|url| url.authority().into()).collect();
    Ok((
        addresses,
        parse_upstream(&format!("http://upstream{path}"))?,
    ))
}

fn parse_upstream(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).map_err(|_| "expected a URL such as http://127.0.0.1:8000")?;
    match url.scheme() {
        "https" => Err(
            "this example is built without TLS; turn on reqwest's `rustls` feature in your copy",
        ),
        "http" if url.query().is_none() && !url.authority().contains('@') => Ok(url),
        "http" => Err("the URL can have a path, but no query, user name or password"),
        _ => Err("the URL must begin with http://"),
    }
}

/// Only the path and query come from the caller, so no request can choose the host.
pub fn request(request: Request, caller: IpAddr, mut url: Url) -> Result<reqwest::Request, Error> {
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
    count_hop(&mut head)?;
    name_caller(&mut head, caller).map_err(Error::bad_request)?;
    join_cookies(&mut head.headers).map_err(Error::bad_request)?;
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

/// Names the gateway in `Via`, and keeps to `Max-Forwards` (RFC 9110, sections 7.6.2 and 7.6.3).
fn count_hop(head: &mut Parts) -> Result<(), Error> {
    let via = HeaderValue::from_static(match head.version {
        Version::HTTP_10 => "1.0 gateway",
        Version::HTTP_2 => "2 gateway",
        _ => "1.1 gateway",
    });
    head.headers.append(header::VIA, via);
    if matches!(head.method, Method::OPTIONS | Method::TRACE)
        && let Some(value) = head.headers.get_mut(header::MAX_FORWARDS)
        && let Ok(hops) = value.to_str().unwrap_or_default().parse::<u64>()
    {
        let no_hops = || Error::bad_request("the request may go no further");
        *value = hops.checked_sub(1).ok_or_else(no_hops)?.into();
    }
    Ok(())
}

/// Anyone can send such headers, so what came is replaced, not added to.
fn name_caller(head: &mut Parts, caller: IpAddr) -> Result<(), InvalidHeaderValue> {
    let headers = &mut head.headers;
    let claims = headers.keys().filter(|name| {
        let name = name.as_str();
        name.starts_with("x-forwarded-") || matches!(name, "forwarded" | "x-real-ip")
    });
    for name in claims.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    let in_target = head
        .uri
        .authority()
        .map(|it| it.as_str().parse())
        .transpose()?;
    if let Some(host) = in_target.or(headers.remove(header::HOST)) {
        headers.insert(FORWARDED_HOST, host);
    }
    headers.insert(
        "x-forwarded-for",
        caller.to_canonical().to_string().parse()?,
    );
    headers.insert("x-forwarded-proto", HeaderValue::from_static("http"));
    Ok(())
}

/// HTTP/2 sends cookies one by one, and HTTP/1.1 allows only one header of them.
fn join_cookies(headers: &mut HeaderMap) -> Result<(), InvalidHeaderValue> {
    let cookies: Vec<_> = headers
        .get_all(header::COOKIE)
        .iter()
        .map(HeaderValue::as_bytes)
        .collect();
    if cookies.len() > 1 {
        headers.insert(header::COOKIE, cookies.join(&b"; "[..]).try_into()?);
    }
    Ok(())
}

/// Many servers decode a path before they resolve it, and some end a segment at a `;`.
fn climbs_once_decoded(path: &str) -> bool {
    let path = path.to_ascii_lowercase().replace("%2e", ".");
    let path = path.replace("%2f", "/").replace("%5c", "/");
    path.split(['/', ';']).any(|segment| segment == "..")
}

pub fn response(
    response: reqwest::Response,
    upstream: &Url,
    own_host: Option<HeaderValue>,
) -> Response<axum::body::Body> {
    let asked = response.url().clone();
    let mut replica = asked.clone();
    replica.set_path(upstream.path());
    let mut response = Response::from(response);
    *response.version_mut() = Version::default();
    let headers = response.headers_mut();
    drop_hop_by_hop(headers);
    for name in [header::LOCATION, header::CONTENT_LOCATION] {
        let target = headers
            .get(&name)
            .and_then(|it| asked.join(it.to_str().ok()?).ok());
        if let Some(path) = target.and_then(|it| own_path(&it, &replica, own_host.as_ref())) {
            headers.insert(name, path);
        }
    }
    response.map(|body| match body.is_end_stream() {
        // This hides its size, or axum would tell a HEAD or a 304 that the resource is empty.
        true => axum::body::Body::new(body.map_frame(|frame| frame)),
        false => axum::body::Body::new(body),
    })
}

/// Where the gateway serves `target`, which the upstream may give under its own name or ours.
fn own_path(target: &Url, upstream: &Url, own_host: Option<&HeaderValue>) -> Option<HeaderValue> {
    let own = own_host.and_then(|host| Url::parse(&format!("http://{}", host.to_str().ok()?)).ok());
    if !own
        .iter()
        .chain([upstream])
        .any(|it| it.origin() == target.origin())
    {
        return None;
    }
    let path = match target
        .path()
        .strip_prefix(upstream.path().trim_end_matches('/'))?
    {
        "" => "/",
        // A browser would take what follows for a host.
        path if path.starts_with("//") => &format!("/.{path}"),
        path if path.starts_with('/') => path,
        _ => return None,
    };
    let query = target
        .query()
        .map(|it| format!("?{it}"))
        .unwrap_or_default();
    let fragment = target
        .fragment()
        .map(|it| format!("#{it}"))
        .unwrap_or_default();
    format!("{path}{query}{fragment}").parse().ok()
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        // It did not frame this message, and must not frame the next.
        headers.remove(header::CONTENT_LENGTH);
    }
    // As bytes, since one that is not ASCII must not hide the names beside it.
    let lists = headers.get_all(header::CONNECTION).into_iter();
    let items = lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    let listed = items.filter_map(|item| HeaderName::from_bytes(item.trim_ascii()).ok());
    for name in listed.collect::<Vec<_>>() {
        headers.remove(name);
    }
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}
