//! Tasks that only wait.

use callboard::ActorKind;
use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::tokio;

use super::{Consent, HOUR, World, consent};
use crate::support::metrics::Scrape;
use crate::support::{assert_mentions, wait_until};

#[tool(resumable, stall_timeout = "1m")]
async fn hourly(context: Context, world: State<World>, hours: u32) -> Result<u64, ToolError> {
    let began = context.step("begin", async || Ok(context.now())).await?;
    for hour in 1..=hours {
        context.sleep_until("next hour", began + HOUR * hour).await?;
        context.step("look", async || world.note("look")).await?;
    }
    Ok(context.now().duration_since(began)?.as_secs() / 3600)
}

#[test]
fn a_day_passes_at_once_and_a_sleeping_task_holds_nothing() {
    let world = World::default();
    let server = || world.server(hourly()).max_tasks(1).max_queued_tasks(2).task_ttl(HOUR / 60);
    let mut client = TestClient::new(server());
    let ids = [(); 5].map(|()| {
        let id = client.start("hourly", json!({ "hours": 24 }));
        client.skip(std::time::Duration::ZERO);
        id
    });
    wait_until("a count", || client.metrics().tasks("hourly", "waiting") == 5);
    assert_eq!(["running", "queued"].map(|it| client.metrics().tasks("hourly", it)), [0, 0]);
    assert!(client.server().actors().iter().all(|it| it.kind != ActorKind::Execution));
    assert_mentions(
        client.task(&ids[0])["statusMessage"].as_str().unwrap(),
        &["next hour (waiting until 20"],
    );

    client.cancel_task(&ids[4]);
    client.skip(HOUR * 10);
    assert_eq!(world.events().len(), 40);
    client.restart(server());
    client.skip(HOUR * 14);
    assert_eq!(world.events().len(), 96);
    assert_eq!(client.task(&ids[0])["result"]["content"][0]["text"], "24");
    assert_eq!(client.task(&ids[4])["status"], "cancelled");
}

#[test]
fn a_tasks_timeout_holds_while_it_sleeps() {
    let mut client = TestClient::new(World::default().server(hourly().timeout(HOUR / 2)));
    let id = client.start("hourly", json!({ "hours": 1 }));
    client.skip(HOUR / 2);
    assert_mentions(
        client.task(&id)["error"]["message"].as_str().unwrap(),
        &["timed out after 30m"],
    );
}

#[tool(resumable)]
async fn approval(context: Context) -> Result<String, ToolError> {
    let mut verdicts = Vec::new();
    for _ in 0..2 {
        verdicts.push(tokio::select! {
            answer = context.elicit::<Consent>("Go on?") => answer?.accepted()?.ok.to_string(),
            late = context.sleep("deadline", HOUR) => late.map(|()| "late")?.into(),
        });
    }
    context.sleep("afterwards", 5 * HOUR).await?;
    Ok(verdicts.join(" "))
}

#[test]
fn a_race_between_an_answer_and_a_deadline_has_the_same_winner_in_every_run() {
    for answers in [[true, true], [true, false], [false, true], [false, false]] {
        let world = World::default();
        let mut client = TestClient::new(world.server(approval())).on_elicit(consent);
        let id = client.start("approval", json!({}));
        for is_answered in answers {
            client.skip(HOUR / 2);
            client.restart(world.server(approval()));
            assert_eq!(client.task(&id)["status"], "input_required");
            if is_answered { client.answer_task(&id) } else { client.skip(HOUR / 2) }
        }
        client.skip(5 * HOUR);
        let verdicts = answers.map(|it| if it { "true" } else { "late" }).join(" ");
        assert_eq!(client.task(&id)["result"]["content"][0]["text"], verdicts);
    }
}

#[test]
fn waits_that_are_overdue_after_an_outage_end_in_the_order_in_which_they_were_met() {
    #[tool(resumable)]
    async fn race(context: Context) -> Result<&'static str, ToolError> {
        tokio::select! {
            biased;
            _ = context.sleep("late", 2 * HOUR) => Ok("late"),
            _ = context.sleep("early", HOUR) => Ok("early"),
            _ = context.elicit::<Consent>("Stop?") => Ok("answer"),
        }
    }
    let world = World::default();
    let mut client = TestClient::new(world.server(race())).on_elicit(consent);
    let [silent, answered] = [(); 2].map(|()| client.start("race", json!({})));
    client.skip(HOUR / 2);
    // This release has no such tool, so nothing runs them.
    client.restart(world.server(hourly()));
    client.answer_task(&answered);
    client.skip(3 * HOUR);
    client.restart(world.server(race()));
    assert_eq!(
        [silent, answered].map(|id| client.finish(&id).unwrap().text()),
        ["early", "answer"]
    );
}

#[test]
fn a_task_does_not_stop_running_while_a_step_runs_beside_its_sleep() {
    #[tool(resumable)]
    async fn both(context: Context, world: State<World>) -> Result<(), ToolError> {
        let work = context.step("work", async || {
            world.note("began")?;
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            world.note("ended")
        });
        tokio::try_join!(context.sleep("rest", HOUR), work.into_future()).map(drop)
    }
    let world = World::default();
    let mut client = TestClient::new(world.server(both()));
    let id = client.start("both", json!({}));
    client.skip(HOUR);
    assert_eq!(client.task(&id)["status"], "completed");
    assert_eq!(world.events(), ["began", "ended"]);
}

#[test]
fn a_tool_with_no_steps_does_not_repeat_the_code_before_its_question() {
    #[tool(resumable)]
    async fn code(context: Context, world: State<World>) -> Result<usize, ToolError> {
        let sent = world.note("sent")?;
        context.elicit::<Consent>("Did it come?").await.map(|_| sent)
    }
    let slowly = |question: &Value| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        consent(question)
    };
    let mut client = TestClient::new(World::default().server(code())).on_elicit(slowly);
    assert_eq!(client.call("code", json!({})).text(), "1");
}

#[test]
fn a_client_with_no_tasks_is_asked_in_its_call_and_its_refusal_wakes_the_task() {
    let world = World::default();
    let slowly = |_: &Value| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        json!({ "action": "decline" })
    };
    for era in crate::support::ERAS {
        let mut client = TestClient::with_revision(world.server(approval()), era).on_elicit(slowly);
        assert!(client.call("approval", json!({})).is_error);
    }
}
