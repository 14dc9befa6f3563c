/// Implements `Debug` by name alone, for a type that holds closures or futures.
macro_rules! opaque_debug {
    ($name:ident $(<$($param:ident),+>)? $(where $($bounds:tt)+)?) => {
        impl $(<$($param),+>)? std::fmt::Debug for $name $(<$($param),+>)? $(where $($bounds)+)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

/// The `poll_ready` of every layer here: a call is admitted or refused in `call`, and waits for
/// the inner service inside its future.
macro_rules! always_ready {
    () => {
        #[inline]
        fn poll_ready(
            &mut self,
            _: &mut std::task::Context<'_>,
        ) -> std::task::Poll<Result<(), Self::Error>> {
            std::task::Poll::Ready(Ok(()))
        }
    };
}

/// Evaluates `work`, and `on_panic` if it unwinds. As a closure, `work` would not always be inlined.
///
/// Asking `thread::panicking()` in a destructor would miss a panic that is caught before the
/// future is dropped, and would blame a call for its caller's panic.
macro_rules! watch_for_panic {
    ($work:expr, $on_panic:expr) => {{
        let guard = $crate::support::OnDrop(|| $on_panic);
        let result = $work;
        std::mem::forget(guard);
        result
    }};
}

pub(crate) use always_ready;
pub(crate) use opaque_debug;
pub(crate) use watch_for_panic;
