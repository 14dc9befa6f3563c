//! What an adapter knows about a call's bodies, for the layers around it.
#![cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "only adapters write to it")
)]

use std::sync::{Arc, Mutex, OnceLock, atomic::AtomicBool};

use super::{Deadline, Report};
use crate::{
    judge::Verdict,
    support::{AtomicNanos, Nanos, Place, Timestamp, opaque_debug, sync::lock},
};

/// Nobody can see a request's bytes leave the buffers on their way. So those beyond the first
/// `SMALL_BODY` earn the call as much time as a slow link would take for them.
const SMALL_BODY: usize = 64 << 10;
const SLOW_LINK_BYTES_PER_SECOND: f64 = (128 << 10) as f64;
/// How many bytes those buffers are taken to hold, besides a piece that is being copied into them.
const MAX_BUFFERED: usize = 8 << 20;

type Listener = Box<dyn FnOnce(Verdict) + Send>;

/// The progress of a call's upload and response stream. It is made only if one of its bodies is
/// large, or is not in memory.
#[derive(Default)]
pub(crate) struct Transfer {
    /// The user declared a stream that may stay quiet, so the call's own timeout does not run.
    pub(crate) is_untimed: bool,
    /// A hint to add to the error's message if the call times out.
    pub(crate) advice: OnceLock<&'static str>,
    /// How long an observed call's reader has waited for a body that would have been read ahead.
    pub(crate) body_wait: OnceLock<Arc<AtomicNanos>>,
    /// An observed call's work would have been left to finish after a timeout.
    pub(crate) would_finish: AtomicBool,
    upload: Mutex<Upload>,
    /// `Some` while the response is an open stream.
    listeners: Mutex<Option<Vec<Listener>>>,
}

opaque_debug!(Transfer);

#[derive(Default)]
struct Upload {
    /// The upload's places among those that bulkheads allow for uploads. `None` once the upload
    /// or the call has ended.
    places: Option<Vec<Place>>,
    /// The time from the first read up to `last_moved`, which is not held against the dependency.
    elapsed: Nanos,
    /// How long after `last_moved` the upload's bytes may still be on their way.
    in_transit: Nanos,
    bytes: usize,
    largest_piece: usize,
    /// When the call's timeout would fall without any upload.
    plain_deadline: Option<Timestamp>,
    last_moved: Option<Timestamp>,
    /// When a read first found nothing, since the last one that found something.
    quiet_since: Option<Timestamp>,
    /// A read found nothing, and nothing has come since.
    is_awaited: bool,
    is_broken: bool,
    is_unfinished: bool,
}

impl Upload {
    fn advance(&mut self, now: Timestamp) {
        let passed = now - self.last_moved.unwrap_or(now);
        self.elapsed = self.elapsed + passed;
        self.in_transit = (self.in_transit - passed).max(Nanos::ZERO);
        self.last_moved = Some(now);
    }

    fn add_piece(&mut self, length: usize) {
        let on_slow_link = |bytes| Nanos::from_seconds(bytes as f64 / SLOW_LINK_BYTES_PER_SECOND);
        self.bytes = self.bytes.saturating_add(length);
        self.largest_piece = self.largest_piece.max(length);
        let earned = on_slow_link(length.min(self.bytes.saturating_sub(SMALL_BODY)));
        let most = on_slow_link(MAX_BUFFERED + self.largest_piece);
        self.in_transit = most.min(self.in_transit + earned);
    }

    /// How long the call has been waiting for its caller's next bytes.
    fn wait(&self, now: Timestamp) -> Nanos {
        now - self.last_moved.filter(|_| self.is_awaited).unwrap_or(now)
    }

    fn time_taken(&self, now: Timestamp) -> Nanos {
        self.elapsed + self.wait(now)
    }
}

impl Transfer {
    /// Whether a request of `length` bytes earns time.
    #[inline]
    pub(crate) fn earns_time(length: usize) -> bool {
        length > SMALL_BODY
    }

    /// Tracks an upload of which `in_memory` bytes have come. The rest has yet to arrive, and may
    /// have been quiet for a while.
    pub(crate) fn of_upload(
        in_memory: usize,
        is_untimed: bool,
        quiet_since: Option<Timestamp>,
    ) -> Arc<Self> {
        let mut upload = Upload {
            places: Some(Vec::new()),
            quiet_since,
            is_unfinished: true,
            plain_deadline: Some(Timestamp::now() + Deadline::current().timeout),
            ..Upload::default()
        };
        upload.add_piece(in_memory);
        Arc::new(Self {
            is_untimed,
            upload: Mutex::new(upload),
            ..Self::default()
        })
    }

    pub(crate) fn report(self: &Arc<Self>) {
        Report {
            queued: None,
            transfer: Some(self.clone()),
        }
        .send();
    }

    /// The dependency is about to read. Until [`upload_woke`](Self::upload_woke) or
    /// [`upload_moved`](Self::upload_moved), the call waits for its caller.
    pub(crate) fn await_upload(&self, now: Timestamp) {
        let mut upload = lock(&self.upload);
        upload.advance(now);
        upload.quiet_since.get_or_insert(now);
        upload.is_awaited = true;
    }

    /// The caller has sent more, or the reader is gone. Any further delay is the dependency's.
    pub(crate) fn upload_woke(&self) {
        let mut upload = lock(&self.upload);
        if std::mem::take(&mut upload.is_awaited) {
            // A wake-up may come from a thread that has another clock.
            let now = Timestamp::now();
            if upload.last_moved <= Some(now) {
                upload.advance(now);
            }
        }
    }

    pub(crate) fn upload_moved(&self, bytes: usize, is_broken: bool) {
        let mut upload = lock(&self.upload);
        upload.add_piece(bytes);
        (upload.is_awaited, upload.quiet_since) = (false, None);
        upload.is_broken |= is_broken;
    }

    pub(crate) fn end_upload(&self) {
        lock(&self.upload).is_unfinished = false;
        self.free_upload_places();
    }

    pub(crate) fn is_uploading(&self) -> bool {
        lock(&self.upload).is_unfinished
    }

    pub(crate) fn upload_last_moved(&self) -> Option<Timestamp> {
        let upload = lock(&self.upload);
        upload.quiet_since.or(upload.last_moved)
    }

    pub(crate) fn free_upload_places(&self) {
        lock(&self.upload).places = None;
    }

    /// Gives an unfinished upload the place that `take` finds. Returns `false` if it finds none.
    pub(crate) fn seat_upload(&self, take: impl FnOnce() -> Option<Place>) -> bool {
        match &mut lock(&self.upload).places {
            Some(places) => take().map(|place| places.push(place)).is_some(),
            None => true,
        }
    }

    pub(crate) fn is_upload_broken(&self) -> bool {
        lock(&self.upload).is_broken
    }

    /// When the caller's upload went quiet, if the call is waiting for more of it.
    pub(crate) fn waiting_for_caller_since(&self) -> Option<Timestamp> {
        let upload = lock(&self.upload);
        upload.quiet_since.filter(|_| upload.is_awaited)
    }

    /// How much later the call's own timeout falls: by all the time for which the upload has kept
    /// moving, and then by the wait for its next bytes or for those on their way. `FOREVER` if the
    /// timeout does not run.
    pub(crate) fn extension(&self, now: Timestamp) -> Nanos {
        if self.is_untimed {
            return Nanos::FOREVER;
        }
        let upload = lock(&self.upload);
        upload.elapsed + upload.wait(now).max(upload.in_transit)
    }

    /// The time that the upload has really taken, whatever its bytes have earned.
    pub(crate) fn time_uploading(&self, now: Timestamp) -> Nanos {
        lock(&self.upload).time_taken(now)
    }

    /// How much of the call's time is not the dependency's. Bytes seldom need the time that they
    /// have earned, so that is left out only as far as the call has outlasted its timeout.
    pub(crate) fn excused(&self, now: Timestamp) -> Nanos {
        let extension = self.extension(now);
        if self.is_untimed {
            return extension;
        }
        let upload = lock(&self.upload);
        let overrun = now - upload.plain_deadline.unwrap_or(now);
        upload.time_taken(now).max(overrun.min(extension))
    }

    pub(crate) fn open_stream(&self) {
        *lock(&self.listeners) = Some(Vec::new());
    }

    pub(crate) fn is_streaming(&self) -> bool {
        lock(&self.listeners).is_some()
    }

    /// Calls `listener` when the stream ends. Use it only while holding the response, so that the
    /// stream cannot end before the listener is added.
    pub(crate) fn on_stream_end(&self, listener: impl FnOnce(Verdict) + Send + 'static) {
        if let Some(listeners) = &mut *lock(&self.listeners) {
            listeners.push(Box::new(listener));
        }
    }

    /// Tells the listeners how the stream ended. Later calls do nothing.
    pub(crate) fn end_stream(&self, verdict: Verdict) {
        let listeners = lock(&self.listeners).take();
        for listener in listeners.into_iter().flatten() {
            listener(verdict);
        }
    }
}
