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

/// Defines the public future of a middleware around `S`, which hides the private one that it is.
macro_rules! opaque_future {
    ($(#[$($attribute:tt)+])* pub struct $name:ident<S, Req>($inner:ty);) => {
        pin_project_lite::pin_project! {
            $(#[$($attribute)+])*
            pub struct $name<S, Req>
            where
                S: tower::Service<Req>,
            {
                #[pin]
                inner: $inner,
            }
        }

        $crate::support::opaque_debug!($name<S, Req> where S: tower::Service<Req>);

        impl<S, Req> Future for $name<S, Req>
        where
            S: tower::Service<Req>,
            S::Error: Into<tower::BoxError> + 'static,
        {
            type Output = Result<S::Response, $crate::Error>;

            #[inline]
            fn poll(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Self::Output> {
                self.project().inner.poll(cx)
            }
        }
    };
}

/// Implements `Debug` with the fields that tell a reader something, and no bound on the rest.
macro_rules! debug_fields {
    (
        $name:ident $(<$($param:ident $(: $bound:ident)?),+>)?,
        |$this:ident| { $($field:ident: $value:expr),+ $(,)? }
    ) => {
        impl $(<$($param $(: std::fmt::$bound)?),+>)? std::fmt::Debug for $name $(<$($param),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $this = self;
                f.debug_struct(stringify!($name))
                    $(.field(stringify!($field), &$value))+
                    .finish_non_exhaustive()
            }
        }
    };
}

/// Gives a middleware tower's three accessors, and the `Load` of the service `S` in its `$field`.
macro_rules! wraps_service {
    ($name:ident<S $(, $param:ident)*>, $($field:ident).+) => {
        impl<S $(, $param)*> $name<S $(, $param)*> {
            /// Returns a reference to the inner service.
            pub fn get_ref(&self) -> &S {
                &self.$($field).+
            }

            /// Returns a mutable reference to the inner service.
            pub fn get_mut(&mut self) -> &mut S {
                &mut self.$($field).+
            }

            /// Consumes `self`, and returns the inner service.
            pub fn into_inner(self) -> S {
                self.$($field).+
            }
        }

        impl<S: tower::load::Load $(, $param)*> tower::load::Load for $name<S $(, $param)*> {
            type Metric = S::Metric;

            fn load(&self) -> S::Metric {
                self.get_ref().load()
            }
        }
    };
}

/// Panics if a limit or a timeout is zero, which would fail every call. Use it in methods that
/// return no `Result`. The other methods get an `InvalidSetting` from the table of settings.
macro_rules! refuse_zero {
    ($is_zero:expr, $method:literal) => {
        assert!(
            !$is_zero,
            concat!("`", $method, "` must be given more than zero")
        )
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

/// Evaluates `work`, and also `on_panic` if `work` panics. This is a macro because a closure would
/// not always be inlined.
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
pub(crate) use debug_fields;
pub(crate) use opaque_debug;
pub(crate) use opaque_future;
pub(crate) use refuse_zero;
pub(crate) use watch_for_panic;
pub(crate) use wraps_service;
