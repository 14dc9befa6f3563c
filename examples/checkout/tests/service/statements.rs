//! What a timeout does to a statement or a transaction in flight, as `docs/recipes.md` says it.
//!
//! The statements wait for a lock that the test holds, so the test decides when they end.

use std::{pin::Pin, time::Duration};

use sqlx::{Connection, PgConnection, PgPool, postgres::PgPoolOptions};
use tower_hystrix::{Command, ErrorKind, Registry};

use crate::site::{Part, Site, eventually};

const BLOCKED_INSERT: &str = "INSERT INTO rows SELECT 1 FROM pg_advisory_xact_lock(1)";

struct Rig {
    postgres: Command,
    /// It has one connection, so its next query comes after all that was sent before.
    pool: PgPool,
    other: PgConnection,
}

impl Rig {
    async fn new(site: &Site) -> Self {
        let url = site.database_url();
        let timeout = Duration::from_millis(50);
        let postgres = Registry::adaptive().command_with("postgres", |it| it.timeout(timeout));
        let mut rig = Self {
            postgres: postgres.unwrap(),
            pool: (PgPoolOptions::new().max_connections(1).connect(&url).await).unwrap(),
            other: PgConnection::connect(&url).await.unwrap(),
        };
        rig.execute("CREATE TABLE rows (n int)").await;
        rig.execute("SELECT pg_advisory_lock(1)").await;
        rig
    }

    async fn execute(&mut self, sql: &'static str) {
        sqlx::raw_sql(sql).execute(&mut self.other).await.unwrap();
    }

    async fn is_still_running(&mut self) -> bool {
        let query = sqlx::query_scalar("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted");
        query.fetch_one(&mut self.other).await.unwrap()
    }

    /// Drives `work` until it waits for the lock, so that no timeout can come before that.
    async fn blocked<F: Future>(&mut self, work: F) -> Pin<Box<F>> {
        let mut work = Box::pin(work);
        tokio::select! {
            _ = &mut work => panic!("it did not wait for the lock"),
            _ = eventually("it waits", async || self.is_still_running().await) => {}
        }
        work
    }

    async fn rows_in_the_end(mut self) -> i64 {
        self.execute("SELECT pg_advisory_unlock(1)").await;
        let query = sqlx::query_scalar("SELECT count(*) FROM rows");
        query.fetch_one(&self.pool).await.unwrap()
    }

    /// Times out in an insert, and would then commit.
    async fn time_out_in_a_transaction(&mut self) {
        let pool = self.pool.clone();
        let transaction = async move {
            let mut transaction = pool.begin().await?;
            let insert = sqlx::query(BLOCKED_INSERT);
            insert.execute(&mut *transaction).await?;
            transaction.commit().await
        };
        let transaction = self.blocked(transaction).await;
        let error = self.postgres.run(transaction).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
    }

    async fn time_out_in_a_statement(&mut self) {
        let pool = self.pool.clone();
        let insert = sqlx::query(BLOCKED_INSERT).execute(&pool);
        let insert = self.blocked(insert).await;
        let error = self.postgres.run_borrowed(insert).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Timeout);
    }
}

#[tokio::test]
async fn a_statement_runs_on_keeps_its_connection_and_takes_effect() {
    let site = Site::of(&[Part::Postgres]).await;
    let mut rig = Rig::new(&site).await;
    rig.time_out_in_a_statement().await;
    assert!(rig.is_still_running().await);
    assert_eq!(rig.postgres.snapshot().permits_in_use, 0);
    assert_eq!((rig.pool.size(), rig.pool.num_idle()), (1, 0));
    assert_eq!(rig.rows_in_the_end().await, 1);
}

#[tokio::test]
async fn the_servers_own_limit_ends_it() {
    let site = Site::of(&[Part::Postgres]).await;
    let mut rig = Rig::new(&site).await;
    let limit = sqlx::query("SET statement_timeout = '5s'");
    limit.execute(&rig.pool).await.unwrap();
    rig.time_out_in_a_statement().await;
    eventually("it has ended", async || !rig.is_still_running().await).await;
    assert_eq!(rig.rows_in_the_end().await, 0);
}

#[tokio::test]
async fn a_transaction_is_rolled_back_once_its_statement_ends() {
    let site = Site::of(&[Part::Postgres]).await;
    let mut rig = Rig::new(&site).await;
    rig.time_out_in_a_transaction().await;
    assert!(rig.is_still_running().await);
    assert_eq!(rig.rows_in_the_end().await, 0);
}

#[tokio::test]
async fn a_transaction_that_is_left_to_finish_commits() {
    let site = Site::of(&[Part::Postgres]).await;
    let mut rig = Rig::new(&site).await;
    (rig.postgres.update(|it| it.interrupt_on_timeout(false))).unwrap();
    rig.time_out_in_a_transaction().await;
    assert_eq!(rig.postgres.snapshot().permits_in_use, 1);
    assert_eq!(rig.rows_in_the_end().await, 1);
}

#[tokio::test]
async fn a_commit_that_was_sent_takes_effect() {
    let site = Site::of(&[Part::Postgres]).await;
    let mut rig = Rig::new(&site).await;
    rig.execute(
        "CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON rows INITIALLY DEFERRED
         FOR EACH ROW EXECUTE FUNCTION wait()",
    )
    .await;
    let mut transaction = rig.pool.begin().await.unwrap();
    let insert = sqlx::query("INSERT INTO rows VALUES (1)");
    insert.execute(&mut *transaction).await.unwrap();

    let commit = rig.blocked(transaction.commit()).await;
    let error = rig.postgres.run(commit).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_eq!(rig.rows_in_the_end().await, 1);
}
