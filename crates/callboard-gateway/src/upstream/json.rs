//! Reading what an upstream sends, at a bounded cost in memory.

use callboard::__private::offload;
use callboard::{Context, HandlerError, RawJson, ToolResult};
use callboard_protocol::tree_size;
use serde::Deserialize;
use serde_json::value::RawValue;

/// For what belongs to no call, and so cannot be charged to one.
const LARGEST_TREE: usize = 32 << 20;

/// Reads something that needs a tree, unless that would be too large.
pub(super) fn read_aside<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    offload(json.len(), || {
        (tree_size(json) <= LARGEST_TREE).then(|| serde_json::from_str(json).ok()).flatten()
    })
}

/// Reads something whose type keeps any large part as text.
pub(super) fn read_flat<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    offload(json.len(), || serde_json::from_str(json))
}

/// Its structured content is only passed on, and may be as large as a message.
pub(super) fn read_tool_result(context: &Context, json: &str) -> Result<ToolResult, HandlerError> {
    /// Any tree of this much JSON is small, and one pass is quicker than two.
    const SHORT: usize = 4096;
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase", default)]
    struct Parts<'a> {
        #[serde(borrow)]
        content: Option<&'a RawValue>,
        structured_content: Option<RawJson>,
        is_error: bool,
        #[serde(borrow, rename = "_meta")]
        meta: Option<&'a RawValue>,
    }
    if json.len() < SHORT {
        return Ok(serde_json::from_str(json)?);
    }
    let Parts { content, structured_content, is_error, meta } = read_flat(json)?;
    let content = context.parse_json(content.map_or("[]", RawValue::get))?;
    let meta = context.parse_json(meta.map_or("null", RawValue::get))?;
    Ok(ToolResult { content, structured_content, is_error, meta })
}
