//! Shares one rendering of a registry among all who ask within a tick.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Mutex, task::spawn_blocking};

use crate::{registry::Registry, settings::table, support::Timestamp};

pub(super) struct Latest<T> {
    registry: Registry,
    render: Arc<dyn Fn(&Registry) -> T + Send + Sync>,
    tick: Arc<Mutex<Option<Arc<Tick<T>>>>>,
}

pub(super) struct Tick<T> {
    pub(super) value: T,
    pub(super) made: Timestamp,
}

pub(super) fn interval(registry: &Registry) -> Duration {
    registry.properties().stream.value(&table::STREAM_INTERVAL)
}

impl<T: Send + Sync + 'static> Latest<T> {
    pub(super) fn new(
        registry: Registry,
        render: impl Fn(&Registry) -> T + Send + Sync + 'static,
    ) -> Self {
        Self {
            registry,
            render: Arc::new(render),
            tick: Arc::default(),
        }
    }

    /// When the tick after one at `last` is due. It is worked out afresh, since the interval can change.
    pub(super) fn due_after(&self, last: Timestamp) -> Timestamp {
        last + interval(&self.registry).into()
    }

    /// `None` if the runtime is shutting down.
    pub(super) async fn get(&self) -> Option<Arc<Tick<T>>> {
        let mut held = self.tick.clone().lock_owned().await;
        let now = Timestamp::now();
        if let Some(tick) = held.as_ref().filter(|tick| now < self.due_after(tick.made)) {
            return Some(tick.clone());
        }
        let (registry, render) = (self.registry.clone(), self.render.clone());
        // Hundreds of commands take milliseconds, which the application's tasks must not wait out.
        // The task owns the lock, so that a viewer who leaves or stalls holds up no other.
        let rendering = spawn_blocking(move || {
            let tick = Tick {
                value: render(&registry),
                made: now,
            };
            held.insert(Arc::new(tick)).clone()
        });
        rendering.await.ok()
    }
}
