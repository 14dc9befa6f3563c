//! The dashboard page.
//!
//! It fetches everything from its own path with a different query, so it can be mounted anywhere.
//! It polls, so it holds no connection open and does not count among the readers of the stream.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{
    Extension,
    extract::{Query, State},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{
    HeaderName, StatusCode,
    header::{AGE, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
};

use super::{
    figures::Figures,
    latest::Latest,
    wording::{ShowErrorText, Wording},
};
use crate::{registry::Registry, support::Timestamp};

const HTML: &str = include_str!("assets/index.html");
const STYLE: &str = include_str!("assets/style.css");
const ICON: &str = include_str!("assets/icon.svg");
/// The files are joined into one script, since `import` cannot name a URL that is only a query.
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("assets/format.js"),
    include_str!("assets/dom.js"),
    include_str!("assets/trend.js"),
    include_str!("assets/diagnosis.js"),
    include_str!("assets/observing.js"),
    include_str!("assets/kinds.js"),
    include_str!("assets/tiles.js"),
    include_str!("assets/history.js"),
    include_str!("assets/connection.js"),
    include_str!("assets/address.js"),
    include_str!("assets/details.js"),
    include_str!("assets/main.js")
);

const JSON: &str = "application/json";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; \
    require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 3] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (CACHE_CONTROL, "no-store"),
];

/// Each is rendered only while someone asks for it.
pub(super) struct Page {
    outline: Latest<Figures>,
    full_text: Latest<Figures>,
}

impl Page {
    pub(super) fn new(registry: Registry) -> Self {
        let started = SystemTime::now();
        let latest = |wording| {
            let render = move |registry: &Registry| Figures::of(registry, started, wording);
            Latest::new(registry.clone(), render)
        };
        Self {
            outline: latest(Wording::Outline),
            full_text: latest(Wording::FullText),
        }
    }
}

/// What `part` makes of this tick's figures, with their age.
async fn part_of(latest: &Latest<Figures>, part: impl FnOnce(&Figures) -> Response) -> Response {
    let Some(tick) = latest.get().await else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let age = Duration::from(Timestamp::now() - tick.made);
    ([(AGE, age.as_secs())], part(&tick.value)).into_response()
}

pub(super) async fn answer(
    State(page): State<Arc<Page>>,
    shows_text: Option<Extension<ShowErrorText>>,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    let latest = match shows_text {
        Some(_) => &page.full_text,
        None => &page.outline,
    };
    let field = |name| query.get(name).map_or("", String::as_str);
    match field("part") {
        "" => send("text/html; charset=utf-8", HTML),
        "style" => send("text/css; charset=utf-8", STYLE),
        "script" => send("text/javascript; charset=utf-8", SCRIPT),
        "icon" => send("image/svg+xml", ICON),
        "figures" => part_of(latest, |figures| overview(figures, field("shown"))).await,
        "details" => {
            part_of(latest, |figures| {
                details(figures, field("kind"), field("name"))
            })
            .await
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

/// The page says which figures it has, and is not sent them again. It may ask several times in a
/// long tick, so that it notices if the tick is shortened.
fn overview(figures: &Figures, shown: &str) -> Response {
    match shown.parse() == Ok(figures.time) {
        true => (StatusCode::NO_CONTENT, HEADERS).into_response(),
        false => send(JSON, figures.overview.clone()),
    }
}

fn details(figures: &Figures, kind: &str, name: &str) -> Response {
    match figures.details(kind, name) {
        Some(details) => send(JSON, details),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

fn send(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    (HEADERS, [(CONTENT_TYPE, content_type)], body.into()).into_response()
}
