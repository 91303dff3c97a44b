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

pub(crate) fn server() -> Server {
    Server::new("callers").tool(whoami).tool(admin_only)
}
