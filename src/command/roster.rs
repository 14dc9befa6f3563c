//! Finds which commands an adapter's stack holds.
//!
//! A stack is any tower layer, and has no way to list them. So a command's layers enrol while the
//! adapter applies them.
#![cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "only adapters call the roll")
)]

use std::{
    any::{Any, type_name},
    cell::RefCell,
};

use super::Command;
use crate::support::OnDrop;

thread_local! {
    /// `None` unless an adapter is applying its stack on this thread.
    static ROSTER: RefCell<Option<Roster>> = const { RefCell::new(None) };
}

/// Whether a layer will only observe a request. `None` stands for a request of any key.
type Observes = Box<dyn Fn(Option<&dyn Any>) -> bool + Send + Sync>;

#[derive(Default)]
pub(crate) struct Roster {
    /// Each command's key or keyed layer's group, outermost first.
    pub(crate) names: Vec<String>,
    /// Innermost first, each with the name of its service's type.
    layers: Vec<(&'static str, Observes)>,
    /// Whether the last of them gets a request just as the stack does.
    is_last_outermost: bool,
}

impl Roster {
    /// Adds the layer that is making a service `S`, if an adapter is applying it.
    pub(crate) fn enrol<S>(name: &str, observes: impl FnOnce() -> Observes) {
        ROSTER.with_borrow_mut(|roster| {
            let Some(roster) = roster else { return };
            roster.layers.push((type_name::<S>(), observes()));
            if !roster.names.iter().any(|known| known == name) {
                // Layers are applied from the inside out.
                roster.names.insert(0, name.to_owned());
            }
        });
    }

    /// The service that `apply` makes, and the commands that it has applied.
    pub(crate) fn of<S>(apply: impl FnOnce() -> S) -> (S, Self) {
        let mut outer = ROSTER.replace(Some(Self::default()));
        let _restore = OnDrop(|| ROSTER.set(outer.take()));
        let (service, mut roster) = (apply(), ROSTER.take().unwrap_or_default());
        roster.is_last_outermost =
            (roster.layers.last()).is_some_and(|it| it.0 == type_name::<S>());
        (service, roster)
    }

    /// Whether there are commands, and all of them will only observe `request`.
    ///
    /// Only the outermost layer is shown the request. A key function further in may count on what
    /// the layers before it add.
    #[inline]
    pub(crate) fn only_observes(&self, request: &dyn Any) -> bool {
        let Some(((_, last), others)) = self.layers.split_last() else {
            return false;
        };
        last(self.is_last_outermost.then_some(request))
            && others.iter().all(|(_, observes)| observes(None))
    }
}

impl Command {
    pub(super) fn enrol<S>(&self) {
        Roster::enrol::<S>(self.key(), || {
            let command = self.clone();
            Box::new(move |_| command.is_observing())
        });
    }
}
