//! The ways to ask the gateway to stop: Ctrl-C, and on Unix SIGTERM.

use std::io;

use futures_util::future::select_all;
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Signal, ctrl_c};

pub struct Signals(Vec<Signal>);

impl Signals {
    /// From now on, they no longer end the process.
    pub fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        let signals = vec![
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ];
        #[cfg(windows)]
        let signals = vec![ctrl_c()?];
        Ok(Self(signals))
    }

    pub async fn next(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
