use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
};

use arc_swap::{ArcSwap, Guard};
use tower::{BoxError, Service};

use super::{
    BalancedFuture, ReplicaSet,
    attempt::{Connection, ReplicaAttempt, ReplicaGuard},
    replica::{Replica, Trial},
};
use crate::{
    call::{Dispatch, Guarded},
    error::Error,
    settings::Address,
    support::{always_ready, opaque_debug},
};

type Connect<S> = dyn Fn(&Address) -> Result<S, BoxError> + Send + Sync;

/// Sends each call to one of a command's replicas, from [`Command::balance`](crate::Command::balance).
/// Clones share their services.
pub struct Balanced<S: Service<Req>, Req>(Arc<Balancer<S, Req>>);

opaque_debug!(Balanced<S, Req> where S: Service<Req>);

pub(super) struct Balancer<S: Service<Req>, Req> {
    pub(super) set: Arc<ReplicaSet>,
    pub(super) rules: RequestRules<Req, S::Response>,
    connect: Arc<Connect<S>>,
    members: ArcSwap<Members<S>>,
}

/// What the balancer must be told about requests and responses that it cannot look into.
pub(crate) struct RequestRules<Req, Res> {
    pub(crate) is_idempotent: Arc<dyn Fn(&Req) -> bool + Send + Sync>,
    /// False for an idempotent request that must still not be hedged.
    pub(crate) may_race: fn(&Req) -> bool,
    /// False for a response such as a 404. A broken replica that gives only those, and quickly,
    /// would otherwise attract all calls.
    pub(crate) is_good: fn(&Res) -> bool,
    /// The services' errors tell truly whether a request was sent.
    pub(crate) knows_what_was_sent: bool,
}

/// One version of the set's list, with a service for each replica.
pub(super) struct Members<S> {
    version: u64,
    pub(super) all: Vec<ReplicaMember<S>>,
}

/// A replica, with this balancer's service for it.
pub(super) struct ReplicaMember<S> {
    pub(super) replica: Arc<Replica>,
    /// Made when the replica gets its first call.
    service: Arc<OnceLock<S>>,
}

impl<S: Service<Req>, Req> Balanced<S, Req> {
    pub(crate) fn new(set: Arc<ReplicaSet>, connect: Arc<Connect<S>>) -> Self {
        let rules = RequestRules {
            is_idempotent: Arc::new(|_| false),
            may_race: |_| true,
            is_good: |_| true,
            knows_what_was_sent: false,
        };
        Self::of(set, connect, rules)
    }

    fn of(
        set: Arc<ReplicaSet>,
        connect: Arc<Connect<S>>,
        rules: RequestRules<Req, S::Response>,
    ) -> Self {
        let (version, all) = (0, Vec::new());
        Self(Arc::new(Balancer {
            set,
            rules,
            connect,
            members: ArcSwap::from_pointee(Members { version, all }),
        }))
    }

    pub(crate) fn with_rules(self, rules: RequestRules<Req, S::Response>) -> Self {
        Self::of(self.0.set.clone(), self.0.connect.clone(), rules)
    }

    /// Says which requests are safe to send twice. Only those are hedged, or tried on another
    /// replica after they were sent. By default none is.
    ///
    /// A hedge's loser may still be carried out after its call has ended. So with
    /// [`hedge`](crate::CommandSettings::hedge), leave out writes whose order matters.
    #[must_use]
    pub fn idempotent_if(self, matches: impl Fn(&Req) -> bool + Send + Sync + 'static) -> Self {
        let rules = RequestRules {
            is_idempotent: Arc::new(matches),
            ..self.0.rules
        };
        self.with_rules(rules)
    }
}

impl<S: Service<Req>, Req> Clone for Balanced<S, Req> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S, Req> Service<Req> for Balanced<S, Req>
where
    S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
    Req: Clone,
{
    type Response = S::Response;
    type Error = Error;
    type Future = BalancedFuture<S, Req>;

    always_ready!();

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        self.start(request)
    }
}

impl<S, Req> Balanced<S, Req>
where
    S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
    Req: Clone,
{
    #[inline]
    pub(crate) fn start(&self, request: Req) -> BalancedFuture<S, Req> {
        BalancedFuture::new(self.0.clone(), request)
    }
}

impl<S, Req> Balancer<S, Req>
where
    S: Service<Req, Error: Into<BoxError> + 'static> + Clone,
{
    #[inline]
    pub(super) fn members(&self) -> Guard<Arc<Members<S>>> {
        let members = self.members.load();
        match members.version == self.set.version.load(Relaxed) {
            true => members,
            false => self.update(),
        }
    }

    /// The first call after a change of the list comes here. A running attempt holds its own replica
    /// and future, so it is not disturbed.
    #[cold]
    fn update(&self) -> Guard<Arc<Members<S>>> {
        self.members.rcu(|before| {
            if before.version == self.set.version.load(Relaxed) {
                return before.clone();
            }
            let known = before
                .all
                .iter()
                .map(|it| (it.replica.id, it.service.clone()));
            let mut services = HashMap::<_, _>::from_iter(known);
            let (replicas, version) = self.set.list();
            let mut all = Vec::from_iter(replicas.into_iter().map(|replica| ReplicaMember {
                service: services.remove(&replica.id).unwrap_or_default(),
                replica,
            }));
            fastrand::shuffle(&mut all);
            Arc::new(Members { version, all })
        });
        self.members.load()
    }

    #[inline]
    pub(super) fn attempt(
        &self,
        member: &ReplicaMember<S>,
        trial: Option<Trial>,
        request: Req,
    ) -> ReplicaAttempt<S, Req> {
        let connect = || Connection {
            service: match member.service.get() {
                Some(service) => Ok(service.clone()),
                None => (self.connect)(&member.replica.address)
                    .map(|made| member.service.get_or_init(|| made).clone())
                    .map_err(Error::failure),
            },
            knows_what_was_sent: self.rules.knows_what_was_sent,
        };
        let replica = member.replica.clone();
        let begin = |_| Dispatch::start(&mut connect(), request);
        Guarded::start(ReplicaGuard { replica, trial }, begin)
    }
}
