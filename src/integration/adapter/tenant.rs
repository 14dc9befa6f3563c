//! Gives a server's call its tenant.

use std::{num::NonZeroU64, sync::Arc};

use http::Request;

use crate::integration::body::Body;

/// Gives the hash of a request's tenant, if it has one.
pub(crate) type ChooseTenant = Arc<dyn Fn(&Request<Body>) -> Option<NonZeroU64> + Send + Sync>;

/// The method that only servers have.
macro_rules! server_tenant {
    () => {
        /// Makes each request a call for the [tenant](crate::CallContext::with_tenant) that `choose`
        /// returns, if it returns one. The calls that its handler makes are that tenant's too.
        ///
        /// A caller that can make up tenants gets a share for each, so go by what has been
        /// authenticated.
        #[must_use]
        pub fn tenant<T: ::std::hash::Hash>(
            mut self,
            choose: impl Fn(&::http::Request<$crate::Body>) -> Option<T> + Send + Sync + 'static,
        ) -> Self {
            self.0.options().tenant = Some(::std::sync::Arc::new(move |request| {
                choose(request).map($crate::context::Sharing::hash_of)
            }));
            self
        }
    };
}

pub(crate) use server_tenant;
