//! Follows a response that goes on after its call has returned: limits its pauses, and says how it
//! ended.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::{Body as HttpBody, SizeHint};
use tower::BoxError;

use super::{Options, outcome::is_clients_own_timeout, pause::stalled_response, wakeup::Wakeup};
use crate::{
    context::Transfer,
    integration::body::{Body, NextFrame, Stream},
    judge::{Ending, History, Timing, judge},
    support::{Nanos, Timestamp},
};

pub(super) struct Follow {
    pub(super) options: Arc<Options>,
    pub(super) transfer: Arc<Transfer>,
    pub(super) max_pause: Option<Nanos>,
    /// hyper does not ask for the end of a body once it has all the bytes.
    pub(super) bytes_left: Option<u64>,
    /// Its trailers say whether it failed.
    pub(super) ends_in_status: bool,
    /// The request told the peer of a deadline.
    pub(super) has_deadline: bool,
    pub(super) longest_pause: Nanos,
    /// Set only while a read is waiting, so a slow reader is never cut off.
    pub(super) waiting_since: Option<Timestamp>,
}

pub(super) struct Followed {
    stream: Stream,
    follow: Follow,
    wakeup: Wakeup,
}

impl Follow {
    pub(super) fn around(self, stream: Stream) -> Followed {
        Followed {
            stream,
            follow: self,
            wakeup: Wakeup::default(),
        }
    }

    fn end(&self, ending: Ending) {
        let (Some(max_pause), Some(since)) = (self.max_pause, self.waiting_since) else {
            return self
                .transfer
                .end_stream(judge(ending, Timing::UNKNOWN, None));
        };
        // A pause is judged like a call with no answer. The stream's earlier pauses play the part
        // of that call's recent successes.
        let had = match ending {
            Ending::TimedOut => max_pause,
            _ if self.transfer.is_uploading() => Nanos::ZERO,
            _ => Timestamp::now() - since,
        };
        let timing = Timing {
            had,
            timeout: Some(max_pause),
            late: had - max_pause,
            ..Timing::UNKNOWN
        };
        let history = History {
            // A few short pauses say little about the next one. With this floor, no pause is
            // overdue before half the limit.
            slowest_success: Some(self.longest_pause.max(max_pause / 4)),
            window_has_success: true,
        };
        self.transfer
            .end_stream(judge(ending, timing, Some(history)));
    }

    /// Whether all its bytes have come, and no status is to follow.
    fn is_whole(&self) -> bool {
        self.bytes_left == Some(0) && !self.ends_in_status
    }

    /// How the stream has ended, if `frame` is its last.
    fn ending(&mut self, frame: &NextFrame, is_last: bool) -> Option<Ending> {
        let ending = match frame {
            None => self.ending_in(None),
            Some(Ok(frame)) => match frame.data_ref() {
                Some(data) => {
                    self.bytes_left = self
                        .bytes_left
                        .map(|left| left.saturating_sub(data.len() as u64));
                    (is_last || self.is_whole()).then(|| self.ending_in(None))?
                }
                None => self.ending_in(frame.trailers_ref()),
            },
            Some(Err(error)) if self.is_deadline(Err(error)) || is_clients_own_timeout(error) => {
                Ending::CallersDeadline
            }
            Some(Err(error)) if (self.options.is_bad_request)(error) => Ending::BadRequest,
            Some(Err(_)) => Ending::Failure,
        };
        let is_callers = ending == Ending::Failure && self.transfer.is_upload_broken();
        Some(if is_callers {
            Ending::UploadFailed
        } else {
            ending
        })
    }

    fn ending_in(&self, trailers: Option<&HeaderMap>) -> Ending {
        if !self.ends_in_status {
            return Ending::Success;
        }
        let end = self.options.protocol.end_of_stream(trailers.cloned());
        if self.is_deadline(Ok(&end)) {
            Ending::CallersDeadline
        } else if (self.options.is_failure)(&end) {
            self.options.ending_of_failing(&end)
        } else {
            Ending::Success
        }
    }

    fn is_deadline(&self, end: Result<&Response<Body>, &BoxError>) -> bool {
        self.has_deadline && self.options.protocol.reports_timeout(end)
    }

    fn stalled(&self, limit: Nanos) -> BoxError {
        let waits_for_caller = self.transfer.waiting_for_caller_since().is_some();
        self.end(if waits_for_caller {
            Ending::UploadFailed
        } else {
            Ending::TimedOut
        });
        self.options.protocol.stall_error(stalled_response(limit))
    }
}

impl Drop for Follow {
    fn drop(&mut self) {
        self.end(if self.is_whole() {
            Ending::Success
        } else {
            Ending::CallerLeft
        });
    }
}

impl HttpBody for Followed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let this = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(&mut this.stream).poll_frame(cx) {
            if let Some(ending) = this.follow.ending(&frame, this.stream.is_end_stream()) {
                this.follow.end(ending);
            }
            if let Some(since) = this.follow.waiting_since.take() {
                this.follow.longest_pause = this.follow.longest_pause.max(Timestamp::now() - since);
            }
            return Poll::Ready(frame);
        }
        let Some(max_pause) = this.follow.max_pause else {
            return Poll::Pending;
        };
        let since = *this.follow.waiting_since.get_or_insert_with(Timestamp::now);
        // A response may be quiet while its request is still moving.
        let moved = this.follow.transfer.upload_last_moved();
        let since = moved.map_or(since, |moved| moved.max(since));
        ready!(this.wakeup.poll_pause(since + max_pause, cx));
        Poll::Ready(Some(Err(this.follow.stalled(max_pause))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.stream.size_hint()
    }
}
