use callboard::prelude::*;

struct Plain;

#[tool]
async fn takes_plain(_plain: Plain, _count: u32) {}

#[tool]
async fn returns_plain() -> Plain {
    Plain
}

#[resource("notes://count")]
async fn resource_of_a_number() -> u32 {
    1
}

#[prompt]
async fn prompt_of_a_number() -> u32 {
    1
}

#[tool]
async fn wrong_default(#[arg(default = true)] _count: u32) {}

#[tool]
async fn wrong_bound(#[arg(min = "1")] _count: u32) {}

fn unmarked() {}

fn unmarked_with(_count: u32) {}

fn main() {
    let _ = Server::new("s").tool(unmarked);
    let _ = Server::new("s").tool(unmarked_with);
}
