//! Tools that care who is calling.

use callboard::prelude::*;

/// Return the caller's subject.
#[tool]
async fn whoami(context: Context) -> String {
    context.claims().map_or("anonymous", |claims| claims.subject()).into()
}

/// Return the caller's subject, if it has the scope `admin`.
#[tool(scope = "admin")]
async fn admin_only(context: Context) -> String {
    context.claims().map_or("local", |claims| claims.subject()).into()
}

fn describe(context: &Context) -> String {
    let claims = context.claims();
    json!(claims.map(|it| (it.issuer(), it.subject(), it.scopes(), it.get("email")))).to_string()
}

/// Return the caller's issuer, subject, scopes and email.
#[tool(name = "claims")]
async fn claims_async(context: Context) -> String {
    describe(&context)
}

/// Return the same from a thread.
#[tool]
fn claims_blocking(context: Context) -> String {
    describe(&context)
}

/// Return the same from a task.
#[tool(task)]
async fn claims_task(context: Context) -> String {
    describe(&context)
}

#[data]
struct Approval {
    ok: bool,
}

/// Ask before starting, and return the caller's subject.
#[tool]
async fn agree(
    context: Context,
    #[resolve(Form::new("Go ahead?"))] _approval: Answer<Approval>,
) -> String {
    context.claims().map_or("anonymous", |claims| claims.subject()).into()
}

/// The names of the files.
#[resource("vault://index", scope = "read")]
async fn index() -> &'static str {
    "plan"
}

/// One file.
#[resource("vault://files/{name}", scope = "read")]
async fn file(name: String) -> String {
    name
}

/// Ask for a summary.
#[prompt(scope = "read")]
async fn brief(name: Option<String>) -> String {
    format!("Summarize {}.", name.as_deref().unwrap_or("everything"))
}

pub(crate) fn server() -> Server {
    let server = Server::new("callers").tool(whoami).tool(admin_only);
    // Few tests have a use for the rest, and an isolated tool keeps a process warm.
    if std::env::var_os("WORKBENCH_CALLERS").is_none() {
        return server;
    }
    server
        .tool(claims_async)
        .tool(claims_blocking)
        .tool(claims_blocking().name("claims_isolated").isolated(true))
        .tool(claims_task)
        .tool(claims_task().name("edit_task").scope("read").scope("write"))
        .tool(agree)
        .resource(index)
        .resource(file)
        .prompt(brief)
}
