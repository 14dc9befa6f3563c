//! Which errors are the client's fault, and what it is told.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use tower_hystrix::{Error, ErrorKind};

/// True if the database is well and the request is not: a missing row, a value that it cannot
/// store (SQLSTATE class 22) or a broken constraint (class 23).
pub(crate) fn is_callers_fault(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::RowNotFound => true,
        sqlx::Error::Database(error) => error
            .code()
            .is_some_and(|code| code.starts_with("22") || code.starts_with("23")),
        _ => false,
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("there is no such thing")]
    NotFound,
    #[error("that name or id is taken")]
    Taken,
    #[error("a value is not allowed")]
    Invalid,
    #[error("sign in with the right name and password")]
    NotSignedIn,
    #[error("the payment provider answered {0}")]
    Provider(StatusCode),
    #[error(transparent)]
    Unavailable(Error),
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        if error.kind() != ErrorKind::BadRequest {
            return Self::Unavailable(error);
        }
        match error.downcast() {
            Ok(sqlx::Error::RowNotFound) => Self::NotFound,
            Ok(sqlx::Error::Database(error)) if error.is_unique_violation() => Self::Taken,
            _ => Self::Invalid,
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Taken => StatusCode::CONFLICT,
            Self::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Self::NotSignedIn => StatusCode::UNAUTHORIZED,
            Self::Provider(_) => StatusCode::BAD_GATEWAY,
            // 500, 503 or 504, without the error's own words.
            Self::Unavailable(error) => return error.into_response(),
        };
        (status, self.to_string()).into_response()
    }
}
