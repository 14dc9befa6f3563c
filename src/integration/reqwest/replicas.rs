//! A reqwest client for each replica.
//!
//! One client cannot serve them all. It verifies a certificate against the URL's host, and also
//! pools its connections by that host, so it could not be told which replica to use.

use std::{cell::Cell, future::poll_fn, net::SocketAddr, pin::pin, sync::Arc};

use reqwest::{Client, ClientBuilder, redirect::Policy};
use tower::{BoxError, service_fn};

use super::client::sending_by;
use crate::{
    command::Command,
    context::Delivery,
    integration::adapter::{Adapter, Route, Top},
    replicas::Address,
};

// reqwest asks its policy about a redirect while the request's own future is polled.
thread_local!(static HAS_BEEN_REDIRECTED: Cell<bool> = const { Cell::new(false) });

pub(super) fn balance(
    adapter: &Adapter,
    command: &Command,
    configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
) -> Top {
    let key = command.name().clone();
    adapter.balance(command, move |address| {
        let name = address.name().unwrap_or(&key).to_ascii_lowercase();
        let route = match Address::parse(&name) {
            Ok(_) => Route::by_name(&key, address, &name)?,
            // No URL can name such a key, so each call is refused with that reason.
            Err(_) => Route::direct(&key, address)?,
        };
        let client = ReplicaClient::new(address, &name, &configure)?;
        let send = service_fn(move |request| client.clone().send(request));
        Ok((sending_by(send), Some(route)))
    })
}

#[derive(Clone)]
struct ReplicaClient {
    client: Client,
    /// It follows no redirect, or none without saying so.
    tells_of_redirects: bool,
}

impl ReplicaClient {
    fn new(
        address: &Address,
        name: &str,
        configure: impl Fn(ClientBuilder) -> ClientBuilder,
    ) -> Result<Self, BoxError> {
        // The policy holds this for as long as `configure` has not replaced it.
        let usual = Arc::new(Policy::default());
        let ours = Arc::downgrade(&usual);
        let builder = Client::builder().redirect(Policy::custom(move |attempt| {
            HAS_BEEN_REDIRECTED.set(true);
            usual.redirect(attempt)
        }));
        // A proxy would look the name up by itself, and reach any replica or none.
        let mut builder = configure(builder.no_proxy());
        if let Some(ip) = address.ip {
            builder = builder.resolve(name, SocketAddr::new(ip, 0));
        }
        // reqwest shows its policy only in this way.
        let follows_none = format!("{builder:?}").contains("redirect_policy: Policy(None)");
        let client = builder.build()?;
        Ok(Self {
            client,
            tells_of_redirects: follows_none || ours.strong_count() > 0,
        })
    }

    /// A failure to connect proves that a write was not sent, unless a redirect led to it.
    async fn send(self, request: reqwest::Request) -> reqwest::Result<reqwest::Response> {
        let method = request.method().clone();
        let (mut call, mut is_first_hop) = (pin!(self.client.execute(request)), true);
        let result = poll_fn(|cx| {
            HAS_BEEN_REDIRECTED.set(false);
            let progress = call.as_mut().poll(cx);
            is_first_hop &= !HAS_BEEN_REDIRECTED.get();
            progress
        });
        let result = result.await;
        if result.as_ref().is_err_and(reqwest::Error::is_connect)
            && self.tells_of_redirects
            && is_first_hop
            && !method.is_safe()
            && let Some(delivery) = Delivery::current()
        {
            delivery.withdraw_attempt(method.is_idempotent());
        }
        result
    }
}
