//! A PostgreSQL that lasts as long as the tests do, with a database for each.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use callboard_store::{Database, Postgres, Row, Statement, StoreError};
use futures_util::future::BoxFuture;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::contract::Site;

pub(crate) const PASSWORD: &str = "hunter2";
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Cluster {
    port: u16,
    pub(crate) folder: String,
    /// Its input ends with this process, however that ends.
    _keeper: Child,
}

pub(crate) static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // PostgreSQL refuses to run as root.
    let launch = r#"[ "$(id -u)" != 0 ] ||
        set -- setpriv --reuid postgres --regid postgres --init-groups env -u TMPDIR "$@"
        exec "$@""#;
    let mut keeper = Command::new("sh")
        .args(["-c", launch, "sh", "sh", "-c", include_str!("cluster.sh"), "cluster.sh"])
        .arg(port.to_string())
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let folder = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
    let folder = folder.expect("PostgreSQL did not start: .ci/install installs it").unwrap();
    Cluster { port, folder, _keeper: keeper }
});

/// The name of a database.
pub(crate) struct Place(pub(crate) String);

impl Place {
    pub(crate) async fn empty() -> Self {
        Self::made_with("").await
    }

    pub(crate) async fn made_with(options: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, Relaxed));
        Self("postgres".into()).sql(&format!("CREATE DATABASE {name} {options}")).await;
        Self(name)
    }

    pub(crate) async fn migrated() -> Self {
        let place = Self::empty().await;
        prepare(&place.url()).await.unwrap();
        place
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://owner:{PASSWORD}@127.0.0.1:{}/{}", CLUSTER.port, self.0)
    }

    pub(crate) fn site(&self) -> Site {
        let url = self.url();
        Site(Box::new(move || Arc::new(Patient(Postgres::new(&url).unwrap()))))
    }

    pub(crate) async fn client(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// Gives the first column of each row.
    pub(crate) async fn sql(&self, sql: &str) -> Vec<String> {
        let first = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        };
        self.client().await.simple_query(sql).await.unwrap().iter().filter_map(first).collect()
    }

    /// Waits until a query gives a row.
    pub(crate) async fn until(&self, sql: &str) {
        let (client, began) = (self.client().await, Instant::now());
        while client.query(sql, &[]).await.unwrap().is_empty() {
            assert!(began.elapsed() < PATIENCE, "gave up waiting for {sql}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

pub(crate) async fn prepare(url: &str) -> Result<Postgres, StoreError> {
    let database = Postgres::new(url)?;
    once_connected(|| database.prepare()).await?;
    Ok(database)
}

/// On a busy machine a connection can take longer than the store waits. Nothing has run then.
async fn once_connected<T, Done>(work: impl Fn() -> Done) -> Result<T, StoreError>
where
    Done: Future<Output = Result<T, StoreError>>,
{
    let began = Instant::now();
    loop {
        match work().await {
            Err(StoreError::Busy(why))
                if why.contains("no connection could be had") && began.elapsed() < PATIENCE => {}
            done => return done,
        }
    }
}

struct Patient(Postgres);

impl Database for Patient {
    fn prepare(&self) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(once_connected(|| self.0.prepare()))
    }

    fn run(&self, statements: Vec<Statement>) -> BoxFuture<'_, Result<Vec<Row>, StoreError>> {
        Box::pin(once_connected(move || self.0.run(statements.clone())))
    }

    fn wait_for_mail<'a>(&'a self, member: &'a str) -> BoxFuture<'a, ()> {
        self.0.wait_for_mail(member)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.close()
    }
}
