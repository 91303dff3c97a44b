//! Asking the client: before a handler's body, with `#[resolve]`, and in the middle of it.

mod both_eras;
mod forms;
mod legacy;
mod rounds;

use callboard::Revision;
use callboard::prelude::*;
use callboard::testing::TestClient;

use crate::support::memory::{Journal, client};

#[data]
struct Name {
    name: String,
}

fn accept(content: Value) -> Value {
    json!({ "action": "accept", "content": content })
}

fn named(name: &str) -> Value {
    accept(json!({ "name": name }))
}

#[tool]
async fn resolved(
    journal: State<Journal>,
    #[arg(default = "Hello")] greeting: String,
    #[resolve(Form::new("Who?"))] who: Answer<Name>,
) -> Result<String, ToolError> {
    journal.note("ran");
    Ok(format!("{greeting}, {}", who.accepted()?.name))
}

#[tool]
async fn parked(
    context: Context,
    journal: State<Journal>,
    #[arg(default = "Hello")] greeting: String,
) -> Result<String, ToolError> {
    journal.note("ran");
    Ok(format!("{greeting}, {}", context.elicit::<Name>("Who?").await?.accepted()?.name))
}

#[tool]
fn blocking(context: Context, journal: State<Journal>) -> Result<String, ToolError> {
    journal.note("ran");
    Ok(format!("Hello, {}", context.wait(context.elicit::<Name>("Who?"))?.accepted()?.name))
}

/// The tools that ask the same question, each in its own way.
const GREETERS: [&str; 3] = ["resolved", "parked", "blocking"];

fn server() -> Server {
    Server::new("questions").state(Journal::default()).tool(resolved).tool(parked).tool(blocking)
}

/// A client whose user gives the same answer to every question.
fn answering(server: Server, revision: Revision, answer: Value) -> TestClient {
    client(server, revision).on_elicit(move |_| answer.clone())
}

/// A client that declares elicitation and leaves the answering to the test.
fn by_hand(server: Server, revision: Revision) -> TestClient {
    client(server, revision).on_elicit(|asked| panic!("the test did not expect {asked}"))
}
