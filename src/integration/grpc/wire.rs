//! gRPC's headers. tonic's own status parser panics on malformed details, and its timeout parser is
//! private.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use tonic::Code;

use crate::integration::{adapter::DeadlineHeader, body::Body};

pub(super) const STATUS: HeaderName = HeaderName::from_static("grpc-status");

pub(super) const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");

/// A flag for compression, and four bytes of length.
const MESSAGE_HEAD: usize = 5;
const MAX_DIGITS: usize = 8;
const MAX_COUNT: u32 = 99_999_999;
const UNITS: [(char, Duration); 6] = [
    ('n', Duration::from_nanos(1)),
    ('u', Duration::from_micros(1)),
    ('m', Duration::from_millis(1)),
    ('S', Duration::from_secs(1)),
    ('M', Duration::from_secs(60)),
    ('H', Duration::from_secs(3600)),
];

/// Whether these are the headers of a gRPC message, and not of gRPC-Web or plain HTTP.
pub(super) fn is_grpc(headers: &HeaderMap) -> bool {
    let rest = headers
        .get(CONTENT_TYPE)
        .and_then(|it| it.as_bytes().strip_prefix(GRPC.as_bytes()));
    matches!(rest, Some([] | [b'+' | b';', ..])) || headers.contains_key(STATUS)
}

/// Where the first message of a body ends, once its length has been read.
pub(super) fn first_message_end(read: &[u8]) -> Option<usize> {
    let [_is_compressed, length @ ..] = *read.first_chunk::<MESSAGE_HEAD>()?;
    Some(MESSAGE_HEAD.saturating_add(u32::from_be_bytes(length) as usize))
}

/// A value from the headers, or else from the trailers.
pub(super) fn metadata<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    let in_trailers = || response.body().trailers()?.get(name);
    response
        .headers()
        .get(name)
        .or_else(in_trailers)?
        .to_str()
        .ok()
}

/// Looking through the few headers of a gRPC response is quicker than hashing the name.
fn status_in(headers: &HeaderMap) -> Option<&HeaderValue> {
    static NAME: HeaderName = STATUS;
    let mut headers = headers.iter();
    headers.find_map(|(name, value)| (*name == NAME).then_some(value))
}

/// The code that the caller will see, unless that is yet to come.
pub(super) fn code_of(response: &Response<Body>) -> Option<Code> {
    let stated = |map: &HeaderMap| Some(Code::from_bytes(status_in(map)?.as_bytes()));
    let body = response.body();
    stated(response.headers())
        .or_else(|| stated(body.trailers()?))
        .or_else(|| match response.status() {
            StatusCode::OK if body.is_live() => None,
            // A proxy answered, or the trailers were lost.
            StatusCode::BAD_REQUEST => Some(Code::Internal),
            StatusCode::UNAUTHORIZED => Some(Code::Unauthenticated),
            StatusCode::FORBIDDEN => Some(Code::PermissionDenied),
            StatusCode::NOT_FOUND => Some(Code::Unimplemented),
            StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => Some(Code::Unavailable),
            _ => Some(Code::Unknown),
        })
}

pub(super) fn timeout_header() -> DeadlineHeader {
    DeadlineHeader {
        name: HeaderName::from_static("grpc-timeout"),
        parse: parse_timeout,
        format: format_timeout,
        cuts_streams: true,
    }
}

fn parse_timeout(text: &str) -> Option<Duration> {
    UNITS.iter().find_map(|&(letter, unit)| {
        let digits = text.strip_suffix(letter)?;
        let count: u32 = digits.parse().ok()?;
        (digits.len() <= MAX_DIGITS).then(|| unit * count)
    })
}

/// In the finest unit that fits, rounded down.
fn format_timeout(left: Duration) -> HeaderValue {
    let (count, letter) = UNITS
        .iter()
        .map(|&(letter, unit)| (left.as_nanos() / unit.as_nanos(), letter))
        .find(|&(count, _)| count <= MAX_COUNT.into())
        .unwrap_or((MAX_COUNT.into(), 'H'));
    HeaderValue::try_from(format!("{count}{letter}")).expect("digits and a letter")
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: usize = 20_000;

    fn text(rng: &mut fastrand::Rng, alphabet: &str, longest: usize) -> String {
        let alphabet: Vec<char> = alphabet.chars().collect();
        let length = rng.usize(..=longest);
        (0..length)
            .map(|_| alphabet[rng.usize(..alphabet.len())])
            .collect()
    }

    #[test]
    fn a_sent_timeout_is_valid_never_longer_and_nearly_as_long() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..CASES {
            let left = Duration::from_nanos(rng.u64(..) >> rng.u32(..64));
            let header = format_timeout(left);
            let read = parse_timeout(header.to_str().unwrap()).unwrap();
            assert!(
                read <= left && left - read <= left / 100_000,
                "{left:?} became {header:?}"
            );
        }
        assert_eq!(format_timeout(Duration::MAX), "99999999H");
    }

    #[test]
    fn a_timeout_that_tonic_writes_is_read_as_it_was_meant() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..CASES {
            let meant = Duration::from_nanos(rng.u64(..) >> rng.u32(..64));
            let mut request = tonic::Request::new(());
            request.set_timeout(meant);
            let header = request
                .metadata()
                .get("grpc-timeout")
                .unwrap()
                .to_str()
                .unwrap();
            let read = parse_timeout(header).unwrap();
            assert!(read <= meant && meant - read <= meant / 100_000, "{header}");
        }
    }

    #[test]
    fn only_a_count_and_a_unit_is_a_timeout() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut accepted = 0;
        for _ in 0..CASES {
            let text = text(&mut rng, "01234567890123456789nuSMHms-. é", 10);
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            let is_valid = (1..=8).contains(&digits)
                && matches!(&text[digits..], "n" | "u" | "m" | "S" | "M" | "H");
            assert_eq!(parse_timeout(&text).is_some(), is_valid, "{text:?}");
            accepted += usize::from(is_valid);
        }
        assert!(accepted > 100);
    }

    #[test]
    fn any_status_text_gives_its_code_or_unknown_in_headers_and_trailers() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..CASES {
            let text = text(&mut rng, "01112345678-+ xé", 3);
            let number = (0..=16).find(|number: &i32| number.to_string() == text);
            let expected = number.map_or(Code::Unknown, Code::from_i32);

            let mut map = HeaderMap::new();
            map.insert(STATUS, HeaderValue::from_bytes(text.as_bytes()).unwrap());
            map.insert(
                "grpc-status-details-bin",
                HeaderValue::from_static("!not base64!"),
            );
            let mut response = Response::new(Body::without_length("x".into(), Some(map.clone())));
            assert_eq!(code_of(&response), Some(expected), "{text:?}");

            (*response.headers_mut(), *response.body_mut()) = (map, Body::empty());
            assert_eq!(code_of(&response), Some(expected), "{text:?}");
        }
    }
}
