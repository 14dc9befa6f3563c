use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, Response, StatusCode, header::RETRY_AFTER};
use http_body::Body as _;
use tower::BoxError;

use crate::{
    integration::{
        adapter::{Protocol, is_message_stream},
        body::Body,
    },
    judge::Ending,
};

/// True for a 408 or a 429, which asks for a retry and says nothing about the resource.
pub(super) fn is_passing_refusal(response: &Response<Body>) -> bool {
    matches!(
        response.status(),
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
    )
}

/// Whether `item` is among the comma-separated values of the header `name`.
pub(super) fn lists(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    let mut items = headers
        .get_all(name)
        .into_iter()
        .flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    items.any(|found| found.trim_ascii().eq_ignore_ascii_case(item.as_bytes()))
}

/// An extension of a response that was made from an `Error`. It tells the adapter around the
/// handler how to judge the call.
#[derive(Clone, Copy)]
pub(super) struct Cause(pub(super) Ending);

pub(crate) struct Http;

impl Protocol for Http {
    fn is_failure(&self, response: &Response<Body>) -> bool {
        // Any caller can provoke these two from a healthy server.
        let is_unsupported = matches!(
            response.status(),
            StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED
        );
        response.status().is_server_error() && !is_unsupported
    }

    fn describe(&self, response: &Response<Body>) -> String {
        format!("HTTP {}", response.status())
    }

    fn is_stream(&self, response: &Response<Body>) -> bool {
        response.status() == StatusCode::SWITCHING_PROTOCOLS
            || is_message_stream(response.headers())
    }

    fn is_worth_settling(&self, body: &Body) -> bool {
        body.size_hint().exact().is_some()
    }

    fn cause(&self, response: &Response<Body>) -> Option<Ending> {
        response.extensions().get().map(|&Cause(ending)| ending)
    }

    fn reports_timeout(&self, answer: Result<&Response<Body>, &BoxError>) -> bool {
        answer.is_ok_and(|response| response.status() == StatusCode::GATEWAY_TIMEOUT)
    }

    fn is_pushback(&self, response: &Response<Body>) -> bool {
        response.status() == StatusCode::TOO_MANY_REQUESTS
    }

    fn retry_after(&self, response: &Response<Body>) -> Option<Duration> {
        let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
        text.parse().map(Duration::from_secs).ok().or_else(|| {
            let date = httpdate::parse_http_date(text).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        })
    }

    fn is_path(&self, declared: &str, path: &str) -> bool {
        declared.trim_start_matches('/') == path.trim_start_matches('/')
    }
}

/// The methods of every HTTP adapter.
macro_rules! http_options {
    () => {
        $crate::integration::adapter::common_options!();

        /// Replaces the rule for which responses are failures: by default, any 5xx but 501 and 505.
        #[must_use]
        pub fn failure_if(
            mut self,
            matches: impl Fn(&::http::Response<$crate::Body>) -> bool + Send + Sync + 'static,
        ) -> Self {
            self.0.options().is_failure = ::std::sync::Arc::new(matches);
            self
        }

        /// Carries deadlines in the header `name`, as the whole milliseconds that are left. A call
        /// keeps to the one in its request, and a client sends its own.
        #[must_use]
        pub fn deadline_header(mut self, name: ::http::HeaderName) -> Self {
            let header = $crate::integration::adapter::DeadlineHeader::in_millis(name);
            self.0.options().deadline_header = Some(header);
            self
        }
    };
}

pub(crate) use http_options;
