//! Questions are written once and work for every client that can answer them.

use callboard::prelude::*;
use callboard::{ListRoots, OpenUrl, Revision, Root, Sample, SampleResult, tokio};

use super::*;
use crate::support::memory::*;
use crate::support::{ERAS, assert_has};

#[test]
fn each_way_of_asking_gets_its_answer_and_runs_the_body_once() {
    for revision in [Revision::V2025_06_18, Revision::LEGACY, Revision::MODERN] {
        for tool in GREETERS {
            let mut client = client(server(), revision).on_elicit(|asked| {
                let fields = json!({ "name": { "type": "string" } });
                let form = json!({ "type": "object", "properties": fields, "required": ["name"] });
                assert_eq!(*asked, json!({ "message": "Who?", "requestedSchema": form }));
                named("Ada")
            });
            assert_eq!(client.call(tool, json!({})).text(), "Hello, Ada");
            assert_eq!(Journal::of(&client).events(), ["ran"]);
        }
    }
}

#[test]
fn a_refusal_or_an_answer_that_does_not_fit_is_told_to_the_model() {
    let cases = [
        (json!({ "action": "decline" }), "declined"),
        (json!({ "action": "cancel", "content": null }), "dismissed"),
        (json!({ "action": "accept" }), "`name` is missing"),
        (accept(json!({ "name": 7 })), "`name` must be a string"),
    ];
    for era in ERAS {
        for (answer, told) in &cases {
            let mut client = answering(server(), era, answer.clone());
            for tool in GREETERS {
                assert_fails(&client.call(tool, json!({})), &[told]);
            }
        }
    }
}

#[test]
fn an_answer_that_breaks_the_protocol_is_invalid_params() {
    for era in ERAS {
        let mut client = answering(server(), era, json!({ "action": "shrug" }));
        for tool in GREETERS {
            let result = client.request("tools/call", json!({ "name": tool }));
            assert_refused(result, -32602, &["malformed", "shrug"]);
        }
    }
}

#[test]
fn invalid_arguments_are_refused_before_anyone_is_asked() {
    for era in ERAS {
        assert_fails(
            &by_hand(server(), era).call("resolved", json!({ "greeting": 1 })),
            &["`greeting`"],
        );
    }
}

#[tool]
async fn interview(context: Context, journal: State<Journal>) -> Result<(), ToolError> {
    let ask = async |question| context.elicit::<Name>(question).await?.accepted();
    for question in ["one", "two"] {
        journal.note(format!("before {question}"));
        journal.note(ask(question).await?.name);
    }
    let (left, right) = tokio::try_join!(ask("left"), ask("right"))?;
    journal.note(format!("{} {}", left.name, right.name));
    Ok(())
}

fn shout(asked: &Value) -> Value {
    named(&asked["message"].as_str().unwrap().to_uppercase())
}

#[test]
fn code_between_questions_and_middleware_around_them_run_once() {
    let audit = async |call: callboard::ToolCall, next: callboard::Next| {
        call.context().state::<Journal>()?.note("audit");
        next.run(call).await
    };
    for era in ERAS {
        let mut client = client(server().tool(interview).middleware(audit), era).on_elicit(shout);
        assert!(!client.call("interview", json!({})).is_error);
        let events = ["audit", "before one", "ONE", "before two", "TWO", "LEFT RIGHT"];
        assert_eq!(Journal::of(&client).events(), events);
    }
}

fn follow_up(first: &Answer<Name>) -> Option<Form<Name>> {
    let Answer::Accepted(Name { name }) = first else { return None };
    Some(Form::new(format!("after {name}")))
}

#[tool]
async fn chain(
    context: Context,
    journal: State<Journal>,
    #[resolve(Form::new("first"))] first: Answer<Name>,
    #[resolve(follow_up(&first))] second: Option<Answer<Name>>,
) -> Result<String, ToolError> {
    journal.note("ran");
    let Some(second) = second else { return Ok("no follow-up".into()) };
    let third = context.elicit::<Name>("third").await?;
    Ok([first.accepted()?.name, second.accepted()?.name, third.accepted()?.name].join(", "))
}

#[test]
fn a_question_may_depend_on_an_earlier_answer_and_both_ways_mix() {
    for era in ERAS {
        let mut client = client(server().tool(chain), era).on_elicit(shout);
        assert_eq!(client.call("chain", json!({})).text(), "FIRST, AFTER FIRST, THIRD");
        assert_eq!(Journal::of(&client).events(), ["ran"]);

        let mut client = answering(server().tool(chain), era, json!({ "action": "decline" }));
        assert_eq!(client.call("chain", json!({})).text(), "no follow-up");
    }
}

#[prompt]
async fn letter(#[resolve(Form::new("To?"))] to: Answer<Name>) -> Result<String, PromptError> {
    Ok(to.accepted()?.name)
}

#[resource("x://card", cache = callboard::CacheHint::public(std::time::Duration::from_secs(60)))]
async fn card(context: Context) -> Result<String, ResourceError> {
    Ok(context.elicit::<Name>("Whose?").await?.accepted()?.name)
}

#[test]
fn prompts_and_resources_ask_too_and_what_was_answered_is_not_cached() {
    for era in ERAS {
        let mut client = answering(server().prompt(letter).resource(card), era, named("Ada"));
        assert_eq!(client.prompt("letter", json!({})).unwrap(), [PromptMessage::user("Ada")]);
        let read = client.request("resources/read", json!({ "uri": "x://card" })).unwrap();
        let ttl = era.is_modern().then_some(0);
        assert_has(&read, json!({ "contents": [{ "text": "Ada" }], "ttlMs": ttl }));
    }
}

#[tool]
async fn sign_in(context: Context) -> Result<(), ToolError> {
    context.ask(OpenUrl::new("Sign in.", "https://example.com/in")).await?.accepted()
}

#[test]
fn a_url_is_offered_with_an_id_only_where_the_revision_has_one() {
    for era in ERAS {
        let mut client = client(server().tool(sign_in), era).on_elicit(move |asked| {
            let url = "https://example.com/in";
            assert_has(asked, json!({ "mode": "url", "message": "Sign in.", "url": url }));
            assert_eq!(asked["elicitationId"].is_string(), !era.is_modern());
            json!({ "action": "accept" })
        });
        assert!(!client.call("sign_in", json!({})).is_error);
    }
    let mut too_old = by_hand(server().tool(sign_in), Revision::V2025_06_18);
    assert_fails(&too_old.call("sign_in", json!({})), &["elicitation.url"]);
}

fn poem() -> Sample {
    Sample::new("A poem", 50).system("Be brief.").parameter("temperature", 0.5)
}

fn summary(sampled: &SampleResult, roots: &[Root]) -> String {
    let uris: Vec<_> = roots.iter().map(|root| root.uri.as_str()).collect();
    format!("{} by {} in {}", sampled.text(), sampled.model, uris.join(" "))
}

#[tool]
async fn before(
    #[resolve(poem())] sampled: SampleResult,
    #[resolve(ListRoots)] roots: Vec<Root>,
) -> String {
    summary(&sampled, &roots)
}

#[tool]
async fn during(context: Context) -> Result<String, ToolError> {
    Ok(summary(&context.ask(poem()).await?, &context.ask(ListRoots).await?))
}

#[test]
fn sampling_and_roots_work_both_ways_in_every_revision() {
    let model = |asked: &Value| {
        let message = json!({ "role": "user", "content": { "type": "text", "text": "A poem" } });
        let expected = json!({
            "messages": [message], "maxTokens": 50, "systemPrompt": "Be brief.", "temperature": 0.5,
        });
        assert_eq!(*asked, expected);
        "Roses".into()
    };
    for revision in Revision::ALL {
        let client = client(server().tool(before).tool(during), revision);
        let mut client = client.on_sample(model).with_roots(&["file:///a", "file:///b"]);
        for tool in ["before", "during"] {
            assert_eq!(client.call(tool, json!({})).text(), "Roses by test in file:///a file:///b");
        }
    }
}

#[test]
fn a_client_is_never_asked_what_it_did_not_declare() {
    let server = || {
        server().tool(during).tool(parked().name("gated").requires([callboard::Capability::Roots]))
    };
    let cases = [("resolved", "elicitation"), ("during", "sampling"), ("gated", "roots")];
    let [mut modern, mut legacy] = ERAS.map(|era| client(server(), era));
    for (tool, capability) in cases {
        let refused = modern.request("tools/call", json!({ "name": tool }));
        let data = assert_refused(refused, -32021, &[capability]).data;
        assert_eq!(json!(data), json!({ "requiredCapabilities": { capability: {} } }));
        assert_fails(&legacy.call(tool, json!({})), &[capability]);
    }
    for client in [modern, legacy] {
        assert_eq!(Journal::of(&client).events(), [""; 0]);
    }
    // It declares elicitation, which its revision does not have.
    let mut too_old = by_hand(server(), Revision::V2025_03_26);
    assert_fails(&too_old.call("parked", json!({})), &["elicitation"]);
}
