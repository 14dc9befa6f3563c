//! Live reload.
//!
//! The files are polled by path and compared by content. That sees through renames, symlink swaps,
//! network file systems and rewrites that keep the size and the time.

use std::{
    fmt,
    sync::{
        Arc, Mutex,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{
    Config, ConfigError, Diagnostic, LOG, entry::Location, report::ConfigReport, sources::Files,
    stillness::Stillness, unused::Reminder,
};
use crate::{registry::Registry, support::sync::lock};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

impl Registry {
    /// Loads `config`, and loads it again whenever one of its files has changed and then been still
    /// for 500 ms, for as long as the watcher is kept.
    ///
    /// A broken, missing or emptied file leaves the last good settings in force, and the log and the
    /// dashboard say so. Keys that are still [unused](Self::unused_keys) a minute after a load are
    /// logged.
    ///
    /// ```no_run
    /// use tower_hystrix::{Config, Registry};
    ///
    /// let registry = Registry::new();
    /// let watcher = registry.watch(Config::new().file("application.yml").env())?;
    /// // Serve, and when that ends:
    /// watcher.stop();
    /// # Ok::<_, tower_hystrix::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the first load fails, as for [`load`](Self::load).
    pub fn watch(&self, config: Config) -> Result<ConfigWatcher, ConfigError> {
        let mut watch = Watch {
            registry: self.clone(),
            config: Config::new(),
            files: Stillness::new(Files::new()),
            unused_keys: Reminder::default(),
        };
        watch.follow(config)?;
        let watch = Arc::new(Mutex::new(watch));
        let (stop, stopped) = mpsc::channel();
        let (polled, log) = (
            watch.clone(),
            tracing::dispatcher::get_default(Clone::clone),
        );
        let poll = move || {
            // Otherwise the thread is left to the global subscriber, which may be set later.
            let is_set = !log.is::<tracing::subscriber::NoSubscriber>();
            let _log = is_set.then(|| tracing::dispatcher::set_default(&log));
            while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                lock(&polled).poll();
            }
        };
        let thread = thread::Builder::new().name("hystrix-config".into());
        let thread = thread.spawn(poll).map_err(|error| {
            let message = format!("is loaded, but no thread can be started to watch it: {error}");
            Diagnostic::error(&Location::of(0, "configuration"), message)
        })?;
        Ok(ConfigWatcher {
            watch,
            thread: Some((stop, thread)),
        })
    }
}

/// Follows a [`Config`]'s files, from [`Registry::watch`] until it is stopped or dropped.
///
/// Dropping it is most often an accident, so that is logged as a warning and shown on the dashboard.
#[must_use = "the files are watched only as long as the watcher is kept"]
pub struct ConfigWatcher {
    watch: Arc<Mutex<Watch>>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl ConfigWatcher {
    /// Loads `config` now, and from then on watches it in place of the one before.
    ///
    /// This is how to push an update while files are watched: after a plain [`Registry::load`], the
    /// next change to a file would bring the old list of sources back.
    ///
    /// # Errors
    ///
    /// As for [`Registry::load`]. The watcher then goes on as it was.
    pub fn load(&self, config: Config) -> Result<ConfigReport, ConfigError> {
        lock(&self.watch).follow(config)
    }

    /// Ends the watch and its thread. The settings stay as they are.
    pub fn stop(mut self) {
        self.end_thread();
    }

    fn end_thread(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            // Its panic has been printed already.
            thread.join().ok();
        }
    }
}

impl Drop for ConfigWatcher {
    fn drop(&mut self) {
        if self.thread.is_some() {
            self.end_thread();
            let alert = "the ConfigWatcher was dropped, so changes to the configuration no longer apply; keep it, or call `stop`";
            tracing::warn!(target: LOG, "{alert}");
            lock(&self.watch).registry.alert(vec![alert.into()]);
        }
    }
}

impl fmt::Debug for ConfigWatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigWatcher").finish_non_exhaustive()
    }
}

struct Watch {
    registry: Registry,
    config: Config,
    files: Stillness<Files>,
    unused_keys: Reminder,
}

impl Watch {
    /// The bytes that are loaded are those that later ones are compared with, so no change is lost.
    fn follow(&mut self, config: Config) -> Result<ConfigReport, ConfigError> {
        let files = config.read_files();
        let report = self.registry.load_from(&config, &files)?;
        (self.config, self.files) = (config, Stillness::new(files));
        self.unused_keys.loaded(Instant::now());
        Ok(report)
    }

    fn poll(&mut self) {
        let now = Instant::now();
        // A failure is in the log and on the dashboard, and there is no caller to tell.
        if let Some(files) = self.files.observe(self.config.read_files(), now)
            && self.registry.load_from(&self.config, files).is_ok()
        {
            self.unused_keys.loaded(now);
        }
        self.unused_keys.poll(&self.registry, now);
    }
}
