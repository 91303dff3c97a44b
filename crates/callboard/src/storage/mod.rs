//! The server's store: opening it, and this process's lease in it.

mod deployment;
pub(crate) mod mail;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use callboard_store::{Database, Identity, Store, StoreError};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::ServeError;
use crate::hosting::settings::Settings;
use crate::runtime::{Runtime, random_id};

/// With the scheduler's tick and a first backoff, a dead process's tasks move on within 10 s.
pub(crate) const LEASE: Duration = Duration::from_secs(5);
const RENEW_AFTER: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const PURGE_EVERY: Duration = Duration::from_secs(5);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

/// Where a store is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Location {
    Memory,
    File(PathBuf),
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
            _ => Err("--store must be sqlite://PATH or memory".into()),
        }
    }
}

pub(crate) struct Storage {
    /// An error if there is nowhere to store anything.
    store: Result<Store, StoreError>,
    is_configured: bool,
    /// By the wall clock, since the lease runs out while a laptop sleeps.
    renewed: Mutex<SystemTime>,
    complained: Mutex<Option<Instant>>,
}

impl Storage {
    /// Touches nothing yet.
    pub(crate) fn new(server: &str, settings: &Settings) -> Result<Self, ServeError> {
        let location = settings.store.as_deref().map(str::parse).transpose();
        let location = location.map_err(ServeError::Setting)?;
        let who = Identity {
            server: server.into(),
            deployment: deployment::identify(server, settings),
            member: random_id(),
        };
        let is_configured = location.is_some();
        let store = (location.map_or_else(|| default_location(server), Ok))
            .and_then(connect)
            .map(|database| Store::new(database, who));
        Ok(Self {
            store,
            is_configured,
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
    pub(crate) fn complain(&self, cause: &StoreError) {
        let mut last = self.complained.lock();
        if last.is_none_or(|last| last.elapsed() > COMPLAIN_EVERY) {
            *last = Some(Instant::now());
            tracing::error!(%cause, "the store is unavailable");
        }
    }

    pub(crate) async fn close(&self) {
        let Ok(store) = self.store() else { return };
        if *self.renewed.lock() != SystemTime::UNIX_EPOCH {
            let _ = store.leave().await;
        }
        store.database().close().await;
    }
}

/// Deletes what has expired, which reads already pass over.
pub(crate) async fn purge(runtime: Arc<Runtime>) {
    let Ok(store) = runtime.storage.store() else { return };
    loop {
        tokio::time::sleep(PURGE_EVERY).await;
        let is_used = runtime.tasks.are_offered() || runtime.outputs.are_offered();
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
        #[cfg(not(feature = "sqlite"))]
        Location::Memory | Location::File(_) => Err(StoreError::Failed(
            "this server was built without callboard's `sqlite` feature".into(),
        )),
    }
}
