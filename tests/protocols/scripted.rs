//! A guarded reqwest client, and a real server that answers it from a script.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::Router;
use http::{HeaderMap, Method, Response, header::AUTHORIZATION};
use reqwest::Client;
use tower::Layer;
use tower_hystrix::{Command, HttpStack, Registry, ReqwestClient, ReqwestLayer};

use crate::support::{
    clients::plain,
    servers::{Server, serve},
};

/// A status and at most one header.
pub type Answer = (u16, Option<(&'static str, &'static str)>);

/// A server that gives scripted answers, whose body is the caller's credentials and request body.
pub struct ScriptedClient {
    pub url: String,
    script: Arc<Mutex<VecDeque<Answer>>>,
    client: Client,
    guarded: ReqwestClient,
    _server: Server,
}

impl ScriptedClient {
    pub async fn new<L: HttpStack>(stack: impl FnOnce(Command) -> L) -> Self {
        let script = Arc::<Mutex<VecDeque<Answer>>>::default();
        let answers = script.clone();
        let router = Router::new().fallback(async move |headers: HeaderMap, body: String| {
            let (status, header) = answers
                .lock()
                .unwrap()
                .pop_front()
                .expect("one call too many");
            let response = header
                .into_iter()
                .fold(Response::builder(), |it, (name, value)| {
                    it.header(name, value)
                });
            response
                .status(status)
                .body(format!(
                    "{}{body}",
                    headers[AUTHORIZATION].to_str().unwrap()
                ))
                .unwrap()
        });

        let command = Registry::new()
            .command_with("backend", |c| c.timeout_enabled(false))
            .unwrap();
        let client = plain();
        let server = serve(router).await;
        Self {
            url: server.url("/"),
            script,
            guarded: ReqwestLayer::new(stack(command)).layer(client.clone()),
            client,
            _server: server,
        }
    }

    /// Makes one call, which must use up exactly `script`.
    pub async fn send(
        &self,
        method: Method,
        user: &str,
        body: &'static str,
        script: &[Answer],
    ) -> reqwest::Response {
        self.script.lock().unwrap().extend(script);
        let request = self
            .client
            .request(method, &self.url)
            .header(AUTHORIZATION, user)
            .body(body);
        let response = self.guarded.send(request).await.unwrap();
        assert_eq!(self.script.lock().unwrap().len(), 0);
        response
    }

    pub async fn get(&self, user: &str, answer: Answer) -> reqwest::Response {
        self.send(Method::GET, user, "", &[answer]).await
    }
}
