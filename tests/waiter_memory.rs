//! What waiting calls and their tenants cost. Alone in its process, since it reads the allocator's
//! totals.

#[path = "support/heap.rs"]
mod heap;

use std::{
    future::pending,
    task::{Context, Waker},
    time::Duration,
};

use tower::{Layer, Service, service_fn};
use tower_hystrix::{CallContext, Error, Registry};

use crate::heap::bytes_in_use;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn a_waiter_takes_under_a_kibibyte_and_a_tenant_nothing_once_it_has_left() {
    let command = Registry::adaptive().command_with("api", |it| it.rate_limit(1, MINUTE));
    let command = command.unwrap();
    let mut service = (command.layer()).layer(service_fn(|()| pending::<Result<(), Error>>()));
    let mut call_for = |tenant: usize| {
        let context = CallContext::default()
            .with_tenant(tenant)
            .with_patience(MINUTE);
        context.enter(|| service.call(()))
    };
    let _sent = call_for(0);
    let at_first = bytes_in_use();

    // Their futures are not counted: they are the caller's, and hold its request.
    const POLLED: usize = 10_000;
    let mut calls: Vec<_> = (0..POLLED)
        .map(|tenant| Box::pin(call_for(tenant)))
        .collect();
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(
        calls
            .iter_mut()
            .all(|call| call.as_mut().poll(cx).is_pending())
    );
    let each = (bytes_in_use() - at_first) / POLLED - size_of_val(&*calls[0]);
    println!(
        "{each} bytes a waiter, and {} in its future",
        size_of_val(&*calls[0])
    );
    assert!(each < 1024, "{each} bytes");

    drop(calls);
    (0..50_000).for_each(|tenant| drop(call_for(tenant)));
    assert!(
        bytes_in_use() - at_first < 64 * 1024,
        "{} bytes",
        bytes_in_use() - at_first
    );
}
