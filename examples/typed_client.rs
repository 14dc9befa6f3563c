//! What a Feign client with a fallback class does: typed methods, a command and a fallback for
//! each, cached reads and a write that invalidates them.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, extract::Path, http::StatusCode, routing::get};
use reqwest::{Client, RequestBuilder};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tower::BoxError;
use tower_hystrix::{Command, Error, Registry, RequestScope};

#[derive(Clone, Debug, Deserialize, Serialize)]
struct User {
    name: String,
}

struct Users {
    http: Client,
    base: String,
    find: Command,
    rename: Command,
}

impl Users {
    fn new(registry: &Registry, base: String) -> Result<Self, BoxError> {
        let command = |key| registry.command_with(key, |command| command.group("users"));
        Ok(Self {
            http: Client::builder().no_proxy().build()?,
            base,
            find: command("Users#find")?,
            rename: command("Users#rename")?,
        })
    }

    async fn find(&self, id: u32) -> Result<User, Error> {
        let call = fetch(self.http.get(format!("{}/users/{id}", self.base)));
        let guest = |_| {
            Ok(User {
                name: "guest".into(),
            })
        };
        self.find.run(call).fallback(guest).cache_key(id).await
    }

    /// `None` if the change could not be made now.
    async fn rename(&self, id: u32, name: &str) -> Result<Option<User>, Error> {
        let request = self
            .http
            .put(format!("{}/users/{id}", self.base))
            .json(&User { name: name.into() });
        let call = async { fetch(request).await.map(Some) };
        let renamed = self.rename.run(call).fallback(|_| Ok(None)).await;
        // Also after an error: a write that timed out may still have happened.
        self.find.invalidate(id);
        renamed
    }
}

/// A 4xx is the caller's mistake: it gets no fallback and cannot open the circuit.
async fn fetch(request: RequestBuilder) -> Result<User, Error> {
    let call = async { request.send().await?.error_for_status()?.json().await };
    call.await.map_err(|error| match error.status() {
        Some(status) if status.is_client_error() => Error::bad_request(error),
        _ => Error::failure(error),
    })
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let users = Users::new(&Registry::new(), start_server().await?)?;
    let scope = RequestScope::new();
    let handler = async {
        println!("find 1:   {:?}", users.find(1).await?);
        println!("again:    {:?}, from the cache", users.find(1).await?);
        println!("rename 1: {:?}", users.rename(1, "Grace").await?);
        println!("find 1:   {:?}, read afresh", users.find(1).await?);
        println!("find 2:   {:?}, as the server failed", users.find(2).await?);
        println!(
            "find 3:   {:?}",
            users.find(3).await.map_err(|error| error.kind())
        );
        Ok::<_, Error>(())
    };
    scope.run(handler).await?;
    println!("\nrequest log: {}", scope.log());
    Ok(())
}

/// Has user 1, fails on user 2 and knows no other.
async fn start_server() -> Result<String, BoxError> {
    let user = Arc::new(Mutex::new(User { name: "Ada".into() }));
    let stored = user.clone();
    let read = async move |Path(id): Path<u32>| match id {
        1 => Ok(Json(user.lock().unwrap().clone())),
        2 => Err(StatusCode::INTERNAL_SERVER_ERROR),
        _ => Err(StatusCode::NOT_FOUND),
    };
    let write = async move |Json(new): Json<User>| {
        stored.lock().unwrap().clone_from(&new);
        Json(new)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let base = format!("http://{}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(
            listener,
            Router::new().route("/users/{id}", get(read).put(write)),
        )
        .into_future(),
    );
    Ok(base)
}
