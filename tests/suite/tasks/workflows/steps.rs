//! Steps and their tries.

use std::time::Duration;

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::tokio::{self, time::sleep};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{HOUR, World};
use crate::support::assert_mentions;
use crate::support::metrics::Scrape;

#[tool(resumable, name = "work")]
async fn first_release(context: Context, world: State<World>) -> Result<String, ToolError> {
    let mut seen = Vec::new();
    for name in ["a", "b", "b"] {
        seen.push(context.step(name, async || Ok(format!("{name}{}", world.note(name)?))).await?);
    }
    context.step("slow", async || world.hang_once("slow").await).await?;
    Ok(seen.join(" "))
}

#[tool(resumable, name = "work")]
async fn reordered(context: Context, world: State<World>) -> Result<String, ToolError> {
    let mut seen = Vec::new();
    for name in ["b", "new", "a", "b", "b"] {
        seen.push(context.step(name, async || Ok(format!("{name}{}", world.note(name)?))).await?);
    }
    Ok(seen.join(" "))
}

#[tool(resumable, name = "work")]
async fn retyped(context: Context) -> &'static str {
    let _ = context.step("b", async || Ok(0)).await;
    "the error was swallowed"
}

fn cut_off(world: &World) -> (TestClient, String) {
    let mut client = TestClient::new(world.server(first_release()));
    let id = client.start("work", json!({}));
    world.wait_for("slow");
    assert_eq!(client.task(&id)["statusMessage"], "slow");
    (client, id)
}

#[test]
fn after_a_kill_only_the_step_that_was_cut_short_runs_again() {
    let world = World::default();
    let (mut client, id) = cut_off(&world);
    client.restart(world.server(first_release()));
    assert_eq!(client.finish(&id).unwrap().text(), "a1 b1 b2");
    assert_eq!(world.events(), ["a", "b", "b", "slow", "slow"]);
}

#[test]
fn a_new_release_may_add_and_reorder_steps() {
    let world = World::default();
    let (mut client, id) = cut_off(&world);
    client.restart(world.server(reordered()));
    assert_eq!(client.finish(&id).unwrap().text(), "b1 new1 a1 b2 b3");
}

#[test]
fn a_value_that_no_longer_fits_fails_the_task_and_names_its_step() {
    let world = World::default();
    let (mut client, id) = cut_off(&world);
    client.restart(world.server(retyped()));
    let error = client.finish(&id).unwrap_err();
    assert_eq!(error.message, r#"The stored value of the step "b" does not fit its type"#);
}

#[test]
fn each_finished_step_gives_a_task_its_attempts_back() {
    #[tool(resumable, max_attempts = 2)]
    async fn work(context: Context, world: State<World>) -> Result<(), ToolError> {
        for number in 0..4 {
            context.step("one", async || world.hang_once(&number.to_string()).await).await?;
        }
        Ok(())
    }
    let world = World::default();
    let mut client = TestClient::new(world.server(work()));
    let id = client.start("work", json!({}));
    for number in 0..4 {
        world.wait_for(&number.to_string());
        client.restart(world.server(work()));
    }
    assert!(!client.finish(&id).unwrap().is_error);
}

#[tool(resumable)]
async fn tries(context: Context, world: State<World>, how: String) -> Result<usize, ToolError> {
    let work = async || match (world.note(context.step_key())?, &*how) {
        (1, "slow") => std::future::pending().await,
        (1, "later") => Err(ToolError::new("busy").retry_after(10 * HOUR)),
        (_, "final") => Err(ToolError::new("no such card").permanent()),
        (_, "foreign") => Err(std::io::Error::other("hunter2").into()),
        (tries, _) => Ok(tries),
    };
    let step = context.step("charge", work).timeout(Duration::from_millis(50));
    step.tries(4).backoff(HOUR, 3 * HOUR).await
}

#[test]
fn the_delay_between_tries_doubles_to_its_longest_and_the_key_stays() {
    let world = World::default();
    let mut client = TestClient::new(world.server(tries()));
    let id = client.start("tries", json!({ "how": "foreign" }));
    client.skip(HOUR / 2);
    let mut counts = vec![world.events().len()];
    for _ in 0..6 {
        client.restart(world.server(tries()));
        client.skip(HOUR);
        counts.push(world.events().len());
    }
    assert_eq!(counts, [1, 2, 2, 3, 3, 3, 4]);
    assert_eq!(client.finish(&id).unwrap_err().message, "Error executing tool tries");
    let keys = world.events();
    assert!(keys.iter().all(|key| *key == keys[0] && key.len() == 32 && *key != id), "{keys:?}");
}

#[test]
fn an_error_may_be_final_or_say_when_to_try_again_and_a_try_may_time_out() {
    let mut client = TestClient::new(World::default().server(tries()));
    let [fatal, later, slow] =
        ["final", "later", "slow"].map(|how| client.start("tries", json!({ "how": how })));
    assert_eq!(client.finish(&fatal).unwrap().text(), "Error executing tool tries: no such card");
    client.skip(9 * HOUR);
    assert_eq!(client.task(&slow)["result"]["content"][0]["text"], "2");
    assert_mentions(client.task(&later)["statusMessage"].as_str().unwrap(), &["charge: try 2"]);
    client.skip(HOUR);
    assert_eq!(client.task(&later)["status"], "completed");

    let metrics = client.metrics();
    let steps = |status| metrics.value("callboard_steps_total", &[("status", status)]);
    assert_eq!([steps("completed"), steps("failed")], [2.0, 1.0]);
    assert_eq!(metrics.of_tool("callboard_step_retries_total", "tries"), 2.0);
    assert_eq!([metrics.calls("tries", "ok"), metrics.calls("tries", "cancelled")], [2, 0]);
    assert_eq!(metrics.in_flight("tries"), 0);
}

#[test]
fn a_failure_that_was_handled_stays_a_failure_and_inner_steps_are_kept() {
    #[tool(resumable)]
    async fn work(context: Context, world: State<World>) -> Result<String, ToolError> {
        let card = async || world.note("card").and(Err::<(), _>(ToolError::new("declined")));
        let declined = context.step("card", card).await.unwrap_err();
        let outer = async || {
            let inner = context.step("inner", async || world.note("inner")).await?;
            if world.note("outer")? == 1 { Err(ToolError::new("again")) } else { Ok(inner) }
        };
        let outer = context.step("outer", outer).tries(2).backoff(Duration::ZERO, HOUR).await?;
        context.sleep("rest", HOUR).await?;
        let inner = context.step("inner", async || world.note("inner")).await?;
        Ok(format!("{declined} {outer} {inner}"))
    }
    let world = World::default();
    let mut client = TestClient::new(world.server(work()));
    let id = client.start("work", json!({}));
    client.skip(HOUR);
    assert_eq!(client.finish(&id).unwrap().text(), "declined 1 2");
    assert_eq!(world.events(), ["card", "inner", "outer", "outer", "inner"]);
}

/// Each branch numbers its steps as they come, so only their order tells whose value is whose.
#[tool(resumable)]
async fn branches(
    context: Context,
    world: State<World>,
    delays: Vec<Vec<u64>>,
) -> Result<Vec<Vec<usize>>, ToolError> {
    let (context, world) = (&context, &world);
    let branch = async |index: usize| {
        let mut values = Vec::new();
        for &delay in &delays[index] {
            let work = async || {
                sleep(Duration::from_millis(delay)).await;
                world.note("step").map(|_| index)
            };
            values.push(context.step("step", work).await?);
        }
        Ok::<_, ToolError>(values)
    };
    let (one, two, three) = tokio::try_join!(branch(0), branch(1), branch(2))?;
    context.sleep("again", HOUR).await?;
    Ok(vec![one, two, three])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Default::default() })]

    #[test]
    fn branches_side_by_side_get_their_own_values_in_a_later_run(
        delays in prop::collection::vec(prop::collection::vec(0..4u64, 0..6), 3),
    ) {
        let world = World::default();
        let mut client = TestClient::new(world.server(branches()));
        let id = client.start("branches", json!({ "delays": delays }));
        client.skip(HOUR);
        let own: Vec<_> = delays.iter().enumerate().map(|(index, it)| vec![index; it.len()]).collect();
        prop_assert_eq!(&client.task(&id)["result"]["structuredContent"]["result"], &json!(own));
        prop_assert_eq!(world.events().len(), delays.concat().len());
    }
}

#[test]
fn a_checkpoint_forgets_the_steps_since_the_last_and_keeps_those_before_the_first() {
    #[tool(resumable)]
    async fn work(context: Context, world: State<World>) -> Result<Vec<usize>, ToolError> {
        context.step("open", async || world.note("open")).await?;
        let mut seen: Vec<usize> = context.resumed()?.unwrap_or_default();
        while seen.len() < 3 {
            let key = async || world.note(context.step_key()).and(world.note("poll"));
            seen.push(context.step("poll", key).await?);
            context.sleep("pause", HOUR).await?;
            context.checkpoint(&seen).await?;
        }
        Ok(seen)
    }
    let world = World::default();
    let mut client = TestClient::new(world.server(work()));
    let id = client.start("work", json!({}));
    client.skip(3 * HOUR);
    assert_eq!(client.task(&id)["result"]["structuredContent"]["result"], json!([1, 2, 3]));
    let distinct: std::collections::HashSet<_> = world.events().into_iter().collect();
    assert_eq!((world.events().len(), distinct.len()), (7, 5), "{:?}", world.events());
}

#[test]
fn a_checkpoint_before_a_sleep_or_inside_a_step_repeats_no_step() {
    #[tool(resumable)]
    async fn before(context: Context, world: State<World>) -> Result<(), ToolError> {
        for round in context.resumed()?.unwrap_or(0)..3 {
            context.checkpoint(&round).await?;
            context.step("poll", async || world.note("before")).await?;
            context.sleep("pause", HOUR).await?;
        }
        Ok(())
    }
    #[tool(resumable)]
    async fn inside(context: Context, world: State<World>) -> Result<(), ToolError> {
        let render = async || context.checkpoint(&context.resumed::<u8>()?.unwrap_or(1)).await;
        context.step("render", render).await?;
        context.step("upload", async || world.note("inside")).await?;
        context.sleep("pause", HOUR).await
    }
    for (tool, name, steps) in [(before(), "before", 3), (inside(), "inside", 1)] {
        let world = World::default();
        let mut client = TestClient::new(world.server(tool));
        let id = client.start(name, json!({}));
        client.skip(3 * HOUR);
        assert_eq!(
            (&client.task(&id)["status"], world.events().len()),
            (&json!("completed"), steps)
        );
    }
}

#[test]
fn each_limit_fails_the_task_with_its_name() {
    #[tool(resumable)]
    async fn work(context: Context, name: String, bytes: usize, steps: usize) -> &'static str {
        for _ in 0..steps {
            let _ = context.step(&name, async || Ok("x".repeat(bytes))).await;
        }
        "done"
    }
    let mut client = TestClient::new(World::default().server(work()));
    let mut run = |name: &str, bytes: usize, steps: usize| {
        let id = client.start("work", json!({ "name": name, "bytes": bytes, "steps": steps }));
        client.finish(&id).map_or_else(|error| error.message, |result| result.text())
    };
    assert_eq!(run("a/#\0\n\"é", 1 << 20, 2), "done");
    assert_mentions(&run("big", 2 << 20, 1), &[r#"the step "big""#, "may have 2.0 MiB"]);
    assert_mentions(&run(&"n".repeat(257), 1, 1), &["over 256 bytes"]);
    assert_mentions(&run("many", 2_000_000, 17), &["journal", "32.0 MiB"]);
}

#[test]
fn in_an_ordinary_tool_a_step_has_its_tries_and_a_sleep_its_time() {
    #[tool]
    async fn plain(context: Context, world: State<World>) -> Result<usize, ToolError> {
        context.sleep("a moment", Duration::from_millis(1)).await?;
        let work = async || {
            world.note("try").and_then(|it| if it < 3 { Err(ToolError::new("no")) } else { Ok(it) })
        };
        context.step("work", work).tries(3).backoff(Duration::ZERO, Duration::ZERO).await
    }
    assert_eq!(
        TestClient::new(World::default().server(plain())).call("plain", json!({})).text(),
        "3"
    );
}

#[test]
fn a_repeated_key_joins_its_task_however_the_arguments_are_spelled() {
    #[tool(resumable, key = order)]
    async fn ship(
        world: State<World>,
        order: u32,
        weight: f64,
        #[arg(default = 1)] boxes: u32,
    ) -> Result<usize, ToolError> {
        world.note(format!("{order} {weight} {boxes}"))
    }
    let world = World::default();
    let mut client = TestClient::new(world.server(ship()));
    let id = client.start("ship", json!({ "order": 7, "weight": 2 }));
    assert_eq!(client.finish(&id).unwrap().text(), "1");
    client.restart(world.server(ship()));
    assert_eq!(client.start("ship", json!({ "boxes": 1, "weight": 2.0, "order": "7" })), id);
    assert_eq!(client.call("ship", json!({ "order": 7, "weight": 2, "boxes": null })).text(), "1");

    let other = client.call("ship", json!({ "order": 7, "weight": 3 }));
    assert!(other.is_error);
    assert_mentions(&other.text(), &["`order`", "other arguments"]);
    assert_ne!(client.start("ship", json!({ "order": 8, "weight": 2 })), id);

    let misnamed =
        TestClient::connect(world.server(ship().key("ordre")), callboard::Revision::MODERN);
    assert_mentions(&misnamed.err().unwrap().to_string(), &["ordre", "not one of its arguments"]);
}
