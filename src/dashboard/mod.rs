//! `hystrix.stream` and the dashboard page.
//!
//! Neither has a task of its own: a viewer's request does the work, and shares it with other viewers.

mod figures;
mod history;
mod json;
mod latest;
mod messages;
mod page;
mod seats;
mod stream;
mod tiles;
mod wording;

use std::{future, sync::Arc};

use axum::{Router, routing::get};

pub use self::wording::ShowErrorText;
use self::{page::Page, stream::Feed};
use crate::registry::Registry;

impl Registry {
    /// A router with the dashboard at `/`, and Hystrix's own feed at `/hystrix.stream`.
    ///
    /// It is read-only, but shows names and settings to anyone who can reach it: serve it on a
    /// private port, or behind your own authentication. It shows no error's own text, unless you add
    /// [`ShowErrorText`].
    ///
    /// ```
    /// use axum::Router;
    /// use tower_hystrix::Registry;
    ///
    /// let registry = Registry::adaptive();
    /// let admin: Router = Router::new().nest_service("/hystrix", registry.dashboard());
    /// ```
    ///
    /// `nest` and `merge` work too, but only `nest_service` answers at both `/hystrix` and `/hystrix/`.
    ///
    /// The page never delays a graceful shutdown. A reader of `hystrix.stream` would, since the feed
    /// has no end: see [`dashboard_until`](Self::dashboard_until).
    pub fn dashboard<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        self.dashboard_until(future::pending::<()>())
    }

    /// The same, for a server that shuts down gracefully: once `shutdown` is ready, open streams
    /// end and new ones get 503.
    ///
    /// ```
    /// use futures_util::FutureExt;
    /// use tokio::{net::TcpListener, signal::ctrl_c};
    /// use tower_hystrix::Registry;
    ///
    /// async fn serve(listener: TcpListener, registry: Registry) -> std::io::Result<()> {
    ///     let shutdown = ctrl_c().map(drop).shared();
    ///     let admin = registry.dashboard_until(shutdown.clone());
    ///     axum::serve(listener, admin).with_graceful_shutdown(shutdown).await
    /// }
    /// ```
    pub fn dashboard_until<S: Clone + Send + Sync + 'static>(
        &self,
        shutdown: impl Future + Send + 'static,
    ) -> Router<S> {
        let page = Arc::new(Page::new(self.clone()));
        let feed = Arc::new(Feed::new(self.clone(), shutdown));
        Router::new()
            .route("/", get(page::answer).with_state(page))
            .route("/hystrix.stream", get(stream::answer).with_state(feed))
    }
}
