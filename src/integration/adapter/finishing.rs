//! Lets a server's handlers run to their end when nobody waits for them.

/// The methods of both servers' layers.
macro_rules! server_finishing {
    () => {
        /// Replaces the rule for which handlers are left to finish when their request times out or
        /// their client hangs up. By default those are all gRPC calls, and HTTP requests whose
        /// method is not [safe](::http::Method::is_safe). A gRPC call still ends at its caller's own
        /// `grpc-timeout`, unless this rule picks it.
        ///
        /// The client still gets its timeout or fallback on time. The handler goes on and keeps its
        /// permit, and the calls that it makes have their own timeouts in full, and not the
        /// request's deadline. One that is waiting for more of its request's body is dropped, as
        /// it could not finish.
        #[must_use]
        pub fn finish_if(
            mut self,
            matches: impl Fn(&::http::Request<$crate::Body>) -> bool + Send + Sync + 'static,
        ) -> Self {
            self.0.options().must_finish = Some(::std::sync::Arc::new(matches));
            self.0.options().finishes_past_deadline = true;
            self
        }

        /// How long such a handler may go on once nobody waits for it: ten minutes by default. It
        /// is then dropped, with a warning.
        ///
        /// # Panics
        ///
        /// If `limit` is zero.
        #[must_use]
        #[track_caller]
        pub fn finish_timeout(mut self, limit: ::std::time::Duration) -> Self {
            $crate::support::refuse_zero!(limit.is_zero(), "finish_timeout");
            self.0.options().finish_timeout = limit;
            self
        }
    };
}

pub(crate) use server_finishing;
