use std::hash::Hash;

use tower_layer::Identity;

use super::Command;
use crate::{
    fallback::FallbackLayer,
    request_cache::{Cache, RequestCacheLayer},
    support::Sealed,
};

/// A layer that can follow a command's settings and feed its metrics: a request cache or a fallback.
///
/// Use it in bounds. Only this crate implements it.
pub trait Bind: Sealed {
    #[doc(hidden)]
    fn bind_to(&self, command: &Command) -> Self;
}

/// What a command takes as its request cache: a [`RequestCacheLayer`], or an `HttpCacheLayer`.
///
/// Use it in bounds. Only this crate implements it. A fallback is not one:
///
/// ```compile_fail,E0277
/// use tower_hystrix::{FallbackLayer, Registry};
///
/// Registry::new().command("users").layer().cache(FallbackLayer::value(9));
/// ```
#[diagnostic::on_unimplemented(message = "a command cannot take `{Self}` as its request cache")]
pub trait CommandCache: Bind {}

impl<F: Clone, K: Hash + Eq + Send + Sync + 'static> CommandCache for RequestCacheLayer<F, K> {}

impl Sealed for Identity {}
impl<F> Sealed for FallbackLayer<F> {}
impl<F, K> Sealed for RequestCacheLayer<F, K> {}

impl Bind for Identity {
    fn bind_to(&self, _: &Command) -> Self {
        Self::new()
    }
}

impl<F> Bind for FallbackLayer<F> {
    fn bind_to(&self, command: &Command) -> Self {
        self.bind(&command.0.fallback)
    }
}

impl<F: Clone, K: Hash + Eq + Send + Sync + 'static> Bind for RequestCacheLayer<F, K> {
    fn bind_to(&self, command: &Command) -> Self {
        let mut bound = self.clone();
        bound.cache = command.bind_cache(&self.cache);
        bound
    }
}

impl Command {
    /// `cache`, under this command's setting and in its metrics.
    pub(crate) fn bind_cache<K: Hash + Eq + Send + Sync + 'static>(
        &self,
        cache: &Cache<K>,
    ) -> Cache<K> {
        cache.bind(self.0.cache_enabled.clone(), self.0.recorder.clone())
    }
}
