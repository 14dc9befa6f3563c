//! Backends that fail before, while and after they act, and the clients that reach them.

use std::{
    future::ready,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use fastrand::Rng;
use futures_util::{FutureExt, stream};
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use hyper_util::{
    client::legacy::Client as Hyper,
    rt::{TokioExecutor, TokioIo},
};
use tokio::{net::TcpStream, time::sleep};
use tower::{BoxError, Layer, ServiceExt, service_fn};
use tower_http::follow_redirect::{FollowRedirect, policy::Limited};
use tower_hystrix::{Body, Command, Error, HttpClient, HttpClientLayer, Registry};

use super::stack::Client;

#[derive(Clone, Debug)]
pub struct Call {
    pub id: u32,
    pub user: &'static str,
    pub method: Method,
}

/// Which backends have acted on which calls.
#[derive(Clone)]
pub struct Journal {
    runs: Arc<Mutex<Vec<(u32, &'static str)>>>,
    rng: Arc<Mutex<Rng>>,
    balanced: Arc<Mutex<Vec<Command>>>,
}

/// How a client reaches its backend.
#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Direct,
    /// The backend may answer with a redirect, which the client follows.
    Redirecting,
    /// hyper's client, whose every connection is refused.
    Dead,
    /// Three that redirect and one that cannot be reached, with hedging.
    Replicas,
}

impl Transport {
    pub fn random(rng: &mut Rng) -> Self {
        use Transport::*;
        [Direct, Direct, Redirecting, Dead, Replicas][rng.usize(..5)]
    }

    pub fn under(
        self,
        adapter: &HttpClientLayer,
        journal: &Journal,
        name: &'static str,
        host: &str,
    ) -> HttpClient {
        match self {
            Self::Direct => adapter.layer(journal.backend(name, false)),
            Self::Redirecting => {
                let backend = journal.backend(name, true);
                adapter.layer(FollowRedirect::with_policy(backend, Limited::new(2)))
            }
            Self::Dead => {
                let connect = service_fn(|_| ready(Err::<TokioIo<TcpStream>, _>(refused())));
                adapter.layer(Hyper::builder(TokioExecutor::new()).build(connect))
            }
            Self::Replicas => {
                let backend = journal.backend("replica", true);
                adapter.balance(
                    &journal.hedged_command(host),
                    move |address| match address.name() {
                        Some("dead") => Err(refused().into()),
                        _ => Ok(FollowRedirect::with_policy(
                            backend.clone(),
                            Limited::new(2),
                        )),
                    },
                )
            }
        }
    }
}

fn refused() -> io::Error {
    io::ErrorKind::ConnectionRefused.into()
}

impl Journal {
    pub fn new(rng: Rng) -> Self {
        Self {
            runs: Arc::default(),
            balanced: Arc::default(),
            rng: Arc::new(Mutex::new(rng)),
        }
    }

    pub fn rng(&self) -> Rng {
        self.rng.lock().unwrap().fork()
    }

    /// It has seen enough quick answers to hedge any call that takes time.
    fn hedged_command(&self, key: &str) -> Command {
        let addresses = ["a", "b", "c", "dead"];
        let command = Registry::new().command_with(key, |it| it.replicas(addresses).hedge(true));
        let (command, quick) = (command.unwrap(), service_fn(|()| ready(Ok::<_, Error>(()))));
        let replicas = command.balance(move |_| Ok(quick)).idempotent_if(|()| true);
        for _ in 0..64 {
            replicas
                .clone()
                .oneshot(())
                .now_or_never()
                .unwrap()
                .unwrap();
        }
        self.balanced.lock().unwrap().push(command.clone());
        command
    }

    pub fn hedges(&self) -> u64 {
        let commands = self.balanced.lock().unwrap();
        let replicas = commands.iter().flat_map(|it| it.snapshot().replicas);
        replicas.map(|replica| replica.hedges).sum()
    }

    pub fn runs_of(&self, id: u32) -> Vec<&'static str> {
        let runs = self.runs.lock().unwrap();
        let own = runs.iter().filter(|run| run.0 == id);
        own.map(|run| run.1).collect()
    }

    pub fn backend(&self, name: &'static str, redirects: bool) -> Client {
        let journal = self.clone();
        let serve = move |request| journal.clone().serve(name, redirects, request);
        Client::new(service_fn(serve).map_err(Error::from))
    }

    async fn serve(
        self,
        name: &'static str,
        redirects: bool,
        request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        let mut rng = self.rng();
        let pause = |rng: &mut Rng| {
            let millis = [0, 1, 1, 20, 20, 150, 5000][rng.usize(..7)];
            sleep(Duration::from_millis(millis))
        };
        if let Some(owner) = request.uri().path().strip_prefix("/files/") {
            // Anyone who knows a file's address may have it, so it varies by nothing.
            return match rng.bool() {
                true => Ok(Response::new(format!("for {owner}").into())),
                false => Err(refused().into()),
            };
        }
        // A client signs for the user, if the caller has not.
        let (id, user) = request.headers()["x-request-id"]
            .to_str()?
            .split_once(' ')
            .unwrap();

        pause(&mut rng).await;
        if rng.u8(..10) == 0 {
            return Err(refused().into());
        }
        self.runs.lock().unwrap().push((id.parse()?, name));
        pause(&mut rng).await;

        let response = Response::builder().header("vary", "authorization");
        let text = Body::from(format!("for {user}"));
        Ok(match rng.u8(..12) {
            0 => return Err(refused().into()),
            1 | 2 => response.status(500).body(text)?,
            3 => response.status(429).header("retry-after", 0).body(text)?,
            4 => {
                let broken = stream::iter([Err::<Frame<Bytes>, _>(refused())]);
                response.body(Body::new(StreamBody::new(broken)))?
            }
            5..9 if redirects => {
                let location = format!("/files/{user}");
                response
                    .status(303)
                    .header("location", location)
                    .body(Body::empty())?
            }
            _ => response.header("cache-control", "public").body(text)?,
        })
    }
}
