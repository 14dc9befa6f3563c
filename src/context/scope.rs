use std::{
    any::Any,
    collections::BTreeMap,
    iter,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use pin_project_lite::pin_project;

use super::{CURRENT, call_context::enter_scope, with_handles};
use crate::support::{Id, opaque_debug, sync::lock};

/// The life of one inbound request: it holds the request cache's entries and the request log.
///
/// A server opens one for each request with [`RequestScopeLayer`](crate::RequestScopeLayer). It
/// follows a call onto a pool's thread by itself, and into a spawned task through
/// [`inherit`](Self::inherit). Its contents are freed with its last clone.
///
/// ```
/// use tower_hystrix::RequestScope;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// RequestScope::new()
///     .run(async {
///         let task = RequestScope::inherit(async { RequestScope::current().is_some() });
///         assert!(tokio::spawn(task).await.unwrap());
///     })
///     .await;
/// # }
/// ```
#[derive(Clone, Default)]
pub struct RequestScope {
    slots: Arc<Mutex<BTreeMap<Id, Arc<dyn Any + Send + Sync>>>>,
    /// The cached calls that this handle's code is running inside, innermost first. The cache uses
    /// them to keep a call from waiting for itself.
    execution: Option<Arc<Execution>>,
}

struct Execution {
    id: Id,
    outer: Option<Arc<Execution>>,
}

impl RequestScope {
    /// An empty scope.
    pub fn new() -> Self {
        Self::default()
    }

    /// The scope that the running code is in.
    #[inline]
    pub fn current() -> Option<Self> {
        Self::is_present().then(|| with_handles(|handles| handles.scope.borrow().clone()))?
    }

    #[inline]
    pub(crate) fn is_present() -> bool {
        CURRENT.with(|current| current.has_scope.get())
    }

    /// Runs `future` in this scope.
    pub fn run<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        Self::around(Some(self.clone()), future)
    }

    /// Ties `future` to the current scope, if there is one, wherever it runs later. Unlike
    /// [`CallContext`](crate::CallContext), it does not carry the deadline or the priority.
    pub fn inherit<F: Future>(future: F) -> impl Future<Output = F::Output> {
        Self::around(Self::current(), future)
    }

    pub(crate) fn around<F: Future>(scope: Option<Self>, future: F) -> Scoped<F> {
        Scoped { scope, future }
    }

    /// The same scope, for code that is part of the shared execution `id`.
    pub(crate) fn within(&self, id: Id) -> Self {
        let outer = self.execution.clone();
        Self {
            slots: self.slots.clone(),
            execution: Some(Arc::new(Execution { id, outer })),
        }
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slots, &other.slots)
    }

    pub(crate) fn is_within(&self, id: Id) -> bool {
        iter::successors(self.execution.as_deref(), |inner| inner.outer.as_deref())
            .any(|execution| execution.id == id)
    }

    /// What `owner` keeps in this scope. An owner always asks for the same type.
    pub(crate) fn slot<T: Default + Send + Sync + 'static>(&self, owner: Id) -> Arc<T> {
        let mut slots = lock(&self.slots);
        let slot = slots.entry(owner).or_insert_with(|| Arc::new(T::default()));
        slot.clone().downcast().expect("an owner keeps one type")
    }
}

opaque_debug!(RequestScope);

pin_project! {
    /// The future of a [`RequestScopeService`](super::RequestScopeService).
    pub struct Scoped<F> {
        scope: Option<RequestScope>,
        #[pin]
        future: F,
    }
}

opaque_debug!(Scoped<F>);

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        enter_scope(this.scope, || this.future.poll(cx))
    }
}
