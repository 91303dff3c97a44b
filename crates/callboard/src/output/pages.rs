//! Cutting text into pages of a given number of tokens.
//!
//! Plain text is cut at the end of a line where it can be. JSON is cut between values, and each
//! page is valid JSON of the same shape: `{"total":3,"rows":[1,2]}`, then `{"rows":[3]}`.

use callboard_protocol::{MAX_NESTING, for_each_member};
use serde_json::value::RawValue;

use crate::telemetry::tokens::estimate;

#[derive(Default)]
pub(super) struct Page {
    pub(super) blocks: Vec<String>,
    /// The JSON Pointer of its first value, if that is the rest of some JSON.
    pub(super) continues_at: Option<String>,
}

pub(super) fn split(texts: Vec<&str>, size: usize) -> Vec<Page> {
    let mut pager = Pager { size, ..Pager::default() };
    for text in texts {
        let is_json = text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<&RawValue>(text).is_ok();
        match is_json && estimate(text) > size {
            true => pager.add_json(Place::default(), text.trim()),
            false => pager.add_text(text),
        }
        pager.end_block();
    }
    pager.turn();
    pager.pages
}

#[derive(Default)]
struct Pager {
    size: usize,
    pages: Vec<Page>,
    page: Page,
    used: usize,
    block: String,
    /// The containers around the next value, each with its brackets.
    around: Vec<(Place, [char; 2])>,
    /// How many of them have been opened in this block.
    opened: usize,
    is_continued: bool,
}

/// Where a value stands in its container.
#[derive(Default)]
struct Place {
    /// `"key":` in an object.
    label: String,
    /// Its part of a JSON Pointer.
    step: String,
}

impl Pager {
    fn room(&self) -> usize {
        self.size.saturating_sub(self.used)
    }

    fn add_text(&mut self, text: &str) {
        self.add_in_parts(text, |pager, part| {
            pager.block += part;
            pager.used += estimate(part);
        });
    }

    fn add_in_parts(&mut self, mut rest: &str, mut write: impl FnMut(&mut Self, &str)) {
        // What would fit on a page of its own is not cut, and no page ends in a scrap.
        let tokens = estimate(rest);
        if tokens > self.room() && (tokens <= self.size || self.room() < self.size / 4) {
            self.turn();
        }
        loop {
            let (part, after) = rest.split_at(cut(rest, self.room().max(self.size / 4)));
            write(self, part);
            if after.is_empty() {
                return;
            }
            self.turn();
            rest = after;
        }
    }

    fn add_json(&mut self, place: Place, json: &str) {
        let tokens = estimate(&place.label) + estimate(json);
        let is_whole = tokens <= self.size || self.around.len() >= MAX_NESTING;
        let opening = json.chars().next().filter(|_| !is_whole);
        if opening == Some('"')
            && let Ok(text) = serde_json::from_str::<String>(json)
        {
            let write = |pager: &mut Self, part: &str| {
                pager.write(&place, &serde_json::json!(part).to_string())
            };
            return self.add_in_parts(&text, write);
        }
        let members = opening.and_then(|opening| members_of(opening, json));
        let Some((brackets, members)) = members.filter(|(_, members)| !members.is_empty()) else {
            if tokens > self.room() {
                self.turn();
            }
            return self.write(&place, json);
        };
        self.around.push((place, brackets));
        members.into_iter().for_each(|(place, json)| self.add_json(place, json));
        self.close_to(self.around.len() - 1);
        self.around.pop();
    }

    fn write(&mut self, place: &Place, json: &str) {
        if std::mem::take(&mut self.is_continued) {
            let steps = self.around.iter().map(|(place, _)| place).chain([place]).skip(1);
            self.page.continues_at = Some(steps.map(|place| format!("/{}", place.step)).collect());
        }
        let start = self.block.len();
        if self.opened > 0 {
            self.block.push(',');
        }
        for (container, [opening, _]) in &self.around[self.opened..] {
            self.block += &container.label;
            self.block.push(*opening);
        }
        self.opened = self.around.len();
        self.block += &place.label;
        self.block += json;
        self.used += estimate(&self.block[start..]);
    }

    fn close_to(&mut self, depth: usize) {
        while self.opened > depth {
            self.opened -= 1;
            self.block.push(self.around[self.opened].1[1]);
        }
    }

    fn end_block(&mut self) {
        if !self.block.is_empty() {
            self.page.blocks.push(std::mem::take(&mut self.block));
        }
    }

    fn turn(&mut self) {
        self.is_continued |= self.opened > 0;
        self.close_to(0);
        self.end_block();
        if !self.page.blocks.is_empty() {
            self.pages.push(std::mem::take(&mut self.page));
        }
        self.used = 0;
    }
}

type Members<'a> = Vec<(Place, &'a str)>;

fn members_of(opening: char, json: &str) -> Option<([char; 2], Members<'_>)> {
    if opening == '[' {
        let items = serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().enumerate();
        let place = |index: usize| Place { label: String::new(), step: index.to_string() };
        return Some((['[', ']'], items.map(|(index, item)| (place(index), item.get())).collect()));
    }
    let mut members = Vec::new();
    let is_object = for_each_member(json, |key, value| {
        let step = key.replace('~', "~0").replace('/', "~1");
        members.push((Place { label: format!("{}:", serde_json::json!(key)), step }, value.get()));
    });
    is_object.then_some((['{', '}'], members))
}

/// The length of a start of `text` that takes about `tokens` and no more. It is never empty.
fn cut(text: &str, tokens: usize) -> usize {
    /// More than prose or code ever has in a token.
    const MOST_BYTES_A_TOKEN: usize = 8;
    let least = text.ceil_char_boundary(1);
    let mut end = text.floor_char_boundary(tokens.saturating_mul(MOST_BYTES_A_TOKEN)).max(least);
    loop {
        let taken = estimate(&text[..end]);
        if taken <= tokens || end == least {
            break;
        }
        end = text.floor_char_boundary(end * tokens / (taken + taken / 50 + 1)).max(least);
    }
    let after = |letter| text[..end].rfind(letter).map(|at| at + 1).filter(|&at| at > end / 2);
    if end == text.len() { end } else { after('\n').or_else(|| after(' ')).unwrap_or(end) }
}
