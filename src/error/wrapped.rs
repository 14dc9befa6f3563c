//! Finds one of our errors inside the user's.
//!
//! `anyhow` and thiserror's `transparent` leave the error that they wrap out of the chain of sources.
//! They do forward `source` to the wrapped error, though, and ours then records itself in `FOUND`.

use std::{cell::RefCell, error::Error as StdError};

use super::Error;

thread_local! {
    /// `Some` while a search waits for one `source` call. The inner value is our error, if that
    /// call reached one.
    static FOUND: RefCell<Option<Option<Error>>> = const { RefCell::new(None) };
}

/// The outermost of our errors in `error`.
pub(super) fn find_ours(mut error: &(dyn StdError + 'static)) -> Option<Error> {
    loop {
        if let Some(ours) = error.downcast_ref::<Error>() {
            return Some(ours.clone());
        }
        FOUND.set(Some(None));
        let source = error.source();
        match FOUND.take().flatten() {
            Some(ours) => return Some(ours),
            None => error = source?,
        }
    }
}

/// Called as `error` is asked for its source.
pub(super) fn make_known(error: &Error) {
    // Access fails only while the thread ends, when nothing searches.
    let _ = FOUND.try_with(|found| {
        if let Some(found) = &mut *found.borrow_mut() {
            found.get_or_insert_with(|| error.clone());
        }
    });
}
