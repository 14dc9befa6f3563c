//! The dashboard page.
//!
//! All that it loads is its own address with another query, so it need not know where it is mounted.
//! It polls, so it holds no connection open and takes no seat from readers of the stream.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{Query, State},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{
    HeaderName, StatusCode,
    header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
};

use super::{figures::Figures, latest::Latest};
use crate::registry::Registry;

const HTML: &str = include_str!("assets/index.html");
const STYLE: &str = include_str!("assets/style.css");
const ICON: &str = include_str!("assets/icon.svg");
/// One script, since a module cannot import from a bare query.
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("assets/format.js"),
    include_str!("assets/dom.js"),
    include_str!("assets/trend.js"),
    include_str!("assets/diagnosis.js"),
    include_str!("assets/kinds.js"),
    include_str!("assets/tiles.js"),
    include_str!("assets/changes.js"),
    include_str!("assets/details.js"),
    include_str!("assets/main.js")
);

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; \
    require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 3] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (CACHE_CONTROL, "no-store"),
];

pub(super) struct Page(Latest<Figures>);

impl Page {
    pub(super) fn new(registry: Registry) -> Self {
        Self(Latest::new(registry, Figures::of))
    }

    /// The JSON that `part` picks from this tick's figures.
    async fn json(&self, part: impl FnOnce(&Figures) -> Option<Bytes>) -> Response {
        match self.0.get().await.map(|tick| part(&tick.value)) {
            Some(Some(json)) => send("application/json", json),
            Some(None) => StatusCode::NOT_FOUND.into_response(),
            None => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        }
    }
}

pub(super) async fn answer(
    State(page): State<Arc<Page>>,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    let field = |name| query.get(name).map_or("", String::as_str);
    match field("part") {
        "" => send("text/html; charset=utf-8", HTML),
        "style" => send("text/css; charset=utf-8", STYLE),
        "script" => send("text/javascript; charset=utf-8", SCRIPT),
        "icon" => send("image/svg+xml", ICON),
        "figures" => page.json(|figures| Some(figures.overview())).await,
        "details" => {
            page.json(|figures| figures.details(field("kind"), field("name")))
                .await
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

fn send(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    (HEADERS, [(CONTENT_TYPE, content_type)], body.into()).into_response()
}
