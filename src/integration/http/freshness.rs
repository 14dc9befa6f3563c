//! How old a stored response may be when it stands in for an error (RFC 9111, section 4.2, and
//! RFC 5861, section 4).

use std::time::{Duration, SystemTime};

use http::{
    HeaderMap, HeaderName,
    header::{AGE, DATE, EXPIRES},
};

use super::cache_control::CacheControl;

pub(super) struct Freshness {
    pub(super) age_on_arrival: Duration,
    lifetime: Duration,
    /// For how long after its lifetime the origin lets it be used.
    grace: Duration,
}

impl Freshness {
    /// Of a response that has just arrived, `delay` after its request left.
    pub(super) fn of(headers: &HeaderMap, directives: &CacheControl, delay: Duration) -> Self {
        let now = SystemTime::now();
        let sent = date(headers, DATE).unwrap_or(now);
        let stated_age = headers.get(AGE).and_then(|list| {
            let first = list.as_bytes().split(|&byte| byte == b',').next()?;
            seconds(first.trim_ascii())
        });
        let apparent_age = now.duration_since(sent).unwrap_or_default();
        let lifetime = time(directives, "s-maxage")
            .or_else(|| time(directives, "max-age"))
            .or_else(|| date(headers, EXPIRES)?.duration_since(sent).ok());
        let grace = if directives.has_any(&["must-revalidate", "proxy-revalidate", "s-maxage"]) {
            Duration::ZERO
        } else {
            time(directives, "stale-if-error").unwrap_or(Duration::MAX)
        };
        Self {
            age_on_arrival: apparent_age.max(stated_age.unwrap_or_default() + delay),
            lifetime: lifetime.unwrap_or_default(),
            grace,
        }
    }

    /// Whether both the origin and a `request` accept the response at this `age`.
    pub(super) fn allows(&self, age: Duration, request: &CacheControl) -> bool {
        let (max_age, min_fresh) = (time(request, "max-age"), time(request, "min-fresh"));
        let tolerances = ["max-stale", "stale-if-error"].map(|name| time(request, name));
        let tolerance = match tolerances.into_iter().flatten().min() {
            Some(tolerance) => tolerance,
            None if max_age.or(min_fresh).is_some() => Duration::ZERO,
            None => Duration::MAX,
        };
        let end = self.lifetime.saturating_add(self.grace.min(tolerance));
        !request.has_any(&["no-cache", "no-store"])
            && max_age.is_none_or(|max_age| age < max_age)
            && age.saturating_add(min_fresh.unwrap_or_default()) < end
    }
}

/// The least time that is given for the directive `name`. One that cannot be read is zero.
fn time(directives: &CacheControl, name: &str) -> Option<Duration> {
    let times = directives.arguments(name).map(|argument| match argument {
        Some([b'"', digits @ .., b'"'] | digits) => seconds(digits).unwrap_or_default(),
        None if name == "max-stale" => Duration::MAX,
        None => Duration::ZERO,
    });
    times.min()
}

/// A count of seconds, which saturates.
fn seconds(digits: &[u8]) -> Option<Duration> {
    let count = digits.iter().try_fold(0_u32, |count, &digit| {
        let digit = char::from(digit).to_digit(10)?;
        Some(count.saturating_mul(10).saturating_add(digit))
    });
    count.map(|count| Duration::from_secs(count.into()))
}

fn date(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}
