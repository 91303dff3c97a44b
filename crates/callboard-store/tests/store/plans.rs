//! What runs at every tick must not read the whole of a large store.

use std::sync::Arc;

use callboard_store::{Database, Result, Row, Sqlite, Statement, Store};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::cluster::Place;
use crate::contract::Site;

/// 100,000 tasks, of which the default limit of 10,000 are queued, and as many records. A few of
/// each have expired.
const FILL: [&str; 3] = [
    "INSERT INTO callboard_tasks
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
    SELECT 'task ' || n, 'server', 'deployment', 'caller ' || (n % 50), 'job',
        CASE WHEN n > 90000 THEN 'queued' ELSE 'finished' END, 1, NULL, 0, 0, 3, 0, n, n, n, 0,
        CASE WHEN n <= 100 THEN n ELSE 9000000000000 + n END, 'status', NULL, NULL, 0, NULL, NULL, NULL
    FROM numbers",
    "INSERT INTO callboard_task_parts SELECT id, 'input', 'input' FROM callboard_tasks",
    "INSERT INTO callboard_records SELECT server, id, expires, 'body' FROM callboard_tasks",
];

async fn tick(store: &Store) {
    assert_eq!(store.claim("job", 16, "claimed").await.unwrap().len(), 16);
    assert_eq!(store.tasks(&["task 500".into(), "task 50000".into()]).await.unwrap().len(), 2);
    assert_eq!(store.queued().await.unwrap().len(), 50);
    assert_eq!(store.list("caller 7", (500, ""), 100).await.unwrap().len(), 100);
    assert!(!store.owned().await.unwrap().is_empty());
    assert!(store.abandoned().await.unwrap().is_empty());
    assert!(store.stranded().await.unwrap().is_empty());
    assert!(store.questions("task 500").await.unwrap().is_empty());
    assert!(store.end_overdue("late".into(), None).await.unwrap().is_empty());
    assert!(!store.purge().await.unwrap());
    assert!(store.next_due().await.unwrap().is_none());
    assert!(store.wake_due().await.unwrap().is_empty());
    assert!(store.waiting().await.unwrap().is_empty());
    assert!(store.to_clean_up().await.unwrap().is_empty());
    assert!(store.keyed("key", Some("home")).await.unwrap().is_none());
    assert!(store.journal("task 500").await.unwrap().is_empty());
    for filter in [(None, None), (Some("failed"), None), (None, Some("job"))] {
        assert_eq!(store.browse(filter, (50_000, ""), 100).await.unwrap().len(), 100);
    }
}

/// Keeps the plan of each statement that it runs.
struct Explaining(Sqlite, Mutex<Vec<String>>);

impl Database for Explaining {
    fn prepare(&self) -> BoxFuture<'_, Result<()>> {
        self.0.prepare()
    }

    fn run(&self, statements: Vec<Statement>) -> BoxFuture<'_, Result<Vec<Row>>> {
        Box::pin(async {
            for Statement { sql, cells } in statements.clone() {
                let sql = format!("EXPLAIN QUERY PLAN {sql}").leak();
                let steps = self.0.run(vec![Statement { sql, cells }]).await?;
                self.1.lock().extend(steps.iter().map(|step| format!("{step:?} in {sql}")));
            }
            self.0.run(statements).await
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.close()
    }
}

#[tokio::test]
async fn sqlite_scans_no_large_table() {
    let database = Arc::new(Explaining(Sqlite::memory(), Mutex::default()));
    database.0.run(FILL.map(|sql| Statement { sql, cells: Vec::new() }).into()).await.unwrap();
    let shared = database.clone();
    tick(&Site(Box::new(move || shared.clone())).member("one")).await;

    let steps = database.1.lock();
    assert!(steps.iter().any(|step| step.contains("SEARCH callboard_tasks")), "{steps:#?}");
    let is_scan = |step: &&String| {
        let is_small = [
            "callboard_members",
            "INDEX callboard_tasks_running",
            "INDEX callboard_tasks_queued",
            "INDEX callboard_tasks_to_undo",
        ];
        let (step, _) = step.split_once(" in EXPLAIN").unwrap();
        step.contains("SCAN callboard_") && !is_small.iter().any(|name| step.contains(name))
    };
    assert_eq!(steps.iter().filter(is_scan).collect::<Vec<_>>(), [""; 0]);
}

/// By its counters, since a prepared statement may change its plan after five runs.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_scans_no_large_table() {
    const TABLES: &str = "FROM pg_stat_user_tables
        WHERE relname IN ('callboard_tasks', 'callboard_task_parts', 'callboard_records')";
    // A connection has reported its counts by the time it is gone.
    const ALONE: &str = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
        HAVING count(*) = 1";
    let place = Place::migrated().await;
    place.sql(&format!("{}; ANALYZE", FILL.join(";"))).await;
    place.until(ALONE).await;
    place.sql("SELECT pg_stat_reset()").await;

    let store = place.site().member("one");
    for _ in 0..10 {
        tick(&store).await;
    }
    store.database().close().await;
    place.until(ALONE).await;
    place
        .until(&format!("SELECT 1 {TABLES} HAVING count(*) FILTER (WHERE idx_scan > 0) = 3"))
        .await;
    let scanned = format!("SELECT relname || ' ' || seq_scan {TABLES} AND seq_scan > 0");
    assert_eq!(place.sql(&scanned).await, [""; 0]);
}
