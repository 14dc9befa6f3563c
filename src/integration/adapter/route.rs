//! Points a request for `http://<command key>/..` at one of that command's replicas.

use std::sync::Arc;

use http::{
    HeaderValue, Request, Uri,
    header::HOST,
    uri::{Authority, Scheme},
};
use tower::BoxError;

use crate::{error::Error, integration::body::Body, replicas::Address};

/// The way to one replica.
pub(crate) struct Route {
    key: Arc<str>,
    is_https: bool,
    /// What a URL names for plain HTTP, and for TLS.
    plain: Authority,
    secure: Authority,
    /// The `Host` header, where the URL does not give the right one.
    host: Option<HeaderValue>,
}

impl Route {
    /// For a client that connects to whatever a URL names.
    pub(crate) fn direct(key: &Arc<str>, address: &Address) -> Result<Self, BoxError> {
        let authority = Authority::try_from(address.to_string())?;
        let host = match address.ip.and(address.name()) {
            Some(name) => Some(named(name, address)?.as_str().parse()?),
            None => None,
        };
        Ok(Self {
            key: key.clone(),
            is_https: address.is_https,
            plain: authority.clone(),
            secure: authority,
            host,
        })
    }

    /// For a client that resolves `name` to the replica, so that TLS verifies that name.
    #[cfg(feature = "reqwest")]
    pub(crate) fn by_name(key: &Arc<str>, address: &Address, name: &str) -> Result<Self, BoxError> {
        let (direct, secure) = (Self::direct(key, address)?, named(name, address)?);
        Ok(Self {
            plain: address.name().map_or(direct.plain, |_| secure.clone()),
            secure,
            host: None,
            ..direct
        })
    }

    /// Refuses a request for any other host, whose credentials are not meant for a replica.
    pub(super) fn apply(&self, request: &mut Request<Body>) -> Result<(), Error> {
        let (uri, key) = (request.uri(), &self.key);
        if let Some(host) = uri.host().filter(|host| !host.eq_ignore_ascii_case(key)) {
            return Err(Error::bad_request(format!(
                "this client calls the replicas of `{key}`, so a URL's host must be `{key}`, not `{host}`"
            )));
        }
        let (scheme, authority) = match uri.scheme() {
            _ if self.is_https => (Scheme::HTTPS, &self.secure),
            Some(scheme) if *scheme != Scheme::HTTP => (scheme.clone(), &self.secure),
            _ => (Scheme::HTTP, &self.plain),
        };
        let authority = match (authority.port(), uri.port()) {
            (None, Some(port)) => &format!("{authority}:{port}"),
            _ => authority.as_str(),
        };
        let target = uri.path_and_query().map_or("/", |it| it.as_str());
        let uri = Uri::builder().scheme(scheme).authority(authority);
        *request.uri_mut() = (uri.path_and_query(target).build()).map_err(Error::bad_request)?;
        if let Some(host) = &self.host {
            request.headers_mut().entry(HOST).or_insert(host.clone());
        }
        Ok(())
    }
}

fn named(name: &str, address: &Address) -> Result<Authority, BoxError> {
    let port = address.port.map(|port| format!(":{port}"));
    Ok(format!("{name}{}", port.unwrap_or_default()).try_into()?)
}
