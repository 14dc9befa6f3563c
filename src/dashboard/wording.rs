//! Whose words the page gives for an error.

use axum::{Extension, middleware::AddExtension};
use tower_layer::Layer;

use crate::metrics::RecentError;

/// Makes a [dashboard](crate::Registry::dashboard) show each error's own text.
///
/// That text may hold personal data or secrets, which no filter can be sure to find. So add this
/// layer only to a page that is behind your own authentication.
///
/// ```
/// use axum::Router;
/// use tower_hystrix::{Registry, telemetry::ShowErrorText};
///
/// let page: Router = Registry::adaptive().dashboard().layer(ShowErrorText);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ShowErrorText;

impl<S> Layer<S> for ShowErrorText {
    type Service = AddExtension<S, Self>;

    fn layer(&self, inner: S) -> Self::Service {
        Extension(Self).layer(inner)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Wording {
    /// Only words that this crate wrote.
    Outline,
    FullText,
}

impl Wording {
    pub(super) fn of(self, error: &RecentError) -> &str {
        match self {
            Self::Outline => &error.outline,
            Self::FullText => &error.cause,
        }
    }
}
