//! A connection on a thread of its own.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, ToSql, TransactionBehavior, params_from_iter};
use tokio::sync::oneshot;

use super::file::Place;
use crate::{Cell, Result, Row, Statement, StoreError};

/// Bounds how long one commit keeps other processes out.
const MOST_IN_ONE_COMMIT: usize = 512;

pub(super) enum Work {
    Run(Vec<Statement>),
    Prepare,
    Close,
}

struct Job {
    work: Work,
    done: oneshot::Sender<Result<Vec<Row>>>,
}

pub(super) struct Lane {
    place: Arc<Place>,
    /// The queue needs no bound of its own: a job that no one waits for any more is passed over.
    jobs: Mutex<Option<mpsc::Sender<Job>>>,
}

pub(super) fn is_read(statement: &Statement) -> bool {
    statement.sql.starts_with("SELECT")
}

impl Lane {
    pub(super) fn new(place: Arc<Place>) -> Self {
        Self { place, jobs: Mutex::default() }
    }

    pub(super) async fn ask(&self, work: Work) -> Result<Vec<Row>> {
        let (done, result) = oneshot::channel();
        let failed =
            |cause: String| StoreError::Failed(format!("the store's thread failed: {cause}"));
        self.submit(Job { work, done }).map_err(|error| failed(error.to_string()))?;
        result.await.map_err(|error| failed(error.to_string()))?
    }

    pub(super) async fn close(&self) {
        if self.jobs.lock().is_some() {
            let _ = self.ask(Work::Close).await;
        }
    }

    fn submit(&self, job: Job) -> std::io::Result<()> {
        let mut jobs = self.jobs.lock();
        if jobs.is_none() {
            let (sender, receiver) = mpsc::channel();
            let clerk = Clerk { place: self.place.clone(), connection: None, sql: HashMap::new() };
            std::thread::Builder::new()
                .name("callboard-store".into())
                .spawn(|| clerk.serve(receiver))?;
            *jobs = Some(sender);
        }
        jobs.as_ref().inspect(|jobs| drop(jobs.send(job)));
        Ok(())
    }
}

struct Clerk {
    place: Arc<Place>,
    connection: Option<Connection>,
    /// Each statement in SQLite's dialect.
    sql: HashMap<&'static str, String>,
}

impl Clerk {
    fn serve(mut self, jobs: mpsc::Receiver<Job>) {
        while let Ok(first) = jobs.recv() {
            let mut batch = vec![first];
            let is_wanted = |job: &Job| !job.done.is_closed();
            batch.extend(jobs.try_iter().filter(is_wanted).take(MOST_IN_ONE_COMMIT - 1));
            self.settle(batch);
        }
        let _ = self.place.check(self.connection.as_ref());
    }

    fn settle(&mut self, batch: Vec<Job>) {
        match self.commit(&batch) {
            // One job that does not fit, say, must not fail the others.
            Err(StoreError::Failed(_)) if batch.len() > 1 => {
                batch.into_iter().for_each(|job| self.settle(vec![job]));
            }
            committed => {
                if batch.iter().any(|job| matches!(job.work, Work::Close)) {
                    let _ = self.place.check(self.connection.as_ref());
                    self.connection = None;
                }
                let mut results = committed.map(Vec::into_iter);
                for job in batch {
                    let rows = results.as_mut().map(|results| results.next().unwrap_or_default());
                    let _ = job.done.send(rows.map_err(|error| error.clone()));
                }
            }
        }
    }

    fn commit(&mut self, batch: &[Job]) -> Result<Vec<Vec<Row>>> {
        fn statements_of(job: &Job) -> &[Statement] {
            if let Work::Run(statements) = &job.work { statements } else { &[] }
        }
        let mut statements = batch.iter().flat_map(statements_of);
        let is_preparing = batch.iter().any(|job| matches!(job.work, Work::Prepare));
        self.place.check(self.connection.as_ref())?;
        if self.connection.is_none() {
            let adds = statements.clone().any(|statement| statement.sql.starts_with("INSERT"));
            self.connection = self.place.open(is_preparing || adds)?;
        }
        // With no database there is nothing to read, change or delete.
        let Some(connection) = &mut self.connection else { return Ok(Vec::new()) };
        let behavior = match statements.all(is_read) {
            true => TransactionBehavior::Deferred,
            false => TransactionBehavior::Immediate,
        };
        let mut transact = || {
            let transaction = connection.transaction_with_behavior(behavior)?;
            let mut results = Vec::with_capacity(batch.len());
            for job in batch {
                let mut first = None;
                for statement in statements_of(job) {
                    let sql =
                        self.sql.entry(statement.sql).or_insert_with(|| translate(statement.sql));
                    first.get_or_insert(run(&transaction, sql, &statement.cells)?);
                }
                results.push(first.unwrap_or_default());
            }
            transaction.commit().map(|()| results)
        };
        transact().map_err(|error| {
            // A file that was read-only when it was opened stays so for that connection.
            self.connection.take_if(|_| error.sqlite_error_code() == Some(ErrorCode::ReadOnly));
            self.place.explain(&error)
        })
    }
}

fn translate(sql: &str) -> String {
    sql.replace("{now}", "CAST(unixepoch('subsec') * 1000 AS INTEGER)")
        .replace("{list}", "SELECT value FROM json_each($1)")
        .replace("{lock}", "")
        .replace("{share_lock}", "")
        .replace("{skip_locked}", "")
        .replace("{by_queue}", "INDEXED BY callboard_tasks_queued")
        .replace("{by_waiting}", "INDEXED BY callboard_tasks_waiting")
        .replace('$', "?")
}

fn run(connection: &Connection, sql: &str, cells: &[Cell]) -> rusqlite::Result<Vec<Row>> {
    let mut statement = connection.prepare_cached(sql)?;
    let columns = statement.column_count();
    let read = |row: &rusqlite::Row<'_>| {
        let cell = |column| match row.get_ref(column)? {
            ValueRef::Integer(number) => Ok(Cell::Integer(Some(number))),
            _ => row.get(column).map(Cell::Text),
        };
        (0..columns).map(cell).collect::<rusqlite::Result<Vec<_>>>().map(Row::from)
    };
    statement.query_map(params_from_iter(cells.iter().map(parameter)), read)?.collect()
}

fn parameter(cell: &Cell) -> &dyn ToSql {
    match cell {
        Cell::Integer(number) => number,
        Cell::Text(text) => text,
    }
}
