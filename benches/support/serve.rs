use std::{net::SocketAddr, sync::mpsc, thread};

use axum::Router;
use tokio::{net::TcpListener, runtime::Builder};

/// Serves `router` on loopback, on a runtime of its own, until the process ends.
pub fn in_background(router: Router, workers: usize) -> SocketAddr {
    let (sender, address) = mpsc::channel();
    thread::spawn(move || {
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime.worker_threads(workers).enable_all().build();
        runtime.unwrap().block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            sender.send(listener.local_addr().unwrap()).unwrap();
            axum::serve(listener, router.into_make_service()).await
        })
    });
    address.recv().unwrap()
}
