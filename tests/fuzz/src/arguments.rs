//! Conversion gives JSON. What it passes needs no more converting, and fits the Rust type.
#![expect(dead_code, reason = "the types are only read into")]

use std::collections::HashMap;
use std::sync::LazyLock;

use callboard_protocol::Raw;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use callboard_schema::{Conversion, Deriver, Direction, Rules};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    count: Option<u32>,
    #[serde(default)]
    dry_run: bool,
    #[schemars(length(max = 4))]
    label: Option<String>,
    ratio: Option<f32>,
    pair: Option<(i8, String)>,
    scores: Option<HashMap<String, Vec<i64>>>,
    extra: Option<Value>,
    steps: Option<Vec<Step>>,
    either: Option<Either>,
    next: Option<Box<Arguments>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Step {
    Stop,
    Move { x: i32, y: Option<i32> },
    Repeat { steps: Vec<Step> },
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Either {
    Number(u8),
    List(Vec<Either>),
    Low { low: u8 },
    High { low: bool },
}

static RULES: LazyLock<Rules> =
    LazyLock::new(|| Rules::derived(&Deriver::root::<Arguments>(Direction::Input)).unwrap());

pub(crate) fn check(input: &[u8]) {
    let Some(json) = str::from_utf8(input).ok().and_then(Raw::parse) else { return };
    let checked = RULES.check(json.get(), Conversion::Lossless);
    serde_json::from_str::<serde::de::IgnoredAny>(&checked.json).unwrap();
    if checked.problems.count() > 0 {
        return assert!(!checked.problems.to_string().is_empty());
    }
    let again = RULES.check(&checked.json, Conversion::Strict);
    assert_eq!((again.problems.to_string(), &again.json), (String::new(), &checked.json));
    // A stray member may hold a number that no float can, or a string may spell a deep nest.
    if checked.json.parse::<Value>().is_ok() {
        serde_json::from_str::<Arguments>(&checked.json).unwrap();
    }
}
