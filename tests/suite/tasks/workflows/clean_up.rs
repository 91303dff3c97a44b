//! Undoing the steps of a task that has not succeeded.

use callboard::prelude::*;
use callboard::testing::TestClient;

use super::{HOUR, World};
use crate::support::assert_mentions;
use crate::support::metrics::Scrape;

#[tool(resumable)]
async fn trip(context: Context, world: State<World>, how: String) -> Result<(), ToolError> {
    for name in ["flight", "hotel"] {
        let (undoing, is_flaky) = (world.clone(), how == "flaky undo");
        let undo = async move |booking: Option<usize>| match undoing
            .note(format!("undo {name} {booking:?}"))?
        {
            1 if is_flaky => Err(ToolError::new("not now").retry_after(HOUR)),
            _ => Ok(()),
        };
        let book = async || match (name, &*how) {
            ("hotel", "hang") => world.hang_once(name).await.map(|()| 0),
            _ => world.note(name),
        };
        context.step(name, book).undo(undo).await?;
    }
    match &*how {
        "succeed" => Ok(()),
        "panic" => panic!("on purpose"),
        "sleep" => context.sleep("rest", HOUR).await,
        _ => {
            context
                .step("pay", async || world.note("pay").and(Err(ToolError::new("declined"))))
                .await
        }
    }
}

const UNDONE: [&str; 2] = ["undo hotel Some(1)", "undo flight Some(1)"];

fn begin(how: &str) -> (World, TestClient, String) {
    let world = World::default();
    let mut client = TestClient::new(world.server(trip()));
    let id = client.start("trip", json!({ "how": how }));
    (world, client, id)
}

#[test]
fn steps_are_undone_last_first_when_their_task_fails_and_not_when_it_succeeds() {
    for (how, after) in
        [("succeed", vec![]), ("panic", UNDONE.into()), ("fail", [&["pay"], &UNDONE[..]].concat())]
    {
        let (world, mut client, _) = begin(how);
        client.skip(HOUR);
        assert_eq!(world.events()[2..], after, "{how}");
        let metrics = client.metrics();
        assert_eq!(
            metrics.value("callboard_task_clean_ups_total", &[]),
            f64::from(how != "succeed")
        );
        assert_eq!(metrics.value("callboard_tasks_finished_total", &[]), 1.0);
        assert_eq!(metrics.value("mcp_tool_calls_total", &[("tool", "trip")]), 1.0);
    }
}

#[test]
fn a_task_that_is_cancelled_in_its_sleep_is_undone_even_after_a_kill() {
    let (world, mut client, id) = begin("sleep");
    client.skip(HOUR / 2);
    client.cancel_task(&id);
    client.restart(world.server(trip()));
    client.skip(HOUR);
    assert_eq!(world.events()[2..4], UNDONE);
    assert_eq!(client.task(&id)["status"], "cancelled");
}

#[test]
fn a_step_that_was_cut_short_is_undone_with_no_value() {
    let (world, mut client, id) = begin("hang");
    world.wait_for("hotel");
    client.cancel_task(&id);
    client.skip(HOUR);
    assert_eq!(world.events()[2..], ["undo hotel None", UNDONE[1]]);
}

#[test]
fn an_undo_is_tried_again_and_one_that_has_finished_is_not() {
    let (world, mut client, _) = begin("flaky undo");
    client.skip(HOUR + HOUR / 2);
    client.restart(world.server(trip()));
    client.skip(HOUR);
    assert_eq!(world.events()[3..], [UNDONE[0], UNDONE[0], UNDONE[1], UNDONE[1]]);
}

#[test]
fn a_release_that_has_lost_an_undo_does_no_new_work_and_fails_the_clean_up() {
    #[tool(resumable, name = "trip")]
    async fn other(context: Context, world: State<World>) -> Result<usize, ToolError> {
        context.step("new", async || world.note("new")).await
    }
    let (world, mut client, id) = begin("sleep");
    client.skip(HOUR / 2);
    client.restart(world.server(other()));
    client.cancel_task(&id);
    client.skip(HOUR);
    assert_eq!(world.events(), ["flight", "hotel"]);
    assert_eq!(
        client.metrics().value("callboard_task_clean_ups_total", &[("status", "failed")]),
        1.0
    );
}

#[test]
fn an_undo_that_could_never_run_is_refused() {
    let mut client = TestClient::new(World::default().server(trip().resumable(false).task(true)));
    let id = client.start("trip", json!({ "how": "succeed" }));
    assert_mentions(&client.finish(&id).unwrap_err().message, &["flight", "not resumable"]);
}
