//! Accounts. Hashing a password blocks, so it runs on a pool of its own.

use std::sync::Arc;

use argon2::{
    Argon2,
    password_hash::{self, PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
};
use serde::Deserialize;

use crate::{
    Shop,
    error::{ApiError, is_callers_fault},
};

#[derive(Deserialize)]
pub(crate) struct Credentials {
    name: String,
    password: String,
}

pub(crate) async fn sign_up(
    State(shop): State<Arc<Shop>>,
    Json(Credentials { name, password }): Json<Credentials>,
) -> Result<StatusCode, ApiError> {
    let hash = move || Argon2::default().hash_password(password.as_bytes());
    let hash = shop.passwords.run_blocking(hash).await?.to_string();

    let query = sqlx::query("INSERT INTO customers VALUES ($1, $2)");
    let insert = query.bind(name).bind(hash).execute(&shop.pool);
    let insert = shop.postgres.run_borrowed(insert);
    insert.bad_request_if(is_callers_fault).await?;
    Ok(StatusCode::CREATED)
}

/// Answers with a bearer token.
pub(crate) async fn sign_in(
    State(shop): State<Arc<Shop>>,
    Json(Credentials { name, password }): Json<Credentials>,
) -> Result<String, ApiError> {
    let query = sqlx::query_scalar("SELECT password_hash FROM customers WHERE name = $1");
    let row = query.bind(&name).fetch_optional(&shop.pool);
    let row = shop.postgres.run_borrowed(row);
    let hash: Option<String> = row.bad_request_if(is_callers_fault).await?;
    let hash = hash.ok_or(ApiError::NotSignedIn)?;

    let verify = move || -> password_hash::Result<bool> {
        let hash = PasswordHash::new(&hash)?;
        let verdict = Argon2::default().verify_password(password.as_bytes(), &hash);
        Ok(verdict.is_ok())
    };
    if !shop.passwords.run_blocking(verify).await? {
        return Err(ApiError::NotSignedIn);
    }

    let query = sqlx::query_scalar("INSERT INTO sessions (customer) VALUES ($1) RETURNING token");
    let token = query.bind(&name).fetch_one(&shop.pool);
    Ok(shop.postgres.run_borrowed(token).await?)
}

/// The name of whoever the request's token belongs to.
pub(crate) struct Customer(pub(crate) String);

impl FromRequestParts<Arc<Shop>> for Customer {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, shop: &Arc<Shop>) -> Result<Self, ApiError> {
        let header = request.headers.get(AUTHORIZATION);
        let token = header.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let token = token.ok_or(ApiError::NotSignedIn)?;

        let query = sqlx::query_scalar("SELECT customer FROM sessions WHERE token = $1");
        let row = query.bind(token).fetch_optional(&shop.pool);
        let name = shop.postgres.run_borrowed(row).await?;
        name.map(Self).ok_or(ApiError::NotSignedIn)
    }
}
