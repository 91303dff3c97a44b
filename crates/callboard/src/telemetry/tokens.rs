//! How much of a model's context some text takes.

use callboard_protocol::{ContentKind, ResourceBody, ToolResult};

pub(crate) fn estimate(text: &str) -> usize {
    text.len().div_ceil(4)
}

/// Counts what the model reads, once: not the text's structured twin, and no base64.
pub(crate) fn in_result(result: &ToolResult) -> usize {
    let in_block = |kind: &ContentKind| match kind {
        ContentKind::Text { text } => estimate(text),
        ContentKind::Resource { resource } => match &resource.body {
            ResourceBody::Text(text) => estimate(text),
            ResourceBody::Blob(_) => 0,
        },
        ContentKind::ResourceLink(link) => estimate(&link.uri) + estimate(&link.name),
        _ => 0,
    };
    match &result.structured_content {
        Some(json) if result.content.is_empty() => estimate(json.get()),
        _ => result.content.iter().map(|block| in_block(&block.kind)).sum(),
    }
}
