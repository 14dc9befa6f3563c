//! Finds which commands a stack holds, for an adapter's `Debug`.
//!
//! An adapter cannot ask that its stack be `Debug`, since a tower layer that holds a closure is not.
//! So a command's layers give their name while the adapter applies them.

use std::cell::RefCell;

thread_local! {
    /// `None` unless an adapter is applying its stack on this thread.
    static NAMES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// `name` is a command's key, or a keyed layer's group.
pub(crate) fn note_name(name: &str) {
    NAMES.with_borrow_mut(|names| {
        if let Some(names) = names
            && !names.iter().any(|known| known == name)
        {
            // Layers are applied from the inside out.
            names.insert(0, name.to_owned());
        }
    });
}

/// What `apply` returns, and the names of the commands that it applied, outermost first.
#[cfg(feature = "http")]
pub(crate) fn collect_names<R>(apply: impl FnOnce() -> R) -> (R, Vec<String>) {
    let mut outer = NAMES.replace(Some(Vec::new()));
    let _restore = crate::support::OnDrop(|| NAMES.set(outer.take()));
    (apply(), NAMES.take().unwrap_or_default())
}
