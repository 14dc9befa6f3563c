use std::sync::{Arc, Mutex};

use super::{StartHook, ThreadPoolBuilder, workers::Workers};
use crate::{
    settings::{Assignments, InvalidSetting, Resolved, Section, SettingSnapshot},
    support::{Id, debug_fields, sync::lock},
};

/// Threads that guarded calls run on. Clones share them, and so may any number of layers.
///
/// Threads start on demand and are named `hystrix-<name>-<n>`. Each retires after the keep-alive,
/// or when the last handle is dropped and the admitted calls are done.
///
/// A paused tokio clock jumps ahead while a pool's thread works, so test pools without
/// `start_paused`.
///
/// ```
/// use tower_hystrix::ThreadPool;
///
/// let pool = ThreadPool::builder("users").core_size(10).queue_size(5).build()?;
/// pool.update(|pool| pool.core_size(20))?;
/// assert_eq!(pool.snapshot().maximum_size, 20);
/// # Ok::<_, tower_hystrix::InvalidSetting>(())
/// ```
#[derive(Clone)]
pub struct ThreadPool {
    owner: Arc<PoolOwner>,
    /// The key whose share of the pool this handle's calls are held to.
    pub(super) key: Option<Id>,
    /// Told when the call gets its thread. Set only on a handle that is made for one call.
    pub(crate) hook: Option<Arc<dyn StartHook>>,
}

/// Closes the pool when its last handle is dropped. [`Workers`] cannot, since the threads keep it alive.
struct PoolOwner {
    workers: Arc<Workers>,
    code: Mutex<Assignments>,
}

impl Drop for PoolOwner {
    fn drop(&mut self) {
        self.workers.close();
    }
}

impl ThreadPool {
    /// Starts from Hystrix's defaults: 10 threads, no queue, and a keep-alive of one minute.
    pub fn builder(name: impl Into<Arc<str>>) -> ThreadPoolBuilder {
        ThreadPoolBuilder {
            name: name.into(),
            assignments: Assignments::default(),
        }
    }

    pub(crate) fn new(name: Arc<str>, code: Assignments, settings: Resolved) -> Self {
        let owner = Arc::new(PoolOwner {
            workers: Arc::new(Workers::new(name, settings)),
            code: Mutex::new(code),
        });
        let (key, hook) = (None, None);
        Self { owner, key, hook }
    }

    /// The same pool, of which calls through this handle get only `key`'s share.
    pub(crate) fn share_of(self, key: Id) -> Self {
        let key = Some(key);
        Self { key, ..self }
    }

    pub(super) fn workers(&self) -> &Arc<Workers> {
        &self.owner.workers
    }

    pub(crate) fn configure(&self, settings: Resolved) {
        self.workers().configure(settings);
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.workers().name
    }

    /// Changes the settings that `change` sets, in one step. Admitted calls keep their places.
    ///
    /// # Errors
    ///
    /// If a setting is out of its range. The pool is then as it was.
    pub fn update(
        &self,
        change: impl FnOnce(ThreadPoolBuilder) -> ThreadPoolBuilder,
    ) -> Result<(), InvalidSetting> {
        let changes = change(Self::builder(self.name())).assignments;
        let mut code = lock(&self.owner.code);
        let merged = code.merged(&changes);
        let settings = Resolved::from_code(Section::ThreadPool, self.name(), &merged)?;
        self.configure(settings);
        *code = merged;
        Ok(())
    }

    /// Its threads, queue and counts now.
    pub fn snapshot(&self) -> ThreadPoolSnapshot {
        self.workers().snapshot()
    }

    pub(crate) fn admission(&self) -> &crate::call::Admission {
        &self.workers().admission
    }
}

debug_fields!(ThreadPool, |this| { name: this.name() });

/// A [`ThreadPool`] at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct ThreadPoolSnapshot {
    /// The pool's name, or its key in a registry.
    pub name: Arc<str>,
    /// Calls that hold a thread, whether or not their callers still wait.
    pub active: usize,
    /// The most that ran at once in the rolling window.
    pub peak_active: usize,
    /// Calls that wait for a thread.
    pub queued: usize,
    /// Threads alive, busy or idle.
    pub threads: usize,
    /// The most threads that were ever alive at once.
    pub most_threads: usize,
    /// How many calls may run at once.
    pub maximum_size: usize,
    /// How many calls may wait.
    pub queue_size: usize,
    /// Calls that ran to their end in the rolling window.
    pub rolling_executed: u64,
    /// Calls rejected in the rolling window.
    pub rolling_rejected: u64,
    /// Calls that ran to their end since the pool was made.
    pub total_executed: u64,
    /// Calls rejected since the pool was made.
    pub total_rejected: u64,
    pub(crate) settings: Resolved,
}

impl ThreadPoolSnapshot {
    /// Each setting in force, with its source.
    pub fn settings(&self) -> Vec<SettingSnapshot> {
        self.settings.snapshot()
    }
}
