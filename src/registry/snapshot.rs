//! A plain copy of a registry's figures.

use super::Registry;
use crate::{
    collapser::CollapserSnapshot,
    command::CommandSnapshot,
    thread_pool::{ThreadPool, ThreadPoolSnapshot},
};

/// A [`Registry`] at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its commands.
    pub commands: Vec<CommandSnapshot>,
    /// The pools that its commands use.
    pub thread_pools: Vec<ThreadPoolSnapshot>,
    /// Its collapsers.
    pub collapsers: Vec<CollapserSnapshot>,
}

impl Registry {
    /// The figures of every command, pool and collapser, each in order of key.
    pub fn snapshot(&self) -> Snapshot {
        let (commands, mut pools) = (self.0.commands.all(), self.0.catalog.pools());
        pools.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        Snapshot {
            commands: commands.iter().map(|it| it.command.snapshot()).collect(),
            thread_pools: pools.iter().map(ThreadPool::snapshot).collect(),
            collapsers: self.0.collapsers.snapshots(),
        }
    }
}
