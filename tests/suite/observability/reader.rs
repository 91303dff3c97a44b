//! Reading a paged result as a model would, by following its notes.

use callboard::estimate_tokens;
use callboard::prelude::*;
use callboard::serde_json::from_str;
use callboard::testing::TestClient;

pub(super) struct Page {
    pub(super) texts: Vec<String>,
    /// Empty in a result that was given whole.
    pub(super) note: String,
}

impl Page {
    pub(super) fn of(result: &ToolResult) -> Self {
        let texts = result.content.iter().filter_map(Content::as_text);
        let mut texts: Vec<_> = texts.map(String::from).collect();
        let note = texts.pop_if(|last| last.starts_with("[Page ")).unwrap_or_default();
        Self { texts, note }
    }

    #[track_caller]
    pub(super) fn in_response(response: &Value) -> Self {
        Self::of(&from_str(&response["result"].to_string()).expect("a tool's result"))
    }

    /// The arguments of `read_output` for the next page.
    pub(super) fn next(&self) -> Option<Value> {
        let (_, arguments) = self.note.rsplit_once("call read_output with ")?;
        Some(from_str(arguments.trim_end_matches(".]")).expect("the note has JSON arguments"))
    }

    /// How many pages there are.
    #[track_caller]
    pub(super) fn count(&self) -> usize {
        self.note.split(' ').nth(3).and_then(|it| it.parse().ok()).expect("the result is paged")
    }

    pub(super) fn tokens(&self) -> usize {
        self.texts.iter().chain([&self.note]).map(|text| estimate_tokens(text)).sum()
    }

    /// This page and all that follow, each within the budget.
    #[track_caller]
    pub(super) fn and_rest(self, budget: usize, mut read: impl FnMut(Value) -> Self) -> Vec<Self> {
        let pages = std::iter::successors(Some(self), |page| page.next().map(&mut read));
        let check = |page: &Self| {
            let tokens = page.tokens();
            assert!(tokens <= budget, "{tokens} tokens in {:?} {}", page.texts, page.note);
        };
        pages.inspect(check).collect()
    }
}

#[track_caller]
pub(super) fn read_all(client: &mut TestClient, first: &ToolResult, budget: usize) -> Vec<Page> {
    Page::of(first).and_rest(budget, |wanted| Page::of(&client.call("read_output", wanted)))
}

pub(super) fn texts(pages: &[Page]) -> impl Iterator<Item = &str> {
    pages.iter().flat_map(|page| &page.texts).map(String::as_str)
}

pub(super) fn joined(pages: &[Page]) -> String {
    texts(pages).collect()
}

/// Numbered lines, of at least five tokens each.
pub(super) fn lines(count: usize) -> String {
    (0..count).map(|number| format!("This is line {number} of a long report.\n")).collect()
}
