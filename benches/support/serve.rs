use std::{net::SocketAddr, thread};

use axum::Router;
use tokio::{net::TcpListener, runtime::Builder};

/// Serves `router` on loopback, on a runtime of its own, until the process ends.
pub fn in_background(router: Router, workers: usize) -> SocketAddr {
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()
        .unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        runtime.block_on(axum::serve(listener, router.into_make_service()).into_future())
    });
    address
}
