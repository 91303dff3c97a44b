//! Shared state, from its lifespan's start to its clean-up.

use std::sync::atomic::{AtomicU32, Ordering};

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{Revision, ServeError};

use crate::support::memory::*;

struct Database {
    journal: Journal,
    writes: AtomicU32,
}

impl Drop for Database {
    fn drop(&mut self) {
        self.journal.note("dropped");
    }
}

#[tool]
fn write(database: State<Database>) {
    database.writes.fetch_add(1, Ordering::Relaxed);
}

#[resource("db://writes")]
async fn writes(database: State<Database>) -> Json<u32> {
    Json(database.writes.load(Ordering::Relaxed))
}

#[prompt]
async fn summary(context: Context) -> Result<String, PromptError> {
    Ok(format!("{:?} writes", context.state::<Database>()?.writes))
}

fn server(journal: &Journal) -> Server {
    let journal = journal.clone();
    let open = move || {
        journal.note("opened");
        Ok::<_, String>(Database { journal, writes: 0.into() })
    };
    (Server::new("db").lifespan(open).tool(write).resource(writes).prompt(summary))
        .on_shutdown(async |database: State<Database>| database.journal.note("closed"))
}

#[test]
fn a_lifespan_starts_once_is_shared_by_all_handlers_and_is_cleaned_up_at_exit() {
    for era in crate::support::ERAS {
        let journal = Journal::default();
        let mut client = client(server(&journal), era);
        assert_eq!(journal.events(), ["opened"]);
        for _ in 0..3 {
            assert!(!client.call("write", json!({})).is_error);
        }
        assert_eq!(json!(client.read("db://writes").unwrap())[0]["text"], "3");
        assert_eq!(client.prompt("summary", json!({})).unwrap(), [PromptMessage::user("3 writes")]);
        assert_eq!(journal.events(), ["opened"]);
        drop(client);
        assert_eq!(journal.events(), ["opened", "closed", "dropped"]);
    }
}

#[test]
fn a_lifespan_that_fails_or_panics_stops_the_start_and_what_was_opened_is_cleaned_up() {
    let failures: [fn(Server) -> Server; 3] = [
        |server| server.lifespan(|| Err::<u8, _>("no disk")),
        |server| server.lifespan(async || Err::<u8, _>(std::io::Error::other("no disk"))),
        |server| server.lifespan(|| -> Result<u8, String> { panic!("no disk") }),
    ];
    for add_failure in failures {
        let journal = Journal::default();
        let started = TestClient::connect(add_failure(server(&journal)), Revision::MODERN);
        let Err(ServeError::Lifespan { state, cause }) = started else { panic!("it started") };
        assert!(state == "u8" && cause.contains("no disk"), "{state}: {cause}");
        assert_eq!(journal.events(), ["opened", "closed", "dropped"]);
    }
}

#[test]
fn a_background_task_starts_with_the_state_ready_and_lets_go_of_it_at_exit() {
    let journal = Journal::default();
    let client = TestClient::new(server(&journal).on_start(async |server| {
        let database = server.state::<Database>().unwrap();
        database.journal.note("started");
        std::future::pending::<()>().await;
    }));
    journal.wait_for("started");
    drop(client);
    assert_eq!(journal.events(), ["opened", "started", "closed", "dropped"]);
}
