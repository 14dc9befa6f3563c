//! Reads, through a cache that may be down.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State},
};
use redis::AsyncTypedCommands;
use serde::Serialize;
use tower_hystrix::Priority;

use crate::{
    Shop,
    error::{ApiError, is_callers_fault},
};

const SECONDS_IN_CACHE: u64 = 60;

#[derive(Serialize)]
pub(crate) struct Product {
    id: i64,
    name: String,
}

pub(crate) async fn show(
    State(shop): State<Arc<Shop>>,
    Path(id): Path<i64>,
) -> Result<Json<Product>, ApiError> {
    let (mut cache, key) = (shop.cache.clone(), format!("product:{id}:name"));

    // A cache that is down is a cache that misses.
    let cached = shop.redis.run_borrowed(cache.get(&key));
    if let Some(name) = cached.fallback(|_| Ok(None)).await? {
        return Ok(Json(Product { id, name }));
    }

    let query = sqlx::query_scalar("SELECT name FROM products WHERE id = $1").bind(id);
    let row = shop.postgres.run_borrowed(query.fetch_one(&shop.pool));
    let name: String = row.bad_request_if(is_callers_fault).await?;

    let store = cache.set_ex(&key, &name, SECONDS_IN_CACHE);
    let store = shop.redis.run_borrowed(store).fallback(|_| Ok(()));
    Priority::Sheddable.run(store).await?;
    Ok(Json(Product { id, name }))
}

/// The ids of a few products. A page can do without them.
pub(crate) async fn suggest(State(shop): State<Arc<Shop>>) -> Result<Json<Vec<i64>>, ApiError> {
    let query = sqlx::query_scalar("SELECT id FROM products ORDER BY random() LIMIT 3");
    let ids = shop.postgres.run_borrowed(query.fetch_all(&shop.pool));
    Ok(Json(ids.fallback(|_| Ok(Vec::new())).await?))
}
