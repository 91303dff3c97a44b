//! The embedded database: one file, which several processes may share.
//!
//! A thread does the writing, and commits all that has gathered since its last commit at once.
//! Another reads, so that no read waits for a disk flush or for another process's lock.

mod file;
mod lane;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::{Database, Result, Row, Statement};
use file::Place;
use lane::{Lane, Work};

/// A SQLite database. Its file is made when something is first stored.
pub struct Sqlite {
    writer: Lane,
    /// A database in memory has one connection.
    reader: Option<Lane>,
}

impl Sqlite {
    /// The database in this file, which only its owner may read.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let place = Arc::new(Place::new(Some(path.into())));
        Self { writer: Lane::new(place.clone()), reader: Some(Lane::new(place)) }
    }

    /// A database that lasts as long as this value.
    pub fn memory() -> Self {
        Self { writer: Lane::new(Arc::new(Place::new(None))), reader: None }
    }
}

impl Database for Sqlite {
    fn prepare(&self) -> BoxFuture<'_, Result<()>> {
        self.writer.ask(Work::Prepare).map(|done| done.map(drop)).boxed()
    }

    fn run(&self, statements: Vec<Statement>) -> BoxFuture<'_, Result<Vec<Row>>> {
        let reader = self.reader.as_ref().filter(|_| statements.iter().all(lane::is_read));
        reader.unwrap_or(&self.writer).ask(Work::Run(statements)).boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        async {
            for lane in self.reader.iter().chain([&self.writer]) {
                lane.close().await;
            }
        }
        .boxed()
    }
}
