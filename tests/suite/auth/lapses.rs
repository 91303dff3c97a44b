//! A stream ends with its token, and its client comes back with a new one and loses nothing.

use std::time::Duration;

use callboard::tokio::runtime::Runtime;
use callboard::{AuthError, Claims};

use super::api_keys::{ADA, replace};
use super::*;
use crate::support::process::ANY_PORT;
use crate::support::{FOREVER_MS, assert_mentions};

/// Good for long enough to open a stream on a busy machine.
fn brief_token(rig: &Rig) -> String {
    rig.token_with(json!({ "exp": now() + 4 }))
}

fn listen(wanted: Value) -> Value {
    with_tasks(request("listen", "subscriptions/listen", json!({ "notifications": wanted })))
}

fn job(ms: u64) -> Value {
    call(1, "job_once", json!({ "steps": 1, "step_ms": ms }))
}

#[test]
fn a_listen_stream_ends_before_its_task_does_and_the_next_gets_the_result() {
    let rig = Rig::start(&[]);
    let client = rig.client(Revision::MODERN, "ada", "");
    let id = client.ask(with_tasks(job(7000)))["result"]["taskId"].take();
    let follow = listen(json!({ "taskIds": [id] }));
    let heard = client.with_token(&brief_token(&rig)).post(follow.clone()).messages();
    assert_eq!(heard.last().unwrap()["result"]["resultType"], "complete");
    assert!(heard.iter().all(|message| message["params"]["status"] != "completed"), "{heard:?}");

    let mut again = client.post(follow);
    assert!(
        std::iter::repeat_with(|| again.message()).any(|it| it["params"]["status"] == "completed")
    );
}

#[test]
fn a_sessions_streams_end_and_are_resumed_with_a_new_token() {
    let rig = Rig::start(&[]);
    let client = rig.client(Revision::LEGACY, "ada", "");
    let lapsing = client.with_token(&brief_token(&rig));
    let (mut standing, mut slow) =
        (lapsing.stream(), lapsing.post(call(1, "sleep", json!({ "ms": 6000 }))));
    let last_seen = slow.event().unwrap().id.unwrap();
    assert_eq!((standing.messages(), slow.messages()), (vec![], vec![]));
    lapsing.resume(&last_seen).expect(401);
    assert_eq!(text_of(&client.resume(&last_seen).expect(200).answer()), "done");
}

#[test]
fn a_call_that_cannot_be_resumed_is_answered_and_a_wait_for_a_task_gives_its_handle() {
    let rig = Rig::start(&["--handle-after", "1h"]);
    let token = brief_token(&rig);
    let begin = |revision| {
        let client = HttpClient::connect_as(rig.server.address, revision, &token);
        let json_only = client.request(job(FOREVER_MS)).header("Accept", "application/json");
        let waits = [client.begin(job(FOREVER_MS)), json_only.begin(rig.server.address)];
        (client.begin(call(2, "sleep", json!({ "ms": 6000 }))), waits)
    };
    for (call, waits) in [Revision::MODERN, Revision::V2025_06_18].map(begin) {
        assert_eq!(text_of(&call.response().answer()), "done");
        for wait in waits {
            assert_mentions(text_of(&wait.response().answer()), &["wait_for_task"]);
        }
    }
}

#[test]
fn a_stream_ends_when_its_signing_key_is_withdrawn() {
    let rig = Rig::start(&[]);
    let mut stream = rig.client(Revision::LEGACY, "ada", "").stream();
    let next = Key::ed("next");
    rig.issuer.publish(&[next.jwk()]);
    let token = next.sign(&claims_of(&rig.issuer.url, "ada"));
    crate::support::wait_until("the new key", || present(&rig.server, &token).status == 200);
    assert_eq!(stream.messages(), [Value::Null; 0]);
}

#[test]
fn what_changes_between_a_withdrawn_key_and_the_next_stream_is_told_to_that_caller() {
    const NEXT: &str = "ada-the-next-0123456789";
    const BOB: &str = "bob-0123456789abcdef";
    let (folder, event_loop) = (tempfile::tempdir().unwrap(), Runtime::new().unwrap());
    let keys = folder.path().join("keys");
    let others = format!("{NEXT} ada read\n{BOB} bob\n");
    for change in ["", &format!("{ADA} ada"), &format!("{ADA} eve read")] {
        replace(&keys, format!("{others}{ADA} ada read"));
        let server =
            Server::new("keys").api_keys(keys.to_str().unwrap()).http(ANY_PORT).admin("off");
        let running = event_loop.block_on(server.store("memory").start()).unwrap();
        let open = |key| {
            let wanted = json!({ "resourceSubscriptions": ["notes://changed", "notes://same", "notes://last"] });
            let client =
                HttpClient::connect_as(running.http_address().unwrap(), Revision::MODERN, key);
            let mut stream = client.post(listen(wanted)).expect(200);
            stream.message();
            stream
        };
        let mut first = open(ADA);
        replace(&keys, format!("{others}{change}"));
        assert_eq!(first.messages().len(), 1, "only its end");
        running.handle().resource_updated("notes://changed");

        let (mut next, mut bobs) = (open(NEXT), open(BOB));
        running.handle().resource_updated("notes://last");
        let uris = [(); 2].map(|()| next.message()["params"]["uri"].take());
        assert_eq!(uris, ["notes://changed", "notes://last"]);
        assert_eq!(bobs.message()["params"]["uri"], "notes://last");
    }
}

#[test]
fn a_verifier_is_asked_again_at_the_expiry_that_it_gave() {
    let end = now() + 4;
    let verify = move |_| async move {
        let claims = Claims::new("directory", "ada").with_claim("exp", end);
        (now() < end).then_some(claims).ok_or(AuthError::Invalid("Expired".into()))
    };
    let server = Server::new("own").verifier(verify).store("memory").drain_timeout(Duration::ZERO);
    let event_loop = Runtime::new().unwrap();
    let running = event_loop.block_on(server.http(ANY_PORT).admin("off").start()).unwrap();
    let client = HttpClient::connect_as(running.http_address().unwrap(), Revision::MODERN, "token");
    assert_eq!(client.post(listen(json!({}))).messages().len(), 2);
    assert!(now() >= end);
}
