//! A command's replicas: where their list comes from, and the service that calls them.

use std::sync::Arc;

use futures_util::Stream;
use tower::{BoxError, Service};

use super::{Command, CommandSettings};
use crate::{
    replicas::{Address, Balanced, ReplicaSet},
    settings::{InvalidSetting, table},
};

impl CommandSettings {
    /// The [addresses](Address) of the command's replicas, for [`Command::balance`] and the client
    /// adapters' `balance`.
    ///
    /// In a configuration file: `<key>.ribbon.listOfServers`, or `replicas.listOfServers`.
    pub fn replicas(mut self, addresses: impl IntoIterator<Item: ToString>) -> Self {
        // An address with an `@` is refused, in words that quote the list. They must show no password.
        let spell = |text: String| match text.rsplit_once('@') {
            Some((_, host)) => format!("..@{host}"),
            None => text,
        };
        let addresses = Vec::from_iter(addresses.into_iter().map(|it| spell(it.to_string())));
        let list = Some(addresses.join(",").into());
        self.assignments.set(&table::REPLICA_ADDRESSES, list);
        self
    }
}

impl Command {
    /// A service that sends each call to one of the command's replicas. It goes under the command's
    /// [`layer`](Self::layer), which gives all attempts of a call one timeout and one fallback.
    ///
    /// `connect` makes the service of one replica, when that gets its first call. If it fails, or
    /// that service's `poll_ready` does, the call was not sent and goes to another replica.
    ///
    /// ```
    /// use tower::{Layer, ServiceExt, service_fn};
    /// use tower_hystrix::Registry;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
    /// let stock = Registry::adaptive().command_with("stock", |it| it.replicas(["a:80", "b:80"]))?;
    /// let replicas = stock.balance(|address| {
    ///     let is_up = address.name() == Some("b");
    ///     Ok(service_fn(move |item: u32| async move { is_up.then_some(item).ok_or("down") }))
    /// });
    /// let service = stock.layer().layer(replicas.idempotent_if(|_item| true));
    /// assert_eq!(service.oneshot(7).await?, 7);
    /// # Ok(()) }
    /// ```
    pub fn balance<S: Service<Req>, Req>(
        &self,
        connect: impl Fn(&Address) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Balanced<S, Req> {
        Balanced::new(self.replica_set().clone(), Arc::new(connect))
    }

    /// Takes the replicas from a stream that gives the whole list at each change. A list that is
    /// empty or has a bad [address](Address) is logged, and the last one stays.
    ///
    /// It outranks a list in code, and is outranked by one in the configuration. It replaces any
    /// earlier stream or lookup.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime. A task reads the stream, until the command and its services are gone.
    pub fn follow_replicas(
        &self,
        lists: impl Stream<Item: IntoIterator<Item: ToString>> + Send + 'static,
    ) {
        self.replica_set().follow(lists);
    }

    /// Like [`follow_replicas`](Self::follow_replicas), with the addresses that DNS gives for a
    /// name, such as `stock.internal:8080`. It is looked up every five seconds.
    ///
    /// # Errors
    ///
    /// If `name` is not a host's name with an optional scheme and port.
    pub fn look_up_replicas(&self, name: &str) -> Result<(), InvalidSetting> {
        self.replica_set().look_up(name).map_err(|problem| {
            InvalidSetting::of_key(self.key(), format!("the name to look up {problem}"))
        })
    }

    fn replica_set(&self) -> &Arc<ReplicaSet> {
        let (recorder, limiter) = (&self.0.recorder, &self.0.limiter);
        let make = || Arc::new(ReplicaSet::new(recorder.clone(), limiter.clone()));
        let set = self.0.replicas.get_or_init(make);
        self.configure_replicas();
        set
    }

    pub(super) fn configure_replicas(&self) {
        if let Some(set) = self.0.replicas.get() {
            set.configure(|| self.0.current.load().settings.clone());
        }
    }
}
