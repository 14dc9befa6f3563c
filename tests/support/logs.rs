//! Captures what is logged.

use std::{
    io,
    sync::{Arc, Mutex},
};

use tracing::{Dispatch, Level, Subscriber, subscriber::DefaultGuard};
use tracing_subscriber::{Layer, Registry, filter::LevelFilter, layer::Identity, prelude::*};

pub struct Log {
    text: Text,
    _on_this_thread: Option<(DefaultGuard, Dispatch)>,
}

impl Log {
    /// What this thread logs while the log lives.
    pub fn at(level: Level) -> Self {
        Self::beside(Identity::new(), level)
    }

    /// As [`Log::at`], and `layer` sees the same spans and events.
    pub fn beside(layer: impl Layer<Registry> + Send + Sync, level: Level) -> Self {
        let text = Text::default();
        // With a single subscriber, tracing would cache the lack of one on another test's thread.
        let second = Dispatch::new(tracing_subscriber::registry());
        let guard = tracing::subscriber::set_default(text.subscriber(layer, level));
        Self {
            text,
            _on_this_thread: Some((guard, second)),
        }
    }

    /// What any thread logs from now on, down to INFO. A process can have only one such log.
    pub fn global() -> Self {
        let text = Text::default();
        text.subscriber(Identity::new(), Level::INFO).init();
        Self {
            text,
            _on_this_thread: None,
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.text.0.lock().unwrap().clone()).unwrap()
    }

    /// The lines that hold `words`.
    pub fn with(&self, words: &str) -> Vec<String> {
        let text = self.text();
        let lines = text.lines().filter(|line| line.contains(words));
        lines.map(str::to_owned).collect()
    }

    /// The lines under `tower_hystrix::{target}`, without it.
    pub fn lines(&self, target: &str) -> Vec<String> {
        let target = format!("tower_hystrix::{target}: ");
        let lines = self.with(&target).into_iter();
        lines.map(|it| it.trim().replace(&target, "")).collect()
    }
}

#[derive(Clone, Default)]
struct Text(Arc<Mutex<Vec<u8>>>);

impl Text {
    fn subscriber<L: Layer<Registry> + Send + Sync>(
        &self,
        layer: L,
        level: Level,
    ) -> impl Subscriber + Send + Sync + use<L> {
        let text = self.clone();
        let format = tracing_subscriber::fmt::layer()
            .with_ansi(false)
            .without_time();
        tracing_subscriber::registry()
            .with(layer)
            .with(format.with_writer(move || text.clone()))
            .with(LevelFilter::from_level(level))
    }
}

impl io::Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
