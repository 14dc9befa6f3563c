//! One way to make a call through each HTTP client adapter.

use hyper_util::{client::legacy::Client as Hyper, rt::TokioExecutor};
use tower::{Layer, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_hystrix::*;

use super::{
    clients::{plain, request},
    patient::{ISOLATIONS, patient_command},
    waiting::Signal,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Reqwest,
    Middleware,
    Hyper,
}

pub const ADAPTERS: [Via; 3] = [Via::Reqwest, Via::Middleware, Via::Hyper];

/// Every HTTP client adapter under each isolation.
pub fn every_client() -> impl Iterator<Item = (Via, Command)> {
    let cases = ADAPTERS
        .into_iter()
        .flat_map(|via| ISOLATIONS.map(|it| (via, it)));
    cases.map(|(via, isolation)| {
        println!("{via:?} under {isolation:?}");
        (via, patient_command(isolation))
    })
}

#[derive(Clone)]
pub struct Client {
    service: BoxCloneSyncService<reqwest::Request, reqwest::Response, Error>,
    /// Raised when a response's head reaches the adapter.
    pub got_head: Signal,
}

impl Client {
    pub fn new(via: Via, stack: impl HttpStack) -> Self {
        let got_head = Signal::default();
        let signal = got_head.clone();
        let service = match via {
            Via::Reqwest => {
                let inner = plain().map_response(move |it| (signal.raise(), it).1);
                BoxCloneSyncService::new(ReqwestLayer::new(stack).layer(inner))
            }
            Via::Middleware => {
                let client = reqwest_middleware::ClientBuilder::new(plain())
                    .with(ReqwestMiddleware::new(stack))
                    .with(RaiseOnResponse(signal))
                    .build();
                BoxCloneSyncService::new(client.map_err(|error| match error {
                    reqwest_middleware::Error::Middleware(ours) => ours.downcast().unwrap(),
                    reqwest_middleware::Error::Reqwest(theirs) => Error::failure(theirs),
                }))
            }
            Via::Hyper => {
                let inner = Hyper::builder(TokioExecutor::new()).build_http();
                let inner = ServiceExt::<http::Request<Body>>::map_response(inner, move |it| {
                    (signal.raise(), it).1
                });
                let client = HttpClientLayer::new(stack).layer(inner);
                BoxCloneSyncService::new(service_fn(move |request: reqwest::Request| {
                    let call = client
                        .clone()
                        .oneshot(http::Request::try_from(request).unwrap());
                    async { Ok(call.await?.map(reqwest::Body::wrap).into()) }
                }))
            }
        };
        Self { service, got_head }
    }

    pub fn send(
        &self,
        request: reqwest::Request,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + use<> {
        self.service.clone().oneshot(request)
    }

    pub fn get(
        &self,
        url: String,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + use<> {
        self.send(request("GET", url))
    }

    pub fn post(
        &self,
        url: String,
        body: reqwest::Body,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + use<> {
        let mut request = request("POST", url);
        *request.body_mut() = Some(body);
        self.send(request)
    }

    pub async fn text(&self, url: String) -> String {
        self.get(url).await.unwrap().text().await.unwrap()
    }
}

struct RaiseOnResponse(Signal);

#[async_trait::async_trait]
impl reqwest_middleware::Middleware for RaiseOnResponse {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: reqwest_middleware::Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        next.run(request, extensions)
            .await
            .inspect(|_| self.0.raise())
    }
}

/// A fallback that names the error's kind.
pub fn name_the_error(error: Error) -> Result<http::Response<Body>, tower::BoxError> {
    Ok(http::Response::new(format!("{:?}", error.kind()).into()))
}
