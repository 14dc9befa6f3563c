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

pub(crate) use {always_ready, opaque_debug};
