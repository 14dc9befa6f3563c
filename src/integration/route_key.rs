//! The key of an axum route, which is made with no allocation.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
};

use axum::extract::MatchedPath;
use http::Method;

use super::keys::UNKNOWN;

/// What [`by_route`](crate::by_route) returns: text such as `/users/{id}`, shared with the router.
#[derive(Clone)]
pub struct RouteKey(Option<MatchedPath>);

impl RouteKey {
    #[inline]
    pub(super) fn new(route: Option<MatchedPath>) -> Self {
        Self(route)
    }

    /// The route, or `unknown`.
    #[inline]
    pub fn as_str(&self) -> &str {
        self.0.as_ref().map_or(UNKNOWN, MatchedPath::as_str)
    }
}

impl Deref for RouteKey {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for RouteKey {
    fn as_ref(&self) -> &str {
        self
    }
}

impl From<RouteKey> for String {
    fn from(key: RouteKey) -> Self {
        key.as_str().into()
    }
}

impl fmt::Display for RouteKey {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for RouteKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl PartialEq for RouteKey {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for RouteKey {}

impl PartialEq<&str> for RouteKey {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl Hash for RouteKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

/// A method's name, and then the route.
pub(super) struct MethodAndRoute(&'static str, RouteKey);

impl MethodAndRoute {
    #[inline]
    pub(super) fn new(method: &Method, route: Option<MatchedPath>) -> Self {
        let name = match *method {
            _ if route.is_none() => "",
            Method::GET | Method::HEAD => "GET",
            Method::POST => "POST",
            Method::PUT => "PUT",
            Method::PATCH => "PATCH",
            Method::DELETE => "DELETE",
            _ => "OTHER",
        };
        Self(name, RouteKey(route))
    }
}

impl fmt::Display for MethodAndRoute {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)?;
        f.write_str(&self.1)
    }
}
