//! The server's store: opening it, and this process's lease in it.

mod deployment;
mod location;
mod mail;
mod sessions;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use backon::Retryable;
use callboard_protocol::RpcError;
use callboard_store::{Identity, Store, StoreError, StoredTask};
use parking_lot::Mutex;

use crate::admission::Admission;
use crate::outcome::Refusal;
use crate::primitives::{backoff, random_id};
use crate::recorder::Scrape;
use crate::runtime::{Extension, Runtime};
use crate::settings::Settings;
use crate::supervision::run_in_background;
use location::Location;
pub(crate) use location::state_folder;
pub(crate) use mail::{Mail, to_json};
pub(crate) use sessions::StoredSessions;

/// With the scheduler's tick and a first backoff, a dead process's tasks move on within 10 s.
pub(crate) const LEASE: Duration = Duration::from_secs(5);
const RENEW_AFTER: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// The home of a task whose deployment was named, which no other deployment may take.
pub(crate) const NAMED: &str = "named";

const PURGE_EVERY: Duration = Duration::from_secs(5);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

pub(crate) type StoreResult<T> = Result<T, StoreError>;

pub(crate) struct Storage {
    pub(crate) store: Store,
    /// Whether `--store` named it.
    is_configured: bool,
    is_shared: bool,
    /// Whether what is stored outlives the process.
    is_durable: bool,
    /// Whether anything has been looked for or stored, so that there may be something to purge.
    is_used: AtomicBool,
    /// What its tasks are marked with: [`NAMED`], or the address at which clients find it.
    home: OnceLock<String>,
    /// By the wall clock, since the lease runs out while a laptop sleeps.
    renewed: Mutex<SystemTime>,
    trouble: Mutex<Option<Trouble>>,
    admission: Arc<Admission>,
}

/// When the store last failed, and when that was last logged.
#[derive(Clone, Copy)]
struct Trouble {
    failed: Instant,
    logged: Instant,
}

impl Storage {
    /// Touches nothing yet.
    pub(crate) fn new(
        server: &str,
        settings: &Settings,
        admission: Arc<Admission>,
        connect: impl FnOnce(Arc<dyn callboard_store::Database>) -> Arc<dyn callboard_store::Database>,
    ) -> Result<Arc<Self>, String> {
        let location = settings.store.as_deref().map(str::parse).transpose()?;
        let is_shared = matches!(location, Some(Location::Postgres(_)));
        let is_durable = !matches!(location, Some(Location::Memory));

        let who = Identity {
            server: server.into(),
            deployment: deployment::identify(server, settings, is_shared),
            member: random_id(),
        };
        let is_configured = location.is_some();
        let database =
            location.map_or_else(|| Location::default_for(server), Ok).and_then(Location::connect);
        Ok(Arc::new(Self {
            is_durable: is_durable && database.is_ok(),
            store: Store::new(connect(database.unwrap_or_else(|cause| Arc::new(cause))), who),
            is_configured,
            is_shared,
            is_used: is_shared.into(),
            home: settings.deployment.as_ref().map(|_| NAMED.to_owned().into()).unwrap_or_default(),
            renewed: SystemTime::UNIX_EPOCH.into(),
            trouble: Mutex::default(),
            admission,
        }))
    }

    /// Has what expires in the store purged from now on.
    pub(crate) fn note_used(&self) {
        self.is_used.store(true, Relaxed);
    }

    /// Waits for a store that was asked for by name. The default one is opened when it is needed.
    pub(crate) async fn open(&self) -> StoreResult<()> {
        let prepare = async || match self.store.database().prepare().await {
            Err(busy @ StoreError::Busy(_)) => Err(busy),
            settled => Ok(settled),
        };
        if self.is_configured {
            persistently("the start", prepare).await?;
        }
        Ok(())
    }

    /// Gives the store once this process's lease is good for a few seconds more.
    pub(crate) async fn leased(&self) -> StoreResult<&Store> {
        let store = &self.store;
        let is_fresh = |renewed: &SystemTime| renewed.elapsed().is_ok_and(|age| age < RENEW_AFTER);
        if !is_fresh(&self.renewed.lock()) {
            let now = SystemTime::now();
            store.renew(LEASE).await?;
            *self.renewed.lock() = now;
        }
        Ok(store)
    }

    /// Logs a failure, but not each of a flood.
    pub(crate) fn complain(&self, cause: &dyn std::fmt::Display) {
        let (now, mut trouble) = (Instant::now(), self.trouble.lock());
        let logged = trouble.map(|it| it.logged).filter(|at| at.elapsed() < COMPLAIN_EVERY);
        *trouble = Some(Trouble { failed: now, logged: logged.unwrap_or(now) });
        if logged.is_none() {
            tracing::error!(%cause, "the store is unavailable");
        }
    }

    /// Refuses a request that the store has failed. The cause names a path or a host, so only the
    /// log gets it.
    pub(crate) fn refuse(&self, cause: StoreError) -> RpcError {
        self.complain(&cause);
        let is_busy = matches!(cause, StoreError::Busy(_));
        self.admission.refuse(if is_busy { Refusal::StoreBusy } else { Refusal::StoreFailed })
    }

    /// Whether nothing has failed lately.
    pub(crate) fn is_up(&self) -> bool {
        self.trouble.lock().is_none_or(|it| it.failed.elapsed() > LEASE)
    }

    /// Whether replicas on other machines act as one server through it.
    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Notes an address that a later release would serve at too.
    pub(crate) fn serve_at(&self, address: String) {
        let _ = self.home.set(address);
    }

    /// Replicas need none, since their name is enough.
    pub(crate) fn home(&self) -> Option<&str> {
        self.home.get().map(String::as_str).filter(|_| !self.is_shared)
    }

    /// Whether its deployment is only a guess, which may have changed since the last start.
    pub(crate) fn may_adopt(&self) -> bool {
        !self.is_shared && self.home() != Some(NAMED)
    }

    /// Whether another deployment is to run this task.
    pub(crate) fn is_foreign(&self, task: &StoredTask) -> bool {
        task.stage != callboard_store::Stage::Finished
            && self.store.identity().deployment != task.deployment
    }

    /// This process's name among all that ever use the store.
    pub(crate) fn member(&self) -> &str {
        &self.store.identity().member
    }

    /// Gives up the lease, and closes the database.
    pub(crate) async fn leave(&self) {
        let store = &self.store;
        if *self.renewed.lock() != SystemTime::UNIX_EPOCH {
            let _ = store.leave().await;
        }
        store.database().close().await;
    }
}

impl Extension for Arc<Storage> {
    /// Deletes what has expired, which reads already pass over.
    fn start(&self, runtime: &Arc<Runtime>) {
        let purge = async |storage: Self| loop {
            tokio::time::sleep(PURGE_EVERY).await;
            let is_used = storage.is_used.load(Relaxed);
            while is_used && storage.store.purge().await.unwrap_or(false) {}
        };
        run_in_background(&runtime.supervisor, "purging the store", self.clone(), purge);
    }

    fn sample(&self, _: &Runtime, scrape: &mut Scrape) {
        let help = "0 while the store is failing.";
        scrape.gauge("callboard_store_up", help, &[], u8::from(self.is_up()));
    }
}

/// Tries until it works, for a write that must not be lost.
pub(crate) async fn persistently<T, Writing>(what: &str, write: impl Fn() -> Writing) -> T
where
    Writing: Future<Output = StoreResult<T>>,
{
    let complain = |cause: &StoreError, pause| {
        (pause == FIRST_RETRY).then(|| tracing::warn!(%cause, "{what} waits for the store"));
    };
    let written = write.retry(backoff(FIRST_RETRY, LONGEST_RETRY)).notify(complain).await;
    written.expect("the tries have no end")
}
