//! Notes in a SQLite file: `NOTES_DB`, or `.notes-mcp.sqlite3` in the home folder.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use callboard::prelude::*;
use rusqlite::{Connection, OptionalExtension, params};

struct Db(Mutex<Connection>);

impl Db {
    fn open(path: PathBuf) -> rusqlite::Result<Self> {
        let db = Connection::open(path)?;
        db.execute(
            "CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, title TEXT, body TEXT)",
            [],
        )?;
        Ok(Self(Mutex::new(db)))
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[data]
struct Note {
    id: i64,
    title: String,
    body: String,
}

/// Look up the notes that mention some text.
#[tool(read_only)]
fn search_notes(
    db: State<Db>,
    /// Text that the title or the body must contain.
    query: String,
    #[arg(default = 5, min = 1, max = 50)] limit: u32,
) -> Result<Vec<Note>, ToolError> {
    let literal = query.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    let db = db.lock();
    let mut matching = db.prepare_cached(
        "SELECT id, title, body FROM notes
         WHERE title LIKE ?1 ESCAPE '!' OR body LIKE ?1 ESCAPE '!' ORDER BY id LIMIT ?2",
    )?;
    let notes = matching.query_map(params![format!("%{literal}%"), limit], |row| {
        Ok(Note { id: row.get(0)?, title: row.get(1)?, body: row.get(2)? })
    })?;
    Ok(notes.collect::<Result<_, _>>()?)
}

/// Store a note, and get it back with its id.
#[tool]
fn add_note(db: State<Db>, title: String, body: String) -> Result<Note, ToolError> {
    if title.trim().is_empty() {
        return Err(ToolError::new(
            "title must not be empty; get a few words for it from the user",
        ));
    }
    let db = db.lock();
    db.execute("INSERT INTO notes (title, body) VALUES (?1, ?2)", params![title, body])?;
    Ok(Note { id: db.last_insert_rowid(), title, body })
}

/// The text of the note with this id.
#[resource("notes://{note_id}")]
fn read_note(db: State<Db>, note_id: i64) -> Result<Option<String>, ResourceError> {
    let select = "SELECT '# ' || title || char(10, 10) || body FROM notes WHERE id = ?1";
    Ok(db.lock().query_row(select, [note_id], |row| row.get(0)).optional()?)
}

fn server(path: PathBuf) -> Server {
    Server::new("notes")
        .instructions("The user's own notes. Look for a note with search_notes before adding one.")
        .lifespan(|| Db::open(path))
        .tool(search_notes)
        .tool(add_note)
        .resource(read_note)
}

fn main() -> ExitCode {
    let in_home = || std::env::home_dir().unwrap_or_default().join(".notes-mcp.sqlite3");
    // SQLite takes an empty path for a temporary database, which would lose every note.
    let chosen = std::env::var_os("NOTES_DB").filter(|path| !path.is_empty());
    server(chosen.map_or_else(in_home, Into::into)).run()
}
