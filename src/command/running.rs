//! How many of a command's calls are running, and how long they have gone unanswered.

use super::Command;
use crate::{
    metrics::Monitored,
    support::{Nanos, Timestamp},
};

impl Command {
    /// The calls that are past the bulkhead and have not ended.
    #[inline]
    pub(crate) fn running(&self) -> usize {
        self.0.permits.in_use() + self.0.on_threads.taken()
    }

    /// Updates the peak and the silence. Call it after each rise of [`running`](Self::running).
    #[inline]
    pub(super) fn note_running(&self, now: Timestamp) {
        let (recorder, running) = (self.recorder(), self.running());
        if running == 1 {
            recorder.end_silence(now);
        }
        if recorder.peak.enter(now, running) {
            // In a hang no call ends, so those that begin must tell the log.
            self.report_hang(now);
        }
    }

    /// For how long calls have been running with no answer to any. `None` if none is running.
    pub(super) fn silence(&self, now: Timestamp) -> Option<Nanos> {
        (self.running() > 0).then(|| now - self.recorder().silent_since())
    }
}
