//! A customer of the service.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::json;

use crate::site::Site;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    port: u16,
    token: String,
}

impl Client {
    pub fn guest(site: &Site) -> Self {
        let http = reqwest::Client::builder().timeout(Duration::from_secs(90));
        Self {
            http: http.no_proxy().build().unwrap(),
            port: site.port,
            token: String::new(),
        }
    }

    pub async fn customer(site: &Site, name: &str) -> Self {
        let guest = Self::guest(site);
        assert_eq!(guest.account("/customers", name, "secret").await.0, 201);
        let (status, token) = guest.account("/sessions", name, "secret").await;
        assert_eq!(status, 200);
        Self { token, ..guest }
    }

    pub async fn account(&self, path: &str, name: &str, password: &str) -> (u16, String) {
        let body = json!({ "name": name, "password": password });
        answer(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        answer(self.request(Method::GET, path)).await
    }

    pub async fn order(&self, id: &str, product: u64, card: &str) -> u16 {
        let body = json!({ "product": product, "card": card });
        let request = self.request(Method::PUT, &format!("/orders/{id}"));
        answer(request.json(&body)).await.0
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("http://127.0.0.1:{}{path}", self.port);
        self.http.request(method, url).bearer_auth(&self.token)
    }
}

/// The status is 0 if there is no answer.
async fn answer(request: RequestBuilder) -> (u16, String) {
    let answer = async {
        let response = request.send().await?;
        reqwest::Result::Ok((response.status().as_u16(), response.text().await?))
    };
    answer.await.unwrap_or_else(|error| (0, error.to_string()))
}
