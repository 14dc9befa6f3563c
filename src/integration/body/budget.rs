//! Bounds the memory that bodies hold because they were read ahead, for the whole process.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_TOTAL: usize = 128 << 20;
/// A body this small is not counted. Its connection's own buffers are larger, and the usual call
/// then never touches the shared count.
const UNCOUNTED: usize = 16 << 10;

static TOTAL: AtomicUsize = AtomicUsize::new(0);

/// One body's part of the total, which is given back when this is dropped.
#[derive(Default)]
pub(super) struct Charge(u32);

impl Charge {
    /// For a body that holds `bytes`.
    #[inline]
    pub(super) fn of(bytes: usize) -> Self {
        if bytes <= UNCOUNTED {
            return Self(0);
        }
        let bytes = bytes.min(MAX_TOTAL);
        TOTAL.fetch_add(bytes, Relaxed);
        Self(bytes as u32)
    }

    #[inline]
    pub(super) fn is_zero(&self) -> bool {
        self.0 == 0
    }

    /// Whether its body may read another piece.
    pub(super) fn may_grow(&self) -> bool {
        self.is_zero() || TOTAL.load(Relaxed) < MAX_TOTAL
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        if !self.is_zero() {
            TOTAL.fetch_sub(self.0 as usize, Relaxed);
        }
    }
}
