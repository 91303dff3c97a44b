//! What lets a test kill its server and start another: a clock and a database that outlive both.

use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_store::{Database, Identity, Row, Statement, Store};
use futures_util::future::BoxFuture;

use super::RunningServer;
use crate::primitives::Clock;
use crate::storage::StoreResult;

#[derive(Clone, Default)]
pub(crate) struct Rig {
    pub(super) clock: Clock,
    /// The first server's, which every later one uses.
    database: Arc<OnceLock<Arc<dyn Database>>>,
    is_killed: Arc<AtomicBool>,
}

impl Rig {
    pub(super) fn connect(&self, database: Arc<dyn Database>) -> Arc<dyn Database> {
        Arc::new(Severable(self.database.get_or_init(|| database).clone(), self.is_killed.clone()))
    }

    /// Cuts its server off from the store, and gives the rig for the next.
    pub(crate) fn kill(&self) -> Self {
        self.is_killed.store(true, SeqCst);
        Self { is_killed: Arc::default(), ..self.clone() }
    }

    /// Ends the lease of a server that was killed, so that the next need not wait it out.
    pub(crate) async fn bury(&self, who: Identity) {
        if let Some(database) = self.database.get() {
            let _ = Store::new(database.clone(), who).leave().await;
        }
    }
}

struct Severable(Arc<dyn Database>, Arc<AtomicBool>);

impl Database for Severable {
    fn prepare(&self) -> BoxFuture<'_, StoreResult<()>> {
        self.0.prepare()
    }

    fn run(&self, statements: Vec<Statement>) -> BoxFuture<'_, StoreResult<Vec<Row>>> {
        if self.1.load(SeqCst) { Box::pin(pending()) } else { self.0.run(statements) }
    }

    fn wait_for_mail<'a>(&'a self, member: &'a str) -> BoxFuture<'a, ()> {
        self.0.wait_for_mail(member)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.close()
    }
}

impl RunningServer {
    pub(crate) fn identity(&self) -> Identity {
        self.wired.storage.store.identity().clone()
    }

    pub(crate) async fn skip(&self, time: Duration) -> StoreResult<()> {
        self.wired.tasks.skip(&self.wired.runtime, time).await
    }
}
