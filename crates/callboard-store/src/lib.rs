//! What a Callboard server keeps beyond its own life: tasks, the leases of the processes that run
//! them, mail between those processes, and small records with an expiry.
//!
//! Each operation is written once, as SQL that any [`Database`] runs in one transaction. What is
//! stored is opaque text here. Every time is the database's own, in milliseconds since 1970.
//!
//! Server authors use the `callboard` crate, which opens a store from `--store`.
#![warn(missing_docs)]

mod database;
mod mail;
mod members;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
mod schema;
#[cfg(feature = "sqlite")]
mod sqlite;
mod tasks;

use std::sync::Arc;

pub use database::{Cell, Database, Row, Statement};
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
pub use schema::FORMAT_VERSION;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;
pub use tasks::{
    Addition, Claimed, History, Lease, NewTask, Queued, Retry, STATUSES, Sequel, Stage, StoredTask,
    Stranded, Waiting, Written,
};

/// Why the store did not do something.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// It is locked or out of reach, and may well work in a moment.
    #[error("{0}")]
    Busy(String),
    /// It is full, unwritable, or failed in some other way.
    #[error("{0}")]
    Failed(String),
    /// It is damaged, foreign or from a newer version. It is left as it is.
    #[error("{0}")]
    Refused(String),
}

/// What the store's operations give.
pub type Result<T> = std::result::Result<T, StoreError>;

/// One process's view of a database.
pub struct Store {
    database: Arc<dyn Database>,
    who: Identity,
    /// The numbers of the letters that have been read and may still be in the database.
    undeleted_mail: tokio::sync::Mutex<Vec<String>>,
}

/// Who is using a store.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The server's name. Nothing of another server's is ever seen.
    pub server: String,
    /// Only processes of one deployment run each other's tasks.
    pub deployment: String,
    /// This process, and no earlier or later one.
    pub member: String,
}

impl Store {
    /// A store that has not yet touched its database.
    pub fn new(database: Arc<dyn Database>, who: Identity) -> Self {
        Self { database, who, undeleted_mail: Default::default() }
    }

    /// Who is using it.
    pub fn identity(&self) -> &Identity {
        &self.who
    }

    /// The database underneath.
    pub fn database(&self) -> &dyn Database {
        &*self.database
    }

    /// Deletes a batch of what has expired, and says whether there may be more.
    pub async fn purge(&self) -> Result<bool> {
        /// Short enough to hold up no other write for long.
        const BATCH: usize = 1000;
        let mut has_more = false;
        for sql in [tasks::PURGE, records::PURGE, members::PURGE] {
            has_more |= self.run(sql, [BATCH.into()]).await?.len() >= BATCH;
        }
        Ok(has_more)
    }

    async fn run<const N: usize>(&self, sql: &'static str, cells: [Cell; N]) -> Result<Vec<Row>> {
        self.database.run(vec![Statement::new(sql, cells)]).await
    }
}
