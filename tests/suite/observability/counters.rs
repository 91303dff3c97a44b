//! Token counters other than the estimate.

use std::sync::mpsc::{Receiver, channel};

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{O200k, TokenCounter, estimate_tokens};

use crate::support::metrics::Scrape;
use crate::support::wait_until;

const ESTIMATED: &str = "callboard_token_counts_estimated_total";

#[tool]
async fn repeat(text: String, times: usize) -> String {
    text.repeat(times)
}

fn server() -> Server {
    Server::new("counted").tool(repeat)
}

#[track_caller]
fn say(client: &mut TestClient, text: &str) {
    assert_eq!(client.call("repeat", json!({ "text": text, "times": 1 })).text(), text);
}

#[track_caller]
fn assert_named(client: &TestClient, name: &str) {
    let (metrics, info) = (client.metrics(), "callboard_tokenizer_info");
    assert_eq!([metrics.value(info, &[("counter", name)]), metrics.value(info, &[])], [1.0; 2]);
}

/// The tokens in all results, once so many have been counted.
#[track_caller]
fn output_tokens(client: &TestClient, results: u32) -> usize {
    let of = |name| client.metrics().of_tool(name, "repeat");
    wait_until("the counts", || of("mcp_tool_output_tokens_count") == f64::from(results));
    of("mcp_tool_output_tokens_sum") as usize
}

/// Counts 1,000 for any text, once the sender is dropped. It panics at the word "poison".
struct Held(Receiver<()>);

impl TokenCounter for Held {
    fn name(&self) -> &str {
        "held"
    }

    fn count(&mut self, text: &str) -> usize {
        let _ = self.0.recv();
        assert!(!text.contains("poison"));
        1000
    }
}

#[test]
fn the_default_is_the_public_estimate() {
    let mut client = TestClient::new(server());
    say(&mut client, "a few plain words");
    assert_named(&client, "estimate");
    assert_eq!(output_tokens(&client, 1), estimate_tokens("a few plain words"));
}

#[test]
fn a_slow_counter_holds_up_no_reply_and_its_counts_arrive_later() {
    let (hold, held) = channel();
    let mut client = TestClient::new(server().token_counter(Held(held)));
    (0..3).for_each(|_| say(&mut client, "word"));
    assert_named(&client, "held");
    assert_eq!(output_tokens(&client, 0), 0);

    drop(hold);
    assert_eq!(output_tokens(&client, 3), 3000);
    let metrics = client.metrics();
    assert_eq!(metrics.of_tool("mcp_tool_input_tokens_sum", "repeat"), 3000.0);
    assert_eq!(metrics.of_tool("mcp_tool_definition_tokens", "repeat"), 1000.0);
    assert_eq!(metrics.value(ESTIMATED, &[]), 0.0);
}

#[test]
fn a_counter_that_panics_is_stood_in_for_and_asked_again() {
    let mut client = TestClient::new(server().token_counter(Held(channel().1)));
    say(&mut client, "poison");
    say(&mut client, "word");
    assert_eq!(output_tokens(&client, 2), estimate_tokens("poison") + 1000);
    assert_eq!(client.metrics().value(ESTIMATED, &[]), 2.0);
}

#[test]
fn a_stuck_counter_has_a_bounded_backlog_and_holds_up_no_shutdown() {
    let (_hold, held) = channel();
    let mut client = TestClient::new(server().token_counter(Held(held)));
    // 33 MiB.
    for _ in 0..11 {
        client.call("repeat", json!({ "text": "abc", "times": 1 << 20 }));
    }
    say(&mut client, "word");
    assert_eq!(output_tokens(&client, 1), estimate_tokens("word"));
    assert_eq!(client.metrics().value(ESTIMATED, &[]), 2.0);
    drop(client);
}

#[test]
fn o200k_counts_exactly_and_takes_special_tokens_as_text() {
    // Loads the vocabulary, which is slow in a debug build, outside any time limit.
    assert!(O200k.count("<|endoftext|>") > 1);
    let mut client = TestClient::new(server().token_counter(O200k));
    say(&mut client, "The quick brown fox jumps over the lazy dog.");
    assert_named(&client, "o200k");
    assert_eq!(output_tokens(&client, 1), 10);
}
