//! Where the store is: what `--store` says, or the default.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_store::{Database, StoreError};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::StoreResult;

pub(super) enum Location {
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

/// Callboard's folder among this user's state.
pub(crate) fn state_folder() -> Option<PathBuf> {
    Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("callboard"))
}

impl Location {
    /// A file in the user's state folder.
    pub(super) fn default_for(server: &str) -> StoreResult<Self> {
        const UNSAFE_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        /// Servers whose names begin alike may share a file, in which they still keep apart.
        const LONGEST_NAME: usize = 120;
        let folder = state_folder().ok_or_else(|| {
            StoreError::Failed("this user has no state folder: pass --store".into())
        })?;
        let mut name = utf8_percent_encode(server, UNSAFE_IN_A_NAME).to_string();
        name.truncate(LONGEST_NAME);
        Ok(Self::File(folder.join(name + ".sqlite3")))
    }

    pub(super) fn connect(self) -> StoreResult<Arc<dyn Database>> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Memory => Ok(Arc::new(callboard_store::Sqlite::memory())),
            #[cfg(feature = "sqlite")]
            Self::File(path) => Ok(Arc::new(callboard_store::Sqlite::file(path))),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Ok(Arc::new(callboard_store::Postgres::new(&url)?)),
            #[cfg(not(feature = "postgres"))]
            Self::Postgres(_url) => Err(missing("postgres")),
            #[cfg(not(feature = "sqlite"))]
            Self::Memory => Err(missing("sqlite")),
            #[cfg(not(feature = "sqlite"))]
            Self::File(_path) => Err(missing("sqlite")),
        }
    }
}

#[cfg(not(all(feature = "sqlite", feature = "postgres")))]
fn missing(feature: &str) -> StoreError {
    StoreError::Failed(format!("this server was built without callboard's `{feature}` feature"))
}
