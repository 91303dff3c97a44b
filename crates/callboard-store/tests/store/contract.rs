//! What every database must do. Each test is given a way to connect to a new, empty one.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

use callboard_store::{
    Database, Identity, Lease, NewTask, Queued, Result, Retry, Row, Stage, Statement, Store,
    StoreError, StoredTask,
};
use futures_util::future::{BoxFuture, join_all};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Site(pub(crate) Box<dyn Fn() -> Arc<dyn Database>>);

impl Site {
    pub(crate) fn member(&self, name: &str) -> Store {
        self.member_of("server", "deployment", name)
    }

    fn member_of(&self, server: &str, deployment: &str, member: &str) -> Store {
        let (server, deployment, member) = (server.into(), deployment.into(), member.into());
        Store::new(self.0(), Identity { server, deployment, member })
    }
}

pub(crate) fn queued(id: &str) -> NewTask {
    NewTask {
        home: None,
        runs_once: false,
        id: id.into(),
        caller: "ada".into(),
        tool: "job".into(),
        input: Some(format!("input of {id}")),
        status: "new".into(),
        max_attempts: 3,
        keep: HOUR,
        queue_for: Some(HOUR),
    }
}

fn retry(lease: Lease, delay: Duration) -> Retry {
    Retry { lease, status: "again".into(), delay, is_counted: true }
}

fn running(id: &str) -> NewTask {
    NewTask { queue_for: None, ..queued(id) }
}

pub(crate) async fn get(store: &Store, id: &str) -> Option<StoredTask> {
    store.tasks(&[id.into()]).await.unwrap().pop()
}

pub(crate) async fn mail_of(store: &Store) -> Vec<String> {
    let mut letters = Vec::new();
    store.collect(|letter| letters.push(letter)).await.unwrap();
    letters
}

/// Lets the database's clock move on.
async fn tick() {
    tokio::time::sleep(Duration::from_millis(5)).await;
}

/// Runs each test of the contract against the databases that `$site` makes.
macro_rules! keeps_the_contract {
    ($(#[$attribute:meta])* $site:path) => {
        crate::contract::keeps_the_contract!(@each [$(#[$attribute])*] $site:
            a_task_and_its_outcome_are_seen_by_every_member
            a_finished_task_never_changes
            each_queued_task_is_claimed_once
            claims_go_oldest_first_and_only_to_the_deployment_and_tool
            an_owner_that_lost_its_lease_cannot_write
            a_handover_keeps_the_checkpoint_and_costs_no_attempt
            a_retry_waits_for_its_delay
            a_suspect_is_claimed_apart_and_may_be_given_its_attempt_back
            a_question_takes_one_answer_and_a_checkpoint_forgets_it
            a_task_is_stranded_and_adopted_only_when_its_deployment_has_gone
            expired_tasks_vanish_and_running_ones_do_not
            a_list_pages_through_one_callers_tasks
            mail_arrives_once_and_in_order
            mail_arrives_once_wherever_a_connection_breaks
            a_broadcast_reaches_the_rest_of_the_deployment
            records_are_added_all_or_none
            the_first_record_stands_and_a_removed_one_stays_removed
        );
    };
    (@each $attributes:tt $site:path: $($test:ident)*) => {
        $(crate::contract::keeps_the_contract!(@one $attributes $site, $test);)*
    };
    (@one [$(#[$attribute:meta])*] $site:path, $test:ident) => {
        #[tokio::test]
        $(#[$attribute])*
        async fn $test() {
            crate::contract::$test($site().await).await;
        }
    };
}
pub(crate) use keeps_the_contract;

pub(crate) async fn a_task_and_its_outcome_are_seen_by_every_member(site: Site) {
    let (one, other) = (site.member("one"), site.member("other"));
    assert_eq!(get(&other, "a").await, None);
    let created = one.create(running("a")).await.unwrap();
    assert_eq!((created.stage, created.owner.as_deref()), (Stage::Running, Some("one")));
    assert_eq!(get(&other, "a").await, Some(created.clone()));

    let outcome = "'; DROP TABLE callboard_tasks; -- {now} $1 ünï".repeat(50_000);
    one.finish(&created.lease(), "done".into(), Some(outcome.clone())).await.unwrap().unwrap();
    let finished = get(&other, "a").await.unwrap();
    assert_eq!((finished.stage, &*finished.status), (Stage::Finished, "done"));
    assert!(finished.version > created.version && finished.outcome == Some(outcome));
    assert_eq!(get(&site.member_of("another server", "deployment", "x"), "a").await, None);
}

pub(crate) async fn a_finished_task_never_changes(site: Site) {
    let store = site.member("one");
    let lease = store.create(running("a")).await.unwrap().lease();
    assert!(store.cancel("a", "cancelled".into()).await.unwrap().is_some());
    let before = get(&store, "a").await;
    assert_eq!(store.finish(&lease, "done".into(), Some("late".into())).await.unwrap(), None);
    assert_eq!(store.set_status(&lease, "working".into()).await.unwrap(), None);
    assert_eq!(store.hand_over(&lease, "again".into(), HOUR).await.unwrap(), None);
    assert_eq!(store.cancel("a", "twice".into()).await.unwrap(), None);
    assert_eq!(get(&store, "a").await, before);
}

pub(crate) async fn each_queued_task_is_claimed_once(site: Site) {
    let members: Vec<_> = (0..4).map(|n| site.member(&format!("member {n}"))).collect();
    let created = join_all((0..200).map(|n| members[n % 4].create(queued(&n.to_string())))).await;
    assert!(created.iter().all(Result::is_ok), "{created:?}");
    let drain = async |store: &Store| {
        let mut ids = Vec::new();
        while let batch @ [_, ..] = &store.claim("job", 7, "claimed").await.unwrap()[..] {
            assert!(batch.len() <= 7);
            assert!(batch.iter().all(|one| one.input == format!("input of {}", one.task.id)));
            ids.extend(batch.iter().map(|one| one.task.id.clone()));
        }
        assert_eq!(store.owned().await.unwrap().len(), ids.len());
        ids
    };
    let ids = join_all(members.iter().map(drain)).await.concat();
    assert_eq!((ids.len(), ids.iter().collect::<HashSet<_>>().len()), (200, 200));
}

pub(crate) async fn claims_go_oldest_first_and_only_to_the_deployment_and_tool(site: Site) {
    let store = site.member("one");
    for id in ["c", "a", "b"] {
        store.create(queued(id)).await.unwrap();
        tick().await;
    }
    let found = store.queued().await.unwrap();
    let census = Queued {
        tool: "job".into(),
        caller: "ada".into(),
        count: 3,
        is_due: true,
        has_suspect_due: false,
        longest_wait: found[0].longest_wait.max(Duration::from_millis(10)),
    };
    assert_eq!(found, [census]);
    let foreign = site.member_of("server", "other data", "two");
    assert!(foreign.claim("job", 9, "").await.unwrap().is_empty());
    assert!(foreign.queued().await.unwrap().is_empty());
    assert!(store.claim("another tool", 9, "").await.unwrap().is_empty());
    let claimed = store.claim("job", 2, "").await.unwrap();
    assert_eq!(claimed.iter().map(|one| &*one.task.id).collect::<Vec<_>>(), ["c", "a"]);
}

pub(crate) async fn an_owner_that_lost_its_lease_cannot_write(site: Site) {
    let (stalled, heir) = (site.member("stalled"), site.member("heir"));
    stalled.renew(HOUR).await.unwrap();
    let old = stalled.create(running("a")).await.unwrap().lease();
    assert!(stalled.set_checkpoint(&old, "step 1".into(), &[]).await.unwrap());
    assert!(heir.abandoned().await.unwrap().is_empty());

    stalled.renew(Duration::ZERO).await.unwrap();
    tick().await;
    assert!(stalled.abandoned().await.unwrap().is_empty(), "no one reaps itself");
    let found = heir.abandoned().await.unwrap().remove(0);
    heir.retry(vec![retry(found.lease(), Duration::ZERO)], HOUR).await.unwrap();
    let taken = heir.claim("job", 1, "taken").await.unwrap().remove(0);
    assert_eq!((taken.task.attempts, taken.checkpoint.as_deref()), (2, Some("step 1")));
    assert!(taken.is_retry);

    stalled.renew(HOUR).await.unwrap();
    assert!(!stalled.set_checkpoint(&old, "step 2".into(), &[]).await.unwrap());
    assert_eq!(stalled.set_status(&old, "mine".into()).await.unwrap(), None);
    assert_eq!(stalled.finish(&old, "mine".into(), None).await.unwrap(), None);
    assert!(stalled.owned().await.unwrap().is_empty());
    assert_eq!(get(&heir, "a").await, Some(taken.task));
}

pub(crate) async fn a_handover_keeps_the_checkpoint_and_costs_no_attempt(site: Site) {
    let store = site.member("one");
    let first = store.create(running("a")).await.unwrap().lease();
    for step in ["step 1", "step 2"] {
        assert!(store.set_checkpoint(&first, step.into(), &[]).await.unwrap());
    }
    store.hand_over(&first, "handed over".into(), HOUR).await.unwrap().unwrap();
    let again = store.claim("job", 1, "").await.unwrap().remove(0);
    assert_eq!((again.task.attempts, again.checkpoint.as_deref()), (1, Some("step 2")));
    assert!(!again.is_retry);
    assert!(
        !store.set_checkpoint(&first, "stale".into(), &[]).await.unwrap(),
        "even for one member"
    );
}

pub(crate) async fn a_retry_waits_for_its_delay(site: Site) {
    let store = site.member("one");
    let lease = store.create(running("a")).await.unwrap().lease();
    store.retry(vec![retry(lease, HOUR)], HOUR).await.unwrap();
    assert!(store.claim("job", 1, "").await.unwrap().is_empty());
    assert!(!store.queued().await.unwrap()[0].is_due);
}

pub(crate) async fn a_suspect_is_claimed_apart_and_may_be_given_its_attempt_back(site: Site) {
    let store = site.member("one");
    let first = store.create(NewTask { max_attempts: 2, ..running("a") }).await.unwrap();
    let mut again = retry(first.lease(), Duration::ZERO);
    for _ in 0..2 {
        store.retry(vec![again.clone()], HOUR).await.unwrap();
        let census = store.queued().await.unwrap().remove(0);
        assert!(census.has_suspect_due && !census.is_due);
        assert!(store.claim("job", 1, "").await.unwrap().is_empty());
        let suspect = store.claim_suspect("job").await.unwrap().remove(0).task;
        assert_eq!((suspect.attempts, &*suspect.status), (2, "again"));
        again = Retry { lease: suspect.lease(), is_counted: false, ..again };
    }
}

pub(crate) async fn a_question_takes_one_answer_and_a_checkpoint_forgets_it(site: Site) {
    let (owner, other) = (site.member("owner"), site.member("other"));
    let task = owner.create(running("a")).await.unwrap();
    let (lease, stale) = (task.lease(), Lease { fence: 0, ..task.lease() });
    for key in ["question_1", "question_2"] {
        assert!(owner.add_question(&lease, key, "open".into()).await.unwrap());
    }
    assert!(!owner.add_question(&stale, "question_3", "open".into()).await.unwrap());
    let answer =
        |text: &str| other.answer_question(("a", "question_1"), "open".into(), text.into());
    assert!(answer("yes").await.unwrap() && !answer("no").await.unwrap());
    assert!(get(&owner, "a").await.unwrap().version > task.version);

    for (lease, spent) in [(stale, "question_1"), (lease, "question_2")] {
        owner.set_checkpoint(&lease, "step".into(), &[spent.into()]).await.unwrap();
    }
    assert_eq!(other.questions("a").await.unwrap(), [("question_1".into(), "yes".into())]);
}

pub(crate) async fn a_task_is_stranded_and_adopted_only_when_its_deployment_has_gone(site: Site) {
    let (old, new) = (site.member("old"), site.member_of("server", "next", "new"));
    old.renew(HOUR).await.unwrap();
    old.create(NewTask { home: Some("here".into()), ..queued("a") }).await.unwrap();
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert!(new.stranded().await.unwrap().is_empty());
    old.leave().await.unwrap();
    assert_eq!(new.stranded().await.unwrap()[0].home.as_deref(), Some("here"));
    assert_eq!(new.adopt(&["a".into()], Some("there")).await.unwrap().len(), 1);
    assert_eq!(old.stranded().await.unwrap()[0].home.as_deref(), Some("there"));
    assert_eq!(new.claim("job", 1, "").await.unwrap().len(), 1);
}

pub(crate) async fn expired_tasks_vanish_and_running_ones_do_not(site: Site) {
    let store = site.member("one");
    let brief = |id| NewTask { keep: Duration::ZERO, ..running(id) };
    store.create(brief("running")).await.unwrap();
    store.create(NewTask { keep: Duration::MAX, ..running("kept") }).await.unwrap();
    store.create(brief("finished")).await.unwrap();
    let unclaimed =
        NewTask { queue_for: Some(Duration::ZERO), keep: Duration::ZERO, ..queued("unclaimed") };
    store.create(unclaimed).await.unwrap();
    tick().await;
    let ended = store.end_overdue("late".into(), Some("why".into())).await.unwrap();
    assert!(matches!(&ended[..], [only] if only.id == "unclaimed" && only.outcome.is_some()));
    for id in ["kept", "finished"] {
        store.cancel(id, "over".into()).await.unwrap();
    }
    tick().await;
    for _ in 0..2 {
        let listed = store.list("ada", (0, ""), 9).await.unwrap();
        assert_eq!(
            listed.iter().map(|task| &*task.id).collect::<HashSet<_>>(),
            ["running", "kept"].into()
        );
        assert_eq!(get(&store, "finished").await, None);
        assert!(!store.purge().await.unwrap());
    }
    store.create(queued("finished")).await.expect("its id and its input are really gone");
}

pub(crate) async fn a_list_pages_through_one_callers_tasks(site: Site) {
    let store = site.member("one");
    join_all((0..25).map(|n| store.create(queued(&format!("{n:02}"))))).await;
    store.create(NewTask { caller: "bob".into(), ..queued("bob's") }).await.unwrap();
    let (mut seen, mut after) = (Vec::new(), (0, String::new()));
    while let page @ [.., last] = &store.list("ada", (after.0, &after.1), 10).await.unwrap()[..] {
        after = (last.created, last.id.clone());
        seen.extend(page.iter().map(|task| task.id.clone()));
    }
    seen.sort();
    assert_eq!(seen, (0..25).map(|n| format!("{n:02}")).collect::<Vec<_>>());
}

pub(crate) async fn mail_arrives_once_and_in_order(site: Site) {
    let (one, other) = (site.member("one"), site.member("other"));
    assert!(!one.send("other", "too early".into()).await.unwrap());
    other.renew(HOUR).await.unwrap();
    let letters = ["z".repeat(100_000), "a".into(), "m".into()];
    for letter in &letters {
        assert!(one.send("other", letter.clone()).await.unwrap());
    }
    assert!(mail_of(&one).await.is_empty());
    assert_eq!(mail_of(&other).await, letters);
    assert!(mail_of(&other).await.is_empty());
    other.leave().await.unwrap();
    assert!(!one.send("other", "too late".into()).await.unwrap());
}

/// A database whose connection breaks once, just before or just after a transaction.
struct Breaking {
    database: Arc<dyn Database>,
    /// Counts down those moments.
    moments_left: AtomicIsize,
}

impl Breaking {
    fn pass_a_moment(&self) -> Result<()> {
        match self.moments_left.fetch_sub(1, Relaxed) {
            0 => Err(StoreError::Busy("the connection broke".into())),
            _ => Ok(()),
        }
    }
}

impl Database for Breaking {
    fn prepare(&self) -> BoxFuture<'_, Result<()>> {
        self.database.prepare()
    }

    fn run(&self, statements: Vec<Statement>) -> BoxFuture<'_, Result<Vec<Row>>> {
        Box::pin(async {
            self.pass_a_moment()?;
            let rows = self.database.run(statements).await?;
            self.pass_a_moment().map(|()| rows)
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.database.close()
    }
}

pub(crate) async fn mail_arrives_once_wherever_a_connection_breaks(site: Site) {
    let writer = site.member("writer");
    site.member("reader").renew(HOUR).await.unwrap();
    for moment in 0..4 {
        let database = Arc::new(Breaking { database: site.0(), moments_left: moment.into() });
        let reader = Site(Box::new(move || database.clone())).member("reader");
        let mut letters = Vec::new();
        writer.send("reader", "first".into()).await.unwrap();
        reader.collect(|letter| letters.push(letter)).await.unwrap_err();
        writer.send("reader", "second".into()).await.unwrap();
        letters.extend(mail_of(&reader).await);
        assert_eq!(letters, ["first", "second"], "broken at moment {moment}");
        assert!(!writer.have_mail(&["reader".into()]).await.unwrap());
    }
}

pub(crate) async fn a_broadcast_reaches_the_rest_of_the_deployment(site: Site) {
    let [sender, live, lapsed] = ["sender", "live", "lapsed"].map(|name| site.member(name));
    let foreign = site.member_of("server", "other data", "foreign");
    for member in [&sender, &live, &foreign] {
        member.renew(HOUR).await.unwrap();
    }
    lapsed.renew(Duration::ZERO).await.unwrap();
    tick().await;
    let letters = vec!["z".repeat(100_000), "a".into(), "m".into()];
    let mut reached = sender.broadcast(letters.clone()).await.unwrap();
    reached.sort();
    assert_eq!(reached, ["lapsed", "live"]);
    assert!(sender.have_mail(&reached).await.unwrap());
    assert_eq!(mail_of(&live).await, letters);
    assert!(!sender.have_mail(&reached).await.unwrap(), "no one waits for a lapsed member");
    assert_eq!(mail_of(&lapsed).await, letters);
    for member in [sender, foreign] {
        assert!(mail_of(&member).await.is_empty());
    }
}

pub(crate) async fn records_are_added_all_or_none(site: Site) {
    let store = site.member("one");
    let records = |names: [&str; 2]| names.map(|name| (name.into(), "body".into())).into();
    store.add_records(records(["a", "b"]), HOUR).await.unwrap();
    store.add_records(records(["c", "a"]), HOUR).await.unwrap_err();
    assert_eq!(store.record("b").await.unwrap().as_deref(), Some("body"));
    assert_eq!(store.record("c").await.unwrap(), None);
}

pub(crate) async fn the_first_record_stands_and_a_removed_one_stays_removed(site: Site) {
    let (one, other) = (site.member("one"), site.member("other"));
    let (first, second) = tokio::join!(
        one.add_record("key", "1".into(), HOUR),
        other.add_record("key", "2".into(), HOUR)
    );
    assert_eq!(first.unwrap(), second.unwrap());
    assert!(one.update_record("key", Some("3".into()), HOUR).await.unwrap());
    assert!(one.update_record("key", None, HOUR).await.unwrap());
    assert_eq!(other.record("key").await.unwrap().as_deref(), Some("3"));
    assert_eq!(site.member_of("another server", "d", "x").record("key").await.unwrap(), None);
    other.remove_record("key").await.unwrap();
    assert!(!one.update_record("key", Some("4".into()), HOUR).await.unwrap());

    one.add_record("brief", "old".into(), Duration::ZERO).await.unwrap();
    tick().await;
    assert_eq!(one.record("brief").await.unwrap(), None);
    assert_eq!(one.add_record("brief", "new".into(), HOUR).await.unwrap(), "new");

    let namesake = site.member_of("another server", "d", "x");
    namesake.add_record("brief", "old".into(), Duration::ZERO).await.unwrap();
    tick().await;
    one.purge().await.unwrap();
    assert!(!namesake.update_record("brief", None, HOUR).await.unwrap());
    assert_eq!(one.record("brief").await.unwrap().as_deref(), Some("new"));
}
