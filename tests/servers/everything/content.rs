//! Each kind of content, resource, prompt and schema.

use callboard::prelude::*;
use callboard::{Annotations, CompletionRequest, ResourceContents, Role, Tool, ToolCall};

pub(crate) const ICON: &str = "data:image/svg+xml,%3Csvg%20xmlns='http://www.w3.org/2000/svg'/%3E";

/// One grey pixel.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\
    \0\0\0\nIDAT\x78\x9c\x63\x68\0\0\0\x82\0\x81\x77\xcd\x72\xb6\0\0\0\0IEND\xae\x42\x60\x82";
/// One silent sample at 8 kHz.
const WAV: &[u8] =
    b"RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x80\x3e\0\0\x02\0\x10\0\
    data\x02\0\0\0\0\0";

fn pixel() -> Content {
    Content::image(PNG, "image/png")
}

fn embedded(uri: &str, mime_type: &str, text: &str) -> Content {
    Content::resource(ResourceContents::text(uri, text).with_mime_type(mime_type))
}

/// Return a line of text.
#[tool(title = "Simple text", read_only, icon = ICON, meta = json!({ "example.com/fixture": true }))]
async fn test_simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Return a picture.
#[tool]
async fn test_image_content() -> Content {
    pixel()
}

/// Return a sound.
#[tool]
async fn test_audio_content() -> Content {
    Content::audio(WAV, "audio/wav")
}

/// Return a resource in place.
#[tool]
async fn test_embedded_resource() -> Content {
    embedded("test://embedded-resource", "text/plain", "This is an embedded resource content.")
}

/// Return a link to a resource, with annotations and metadata.
#[tool]
async fn test_resource_link() -> ToolResult {
    let last_modified = Some("2026-01-01T00:00:00Z".into());
    let hints = Annotations { audience: vec![Role::User], priority: Some(0.5), last_modified };
    let link = Content::link("test://static-text", "static_text").with_annotations(hints);
    ToolResult::new([link.with_meta("example.com/block", json!(1))])
        .with_meta("example.com/result", json!(2))
}

/// Return text, a picture and a resource.
#[tool]
async fn test_multiple_content_types() -> Vec<Content> {
    let data = embedded(
        "test://mixed-content-resource",
        "application/json",
        r#"{"test":"data","value":123}"#,
    );
    vec!["Multiple content types test:".into(), pixel(), data]
}

/// Fail, with a message for the model.
#[tool]
async fn test_error_handling() -> Result<(), ToolError> {
    Err(ToolError::new("This tool intentionally returns an error for testing"))
}

#[data]
struct Routed {
    region: String,
    priority: Option<i64>,
}

/// Return arguments that clients repeat in headers.
#[tool]
async fn test_custom_headers(
    #[arg(header = "Region")] region: String,
    #[arg(header = "Priority")] priority: Option<i64>,
) -> Routed {
    Routed { region, priority }
}

fn json_schema_tool() -> Tool {
    let text = json!({ "type": "string" });
    let needs = |field: &str| json!({ "required": [field] });
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": { "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } },
        },
        "properties": {
            "name": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": text,
            "email": text,
        },
        "allOf": [{ "anyOf": [needs("phone"), needs("email")] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": needs("phone"),
        "else": needs("email"),
        "additionalProperties": false,
    });
    let echo = async |call: ToolCall| Ok(ToolResult::new([call.raw_arguments()]));
    Tool::with_schema("json_schema_2020_12_tool", schema, echo)
        .description("Tool with JSON Schema 2020-12 features")
}

/// Some text.
#[resource("test://static-text", title = "Static text", icon = ICON)]
async fn static_text() -> &'static str {
    "This is the content of the static text resource."
}

/// A picture.
#[resource("test://static-binary", mime_type = "image/png")]
async fn static_binary() -> &'static [u8] {
    PNG
}

/// The data that has an id.
#[resource("test://template/{id}/data", title = "Data by id")]
async fn data_by_id(id: String) -> Value {
    json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") })
}

/// A prompt that takes nothing.
#[prompt(title = "Simple prompt", icon = ICON)]
async fn test_simple_prompt() -> &'static str {
    "This is a simple prompt for testing."
}

async fn cities(_: Context, typed: CompletionRequest) -> Result<Vec<String>, PromptError> {
    let known = ["paris", "parma", "perth"].into_iter();
    Ok(known.filter(|city| city.starts_with(&typed.value)).map(Into::into).collect())
}

/// A prompt that takes two arguments.
#[prompt]
async fn test_prompt_with_arguments(
    /// The first.
    #[arg(complete = cities)]
    arg1: String,
    /// The second.
    arg2: String,
) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

/// A prompt with a resource in it.
#[prompt]
async fn test_prompt_with_embedded_resource(
    #[arg(rename = "resourceUri")] uri: &str,
) -> Vec<Content> {
    let resource = embedded(uri, "text/plain", "Embedded resource content for testing.");
    vec![resource, "Please process the embedded resource above.".into()]
}

/// A prompt with a picture in it.
#[prompt]
async fn test_prompt_with_image() -> Vec<Content> {
    vec![pixel(), "Please analyze the image above.".into()]
}

pub(crate) fn server() -> Server {
    Server::new("content")
        .tool(test_simple_text)
        .tool(test_image_content)
        .tool(test_audio_content)
        .tool(test_embedded_resource)
        .tool(test_resource_link)
        .tool(test_multiple_content_types)
        .tool(test_error_handling)
        .tool(test_custom_headers)
        .tool(json_schema_tool())
        .resource(static_text)
        .resource(static_binary)
        .resource(data_by_id)
        .prompt(test_simple_prompt)
        .prompt(test_prompt_with_arguments)
        .prompt(test_prompt_with_embedded_resource)
        .prompt(test_prompt_with_image)
}
