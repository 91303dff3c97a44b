//! The server's store: opening it, and this process's lease in it.

mod deployment;
pub(crate) mod sessions;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use callboard_protocol::RpcError;
use callboard_store::{Database, Identity, Store, StoreError};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::ServeError;
use crate::hosting::settings::Settings;
use crate::runtime::admission::Refusal;
use crate::runtime::{Runtime, random_id};

/// With the scheduler's tick and a first backoff, a dead process's tasks move on within 10 s.
pub(crate) const LEASE: Duration = Duration::from_secs(5);
const RENEW_AFTER: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const PURGE_EVERY: Duration = Duration::from_secs(5);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

/// Where a store is.
enum Location {
    Memory,
    File(PathBuf),
    Postgres(String),
}

impl std::str::FromStr for Location {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        match (&*scheme.to_lowercase(), rest) {
            ("memory", "") | ("sqlite", ":memory:") => Ok(Self::Memory),
            ("sqlite", path) if !path.is_empty() => {
                // A host passes flags with no shell to expand them.
                let in_home = path.strip_prefix("~/").zip(std::env::home_dir());
                let path = in_home.map_or(path.into(), |(rest, home)| home.join(rest));
                std::path::absolute(path).map(Self::File).map_err(|error| error.to_string())
            }
            ("postgres" | "postgresql", _) => Ok(Self::Postgres(format!("postgres://{rest}"))),
            _ => Err("--store must be sqlite://PATH, postgres://… or memory".into()),
        }
    }
}

pub(crate) struct Storage {
    /// An error if there is nowhere to store anything.
    store: Result<Store, StoreError>,
    is_configured: bool,
    is_shared: bool,
    /// Whether what is stored outlives the process.
    is_durable: bool,
    /// Whether a session has been looked for or stored, so that there may be some to purge.
    has_sessions: AtomicBool,
    member: String,
    /// By the wall clock, since the lease runs out while a laptop sleeps.
    renewed: Mutex<SystemTime>,
    /// When a failure was last logged, and when there last was one.
    complained: Mutex<Option<(Instant, Instant)>>,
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
        let store = (location.map_or_else(|| default_location(server), Ok))
            .and_then(connect)
            .map(|database| Store::new(database, who));
        Ok(Self {
            is_durable: is_durable && store.is_ok(),
            store,
            is_configured,
            is_shared,
            has_sessions: false.into(),
            member,
            renewed: SystemTime::UNIX_EPOCH.into(),
            complained: Mutex::default(),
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
        let (now, mut times) = (Instant::now(), self.complained.lock());
        let logged =
            times.map(|(logged, _)| logged).filter(|logged| logged.elapsed() < COMPLAIN_EVERY);
        *times = Some((logged.unwrap_or(now), now));
        if logged.is_none() {
            tracing::error!(%cause, "the store is unavailable");
        }
    }

    /// Whether nothing has failed lately.
    pub(crate) fn is_up(&self) -> bool {
        self.complained.lock().is_none_or(|(_, failed)| failed.elapsed() > LEASE)
    }

    /// Whether replicas on other machines act as one server through it.
    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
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

fn default_location(server: &str) -> Result<Location, StoreError> {
    const UNSAFE_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    /// Servers whose names begin alike may share a file, in which they still keep apart.
    const LONGEST_NAME: usize = 120;
    let folder = dirs::state_dir()
        .or_else(dirs::data_local_dir)
        .ok_or_else(|| StoreError::Failed("this user has no state folder: pass --store".into()))?;
    let mut name = utf8_percent_encode(server, UNSAFE_IN_A_NAME).to_string();
    name.truncate(LONGEST_NAME);
    Ok(Location::File(folder.join("callboard").join(name + ".sqlite3")))
}

fn connect(location: Location) -> Result<Arc<dyn Database>, StoreError> {
    match location {
        #[cfg(feature = "sqlite")]
        Location::Memory => Ok(Arc::new(callboard_store::Sqlite::memory())),
        #[cfg(feature = "sqlite")]
        Location::File(path) => Ok(Arc::new(callboard_store::Sqlite::file(path))),
        #[cfg(feature = "postgres")]
        Location::Postgres(url) => Ok(Arc::new(callboard_store::Postgres::new(&url)?)),
        #[cfg(not(feature = "postgres"))]
        Location::Postgres(_url) => Err(missing("postgres")),
        #[cfg(not(feature = "sqlite"))]
        Location::Memory => Err(missing("sqlite")),
        #[cfg(not(feature = "sqlite"))]
        Location::File(_path) => Err(missing("sqlite")),
    }
}

#[cfg(not(all(feature = "sqlite", feature = "postgres")))]
fn missing(feature: &str) -> StoreError {
    StoreError::Failed(format!("this server was built without callboard's `{feature}` feature"))
}
