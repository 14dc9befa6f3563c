//! Calls and services that are dropped as their thread ends, when other thread-locals are already gone.

use std::{any::Any, cell::RefCell, thread};

use futures_util::FutureExt;

use crate::{
    backend::*,
    support::{
        clock::runtime,
        commands::{count, keys},
    },
};

// The first thread-local to be used is the last to be dropped.
thread_local!(static UNTIL_EXIT: RefCell<Vec<Box<dyn Any>>> = RefCell::default());

/// Leaves a call pending in a task of a runtime that the thread keeps, as a blocking client does.
fn end_a_thread_during_a_call(command: &Command) {
    let service = Backend::default().behind(command.layer());
    let client = move || {
        let runtime = runtime();
        // This puts tokio's own thread-locals first, so that they outlast the runtime.
        runtime.block_on(async {});
        UNTIL_EXIT.with_borrow_mut(|kept| {
            runtime.block_on(RequestScope::new().run(async {
                call(&service, succeeds()).await.unwrap();
                let (given_up, mut pending) = (call(&service, hangs()), call(&service, hangs()));
                assert!((&mut pending).now_or_never().is_none());
                assert!(given_up.now_or_never().is_none());
                tokio::spawn(pending);
            }));
            kept.push(Box::new(runtime));
        });
    };
    thread::spawn(client).join().unwrap();
}

#[test]
fn a_pending_call_is_counted_and_gives_back_its_permit() {
    for registry in [Registry::new, Registry::adaptive] {
        for is_interrupted in [true, false] {
            let settings =
                |it: CommandSettings| it.timeout(ms(600_000)).interrupt_on_cancel(is_interrupted);
            let command = registry().command_with("users", settings).unwrap();
            end_a_thread_during_a_call(&command);
            let snapshot = command.snapshot();
            assert_eq!(count(&command, Event::Cancelled), 2);
            assert_eq!((snapshot.running, snapshot.permits_in_use), (0, 0));
        }
    }
}

#[test]
fn a_thread_may_have_the_last_clone_of_a_keyed_service() {
    let registry = Registry::new();
    for registry in [registry.clone(), Registry::adaptive()] {
        let client = move || {
            let runtime = runtime();
            UNTIL_EXIT.with_borrow_mut(|kept| {
                let layer = registry.keyed("users", |request: &Request| request.key.unwrap());
                let service = Backend::default().behind(layer);
                for key in 0..100 {
                    let call = call(&service, succeeds().keyed(key));
                    runtime.block_on(call).unwrap();
                }
                kept.push(Box::new(service));
            });
        };
        thread::spawn(client).join().unwrap();
    }
    assert_eq!(keys(&registry).len(), 100);
}
