//! Takes users' own task-locals to a pool's thread.

use std::{
    any::{Any, TypeId},
    sync::{Arc, LazyLock},
};

use arc_swap::ArcSwap;

use super::CallContext;

/// Runs the work that it is given, with one captured value in place.
type Enter = Box<dyn FnOnce(&mut dyn FnMut()) + Send>;

#[derive(Clone)]
struct TaskLocalHook {
    /// The type of the hook's two functions, so that a repeated hook is kept once. `None` if they
    /// hold data, since their type then does not identify them.
    identity: Option<TypeId>,
    capture: Arc<dyn Fn() -> Option<Enter> + Send + Sync>,
}

static HOOKS: LazyLock<ArcSwap<Vec<TaskLocalHook>>> = LazyLock::new(ArcSwap::default);

impl CallContext {
    /// Makes every thread pool in the process carry a task-local or thread-local of yours, as
    /// Hystrix's `wrapCallable` does. Call it at start-up; the same closures are kept only once,
    /// unless they capture.
    /// It also goes with a call that is left to finish after its caller has gone.
    ///
    /// `capture` runs on the caller's task. If it gives a value, `enter` gets that on the pool's
    /// thread, and must call its second argument once, which runs the whole call.
    ///
    /// ```
    /// use tower_hystrix::{CallContext, Error, Registry};
    ///
    /// tokio::task_local!(static TENANT: u32);
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
    /// CallContext::carry_to_pools(
    ///     || TENANT.try_get().ok(),
    ///     |tenant, call| TENANT.sync_scope(tenant, call),
    /// );
    ///
    /// let call = Registry::new().command("disk").run_blocking(|| TENANT.try_get());
    /// assert_eq!(TENANT.scope(7, call).await?, 7);
    /// # Ok(()) }
    /// ```
    pub fn carry_to_pools<T: Send + 'static>(
        capture: impl Fn() -> Option<T> + Send + Sync + 'static,
        enter: impl Fn(T, &mut dyn FnMut()) + Send + Sync + 'static,
    ) {
        let functions = (capture, enter);
        let identity = (size_of_val(&functions) == 0).then(|| functions.type_id());
        let functions = Arc::new(functions);
        let hook = TaskLocalHook {
            identity,
            capture: Arc::new(move || {
                let (value, functions) = (functions.0()?, functions.clone());
                Some(Box::new(move |work| functions.1(value, work)))
            }),
        };
        HOOKS.rcu(|hooks| {
            let others = hooks
                .iter()
                .filter(|it| identity.is_none() || it.identity != identity);
            others.chain([&hook]).cloned().collect::<Vec<_>>()
        });
    }
}

/// The values that the hooks captured on a caller's task.
pub(crate) struct TaskLocals(Vec<Enter>);

impl TaskLocals {
    pub(crate) fn capture() -> Self {
        let hooks = HOOKS.load();
        Self(hooks.iter().filter_map(|hook| (hook.capture)()).collect())
    }

    /// Runs `work` with the captured values in place. `None` if a hook did not run it.
    pub(crate) fn enter<R>(mut self, work: impl FnOnce() -> R) -> Option<R> {
        let (mut work, mut result) = (Some(work), None);
        self.nest(&mut || {
            if let Some(work) = work.take() {
                result = Some(work());
            }
        });
        result
    }

    fn nest(&mut self, work: &mut dyn FnMut()) {
        match self.0.pop() {
            Some(enter) => enter(&mut || self.nest(work)),
            None => work(),
        }
    }
}
