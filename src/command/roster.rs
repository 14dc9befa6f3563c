//! Finds which commands an adapter's stack holds, and whether they will only observe a request.
//!
//! A stack is any tower layer, and has no way to list them. So a command's layers enrol while the
//! adapter applies them.
#![cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "only adapters ask for it")
)]

use std::{
    any::{Any, type_name},
    cell::{Cell, RefCell},
    fmt::Display,
    mem,
    task::{Context, Waker},
};

use tower::Service;

use super::Command;
use crate::support::OnDrop;

thread_local! {
    /// `None` unless an adapter is applying its stack on this thread.
    static ROSTER: RefCell<Option<Roster>> = const { RefCell::new(None) };
    static QUESTION: Cell<Option<Box<KeyQuestion>>> = const { Cell::new(None) };
}

/// Asks a keyed service for a request's key. The service's `poll_ready` answers, since that is the
/// only way to reach a key function through `Service` without making the call.
struct KeyQuestion {
    request: Box<dyn Any>,
    key: Option<String>,
}

/// Whether a layer will only observe a request. The argument asks for the request's key, which may
/// not be known.
type Observes = Box<dyn Fn(&mut dyn FnMut() -> Option<String>) -> bool + Send + Sync>;

#[derive(Default)]
pub(crate) struct Roster {
    /// Each command's key or keyed layer's group, outermost first.
    pub(crate) names: Vec<String>,
    /// The commands' layers, innermost first, each with the name of its service's type.
    layers: Vec<(&'static str, Observes)>,
    /// Polls the last of `layers` for readiness, if that is the stack's outermost layer. A key
    /// function further in may count on what the layers before it add, and so is never asked.
    poll_outermost: Option<Box<dyn Fn() + Send + Sync>>,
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
    pub(crate) fn of<S, Req>(apply: impl FnOnce() -> S) -> (S, Self)
    where
        S: Service<Req> + Clone + Send + Sync + 'static,
    {
        let mut outer = ROSTER.replace(Some(Self::default()));
        let _restore = OnDrop(|| ROSTER.set(outer.take()));
        let (service, mut roster) = (apply(), ROSTER.take().unwrap_or_default());
        if (roster.layers.last()).is_some_and(|it| it.0 == type_name::<S>()) {
            let service = service.clone();
            let poll =
                move || drop((service.clone()).poll_ready(&mut Context::from_waker(Waker::noop())));
            roster.poll_outermost = Some(Box::new(poll));
        }
        (service, roster)
    }

    /// Whether there are commands, and all of them will only observe `request`.
    #[inline]
    pub(crate) fn only_observes<Req: Any + Default>(&self, request: &mut Req) -> bool {
        let Some(((_, last), others)) = self.layers.split_last() else {
            return false;
        };
        last(&mut || self.ask_key(request))
            && others.iter().all(|(_, observes)| observes(&mut || None))
    }

    #[cold]
    fn ask_key<Req: Any + Default>(&self, request: &mut Req) -> Option<String> {
        let poll_outermost = self.poll_outermost.as_ref()?;
        let question = KeyQuestion {
            request: Box::new(mem::take(request)),
            key: None,
        };
        QUESTION.set(Some(Box::new(question)));
        poll_outermost();
        let answered = QUESTION.take().expect("it is put back");
        *request = *answered.request.downcast().expect("it keeps its type");
        answered.key
    }

    /// Gives the key that an adapter is asking for, if one is.
    #[inline]
    pub(crate) fn tell_key<Req: Any, Key: Display>(key_of: impl FnOnce(&Req) -> Key) {
        if let Some(mut question) = QUESTION.take() {
            question.key = (question.request.downcast_ref()).map(|it| key_of(it).to_string());
            QUESTION.set(Some(question));
        }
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
