//! PostgreSQL: its migration, its notices, its TLS and its errors.

use callboard_store::{Database, FORMAT_VERSION, Postgres, Statement, StoreError};
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::cluster::{CLUSTER, PASSWORD, PATIENCE, Place, prepare};
use crate::contract::{HOUR, Site, get, keeps_the_contract, mail_of, queued};

const OURS: &str =
    "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'callboard'";

async fn new_database() -> Site {
    Place::migrated().await.site()
}

keeps_the_contract!(
    #[ignore = "needs PostgreSQL"]
    new_database
);

async fn refusal(url: &str) -> StoreError {
    let error = prepare(url).await.err().unwrap_or_else(|| panic!("{url} was accepted"));
    assert!(!format!("{error} {error:?}").contains(PASSWORD), "{error}");
    error
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_migrate_once() {
    for level in ["read committed", "serializable"] {
        let place = Place::empty().await;
        let (name, url) = (&place.0, place.url());
        let set = format!("ALTER DATABASE {name} SET default_transaction_isolation = '{level}'");
        place.sql(&set).await;
        for prepared in join_all((0..8).map(|_| prepare(&url))).await {
            prepared.unwrap();
        }
        let versions = place.sql("SELECT version FROM callboard_format").await;
        assert_eq!(versions, [FORMAT_VERSION.to_string()]);
        place.site().member("one").create(queued("a")).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_format_is_refused_and_left_untouched() {
    let place = Place::migrated().await;
    place.site().member("one").create(queued("a")).await.unwrap();
    place.sql("UPDATE callboard_format SET version = 999; DROP TABLE callboard_mail").await;
    // Any write to a row, or to a table's definition, changes its xmin.
    let state = "SELECT relname || xmin FROM pg_class WHERE relname LIKE 'callboard%'
        UNION SELECT version || ' ' || xmin FROM callboard_format
        UNION SELECT id || xmin FROM callboard_tasks ORDER BY 1";
    let before = place.sql(state).await;
    let error = refusal(&place.url()).await;
    assert!(matches!(&error, StoreError::Refused(why) if why.contains("format 999")), "{error}");
    assert_eq!(place.sql(state).await, before);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_publishes_its_changes_can_be_migrated() {
    let place = Place::empty().await;
    place.sql("CREATE PUBLICATION everything FOR ALL TABLES").await;
    prepare(&place.url()).await.unwrap();
    let keyless = "SELECT tablename FROM pg_publication_tables
        EXCEPT SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'p'";
    assert_eq!(place.sql(keyless).await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_cannot_hold_all_text_is_refused() {
    let error = refusal(&Place::made_with("TEMPLATE template0 ENCODING LATIN1").await.url()).await;
    assert!(matches!(&error, StoreError::Refused(why) if why.contains("UTF8")), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_may_only_read_and_write_can_use_a_migrated_database() {
    let place = Place::migrated().await;
    let grant = format!(
        "SET password_encryption = 'scram-sha-256';
        CREATE ROLE clerk LOGIN PASSWORD '{PASSWORD}';
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO clerk"
    );
    place.sql(&grant).await;
    let database =
        std::sync::Arc::new(prepare(&place.url().replace("owner", "clerk")).await.unwrap());
    let store = Site(Box::new(move || database.clone())).member("one");
    store.renew(HOUR).await.unwrap();
    assert!(store.send("one", "letter".into()).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn mail_rings_and_rings_again_after_a_reconnection() {
    let place = Place::migrated().await;
    let site = place.site();
    let reader = site.member("reader");
    reader.renew(HOUR).await.unwrap();
    reader.create(queued("a")).await.unwrap();
    let rung = async || timeout(PATIENCE, reader.database().wait_for_mail("reader")).await.unwrap();
    for round in ["first", "second"] {
        // Each new connection rings, for whatever came while there was none.
        rung().await;
        place.until(&format!("SELECT 1 {OURS} AND query LIKE 'LISTEN%' AND state = 'idle'")).await;
        let letter = round.repeat(10_000);
        assert!(site.member("writer").send("reader", letter.clone()).await.unwrap());
        rung().await;
        assert_eq!(mail_of(&reader).await, [letter]);
        assert!(get(&reader, "a").await.is_some());
        place.sql(&format!("SELECT pg_terminate_backend(pid, 60000) {OURS}")).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn closing_ends_the_connection_that_listens_too() {
    let place = Place::migrated().await;
    let store = place.site().member("one");
    timeout(PATIENCE, store.database().wait_for_mail("one")).await.unwrap();
    store.database().close().await;
    place.until(&format!("SELECT 1 {OURS} HAVING count(*) = 0")).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_is_used_and_verified_as_the_url_asks() {
    let place = Place::migrated().await;
    // The certificate is for `localhost`, and not for its address.
    let url = |host: &str, query: &str| {
        let query = query.replace("cert=", &format!("cert={}/", CLUSTER.folder));
        format!("{}?hostaddr=127.0.0.1&{query}", place.url().replace("127.0.0.1", host))
    };
    for (host, query, is_encrypted) in [
        ("localhost", "", false),
        ("localhost", "sslmode=disable", false),
        ("127.0.0.1", "sslmode=prefer", true),
        ("127.0.0.1", "sslmode=require", true),
        ("localhost", "sslmode=verify-full&sslrootcert=ours.crt", true),
        ("localhost", "sslrootcert=ours.crt", true),
    ] {
        let database = prepare(&url(host, query)).await.unwrap();
        let sql = "SELECT 'yes' FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl";
        let rows = database.run(vec![Statement { sql, cells: Vec::new() }]).await.unwrap();
        assert_eq!(!rows.is_empty(), is_encrypted, "{query}");
    }
    for (host, query) in [
        ("localhost", "sslmode=verify-full&sslrootcert=theirs.crt"),
        ("localhost", "sslmode=require&sslrootcert=theirs.crt"),
        ("localhost", "sslmode=verify-full"),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ours.crt"),
        ("elsewhere.test", ""),
    ] {
        let error = refusal(&url(host, query)).await;
        let is_final = matches!(&error, StoreError::Failed(why) if why.contains("certificate"));
        assert!(is_final, "{host} {query}: {error:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn only_an_absent_server_is_worth_waiting_for_and_no_error_shows_the_password() {
    let url = Place::empty().await.url();
    for wrong in [
        url.replace(PASSWORD, &format!("{PASSWORD}-wrong")),
        url.replace("owner", "stranger"),
        format!("{url}-missing"),
    ] {
        let error = refusal(&wrong).await;
        assert!(matches!(error, StoreError::Failed(_)), "{error:?}");
    }
    let no_socket = format!("postgres:///name?host={}&user=a&password={PASSWORD}", CLUSTER.folder);
    assert!(matches!(refusal(&no_socket).await, StoreError::Busy(_)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_that_is_slow_to_let_clients_in_is_reached_in_the_end() {
    let url = Place::migrated().await.url();
    prepare(&format!("{url}?options=-c%20post_auth_delay%3D3")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_statement_that_timed_out_on_a_lock_does_not_run_later() {
    let place = Place::migrated().await;
    let (store, holder) = (place.site().member("one"), place.client().await);
    store.add_record("key", "body".into(), HOUR).await.unwrap();
    holder.batch_execute("BEGIN; SELECT FROM callboard_records FOR UPDATE").await.unwrap();
    assert!(matches!(store.remove_record("key").await, Err(StoreError::Busy(_))));
    holder.batch_execute("COMMIT").await.unwrap();
    assert!(store.update_record("key", None, HOUR).await.unwrap());
}

#[test]
fn a_malformed_url_is_refused_without_its_password() {
    for url in [
        "postgres://owner:hunter2@localhost:port/name",
        "postgres://owner:a@b/hunter2@localhost/name",
        "postgres://owner:hunter2@localhost/name?sslmode=sometimes",
        "postgres://owner:hunter2@localhost/name?sslrootcert=/no/such/file",
        "postgres://localhost/name?password=hunter2&colour=red",
    ] {
        let error = Postgres::new(url).err().unwrap_or_else(|| panic!("{url} was accepted"));
        assert!(!error.to_string().contains(PASSWORD), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_was_read_only_takes_writes_as_soon_as_it_is_not() {
    let place = Place::migrated().await;
    let (name, operator) = (&place.0, place.client().await);
    let alter = format!("ALTER DATABASE {name} SET default_transaction_read_only = on");
    operator.batch_execute(&alter).await.unwrap();
    let store = place.site().member("one");
    let fill_the_pool = || join_all((0..12).map(|_| store.queued()));
    assert!(fill_the_pool().await.iter().all(Result::is_ok));
    assert!(matches!(store.create(queued("refused")).await, Err(StoreError::Busy(_))));
    assert!(fill_the_pool().await.iter().all(Result::is_ok));

    operator.batch_execute(&format!("ALTER DATABASE {name} RESET ALL")).await.unwrap();
    for created in join_all((0..12).map(|n| store.create(queued(&n.to_string())))).await {
        created.unwrap();
    }
}
