//! Gives a server's call its priority, and carries priorities from one service to the next.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Request};

use crate::{context::Priority, integration::body::Body};

type Choose = Arc<dyn Fn(&Request<Body>) -> Priority + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Priorities {
    pub(crate) header: Option<HeaderName>,
    pub(crate) choose: Option<Choose>,
}

impl Priorities {
    /// The priority of a server's call, or `None` if the user has named no way to tell it.
    #[inline]
    pub(super) fn adopt(&self, request: &mut Request<Body>) -> Option<Priority> {
        (self.header.is_some() || self.choose.is_some()).then(|| self.read(request))
    }

    fn read(&self, request: &mut Request<Body>) -> Priority {
        // The header is removed, so that it is not part of a cache key, and a proxy does not
        // forward it by accident.
        let sent = (self.header.as_ref()).and_then(|name| request.headers_mut().remove(name));
        let is_sent = |priority: &Priority| {
            let name = priority.as_str().as_bytes();
            (sent.as_ref()).is_some_and(|sent| sent.as_bytes().eq_ignore_ascii_case(name))
        };
        let sent = Priority::ALL.into_iter().find(is_sent);
        let _sent = sent.map(Priority::set);
        (self.choose.as_ref()).map_or_else(Priority::current, |choose| choose(request))
    }

    /// Sets the header to the current call's priority. It replaces any value that is there, since
    /// that may have come from an outsider.
    pub(super) fn send(&self, headers: &mut HeaderMap) {
        let Some(name) = &self.header else { return };
        match Priority::current() {
            Priority::Normal => headers.remove(name),
            priority => headers.insert(name, HeaderValue::from_static(priority.as_str())),
        };
    }
}

/// The method that only servers have.
macro_rules! server_priority {
    () => {
        /// Gives each request the [`Priority`](crate::Priority) that `choose` returns. The calls
        /// that its handler makes have it too.
        ///
        /// With [`priority_header`](Self::priority_header), `choose` finds the header's priority in
        /// `Priority::current()`, and has the last word.
        #[must_use]
        pub fn priority(
            mut self,
            choose: impl Fn(&::http::Request<$crate::Body>) -> $crate::Priority
                + Send
                + Sync
                + 'static,
        ) -> Self {
            self.0.options().priorities.choose = Some(::std::sync::Arc::new(choose));
            self
        }
    };
}

pub(crate) use server_priority;
