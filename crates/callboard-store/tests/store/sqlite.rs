//! The SQLite file: its making, its privacy, and its refusal when it is not right.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use callboard_store::{Sqlite, Store, StoreError};
use rusqlite::Connection;

use crate::contract::{Site, get, keeps_the_contract, queued};

async fn new_file() -> Site {
    let folder = tempfile::tempdir().unwrap();
    Site(Box::new(move || Arc::new(Sqlite::file(folder.path().join("store")))))
}

keeps_the_contract!(new_file);

mod in_memory {
    use super::*;

    async fn new_memory() -> Site {
        let database = Arc::new(Sqlite::memory());
        Site(Box::new(move || database.clone()))
    }

    keeps_the_contract!(new_memory);
}

fn at(path: &Path) -> Store {
    let path = path.to_owned();
    Site(Box::new(move || Arc::new(Sqlite::file(&path)))).member("one")
}

#[tokio::test]
async fn the_file_is_made_by_the_first_task_and_is_private() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a folder/store?mode=ro");
    let store = at(&path);
    assert_eq!(get(&store, "a").await, None);
    store.purge().await.unwrap();
    assert!(!path.parent().unwrap().exists());

    store.create(queued("a")).await.unwrap();
    assert!(path.exists());
    #[cfg(unix)]
    for entry in fs::read_dir(path.parent().unwrap()).unwrap() {
        let mode = std::os::unix::fs::MetadataExt::mode(&entry.unwrap().metadata().unwrap());
        assert_eq!(mode & 0o077, 0);
    }
}

#[tokio::test]
async fn a_newer_damaged_or_foreign_file_is_refused_and_left_untouched() {
    fn sql(path: &Path, sql: &str) {
        Connection::open(path).unwrap().execute_batch(sql).unwrap();
    }
    fn edit(path: &Path, change: fn(&mut Vec<u8>)) {
        let mut bytes = fs::read(path).unwrap();
        change(&mut bytes);
        fs::write(path, bytes).unwrap();
    }
    type Spoil = fn(&Path);
    let cases: [(&str, Spoil); 5] = [
        ("newer", |path| sql(path, "PRAGMA user_version = 999")),
        ("other program", |path| sql(path, "PRAGMA application_id = 0; PRAGMA user_version = 0")),
        ("damaged", |path| {
            edit(path, |bytes| *bytes = b"not a database, but long enough".repeat(9))
        }),
        ("damaged", |path| edit(path, |bytes| bytes.truncate(bytes.len() / 2))),
        ("damaged", |path| edit(path, |bytes| bytes[8192..16384].fill(0xab))),
    ];
    for (phrase, spoil) in cases {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store");
        let store = at(&path);
        store.create(queued("a")).await.unwrap();
        store.database().close().await;
        spoil(&path);
        let before = fs::read(&path).unwrap();

        let store = at(&path);
        let Err(StoreError::Refused(message)) = store.create(queued("b")).await else {
            panic!("a file that should be called {phrase} was used");
        };
        assert!(message.contains(phrase) && message.contains(path.to_str().unwrap()), "{message}");
        store.database().close().await;
        assert!(fs::read(&path).unwrap() == before, "{message}");
    }
}

#[tokio::test]
async fn a_locked_file_can_be_read_and_works_again_when_freed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let store = at(&path);
    store.create(queued("a")).await.unwrap();
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (created, read) = tokio::join!(store.create(queued("b")), get(&store, "a"));
    assert!(matches!(created, Err(StoreError::Busy(_))) && read.is_some(), "{created:?}");
    drop(other);
    store.create(queued("b")).await.unwrap();
}

#[tokio::test]
async fn a_write_that_fails_does_not_fail_those_committed_with_it() {
    let store = new_file().await;
    let store = store.member("one");
    let ids = ["a", "b", "a", "c"];
    let results = futures_util::future::join_all(ids.map(|id| store.create(queued(id)))).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false, true]);
}
