//! Opening the file: checking it first, creating it privately, and migrating it.

use std::fs::{DirBuilder, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as KEEP_FILE_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::schema::migrations_after;
use crate::{FORMAT_VERSION, Result, StoreError};

/// "Call", in the header of the file.
const APPLICATION_ID: i32 = 0x4361_6c6c;
/// A file up to this size is read through at start, in a few milliseconds. In a larger one,
/// damage is found when it is first touched.
const CHECKED_WHOLE: u64 = 2 << 20;
/// SQLite's own backoff sleeps for up to 100 ms, and would starve beside a busy process.
const RETRY_LOCK_EVERY: Duration = Duration::from_millis(1);
const LOCK_RETRIES: i32 = 2000;

pub(super) struct Place {
    /// `None` for memory.
    path: Option<PathBuf>,
    name: String,
    /// Once set, the file is not touched again.
    refusal: OnceLock<StoreError>,
}

impl Place {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        let name = path.as_ref().map_or("in memory".into(), |path| path.display().to_string());
        Self { path, name: format!("the store {name}"), refusal: OnceLock::new() }
    }

    /// Fails if the file was refused, and then keeps `connection` from writing as it closes.
    pub(super) fn check(&self, connection: Option<&Connection>) -> Result<()> {
        let Some(refusal) = self.refusal.get() else { return Ok(()) };
        let _ = connection.map(|connection| connection.set_db_config(KEEP_FILE_ON_CLOSE, true));
        Err(refusal.clone())
    }

    /// Gives `None` if there is no database yet and it is not to be created.
    pub(super) fn open(&self, may_create: bool) -> Result<Option<Connection>> {
        let sql = |error| self.explain(&error);
        let mut connection = match &self.path {
            None => Connection::open_in_memory().map_err(sql)?,
            Some(path) if !may_create && !path.exists() => return Ok(None),
            Some(path) => {
                create_private(path).map_err(|error| {
                    StoreError::Failed(format!("{} cannot be created: {error}", self.name))
                })?;
                let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
                Connection::open_with_flags(path, flags).map_err(sql)?
            }
        };
        connection.busy_handler(Some(wait_for_lock)).map_err(sql)?;
        connection.set_prepared_statement_cache_capacity(128);
        connection.set_db_config(KEEP_FILE_ON_CLOSE, true).map_err(sql)?;
        let version = self.version_of(&connection)?;
        if version == 0 && !may_create {
            return Ok(None);
        }
        self.check_pages(&connection)?;
        connection.set_db_config(KEEP_FILE_ON_CLOSE, false).map_err(sql)?;
        let settings = "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
            PRAGMA journal_size_limit = 16777216;";
        connection.execute_batch(settings).map_err(sql)?;
        if version < FORMAT_VERSION {
            self.migrate(&mut connection)?;
        }
        Ok(Some(connection))
    }

    fn version_of(&self, connection: &Connection) -> Result<usize> {
        let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
            FROM pragma_application_id, pragma_user_version";
        let header: (i32, i64, i64) = connection
            .query_row(query, [], |row| row.try_into())
            .map_err(|error| self.explain(&error))?;
        match header {
            (0, 0, 0) => Ok(0),
            (APPLICATION_ID, version @ 1.., _) => migrations_after(version as usize, &self.name)
                .map(|_| version as usize)
                .map_err(|newer| self.refusal.get_or_init(|| newer).clone()),
            _ => Err(self.refuse("is some other program's database")),
        }
    }

    fn check_pages(&self, connection: &Connection) -> Result<()> {
        let size = self.path.as_ref().and_then(|path| path.metadata().ok());
        if size.is_none_or(|file| file.len() > CHECKED_WHOLE) {
            return Ok(());
        }
        match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
            Ok(verdict) if verdict == "ok" => Ok(()),
            Ok(_) => Err(self.refuse("is damaged")),
            Err(error) => Err(self.explain(&error)),
        }
    }

    fn migrate(&self, connection: &mut Connection) -> Result<()> {
        let sql = |error| self.explain(&error);
        // SQLite does not wait for this lock itself.
        for tries in 0.. {
            match connection.pragma_update(None, "journal_mode", "WAL").map_err(sql) {
                Err(StoreError::Busy(_)) if wait_for_lock(tries) => {}
                done => {
                    done?;
                    break;
                }
            }
        }
        let change =
            connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(sql)?;
        // Another process may have got here first.
        let script = migrations_after(self.version_of(&change)?, &self.name)?.concat();
        let serial = "INTEGER PRIMARY KEY AUTOINCREMENT";
        change.execute_batch(&script.replace("{serial}", serial)).map_err(sql)?;
        change.pragma_update(None, "application_id", APPLICATION_ID).map_err(sql)?;
        change.pragma_update(None, "user_version", FORMAT_VERSION as i64).map_err(sql)?;
        change.commit().map_err(sql)
    }

    pub(super) fn explain(&self, error: &rusqlite::Error) -> StoreError {
        let name = &self.name;
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                StoreError::Busy(format!("{name} is locked by another process"))
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                self.refuse(&format!("is damaged ({error})"))
            }
            _ => StoreError::Failed(format!("{name} failed: {error}")),
        }
    }

    fn refuse(&self, why: &str) -> StoreError {
        let advice = "It was left untouched: move it away, or use another --store";
        self.refusal
            .get_or_init(|| StoreError::Refused(format!("{} {why}. {advice}", self.name)))
            .clone()
    }
}

fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(RETRY_LOCK_EVERY);
    tries < LOCK_RETRIES
}

/// SQLite gives its side files the mode of the main one.
fn create_private(path: &Path) -> std::io::Result<()> {
    let (mut folders, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    path.parent().map_or(Ok(()), |parent| folders.recursive(true).create(parent))?;
    // An existing file must not be opened here: closing it would drop this process's locks on it.
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
