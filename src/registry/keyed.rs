//! A command for each route, method, host or other key.

use std::{
    fmt::{Display, Write},
    sync::Arc,
    task::{Context, Poll},
};

use arrayvec::ArrayString;
use tower::Service;
use tower_layer::{Identity, Layer};

use super::{
    Registry,
    key_table::{KeyFamily, KeyTable, Member},
};
use crate::{
    command::{
        Bind, Code, Command, CommandCache, CommandService, CommandSettings, KeyedSettings, Roster,
    },
    error::Error,
    fallback::FallbackLayer,
    settings::InvalidSetting,
    support::{debug_fields, refuse_zero, wraps_service},
};

const DEFAULT_MAX_KEYS: usize = 1000;
/// Longer keys share the overflow command.
const MAX_KEY_BYTES: usize = 512;

/// Guards each request with the [`Command`] of its key, from
/// [`Registry::keyed`].
///
/// Each key has its own breaker, semaphore and metrics, under the command key `<group>#<key>`. The
/// properties of the command key `<group>` apply to them all. On threads they share the group's
/// pool, and each can hold three quarters of the threads that the others leave.
///
/// Keys are capped. At the cap, those with no call in their rolling window make room. If there are
/// none, new keys share one command, `<group>#overflow`, as do keys over 512 bytes. A key that you
/// configure, force or hold a handle to always has its own command, and keeps it.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Error, Registry};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let registry = Registry::new();
/// let shards = ServiceBuilder::new()
///     .layer(registry.keyed("shard", |id: &u32| id % 4))
///     .service_fn(|id: u32| async move { Ok::<_, Error>(id) });
///
/// registry.command("shard#1").circuit_breaker().force_open();
/// assert!(shards.clone().oneshot(5).await.is_err());
/// assert_eq!(shards.oneshot(6).await?, 6);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct KeyedLayer<K, F = Identity, C = Identity> {
    key: K,
    fallback: F,
    cache: C,
    /// For each key, the fallback and the cache as bound to its command. A `CommandLayer` would
    /// hold a handle to the command, and so keep it from being evicted.
    table: Arc<KeyTable<(F, C)>>,
}

debug_fields!(KeyedLayer<K, F, C>, |this| { group: this.table.family.keyed.group, max_keys: this.table.family.max_keys });

impl Registry {
    /// A layer that gives each key of `key` a command of its own, in the group `group`.
    ///
    /// While any command only observes, an adapter asks `key` about each request once more.
    pub fn keyed<K, Req, Key>(&self, group: impl Into<Arc<str>>, key: K) -> KeyedLayer<K>
    where
        K: Fn(&Req) -> Key + Clone,
        Key: Display,
    {
        let group = group.into();
        let settings = CommandSettings::default().group(group.clone());
        let keyed = Arc::new(KeyedSettings { group, settings });
        self.add_keyed(&keyed);
        let family = KeyFamily {
            registry: self.clone(),
            keyed,
            max_keys: DEFAULT_MAX_KEYS,
        };
        KeyedLayer::new(key, Identity::new(), Identity::new(), family)
    }
}

impl<K, F, C> KeyedLayer<K, F, C> {
    fn new(key: K, fallback: F, cache: C, family: KeyFamily) -> Self {
        Self {
            key,
            fallback,
            cache,
            table: Arc::new(KeyTable::new(family)),
        }
    }

    /// Gives every key's command the settings that `settings` sets.
    ///
    /// The commands belong to the registry, and all layers of one group share them, clones included.
    /// So once a key has had a call through this layer, these settings apply to its calls through
    /// the others too. Where two layers set the same thing, the first to call that key decides.
    /// For settings that stay apart, give each layer a group of its own.
    ///
    /// # Errors
    ///
    /// If a setting is out of its range.
    pub fn settings(
        self,
        settings: impl FnOnce(CommandSettings) -> CommandSettings,
    ) -> Result<Self, InvalidSetting> {
        let mut family = self.table.family.clone();
        family.keyed = Arc::new(KeyedSettings {
            group: family.keyed.group.clone(),
            settings: settings(family.keyed.settings.clone()),
        });
        let registry = &self.table.family.registry;
        let _change = registry.0.catalog.begin_change();
        registry.0.catalog.ranking().check_keyed(&family.keyed)?;
        registry.add_keyed(&family.keyed);
        Ok(Self::new(self.key, self.fallback, self.cache, family))
    }

    /// How many keys get a command of their own: 1,000 by default. Those that you configure or
    /// make in code before their first call come on top.
    ///
    /// # Panics
    ///
    /// If `max_keys` is zero.
    #[must_use]
    #[track_caller]
    pub fn max_keys(self, max_keys: usize) -> Self {
        refuse_zero!(max_keys == 0, "KeyedLayer::max_keys");
        Self::new(
            self.key,
            self.fallback,
            self.cache,
            KeyFamily {
                max_keys,
                ..self.table.family.clone()
            },
        )
    }
}

impl<K, C> KeyedLayer<K, Identity, C> {
    /// Adds a fallback to every key's command, as
    /// [`CommandLayer::fallback`](crate::CommandLayer::fallback) does.
    pub fn fallback<F>(self, fallback: FallbackLayer<F>) -> KeyedLayer<K, FallbackLayer<F>, C> {
        KeyedLayer::new(self.key, fallback, self.cache, self.table.family.clone())
    }
}

impl<K, F> KeyedLayer<K, F, Identity> {
    /// Adds a request cache to every key's command, as
    /// [`CommandLayer::cache`](crate::CommandLayer::cache) does.
    pub fn cache<C: CommandCache>(self, cache: C) -> KeyedLayer<K, F, C> {
        KeyedLayer::new(self.key, self.fallback, cache, self.table.family.clone())
    }
}

impl<S: Clone, K: Clone, F: Clone, C: Clone> Layer<S> for KeyedLayer<K, F, C> {
    type Service = Keyed<S, K, F, C>;

    fn layer(&self, inner: S) -> Self::Service {
        Roster::enrol::<Self::Service>(&self.table.family.keyed.group, || {
            let family = self.table.family.clone();
            let is_set_in_code = Code::of_key(&family.keyed).observes();
            Box::new(move |key| {
                (is_set_in_code || family.registry.0.catalog.observers.taken() > 0)
                    && family.observes(key())
            })
        });
        Keyed {
            inner,
            layer: self.clone(),
        }
    }
}

/// The service that [`KeyedLayer`] makes.
#[derive(Clone)]
pub struct Keyed<S, K, F = Identity, C = Identity> {
    inner: S,
    layer: KeyedLayer<K, F, C>,
}

debug_fields!(Keyed<S: Debug, K, F, C>, |this| { inner: this.inner, layer: this.layer });
wraps_service!(Keyed<S, K, F, C>, inner);

impl<S, K, F, C, Req, Key, Svc> Service<Req> for Keyed<S, K, F, C>
where
    S: Clone,
    K: Fn(&Req) -> Key,
    Key: Display,
    F: Bind + Layer<CommandService<S>>,
    C: Bind + Layer<F::Service, Service = Svc>,
    Svc: Service<Req, Error = Error>,
    Req: 'static,
{
    type Response = Svc::Response;
    type Error = Error;
    type Future = Svc::Future;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Roster::tell_key(&self.layer.key);
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let KeyedLayer {
            key,
            fallback,
            cache,
            table,
        } = &self.layer;
        let guard = |member: &Arc<Member<(F, C)>>| {
            let (fallback, cache) = &member.layers;
            let guarded = member.command().service(self.inner.clone());
            cache.layer(fallback.layer(guarded))
        };
        let bind = |command: &Command| (fallback.bind_to(command), cache.bind_to(command));

        // On the stack, so that a call allocates nothing.
        let mut text = ArrayString::<MAX_KEY_BYTES>::new();
        let fits = write!(text, "{}", key(&request)).is_ok();
        let key = fits.then_some(text.as_str());
        let known = key.and_then(|key| table.read(key, guard));
        let mut guarded = known.unwrap_or_else(|| guard(&table.admit(key, &bind)));
        // A command's layers are always ready.
        guarded.call(request)
    }
}
