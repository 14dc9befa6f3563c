//! The user's own error inside an [`Error`].

use std::{
    any::{Any, type_name},
    error::Error as StdError,
    fmt, iter, mem,
    ops::Deref,
    sync::Arc,
};

use tower::BoxError;

type DynError = dyn StdError + Send + Sync;

/// A `BoxError`, or a type like it such as `anyhow::Error`.
trait Pointer: Any + Send + Sync + Deref<Target = DynError> {}

impl<P: Any + Send + Sync + Deref<Target = DynError>> Pointer for P {}

#[derive(Clone)]
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "named only by a sealed trait"
)]
pub struct Source {
    error: Arc<dyn Pointer>,
    /// Names the error without its message: the name of its type, or a phrase from this crate.
    pub(crate) label: &'static str,
}

impl Source {
    pub(crate) fn new<E: Into<BoxError>>(error: E) -> Self {
        Self::labelled(type_name::<E>(), error)
    }

    pub(super) fn labelled(label: &'static str, error: impl Into<BoxError>) -> Self {
        let error = Arc::new(error.into());
        Self { error, label }
    }

    pub(crate) fn get(&self) -> &(dyn StdError + 'static) {
        &**self.error
    }

    /// Moves the error out, if it is an `E` and nothing else holds it.
    pub(super) fn take<E: StdError + 'static>(&mut self) -> Option<E> {
        let pointer: &mut dyn Any = Arc::get_mut(&mut self.error)?;
        let boxed = pointer
            .downcast_mut::<BoxError>()
            .filter(|boxed| boxed.is::<E>())?;
        let taken = mem::replace(boxed, fmt::Error.into());
        taken.downcast().ok().map(|error| *error)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.get(), f)
    }
}

/// The whole chain of causes, each once.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut written = self.get().to_string();
        f.write_str(&written)?;
        for cause in chain(self.get()).skip(1) {
            // Many errors repeat their source in their own message.
            let text = cause.to_string();
            let before = written.strip_suffix(&text);
            if before.is_none_or(|before| before.ends_with(char::is_alphanumeric)) {
                write!(f, ": {text}")?;
                written = text;
            }
        }
        Ok(())
    }
}

fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The first error of type `E` among `error` and its sources.
pub(crate) fn find<'a, E: StdError + 'static>(
    error: &'a (dyn StdError + 'static),
) -> Option<&'a E> {
    chain(error).find_map(|error| error.downcast_ref())
}

/// An error that an [`Error`](crate::Error) can hold and later give back with its own type.
///
/// Use it in bounds. Only this crate implements it. The compiler infers `Shape`, which keeps the
/// implementations from overlapping.
#[diagnostic::on_unimplemented(
    message = "`bad_request_if` cannot keep an error of type `{Self}`",
    note = "it must implement `std::error::Error`, or be a `BoxError`, an `anyhow::Error` or a string"
)]
pub trait IntoSource<Shape> {
    #[doc(hidden)]
    fn into_source(self) -> Source;
}

impl<E: StdError + Send + Sync + 'static> IntoSource<()> for E {
    fn into_source(self) -> Source {
        Source::new(self)
    }
}

/// Boxing an `anyhow::Error` would hide the type of the error in it.
impl<P: Any + Send + Sync + Deref<Target = DynError>> IntoSource<BoxError> for P {
    fn into_source(self) -> Source {
        Source {
            error: Arc::new(self),
            label: type_name::<P>(),
        }
    }
}

impl IntoSource<String> for String {
    fn into_source(self) -> Source {
        Source::new(self)
    }
}

impl IntoSource<String> for &str {
    fn into_source(self) -> Source {
        Source::new(self)
    }
}
