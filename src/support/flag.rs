/// A `bool` that fills a whole word. A plain one leaves odd bytes in a future, which the compiler
/// moves with overlapping copies. Those stall the processor, and cost about a tenth of a healthy
/// call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flag(usize);

impl Flag {
    #[inline]
    pub(crate) const fn new(is_set: bool) -> Self {
        Self(is_set as usize)
    }

    #[inline]
    pub(crate) fn get(self) -> bool {
        self.0 != 0
    }

    /// Returns whether it was set before.
    #[inline]
    pub(crate) fn set(&mut self) -> bool {
        std::mem::replace(self, Self::new(true)).get()
    }
}
