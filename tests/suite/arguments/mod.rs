//! Arguments as models send them, and schemas as hosts take them.

mod conversion;
mod long_text;
mod properties;
mod schemas;

use std::collections::BTreeMap;

use callboard::prelude::*;

#[data]
struct Range {
    low: i64,
    high_end: Option<u8>,
}

#[data]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Figure {
    Circle { radius: f64 },
    Square { side: u32 },
}

#[data]
#[serde(untagged)]
enum Key {
    Number(i64),
    Name(String),
}

#[data]
struct Tree {
    size: u32,
    #[serde(default)]
    children: Vec<Tree>,
}

/// Return the arguments as the function got them.
#[tool]
async fn take(
    count: Option<u32>,
    big: Option<i64>,
    ratio: Option<f32>,
    label: Option<String>,
    tags: Option<Vec<String>>,
    ranges: Option<Vec<Range>>,
    flags: Option<BTreeMap<String, bool>>,
    pair: Option<(u8, String)>,
    figure: Option<Figure>,
    key: Option<Key>,
    tree: Option<Tree>,
    extra: Option<Value>,
    #[arg(default = 1)] page: u32,
    #[arg(default)] dry_run: bool,
) -> Value {
    json!({
        "count": count, "big": big, "ratio": ratio, "label": label, "tags": tags, "ranges": ranges,
        "flags": flags, "pair": pair, "figure": figure, "key": key, "tree": tree, "extra": extra,
        "page": page, "dry_run": dry_run,
    })
}

#[tool]
async fn need(count: u32, label: String) -> String {
    format!("{count} {label}")
}

fn server() -> Server {
    Server::new("arguments").tool(take).tool(need)
}
