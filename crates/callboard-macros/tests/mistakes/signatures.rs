use callboard::prelude::*;

#[tool]
struct NotAFunction;

struct Notes;

impl Notes {
    #[tool]
    fn method(&self) {}
}

#[tool]
fn generic<T>(value: T) {}

#[tool]
fn pattern((low, high): (u32, u32)) {}

#[tool]
fn not_concrete(text: &mut String, shown: impl ToString) {}

#[tool]
fn same_name(kind: u32, #[arg(rename = "kind")] other: u32) {}

#[tool]
fn asked_and_given(
    #[arg(default)]
    #[resolve(Form::new("Sure?"))]
    sure: Answer<bool>,
) {
}

fn main() {}
