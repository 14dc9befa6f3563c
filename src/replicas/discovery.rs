//! Feeds a set from a stream of lists, or from a DNS name.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream};
use tokio::{task::spawn_blocking, time::sleep};

use super::ReplicaSet;
use crate::settings::Address;

/// The system's resolver does not tell how long an answer holds.
const LOOK_UP_EVERY: Duration = Duration::from_secs(5);

type News = Result<Vec<Address>, String>;

impl ReplicaSet {
    pub(crate) fn follow(
        self: &Arc<Self>,
        lists: impl Stream<Item: IntoIterator<Item: ToString>> + Send + 'static,
    ) {
        self.listen(lists.map(|list| read(list.into_iter().map(|it| it.to_string()))));
    }

    /// The error says what is wrong with `text`.
    pub(crate) fn look_up(self: &Arc<Self>, text: &str) -> Result<(), &'static str> {
        let address = Address::parse(text)?;
        if address.ip.is_some() {
            return Err("is an IP address");
        }
        self.listen(lookups(address, |name| async move {
            let look_up = move || Ok((name, 0).to_socket_addrs()?.collect());
            spawn_blocking(look_up).await?
        }));
        Ok(())
    }

    /// The task holds the set only while it hands over news, and the set ends it as it is dropped.
    fn listen(self: &Arc<Self>, news: impl Stream<Item = News> + Send + 'static) {
        let set = Arc::downgrade(self);
        let task = tokio::spawn(async move {
            let mut news = pin!(news);
            while let (Some(news), Some(set)) = (news.next().await, set.upgrade()) {
                set.discover(news);
                drop(set);
                tokio::task::coop::consume_budget().await;
            }
        });
        self.begin_discovery(task.abort_handle());
    }
}

fn read(texts: impl Iterator<Item = String>) -> News {
    Address::parse_all(texts).map_err(|problem| format!("a discovered list {problem}"))
}

/// The addresses that `resolve` gives for a name: at once, and again after each pause.
fn lookups<F>(address: Address, resolve: fn(String) -> F) -> impl Stream<Item = News>
where
    F: Future<Output = io::Result<Vec<SocketAddr>>>,
{
    stream::unfold((address, true), move |(address, is_first)| async move {
        if !is_first {
            sleep(LOOK_UP_EVERY).await;
        }
        let name = address.name().unwrap_or_default();
        let spell = |found: SocketAddr| {
            let ip = Some(found.ip());
            let url = Address {
                ip,
                ..address.clone()
            }
            .url();
            url.replacen("://", &format!("://{name}="), 1)
        };
        let news = match resolve(name.to_owned()).await {
            Ok(found) => read(found.into_iter().map(spell)),
            Err(error) => Err(format!("the lookup of `{name}` failed: {error}")),
        };
        Some((news, (address, false)))
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::{
        metrics::Recorder,
        rate_limit::Limiter,
        settings::{Resolved, Section},
    };

    #[tokio::test(start_paused = true)]
    async fn a_name_is_looked_up_again_and_a_failed_lookup_keeps_the_list() {
        thread_local!(static LOOKUPS: Cell<usize> = const { Cell::new(0) });
        let resolve = |name: String| async move {
            assert_eq!(name, "stock.test");
            let found: &[&str] = match LOOKUPS.replace(LOOKUPS.get() + 1) {
                0 | 2 => return Err(io::Error::other("no such name")),
                1 => &["10.0.0.1:0", "[fd00::2]:0", "10.0.0.1:0"],
                3 => &[],
                _ => &["10.0.0.3:0"],
            };
            Ok(found.iter().map(|it| it.parse().unwrap()).collect())
        };
        let recorder = Recorder::new("stock".into(), &Resolved::new(Section::Command, []));
        let set = Arc::new(ReplicaSet::new(
            recorder.into(),
            Limiter::of_command().into(),
        ));
        let name = Address::parse("https://stock.test:8443").unwrap();
        set.listen(lookups(name, resolve));

        sleep(LOOK_UP_EVERY / 2).await;
        let error = format!("{:#}", set.no_replicas_error());
        assert!(error.contains("the lookup of `stock.test` failed: no such name"));
        let both = ["https://10.0.0.1:8443", "https://[fd00::2]:8443"];
        for expected in [&both[..], &both, &both, &["https://10.0.0.3:8443"]] {
            sleep(LOOK_UP_EVERY).await;
            let (replicas, _) = set.list();
            let addresses = || replicas.iter().map(|it| &it.address);
            assert_eq!(Vec::from_iter(addresses().map(Address::url)), expected);
            assert!(addresses().all(|it| it.name() == Some("stock.test")));
        }
    }
}
