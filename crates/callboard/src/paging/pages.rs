//! Cutting text into pages of a given number of tokens.
//!
//! Plain text is cut at the end of a line where it can be. JSON is cut between values, and each
//! page is valid JSON of the same shape: `{"total":3,"rows":[1,2]}`, then `{"rows":[3]}`. Where
//! its keys or its depth leave no room for that, each page is a JSON string with some of its text.

use callboard_protocol::{MAX_NESTING, Node, Outline};
use callboard_tokens::estimate;
use serde_json::value::RawValue;

#[derive(Clone, Default)]
pub(super) struct Page {
    pub(super) blocks: Vec<String>,
    /// The JSON Pointer of its first value, if that is the rest of some JSON.
    pub(super) continues_at: Option<String>,
    /// Whether its first block is a JSON string that holds some of the text of a JSON document.
    pub(super) is_quoted: bool,
}

pub(super) fn split(texts: Vec<&str>, size: usize) -> Vec<Page> {
    let mut pager = Pager { size, ..Pager::default() };
    for text in texts {
        let is_json = text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<&RawValue>(text).is_ok();
        match is_json && estimate(text) > size {
            true => pager.add_document(text.trim()),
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
    /// The tokens in the keys and brackets that lead to it, which each of its pages repeats.
    frame: usize,
}

/// A pair of brackets, or a comma, may take this many tokens.
const PUNCTUATION: usize = 1;

impl Pager {
    fn room(&self) -> usize {
        self.size.saturating_sub(self.used)
    }

    /// The part of a place's frame that this block does not have yet.
    fn frame_to_write(&self, place: &Place) -> usize {
        let written = self.around[..self.opened].last();
        place.frame - written.map_or(0, |(container, _)| container.frame)
    }

    fn add_text(&mut self, text: &str) {
        self.add_in_parts(text, &Place::default(), estimate, |pager, part| {
            pager.block += part;
            pager.used += estimate(part);
        });
    }

    fn add_in_parts(
        &mut self,
        mut rest: &str,
        place: &Place,
        measure: fn(&str) -> usize,
        mut write: impl FnMut(&mut Self, &str),
    ) {
        let room = |pager: &Self| pager.room().saturating_sub(pager.frame_to_write(place));
        // What would fit on a page of its own is not cut, and no page ends in a scrap.
        let tokens = measure(rest);
        let fits = place.frame + tokens <= self.size;
        if tokens > room(self) && (fits || room(self) < self.size / 4) {
            self.turn();
        }
        if fits {
            return write(self, rest);
        }
        loop {
            let (part, after) = rest.split_at(cut(rest, room(self), measure));
            write(self, part);
            if after.is_empty() {
                return;
            }
            self.turn();
            rest = after;
        }
    }

    fn add_document(&mut self, json: &str) {
        let (count, page, used) = (self.pages.len(), self.page.clone(), self.used);
        if self.add_json(Place::default(), Outline::new(json).root()).is_some() {
            return;
        }
        let mut pages = std::mem::take(&mut self.pages);
        pages.truncate(count);
        *self = Self { size: self.size, pages, page, used, ..Self::default() };
        self.turn();
        let place = Place::default();
        self.add_in_parts(json, &place, estimate_quoted, |pager, part| {
            pager.page.is_quoted = true;
            pager.write(&place, &quoted(part));
        });
    }

    /// Gives `None` if some of it cannot be put on a page in its own shape.
    fn add_json(&mut self, place: Place, node: Node<'_>) -> Option<()> {
        let json = node.json();
        let tokens = estimate(json);
        if place.frame + tokens <= self.size {
            if self.frame_to_write(&place) + tokens > self.room() {
                self.turn();
            }
            self.write(&place, json);
            return Some(());
        }
        // Pages that were mostly frame would multiply the size of the result.
        if place.frame > self.size / 2 || self.around.len() >= MAX_NESTING {
            return None;
        }
        if json.starts_with('"') {
            let text = serde_json::from_str::<String>(json).ok()?;
            let write = |pager: &mut Self, part: &str| pager.write(&place, &quoted(part));
            self.add_in_parts(&text, &place, estimate_quoted, write);
            return Some(());
        }
        node.items().next()?;
        let (frame, is_list) = (place.frame + PUNCTUATION, json.starts_with('['));
        self.around.push((place, if is_list { ['[', ']'] } else { ['{', '}'] }));
        for (index, item) in node.items().take_while(|_| is_list).enumerate() {
            self.add_json(Place { label: String::new(), step: index.to_string(), frame }, item)?;
        }
        for (key, value) in node.members() {
            let key = key.text()?;
            let (label, step) = (quoted(&key) + ":", key.replace('~', "~0").replace('/', "~1"));
            self.add_json(Place { frame: frame + estimate(&label), label, step }, value)?;
        }
        self.close_to(self.around.len() - 1);
        self.around.pop().map(drop)
    }

    fn write(&mut self, place: &Place, json: &str) {
        if std::mem::take(&mut self.is_continued) {
            let steps = self.around.iter().map(|(place, _)| place).chain([place]).skip(1);
            self.page.continues_at = Some(steps.map(|place| format!("/{}", place.step)).collect());
        }
        self.used += self.frame_to_write(place) + estimate(json);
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

fn quoted(text: &str) -> String {
    serde_json::json!(text).to_string()
}

fn estimate_quoted(text: &str) -> usize {
    estimate(&quoted(text))
}

/// The length of a start of `text` that takes about `tokens` and no more. It is never empty.
pub(super) fn cut(text: &str, tokens: usize, measure: fn(&str) -> usize) -> usize {
    /// More than prose or code ever has in a token.
    const MOST_BYTES_A_TOKEN: usize = 8;
    let least = text.ceil_char_boundary(1);
    let mut end = text.floor_char_boundary(tokens.saturating_mul(MOST_BYTES_A_TOKEN)).max(least);
    loop {
        let taken = measure(&text[..end]);
        if taken <= tokens || end == least {
            break;
        }
        end = text.floor_char_boundary(end * tokens / (taken + taken / 50 + 1)).max(least);
    }
    let after = |letter| text[..end].rfind(letter).map(|at| at + 1).filter(|&at| at > end / 2);
    if end == text.len() { end } else { after('\n').or_else(|| after(' ')).unwrap_or(end) }
}
