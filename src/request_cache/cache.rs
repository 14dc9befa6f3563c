//! One cache, whose entries live in whichever scope a call is in.

use std::{
    future::poll_fn,
    hash::Hash,
    marker::PhantomData,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{sync::oneshot, task::consume_budget, time::timeout};

use super::{
    entries::{Entries, Role},
    flight::copy_of,
};
use crate::{
    context::{CallContext, Deadline, Report, RequestScope},
    error::Error,
    judge::{Ending, Lesson, margin},
    metrics::{LogEntry, Recorder},
    support::{Id, Timestamp},
};

pub(crate) struct Cache<K> {
    id: Id,
    command: Option<Binding>,
    keys: PhantomData<fn(K)>,
}

/// What a cache takes from the command that it is bound to.
#[derive(Clone)]
struct Binding {
    enabled: Arc<AtomicBool>,
    recorder: Arc<Recorder>,
}

impl<K> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self {
            id: self.id,
            command: self.command.clone(),
            keys: PhantomData,
        }
    }
}

impl<K: Hash + Eq + Send + Sync + 'static> Cache<K> {
    pub(crate) fn new() -> Self {
        Self {
            id: Id::unique(),
            command: None,
            keys: PhantomData,
        }
    }

    /// This cache, for use by one command. The command gets entries of its own, its setting can
    /// turn the cache off, and hits go into its metrics.
    pub(crate) fn bind(&self, enabled: Arc<AtomicBool>, recorder: Arc<Recorder>) -> Self {
        Self {
            command: Some(Binding { enabled, recorder }),
            ..self.clone()
        }
    }

    pub(super) fn is_enabled(&self) -> bool {
        let is_on = |command: &Binding| command.enabled.load(Ordering::Relaxed);
        self.command.as_ref().is_none_or(is_on)
    }

    fn entries(&self, scope: &RequestScope) -> Arc<Entries<K>> {
        scope.slot(self.id)
    }

    pub(crate) fn invalidate(&self, scope: Option<&RequestScope>, key: &K) {
        if let Some(scope) = scope {
            self.entries(scope).remove(key);
        }
    }

    #[cfg(feature = "http")]
    pub(crate) fn invalidate_where(
        &self,
        scope: Option<&RequestScope>,
        matches: impl Fn(&K) -> bool,
    ) {
        if let Some(scope) = scope {
            self.entries(scope).remove_where(matches);
        }
    }

    /// Answers from the entry for `key`, or else by running `call`, which must not begin before it
    /// is polled. It uses the scope that polls it. If there is none it uses `scope`, in which the
    /// call was made.
    pub(crate) async fn share<T, F>(
        &self,
        scope: Option<RequestScope>,
        key: K,
        call: F,
    ) -> Result<T, Error>
    where
        T: Clone + Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let Some(scope) = self.scope_in_force(scope) else {
            return call.await;
        };
        let mut call = Some(call);
        let lead = |scope| {
            // Whichever caller polls the shared call, it runs in the first caller's context.
            let mut context = CallContext::current();
            context.scope = Some(scope);
            context.run(call.take().expect("given away once")).map(Some)
        };
        let answer = match self.join(&scope, key, lead) {
            Role::Lead(flight) => flight.await.share(true),
            role => self.follow(role).await,
        };
        match answer {
            Some(answer) => answer,
            None => call.expect("a leader always gets an answer").await,
        }
    }

    /// Like [`share`](Self::share), for a call that borrows from its caller. Other callers make
    /// their own calls if that one leaves, or after `patience`, in case it has stopped polling.
    pub(crate) async fn share_borrowed<T>(
        &self,
        key: K,
        patience: Duration,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error>
    where
        T: Clone + Send + 'static,
    {
        let Some(scope) = self.scope_in_force(None) else {
            return call.await;
        };
        let (sender, receiver) = oneshot::channel();
        let mut calls_scope = None;
        let lead = |scope| {
            calls_scope = Some(scope);
            async move { timeout(patience, receiver).await.ok()?.ok()? }
        };
        match self.join(&scope, key, lead) {
            Role::Lead(flight) => {
                let result = RequestScope::around(calls_scope, call).await;
                // Sending fails only if the other callers have run out of patience.
                let _ = sender.send(copy_of(&result));
                flight.await;
                result
            }
            role => match self.follow(role).await {
                Some(answer) => answer,
                None => call.await,
            },
        }
    }

    fn scope_in_force(&self, scope: Option<RequestScope>) -> Option<RequestScope> {
        RequestScope::current()
            .or(scope)
            .filter(|_| self.is_enabled())
    }

    fn join<T, F>(
        &self,
        scope: &RequestScope,
        key: K,
        lead: impl FnOnce(RequestScope) -> F,
    ) -> Role<T>
    where
        T: Clone + Send + 'static,
        F: Future<Output = Option<Result<T, Error>>> + Send + 'static,
    {
        let command = self.command.as_ref().map(|command| command.recorder.id);
        let log_index = command.map_or(0, |_| LogEntry::next_index(scope));
        (self.entries(scope)).join(scope, command, key, log_index, lead)
    }

    /// Waits for another caller's result. `None` means that this caller must make its own call.
    async fn follow<T: Clone>(&self, role: Role<T>) -> Option<Result<T, Error>> {
        let joined = Timestamp::now();
        let (outcome, log_index) = match role {
            Role::Follow(mut flight, log_index) => {
                // The shared call reports on its first caller's request, not on this one's.
                let wait = poll_fn(|cx| (flight.poll_unpin(cx), Report::clear()).0);
                (wait.await, log_index)
            }
            Role::Copy(outcome, log_index) => {
                // A caller that only ever hits the cache must still let other tasks run.
                consume_budget().await;
                (outcome, log_index)
            }
            Role::Lead(..) | Role::RunUncached => return None,
        };
        let answer = outcome.share(false)?;
        // The execution kept to its first caller's deadline, and this caller may have longer.
        let was_cut_short = |error: &Error| {
            let lesson = error.verdict().map(|it| it.lesson);
            error.ending() == Ending::CallersDeadline || lesson == Some(Lesson::CutShort)
        };
        let deadline = Deadline::current().at;
        let has_time = || deadline - Timestamp::now() > margin(deadline - joined);
        if answer.as_ref().is_err_and(was_cut_short) && has_time() {
            return None;
        }
        if let Some(command) = &self.command {
            command.recorder.record_cache_hit(log_index);
        }
        Some(answer)
    }
}
