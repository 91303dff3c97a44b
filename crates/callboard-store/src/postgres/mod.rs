//! The shared database, for replicas.

mod address;
mod listener;

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deadpool_postgres::{GenericClient, Hook, HookError, Manager, Object, Pool, PoolError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_postgres::IsolationLevel;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::schema::migrations_after;
use crate::{Cell, Database, FORMAT_VERSION, Result, Row, Statement, StoreError};
use address::Address;
use listener::Listener;

/// Six replicas, each with one more for listening, stay near PostgreSQL's default limit of 100.
const CONNECTIONS: usize = 15;
/// Past this the database counts as out of reach. It is well within a lease.
const CONNECT_WITHIN: Duration = Duration::from_secs(2);
/// Room for a result of tens of megabytes.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// The server gives up before we do, or a statement that waits for a lock would still run once
/// its caller had been told that it failed. Nor may a replica that vanishes keep its locks.
const SESSION_SETTINGS: &str = "SET statement_timeout = '8s';
    SET idle_in_transaction_session_timeout = '30s';
    SET client_min_messages = warning";
/// Errors that last as long as their session, whatever is mended meanwhile: a read-only default or
/// a standby, a role or a search path that has since been changed, and a stale prepared statement.
const OF_THE_SESSION: [SqlState; 5] = [
    SqlState::READ_ONLY_SQL_TRANSACTION,
    SqlState::INSUFFICIENT_PRIVILEGE,
    SqlState::UNDEFINED_TABLE,
    SqlState::INVALID_SQL_STATEMENT_NAME,
    SqlState::FEATURE_NOT_SUPPORTED,
];

/// The advisory lock under which one replica migrates: "Callbord".
const MIGRATION_LOCK: i64 = 0x4361_6c6c_626f_7264;

/// A notice carries no letter, since it is limited in size and lost while no one listens.
const RING_FOR_MAIL: &str = "
    CREATE OR REPLACE FUNCTION callboard_ring() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_notify('callboard_mail', NEW.member); RETURN NULL; END $$;
    DROP TRIGGER IF EXISTS callboard_ring ON callboard_mail;
    CREATE TRIGGER callboard_ring AFTER INSERT ON callboard_mail
        FOR EACH ROW EXECUTE FUNCTION callboard_ring();";

/// A PostgreSQL database, through a pool of connections.
pub struct Postgres {
    address: Arc<Address>,
    pool: Pool,
    /// Each statement in PostgreSQL's dialect.
    sql: Mutex<HashMap<&'static str, Arc<str>>>,
    listener: OnceLock<Listener>,
}

impl Postgres {
    /// The database at a `postgres://` URL, which is not yet connected to.
    ///
    /// `sslmode` and `sslrootcert` mean what they do to libpq, but with no `sslmode` a host other
    /// than this machine must show a valid certificate.
    pub fn new(url: &str) -> Result<Self> {
        let address = Arc::new(Address::parse(url).map_err(StoreError::Failed)?);
        let manager = Manager::new(address.config.clone(), address.tls.clone());
        let set_up = Hook::async_fn(|client, _| {
            async { client.batch_execute(SESSION_SETTINGS).await.map_err(HookError::Backend) }
                .boxed()
        });
        let pool = Pool::builder(manager).max_size(CONNECTIONS).post_create(set_up).build();
        let pool = pool.map_err(|error| StoreError::Failed(error.to_string()))?;
        Ok(Self { address, pool, sql: Mutex::default(), listener: OnceLock::new() })
    }

    async fn connect(&self) -> Result<Object> {
        let pool = self.pool.clone();
        let mut getting = Box::pin(async move { pool.get().await });
        match tokio::time::timeout(CONNECT_WITHIN, &mut getting).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(error))) => Err(self.explain(&error)),
            Ok(Err(error)) => Err(self.out_of_reach(&error)),
            Err(_) => {
                // It may yet join the pool. Starting afresh each time would never reach a server
                // that is slow to let clients in.
                tokio::spawn(tokio::time::timeout(ANSWER_WITHIN, getting).map(drop));
                Err(self.out_of_reach(&"no connection could be had in time"))
            }
        }
    }

    async fn migrate(&self) -> Result<()> {
        let mut connection = self.connect().await?;
        let migrated = self.migrate_on(&mut connection).await;
        migrated.inspect_err(|_| self.start_afresh(connection))
    }

    async fn migrate_on(&self, connection: &mut Object) -> Result<()> {
        let sql = |error| self.explain(&error);
        // Otherwise it could never store some results, and their tasks would never end.
        let row = connection.query_one("SHOW server_encoding", &[]).await;
        let encoding: String = row.and_then(|row| row.try_get(0)).map_err(sql)?;
        if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
            let name = &self.address.name;
            return Err(StoreError::Refused(format!("{name} is in {encoding}, and must be UTF8")));
        }
        // At a stricter level it would not see what the lock's last holder did.
        let change = connection.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
        let change = change.start().await.map_err(sql)?;
        change.batch_execute("SET LOCAL statement_timeout = 0").await.map_err(sql)?;
        change
            .execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK])
            .await
            .map_err(sql)?;
        // A role that may not create tables can still use a database that is up to date.
        let exists = "SELECT 1 FROM pg_tables
            WHERE tablename = 'callboard_format' AND schemaname = ANY (current_schemas(false))";
        if change.query(exists, &[]).await.map_err(sql)?.is_empty() {
            // Under logical replication, a table with no key cannot be updated.
            let create = "CREATE TABLE callboard_format (version BIGINT PRIMARY KEY);
                INSERT INTO callboard_format VALUES (0)";
            change.batch_execute(create).await.map_err(sql)?;
        }
        let row = change.query_one("SELECT version FROM callboard_format", &[]).await;
        let version: i64 = row.and_then(|row| row.try_get(0)).map_err(sql)?;
        let needed = migrations_after(version as usize, &self.address.name)?;
        if !needed.is_empty() {
            let serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY";
            let mut script = needed.concat().replace("{serial}", serial) + RING_FOR_MAIL;
            script += &format!("UPDATE callboard_format SET version = {FORMAT_VERSION}");
            change.batch_execute(&script).await.map_err(sql)?;
        }
        change.commit().await.map_err(sql)
    }

    async fn transact(&self, statements: Vec<Statement>) -> Result<Vec<Row>> {
        loop {
            let mut connection = self.connect().await?;
            let done =
                tokio::time::timeout(ANSWER_WITHIN, self.run_on(&mut connection, &statements));
            let error = match done.await {
                Ok(Ok(rows)) => return Ok(rows),
                Ok(Err(error)) => error,
                Err(_) => {
                    // It may be half open, as after a failover, and then so are the idle ones.
                    self.start_afresh(connection);
                    return Err(self.out_of_reach(&"it did not answer in time"));
                }
            };
            // A session keeps the settings and the server that it began with, such as a primary
            // that is now a standby. Nothing was written, so a newer one may try.
            let was_reused = Object::metrics(&connection).recycle_count > 0;
            let is_of_the_session = error.code().is_some_and(|it| OF_THE_SESSION.contains(it));
            if is_of_the_session {
                self.start_afresh(connection);
            }
            if !(is_of_the_session && was_reused) {
                return Err(self.explain(&error));
            }
        }
    }

    /// Closes this connection and the idle ones.
    fn start_afresh(&self, connection: Object) {
        drop(Object::take(connection));
        self.pool.retain(|_, _| false);
    }

    async fn run_on(
        &self,
        connection: &mut Object,
        statements: &[Statement],
    ) -> std::result::Result<Vec<Row>, tokio_postgres::Error> {
        if let [only] = statements {
            return self.query(connection, only).await;
        }
        let (transaction, mut first) = (connection.transaction().await?, None);
        for statement in statements {
            first.get_or_insert(self.query(&transaction, statement).await?);
        }
        transaction.commit().await?;
        Ok(first.unwrap_or_default())
    }

    async fn query(
        &self,
        client: &impl GenericClient,
        statement: &Statement,
    ) -> std::result::Result<Vec<Row>, tokio_postgres::Error> {
        let sql = self
            .sql
            .lock()
            .entry(statement.sql)
            .or_insert_with(|| translate(statement.sql))
            .clone();
        let (values, types): (Vec<_>, Vec<_>) = statement.cells.iter().map(parameter).unzip();
        let rows = client.query(&client.prepare_typed_cached(&sql, &types).await?, &values).await?;
        let read = |row: &tokio_postgres::Row| {
            let cell = |column: usize| match *row.columns()[column].type_() {
                Type::INT8 => row.try_get(column).map(Cell::Integer),
                _ => row.try_get(column).map(Cell::Text),
            };
            (0..row.len()).map(cell).collect::<std::result::Result<Vec<_>, _>>().map(Row::from)
        };
        rows.iter().map(read).collect()
    }

    fn explain(&self, error: &tokio_postgres::Error) -> StoreError {
        let name = &self.address.name;
        // Not its detail, which may quote a row.
        let cause = match error.as_db_error() {
            Some(refusal) => refusal.message().into(),
            None => error.source().map_or(error.to_string(), |source| format!("{error}: {source}")),
        };
        // The classes for connections, rollbacks and shutdowns, too many clients, and a failover.
        let will_pass = error.code().map_or(is_from_the_network(error), |state| {
            ["08", "40", "57"].iter().any(|class| state.code().starts_with(class))
                || [SqlState::TOO_MANY_CONNECTIONS, SqlState::READ_ONLY_SQL_TRANSACTION]
                    .contains(state)
        });
        if will_pass {
            self.out_of_reach(&cause)
        } else {
            StoreError::Failed(format!("{name} failed: {cause}"))
        }
    }

    fn out_of_reach(&self, cause: &dyn std::fmt::Display) -> StoreError {
        StoreError::Busy(format!("{} is out of reach: {cause}", self.address.name))
    }
}

impl Database for Postgres {
    fn prepare(&self) -> BoxFuture<'_, Result<()>> {
        self.migrate().boxed()
    }

    fn run(&self, statements: Vec<Statement>) -> BoxFuture<'_, Result<Vec<Row>>> {
        self.transact(statements).boxed()
    }

    fn wait_for_mail<'a>(&'a self, member: &'a str) -> BoxFuture<'a, ()> {
        self.listener.get_or_init(|| Listener::start(&self.address, member)).rung().boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.listener.get().inspect(|listener| listener.stop());
            self.pool.close();
        })
    }
}

/// As opposed to a wrong certificate, a server with no TLS or a missing password, which no wait
/// will mend.
fn is_from_the_network(error: &tokio_postgres::Error) -> bool {
    let is_of_tls = |cause: &io::Error| cause.get_ref().is_some_and(|it| it.is::<rustls::Error>());
    error.source().is_none_or(|source| source.downcast_ref().is_some_and(|it| !is_of_tls(it)))
}

fn translate(sql: &str) -> Arc<str> {
    sql.replace("{now}", "(extract(epoch FROM statement_timestamp()) * 1000)::bigint")
        .replace("{list}", "SELECT value FROM json_array_elements_text($1::json)")
        .replace("{lock}", "FOR UPDATE")
        .replace("{skip_locked}", "FOR UPDATE SKIP LOCKED")
        .replace("{share_lock}", "FOR KEY SHARE")
        .replace("{by_queue}", "")
        .replace("{by_waiting}", "")
        .into()
}

fn parameter(cell: &Cell) -> (&(dyn ToSql + Sync), Type) {
    match cell {
        Cell::Integer(number) => (number, Type::INT8),
        Cell::Text(text) => (text, Type::TEXT),
    }
}
