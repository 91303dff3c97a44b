use callboard::prelude::*;

#[tool(readonly)]
fn unknown_option() {}

#[tool(title = "One", title = "Two")]
fn repeated_option() {}

#[tool(title, timeout = 30, rate_limit = "often")]
fn malformed_options() {}

#[tool(requires(sampling, telepathy))]
fn unknown_capability() {}

#[prompt(read_only)]
fn option_of_another_kind() -> String {
    String::new()
}

#[tool]
fn unknown_argument_option(#[arg(minimum = 1)] count: u32) {}

#[resource(title = "Notes")]
fn no_uri() -> String {
    String::new()
}

#[resource("notes://{id}")]
fn unmatched_variable(number: u32) -> String {
    String::new()
}

// Using a function that has a mistake adds no error of its own.
fn main() {
    let _ = Server::new("s").tool(unknown_option).resource(no_uri);
}
