//! Elicitation, sampling and roots: in the middle of a body, and resolved before it.

use callboard::prelude::*;
use callboard::{Capability, ListRoots, OpenUrl, Root, Sample, SampleResult};

fn describe(answer: Answer<impl callboard::serde::Serialize>) -> String {
    match answer {
        Answer::Accepted(content) => format!("action=accept, content={}", json!(content)),
        Answer::Declined => "action=decline".into(),
        Answer::Cancelled => "action=cancel".into(),
    }
}

/// Put a prompt to the host's model.
#[tool]
async fn test_sampling(context: Context, prompt: String) -> Result<String, ToolError> {
    Ok(format!("LLM response: {}", context.ask(Sample::new(prompt, 100)).await?.text()))
}

/// Run only for a client that has sampling.
#[tool(requires(sampling))]
async fn test_missing_capability() -> &'static str {
    "the client has sampling"
}

#[data]
struct Account {
    /// What to call you.
    username: String,
    /// Where to write to you.
    email: String,
}

/// Ask the user who they are.
#[tool]
async fn test_elicitation(
    context: Context,
    #[arg(default = "Who are you?")] message: String,
) -> Result<String, ToolError> {
    Ok(format!("User response: {}", describe(context.elicit::<Account>(message).await?)))
}

/// Send the user to a page.
#[tool]
async fn test_url_elicitation(context: Context) -> Result<String, ToolError> {
    Ok(describe(
        context.ask(OpenUrl::new("Sign in, please.", "https://example.com/sign-in")).await?,
    ))
}

#[data]
#[serde(rename_all = "lowercase")]
enum Status {
    Active,
    Inactive,
    Pending,
}

#[data]
#[serde(default)]
struct Profile {
    name: String,
    age: u32,
    score: f64,
    status: Status,
    verified: bool,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: "John Doe".into(),
            age: 30,
            score: 95.5,
            status: Status::Active,
            verified: true,
        }
    }
}

/// Show a form whose fields have defaults.
#[tool]
async fn test_elicitation_sep1034_defaults(context: Context) -> Result<String, ToolError> {
    let answer = context.elicit::<Profile>("Check your profile.").await?;
    Ok(format!("Elicitation completed: {}", describe(answer)))
}

/// Show a form with each kind of choice.
#[tool]
async fn test_elicitation_sep1330_enums(context: Context) -> Result<String, ToolError> {
    let plain = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled =
        [1, 2, 3].map(|n| json!({ "const": format!("value{n}"), "title": format!("Choice {n}") }));
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": { "type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"] },
        "untitledMulti": { "type": "array", "items": plain },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    });
    let form =
        Form::<Value>::with_schema("Choose.", json!({ "type": "object", "properties": fields }));
    Ok(format!("Elicitation completed: {}", describe(context.ask(form).await?)))
}

#[data]
struct Name {
    name: String,
}

fn ask_name() -> Form<Name> {
    Form::new("What is your name?")
}

/// Greet the user by name.
#[tool]
async fn test_input_required_result_elicitation(
    #[resolve(ask_name())] user_name: Answer<Name>,
) -> Result<String, ToolError> {
    Ok(format!("Hello, {}!", user_name.accepted()?.name))
}

/// Ask the model some geography.
#[tool]
async fn test_input_required_result_sampling(
    #[resolve(Sample::new("What is the capital of France?", 100))] capital_question: SampleResult,
) -> String {
    capital_question.text()
}

/// List the client's roots.
#[tool]
async fn test_input_required_result_list_roots(
    #[resolve(ListRoots)] client_roots: Vec<Root>,
) -> String {
    client_roots.into_iter().map(|root| root.uri).collect::<Vec<_>>().join("\n")
}

#[data]
struct Confirmation {
    ok: bool,
}

/// Ask for a confirmation.
#[tool]
async fn test_input_required_result_request_state(
    #[resolve(Form::new("Please confirm"))] confirm: Answer<Confirmation>,
) -> Result<String, ToolError> {
    Ok(format!("state-ok: {}", confirm.accepted()?.ok))
}

/// Ask three things in one round.
#[tool]
async fn test_input_required_result_multiple_inputs(
    #[resolve(ask_name())] user_name: Answer<Name>,
    #[resolve(Sample::new("Generate a greeting", 50))] greeting: SampleResult,
    #[resolve(ListRoots)] client_roots: Vec<Root>,
) -> Result<String, ToolError> {
    Ok(format!(
        "{} {}, with {} roots",
        greeting.text(),
        user_name.accepted()?.name,
        client_roots.len()
    ))
}

#[data]
struct Colour {
    color: String,
}

fn ask_colour(name: &Answer<Name>) -> Option<Form<Colour>> {
    let Answer::Accepted(Name { name }) = name else { return None };
    Some(Form::new(format!("Which colour do you like best, {name}?")))
}

/// Ask a question that depends on the answer to another.
#[tool]
async fn test_input_required_result_multi_round(
    #[resolve(ask_name())] step1: Answer<Name>,
    #[resolve(ask_colour(&step1))] step2: Option<Answer<Colour>>,
) -> Result<String, ToolError> {
    let name = step1.accepted()?.name;
    Ok(format!("{name} likes {}", step2.unwrap_or(Answer::Cancelled).accepted()?.color))
}

/// Ask only what the client can answer.
#[tool]
async fn test_input_required_result_capabilities(
    context: Context,
    #[resolve(context.supports(Capability::Elicitation).then(ask_name))] name: Option<Answer<Name>>,
    #[resolve(context.supports(Capability::Sampling).then(|| Sample::new("Say hello", 20)))]
    greeting: Option<SampleResult>,
) -> String {
    let client = context.client_info().unwrap_or_default().name;
    format!("{client} gave a name: {}; a greeting: {}", name.is_some(), greeting.is_some())
}

#[data]
struct Background {
    context: String,
}

/// A prompt that asks for its background.
#[prompt]
async fn test_input_required_result_prompt(
    #[resolve(Form::new("What context should the prompt use?"))] user_context: Answer<Background>,
) -> Result<String, PromptError> {
    Ok(format!("Bear this in mind: {}", user_context.accepted()?.context))
}

pub(crate) fn server() -> Server {
    Server::new("questions")
        .tool(test_sampling)
        .tool(test_missing_capability)
        .tool(test_elicitation)
        .tool(test_elicitation().name("test_streaming_elicitation"))
        .tool(test_url_elicitation)
        .tool(test_elicitation_sep1034_defaults)
        .tool(test_elicitation_sep1330_enums)
        .tool(test_input_required_result_elicitation)
        .tool(test_input_required_result_sampling)
        .tool(test_input_required_result_list_roots)
        .tool(test_input_required_result_request_state)
        .tool(
            test_input_required_result_request_state()
                .name("test_input_required_result_tampered_state"),
        )
        .tool(test_input_required_result_multiple_inputs)
        .tool(test_input_required_result_multi_round)
        .tool(test_input_required_result_capabilities)
        .prompt(test_input_required_result_prompt)
}
