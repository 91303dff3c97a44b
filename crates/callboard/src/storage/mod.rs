//! The server's store: opening it, and this process's lease in it.

mod deployment;
mod location;
pub(crate) mod sessions;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use callboard_protocol::RpcError;
use callboard_store::{Identity, Store, StoreError, StoredTask};
use parking_lot::Mutex;

use crate::ServeError;
use crate::hosting::settings::Settings;
use crate::runtime::admission::Refusal;
use crate::runtime::{Runtime, random_id};
use location::Location;

/// With the scheduler's tick and a first backoff, a dead process's tasks move on within 10 s.
pub(crate) const LEASE: Duration = Duration::from_secs(5);
const RENEW_AFTER: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// The home of a task whose deployment was named, which no other deployment may take.
pub(crate) const NAMED: &str = "named";

const PURGE_EVERY: Duration = Duration::from_secs(5);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Storage {
    /// An error if there is nowhere to store anything.
    store: Result<Store, StoreError>,
    /// Whether `--store` named it.
    is_configured: bool,
    is_shared: bool,
    /// Whether what is stored outlives the process.
    is_durable: bool,
    /// Whether a session has been looked for or stored, so that there may be some to purge.
    has_sessions: AtomicBool,
    member: String,
    /// What its tasks are marked with: [`NAMED`], or the address at which clients find it.
    home: OnceLock<String>,
    /// By the wall clock, since the lease runs out while a laptop sleeps.
    renewed: Mutex<SystemTime>,
    trouble: Mutex<Option<Trouble>>,
}

/// When the store last failed, and when that was last logged.
#[derive(Clone, Copy)]
struct Trouble {
    failed: Instant,
    logged: Instant,
}

impl Storage {
    /// Touches nothing yet.
    pub(crate) fn new(server: &str, settings: &Settings) -> Result<Self, ServeError> {
        let location = settings.store.as_deref().map(str::parse).transpose();
        let location = location.map_err(ServeError::Setting)?;
        let is_shared = matches!(location, Some(Location::Postgres(_)));
        let is_durable = !matches!(location, Some(Location::Memory));
        let member = random_id();
        let who = Identity {
            server: server.into(),
            deployment: deployment::identify(server, settings, is_shared),
            member: member.clone(),
        };
        let is_configured = location.is_some();
        let store = (location.map_or_else(|| Location::default_for(server), Ok))
            .and_then(Location::connect)
            .map(|database| Store::new(database, who));
        Ok(Self {
            is_durable: is_durable && store.is_ok(),
            store,
            is_configured,
            is_shared,
            has_sessions: false.into(),
            home: settings.deployment.as_ref().map(|_| NAMED.to_owned().into()).unwrap_or_default(),
            member,
            renewed: SystemTime::UNIX_EPOCH.into(),
            trouble: Mutex::default(),
        })
    }

    pub(crate) fn store(&self) -> Result<&Store, StoreError> {
        self.store.as_ref().map_err(Clone::clone)
    }

    /// Waits for a store that was asked for by name. The default one is opened when it is needed.
    pub(crate) async fn open(&self) -> Result<(), ServeError> {
        let prepare = async || match self.store()?.database().prepare().await {
            Err(busy @ StoreError::Busy(_)) => Err(busy),
            settled => Ok(settled),
        };
        if self.is_configured {
            self.store().map_err(|error| ServeError::Store(error.to_string()))?;
            let prepared = persistently("the start", prepare).await;
            prepared.map_err(|error| ServeError::Store(error.to_string()))?;
        }
        Ok(())
    }

    /// Gives the store once this process's lease is good for a few seconds more.
    pub(crate) async fn leased(&self) -> Result<&Store, StoreError> {
        let store = self.store()?;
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
        let is_other = |store: &Store| store.identity().deployment != task.deployment;
        task.stage != callboard_store::Stage::Finished && self.store.as_ref().is_ok_and(is_other)
    }

    /// This process's name among all that ever use the store.
    pub(crate) fn member(&self) -> &str {
        &self.member
    }

    pub(crate) async fn close(&self) {
        let Ok(store) = self.store() else { return };
        if *self.renewed.lock() != SystemTime::UNIX_EPOCH {
            let _ = store.leave().await;
        }
        store.database().close().await;
    }
}

impl Runtime {
    /// The cause names a path or a host, so only the log gets it.
    pub(crate) fn store_failed(&self, cause: &StoreError) -> RpcError {
        self.storage.complain(cause);
        self.refuse(match cause {
            StoreError::Busy(_) => Refusal::StoreBusy,
            _ => Refusal::StoreFailed,
        })
    }
}

/// Deletes what has expired, which reads already pass over.
pub(crate) async fn purge(runtime: Arc<Runtime>) {
    let Ok(store) = runtime.storage.store() else { return };
    loop {
        tokio::time::sleep(PURGE_EVERY).await;
        let is_used = runtime.storage.is_shared
            || runtime.storage.has_sessions.load(Relaxed)
            || runtime.tasks.are_offered()
            || runtime.outputs.are_offered();
        while is_used && matches!(store.purge().await, Ok(true)) {}
    }
}

/// Tries until it works, for a write that must not be lost.
pub(crate) async fn persistently<T, Writing>(what: &str, write: impl Fn() -> Writing) -> T
where
    Writing: Future<Output = Result<T, StoreError>>,
{
    let mut pause = FIRST_RETRY;
    loop {
        match write().await {
            Ok(written) => return written,
            Err(cause) if pause == FIRST_RETRY => {
                tracing::warn!(%cause, "{what} waits for the store")
            }
            Err(_) => {}
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_RETRY);
    }
}
