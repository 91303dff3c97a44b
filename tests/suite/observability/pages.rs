//! How a result is cut: nothing lost, no page over the budget, and no broken JSON.

use std::cell::RefCell;

use callboard::prelude::*;
use callboard::serde_json::{from_str, to_string_pretty};
use callboard::testing::TestClient;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::reader::{Page, joined, lines, read_all, texts};

const BUDGETS: [usize; 2] = [200, 700];

#[tool]
async fn give(texts: Vec<String>) -> ToolResult {
    ToolResult::new(texts)
}

fn client() -> TestClient {
    let tools = BUDGETS.map(|budget| give().name(format!("give_{budget}")).token_budget(budget));
    TestClient::new(tools.into_iter().fold(Server::new("pages").store("memory"), Server::tool))
}

#[track_caller]
fn pages_of(client: &mut TestClient, texts: &[&str], budget: usize) -> Vec<Page> {
    let first = client.call(&format!("give_{budget}"), json!({ "texts": texts }));
    read_all(client, &first, budget)
}

/// Checks a property on the same cases in every run.
fn check<S: Strategy>(cases: S, property: impl Fn(&mut TestClient, S::Value, usize)) {
    let client = RefCell::new(client());
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    let config = Config {
        cases: 80,
        max_shrink_iters: 50,
        rng_seed,
        failure_persistence,
        ..Config::default()
    };
    let verdict = TestRunner::new(config).run(&(cases, select(&BUDGETS[..])), |(case, budget)| {
        property(&mut client.borrow_mut(), case, budget);
        Ok(())
    });
    verdict.unwrap();
}

/// Runs of words, wide characters, and characters that JSON escapes.
fn text(longest_run: usize) -> impl Strategy<Value = String> {
    let pieces =
        vec!["word ", "a line\n", "x", " ", "é", "日本語", "🦀", "\"", "\\", "\u{1}", "~/", "12,"];
    let run = (select(pieces), 0..longest_run).prop_map(|(piece, times)| piece.repeat(times));
    vec(run, 0..4).prop_map(|runs| runs.concat())
}

fn json_value() -> impl Strategy<Value = Value> {
    let key = || prop_oneof![40 => text(3), 1 => text(300)];
    let leaf = prop_oneof![
        2 => any::<i64>().prop_map(Value::from),
        1 => select(vec![json!(null), json!(true), json!(0.5), json!([]), json!({})]),
        3 => text(5).prop_map(Value::from),
        1 => text(400).prop_map(Value::from),
    ];
    let tree = leaf.prop_recursive(4, 60, 8, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..8).prop_map(Value::from),
            vec((key(), inner), 0..8).prop_map(Value::from_iter),
        ]
    });
    (vec(tree, 1..5), prop_oneof![4 => 0..3, 1 => 0..110]).prop_map(|(trees, depth)| {
        let wrap =
            |inner, level| if level % 2 == 0 { json!({ "in": inner }) } else { json!([inner]) };
        (0..depth).fold(Value::from(trees), wrap)
    })
}

/// Each leaf with its path, less what paging may change: indexes, and where a string is cut.
fn add_leaves(value: &Value, path: &str, leaves: &mut Vec<(String, Value)>) {
    match (value, leaves.last_mut()) {
        (Value::Array(items), _) if !items.is_empty() => {
            items.iter().for_each(|item| add_leaves(item, &format!("{path}[]"), leaves));
        }
        (Value::Object(members), _) if !members.is_empty() => {
            members.iter().for_each(|(key, it)| add_leaves(it, &format!("{path}{key:?}"), leaves));
        }
        (Value::String(more), Some((last, Value::String(text)))) if last == path => *text += more,
        _ => leaves.push((path.into(), value.clone())),
    }
}

/// Says whether the pages kept the JSON's shape, rather than giving its text in strings.
#[track_caller]
fn assert_gives_back(pages: &[Page], json: &str) -> bool {
    let parts: Vec<Value> = texts(pages).map(|text| from_str(text).expect("valid JSON")).collect();
    if let Some(strings) = parts.iter().map(Value::as_str).collect::<Option<String>>() {
        assert_eq!(strings, json);
        assert!(pages.iter().all(|page| page.note.contains("string")), "{}", pages[0].note);
        return false;
    }
    let (mut found, mut expected) = Default::default();
    parts.iter().for_each(|part| add_leaves(part, "", &mut found));
    add_leaves(&from_str(json).unwrap(), "", &mut expected);
    assert_eq!(found, expected);
    true
}

#[test]
fn the_pages_of_any_text_give_it_back() {
    check(vec(text(500), 1..4), |client, blocks, budget| {
        let blocks: Vec<_> = blocks.iter().map(String::as_str).collect();
        assert_eq!(joined(&pages_of(client, &blocks, budget)), blocks.concat());
    });
}

#[test]
fn the_pages_of_any_json_are_json_and_give_it_back() {
    let kept_shapes = RefCell::new(Vec::new());
    check((json_value(), any::<bool>()), |client, (value, is_indented), budget| {
        let json = if is_indented { to_string_pretty(&value).unwrap() } else { value.to_string() };
        let pages = pages_of(client, &[&json], budget);
        kept_shapes.borrow_mut().push(assert_gives_back(&pages, &json) && pages.len() > 1);
    });
    assert!(kept_shapes.into_inner().into_iter().filter(|&is_kept| is_kept).count() > 20);
}

#[test]
fn text_is_cut_at_the_ends_of_lines() {
    let pages = pages_of(&mut client(), &[&lines(300)], 700);
    assert!(pages.len() > 2 && texts(&pages).all(|text| text.ends_with('\n')));
    for (number, page) in (1..).zip(&pages) {
        assert!(page.note.starts_with(&format!("[Page {number} of {} ", pages.len())));
    }
}

#[test]
fn json_keeps_its_shape_and_each_note_says_where_its_page_continues() {
    let rows: Vec<_> = (0..300).map(|id| json!({ "id": id, "name": "a row" })).collect();
    let json = json!({ "total": 300, "a/b": rows }).to_string();
    let mut found = Vec::new();
    for page in pages_of(&mut client(), &[&json], 700) {
        let part: Value = from_str(&page.texts[0]).unwrap();
        let place = format!("continues from /a~1b/{}.", found.len());
        assert_eq!(part["total"] == 300, found.is_empty());
        assert_eq!(page.note.contains(&place), !found.is_empty(), "{}", page.note);
        found.extend(part["a/b"].as_array().unwrap().clone());
    }
    assert_eq!(found, rows);
}

#[test]
fn a_string_is_measured_with_its_escapes() {
    let json = json!({ "text": "\u{1}\"\n".repeat(1500) }).to_string();
    assert!(assert_gives_back(&pages_of(&mut client(), &[&json], 700), &json));
}

#[test]
fn a_long_path_leaves_the_note_within_the_budget() {
    let json = json!({ "🦀".repeat(70): (0..2000).collect::<Vec<_>>() }).to_string();
    assert_gives_back(&pages_of(&mut client(), &[&json], 700), &json);
}

#[test]
fn json_that_cannot_keep_its_shape_comes_as_strings_and_does_not_multiply() {
    let numbers = json!((0..1000).collect::<Vec<_>>());
    let mut client = client();
    for json in [
        json!({ lines(200): numbers }).to_string(),
        format!("{}{numbers}{}", "[".repeat(2000), "]".repeat(2000)),
        format!("[{}]", "1234567890".repeat(1000)),
        format!(r#"["\ud800{}"]"#, "a word ".repeat(1000)),
    ] {
        let pages = pages_of(&mut client, &[&json], 700);
        assert!(joined(&pages).len() < 2 * json.len());
        assert!(!assert_gives_back(&pages, &json));
    }
}

#[test]
fn a_block_of_json_that_fits_on_a_page_is_not_cut() {
    let json = format!("[{}1]", " ".repeat(1000));
    let pages = pages_of(&mut client(), &[&lines(100), &json, &lines(100)], 700);
    assert!(texts(&pages).any(|text| text == json));
}

const HUGE: usize = 10 << 20;

#[tool(token_budget = 1000)]
fn huge(start: String, piece: String, end: String) -> ToolResult {
    ToolResult::new([format!("{start}{}{end}", piece.repeat(HUGE / piece.len()))])
}

/// Work that grew with the square of the size would outlast the client's patience many times over.
#[test]
fn ten_megabytes_make_pages_in_proportion() {
    let mut client = TestClient::new(Server::new("huge").store("memory").tool(huge));
    let row = format!("{},", json!({ "text": lines(5) }));
    for [start, piece, end] in [["", "word ", "END"], [r#"{"rows":["#, &row, r#""END"]}"#]] {
        let first = client.call("huge", json!({ "start": start, "piece": piece, "end": end }));
        let first = Page::of(&first);
        assert!(first.count() < HUGE / 1000, "{}", first.note);
        let mut wanted = first.next().unwrap();
        wanted["page"] = json!(first.count());
        let last = Page::of(&client.call("read_output", wanted));
        assert!(last.texts[0].ends_with(end) && last.next().is_none());
    }
}
