//! The index on disk: SQLite's full-text search.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use callboard::data;
use rusqlite::{Connection, Result, params};

pub(crate) struct Index(Mutex<Connection>);

#[data]
pub(crate) struct Hit {
    path: String,
    /// The text around the words.
    excerpt: String,
}

impl Index {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let db = Connection::open(path)?;
        db.execute_batch(
            "CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path TEXT UNIQUE);
             CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5(text);",
        )?;
        Ok(Self(Mutex::new(db)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets each file's text, or forgets a file that has none. Doing it twice changes nothing.
    pub(crate) fn replace(&self, texts: &[(&String, Option<String>)]) -> Result<()> {
        let mut db = self.lock();
        let change = db.transaction()?;
        for (path, text) in texts {
            let forget = "DELETE FROM texts WHERE rowid = (SELECT id FROM files WHERE path = ?1)";
            change.execute(forget, [path])?;
            change.execute("DELETE FROM files WHERE path = ?1", [path])?;
            if let Some(text) = text {
                change.execute("INSERT INTO files (path) VALUES (?1)", [path])?;
                let add = "INSERT INTO texts (rowid, text) VALUES (?1, ?2)";
                change.execute(add, params![change.last_insert_rowid(), text])?;
            }
        }
        change.commit()
    }

    pub(crate) fn files_in(&self, folder: &str) -> Result<Vec<String>> {
        let db = self.lock();
        let mut below =
            db.prepare("SELECT path FROM files WHERE substr(path, 1, length(?1)) = ?1")?;
        below.query_map([folder], |row| row.get(0))?.collect()
    }

    pub(crate) fn search(&self, words: &str, limit: u32) -> Result<Vec<Hit>> {
        // Quoted, so that no word is taken for an operator.
        let quote = |word: &str| format!("\"{}\" ", word.replace(['"', '\0'], " "));
        let query: String = words.split_whitespace().map(quote).collect();
        let db = self.lock();
        let mut matching = db.prepare_cached(
            "SELECT path, snippet(texts, 0, '', '', '…', 16)
             FROM texts JOIN files ON id = texts.rowid WHERE texts MATCH ?1 ORDER BY rank LIMIT ?2",
        )?;
        let hit = |row: &rusqlite::Row<'_>| Ok(Hit { path: row.get(0)?, excerpt: row.get(1)? });
        matching.query_map(params![query, limit], hit)?.collect()
    }
}
