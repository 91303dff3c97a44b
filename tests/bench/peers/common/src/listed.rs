//! The many tools of the `tools/list` workloads. Every server takes their definition from one
//! file, so that the lists are the same size.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedTool {
    #[serde(skip)]
    pub name: String,
    pub description: String,
    pub input_schema: Map<String, Value>,
}

/// The tools to have instead of the usual five, if `LISTED_TOOLS` asks for some.
pub fn requested() -> Option<Vec<ListedTool>> {
    let count: usize = std::env::var("LISTED_TOOLS").ok()?.parse().expect("it is a number");
    let definition: ListedTool =
        serde_json::from_str(include_str!("../../../listed-tool.json")).expect("the file is JSON");
    let copy = |index| ListedTool { name: format!("tool_{index:04}"), ..definition.clone() };
    Some((0..count).map(copy).collect())
}
