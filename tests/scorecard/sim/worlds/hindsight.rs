//! The guard of someone who knows the world: a fixed limit that suits the backend, with a line of
//! waiting calls on the client's side. It turns strangers away.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use tokio::{sync::oneshot, time::timeout_at};
use tower::{BoxError, ServiceExt, service_fn};

use crate::sim::{Backend, Guarded, Request, clock::Clock, guarded};

/// A call may always wait this long, however slow the backend is.
const SHORTEST_WAIT: f64 = 0.1;
/// About how many answers the latency is averaged over.
const MEMORY: f64 = 16.0;

struct Line {
    free_places: usize,
    /// When each call came, oldest first.
    waiting: VecDeque<(f64, oneshot::Sender<()>)>,
    latency: Option<f64>,
}

impl Line {
    fn admit(&mut self, now: f64) {
        // A call needs the time of two usual ones to be fairly sure of its answer.
        let longest_wait = (1.0 - 2.0 * self.latency.unwrap_or(0.0)).max(SHORTEST_WAIT);
        while self.free_places > 0
            && let Some(waited) = self.waiting.front().map(|oldest| now - oldest.0)
        {
            // Once the line is long the newest go first, or each would begin with little time left.
            let is_long = (longest_wait / 2.0..=longest_wait).contains(&waited);
            let next = match is_long {
                true => self.waiting.pop_back(),
                false => self.waiting.pop_front(),
            };
            if waited <= longest_wait && next.is_some_and(|(_, turn)| turn.send(()).is_ok()) {
                self.free_places -= 1;
            }
        }
    }

    fn note_answer(&mut self, took: f64) {
        let latency = self.latency.get_or_insert(took);
        *latency += (took - *latency) / MEMORY;
    }
}

pub fn guard(backend: Backend, limit: usize, clock: Clock) -> Guarded {
    let line = Arc::new(Mutex::new(Line {
        free_places: limit,
        waiting: VecDeque::new(),
        latency: None,
    }));
    guarded(service_fn(move |request| {
        call(line.clone(), backend.clone(), request, clock)
    }))
}

/// It is never dropped while it holds a place, since its deadline comes before its caller's.
async fn call(
    line: Arc<Mutex<Line>>,
    backend: Backend,
    request: Request,
    clock: Clock,
) -> Result<(), BoxError> {
    if request.stranger.is_some() {
        return Err("a stranger".into());
    }
    let deadline = tokio::time::Instant::now() + clock.timeout;
    let (turn, my_turn) = oneshot::channel();
    {
        let mut line = line.lock().unwrap();
        line.waiting.push_back((clock.now(), turn));
        line.admit(clock.now());
    }
    timeout_at(deadline, my_turn).await??;

    let began = clock.now();
    let result = timeout_at(deadline, backend.oneshot(request)).await;
    let mut line = line.lock().unwrap();
    if let Ok(Ok(())) = result {
        line.note_answer(clock.now() - began);
    }
    line.free_places += 1;
    line.admit(clock.now());
    Ok(result??)
}
