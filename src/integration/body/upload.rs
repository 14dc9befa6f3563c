//! Watches the caller's request body, to tell the caller's faults from the dependency's.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body as HttpBody, Frame, SizeHint};
use tower::BoxError;

use super::{Body, Stream};
use crate::{
    context::{Deadline, Transfer},
    support::{Nanos, Timestamp, sync::lock},
};

/// Any upload waits for its caller now and then, also while a dependency that is down refuses it.
/// No dependency gives up on one in less time than this.
const NORMAL_WAIT: Nanos = Nanos::from_millis(100);

/// How a streamed request body has fared.
pub(crate) struct Upload {
    transfer: Arc<Transfer>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    waited: Nanos,
    waiting_since: Option<Timestamp>,
    ending: Option<Ending>,
}

enum Ending {
    Complete,
    Broken,
}

impl Upload {
    /// `None` for a body in memory, which can hold up nothing.
    pub(crate) fn watch(body: &mut Body, transfer: &Arc<Transfer>) -> Option<Arc<Self>> {
        let upload = body.is_live().then(|| {
            Arc::new(Self {
                transfer: transfer.clone(),
                progress: Mutex::default(),
            })
        })?;
        body.map_stream(|stream| Watched {
            stream,
            upload: upload.clone(),
        });
        Some(upload)
    }

    /// Whether it is why a call that began at `started` is failing now.
    pub(crate) fn explains_failure(&self, started: Timestamp, deadline: Deadline) -> bool {
        let now = Timestamp::now();
        let progress = lock(&self.progress);
        match progress.ending {
            Some(Ending::Broken) => true,
            // It trickled in, and left too little time for the work.
            Some(Ending::Complete) => {
                deadline.blames(started)
                    && deadline.is_near(started, now)
                    && deadline.was_eaten_into(started, self.transfer.dependencys_turn(started))
            }
            None => {
                let waited = progress.waited_by(now);
                waited >= NORMAL_WAIT && waited.0 >= (now - started).0 / 2
            }
        }
    }

    fn wait(&self) {
        let mut progress = lock(&self.progress);
        progress.waiting_since.get_or_insert_with(Timestamp::now);
        self.transfer.wait_for_caller();
    }

    fn stop_waiting(&self, ending: Option<Ending>) {
        let mut progress = lock(&self.progress);
        if progress.waiting_since.is_some() {
            progress.waited = progress.waited_by(Timestamp::now());
            progress.waiting_since = None;
            self.transfer.stop_waiting();
        }
        progress.ending = progress.ending.take().or(ending);
    }
}

impl Progress {
    fn waited_by(&self, now: Timestamp) -> Nanos {
        Nanos(self.waited.0 + self.waiting_since.map_or(0, |since| (now - since).0))
    }
}

struct Watched {
    stream: Stream,
    upload: Arc<Upload>,
}

impl HttpBody for Watched {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.stream).poll_frame(cx) else {
            self.upload.wait();
            return Poll::Pending;
        };
        self.upload.stop_waiting(match &frame {
            Some(Ok(frame)) if frame.is_data() && !self.stream.is_end_stream() => None,
            Some(Err(_)) => Some(Ending::Broken),
            _ => Some(Ending::Complete),
        });
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.stream.size_hint()
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.upload.stop_waiting(None);
    }
}
