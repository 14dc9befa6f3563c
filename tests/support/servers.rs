//! Real servers on loopback.

use axum::Router;
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinHandle,
};

/// It stops accepting connections when it is dropped.
pub struct Server {
    pub base: String,
    pub task: JoinHandle<()>,
}

impl Server {
    /// Its host and port.
    pub fn address(&self) -> &str {
        self.base.strip_prefix("http://").unwrap()
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    (listener, base)
}

pub async fn serve(router: Router) -> Server {
    let (listener, base) = listen().await;
    let listener = axum::serve::ListenerExt::tap_io(listener, |io| io.set_nodelay(true).unwrap());
    let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    Server { base, task }
}

/// A port that refuses connections, and that no other test can take while the socket lives.
pub fn dead_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let base = format!("http://{}", socket.local_addr().unwrap());
    (socket, base)
}
