//! The service's dependencies, each with the command that guards it.

use std::{sync::Arc, thread::available_parallelism, time::Duration};

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use reqwest::Url;
use sqlx::{PgPool, postgres::PgConnectOptions};
use tower::Layer;
use tower_hystrix::{Command, Registry, ReqwestClient, ReqwestLayer};

/// What the handlers share.
pub struct Shop {
    pub(crate) pool: PgPool,
    pub(crate) postgres: Command,
    pub(crate) cache: ConnectionManager,
    pub(crate) redis: Command,
    pub(crate) http: reqwest::Client,
    pub(crate) charges_url: Url,
    pub(crate) payments: ReqwestClient,
    pub(crate) passwords: Command,
}

impl Shop {
    /// Connects to the database and makes its tables. The other two may still be down.
    pub async fn open(
        registry: &Registry,
        database_url: &str,
        redis_url: &str,
        payments_url: &str,
    ) -> anyhow::Result<Arc<Self>> {
        // A timeout here does not stop a statement there, so the server needs a limit too.
        let options: PgConnectOptions = database_url.parse()?;
        let pool = PgPool::connect_with(options.options([("statement_timeout", "2s")])).await?;
        let schema = sqlx::raw_sql(include_str!("../schema.sql"));
        schema.execute(&pool).await?;
        let postgres = registry.command_with("postgres", |it| it.allow_experiments(true))?;

        // With retries, calls would wait out the client's backoff and never see the real error.
        let no_retries = ConnectionManagerConfig::new().set_number_of_retries(0);
        let cache =
            ConnectionManager::new_lazy_with_config(redis::Client::open(redis_url)?, no_retries)?;
        let redis = registry.command_with("redis", |it| {
            it.timeout(Duration::from_millis(100))
                .allow_experiments(true)
        })?;

        let http = reqwest::Client::new();
        let payments = registry.command_with("payments", |it| {
            it.timeout(Duration::from_secs(5)).allow_experiments(true)
        })?;

        let cores = available_parallelism()?.get();
        registry.configure_thread_pool("passwords", |it| it.core_size(cores).queue_size(16))?;

        Ok(Arc::new(Self {
            pool,
            postgres,
            cache,
            redis,
            charges_url: Url::parse(payments_url)?.join("charges")?,
            payments: ReqwestLayer::new(payments).layer(http.clone()),
            http,
            passwords: registry.command("passwords"),
        }))
    }
}
