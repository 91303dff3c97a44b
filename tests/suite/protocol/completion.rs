//! Suggestions for the arguments of prompts and templates.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{CompletionRequest, RpcError};

use crate::support::memory::*;

#[data]
#[serde(rename_all = "lowercase")]
enum Language {
    /// A documented variant is derived in another form.
    Rust,
    Ruby,
    Go,
}

async fn files(_: Context, typed: CompletionRequest) -> Result<Vec<String>, PromptError> {
    let count: usize = typed.value.parse()?;
    let language = typed.filled.get("language").map_or("any", String::as_str);
    Ok((0..count).map(|index| format!("{}{index}.{language}", typed.argument)).collect())
}

#[prompt]
async fn explain(
    _language: Option<Language>,
    _brief: bool,
    #[arg(complete = files)] file: String,
    _notes: String,
) -> String {
    file
}

#[resource("code://{language}/{file}")]
async fn source(_language: Language, #[arg(complete = files)] file: String) -> String {
    file
}

fn server() -> Server {
    Server::new("completion").prompt(explain).resource(source)
}

fn references() -> [Value; 2] {
    [
        json!({ "type": "ref/prompt", "name": "explain" }),
        json!({ "type": "ref/resource", "uri": "code://{language}/{file}" }),
    ]
}

fn complete(
    client: &mut TestClient,
    reference: &Value,
    (name, value): (&str, &str),
) -> Result<Value, RpcError> {
    let params = json!({
        "ref": reference,
        "argument": { "name": name, "value": value },
        "context": { "arguments": { "language": "go" } },
    });
    client.request("completion/complete", params).map(|mut result| result["completion"].take())
}

#[test]
fn enums_and_bools_complete_by_themselves_ignoring_case() {
    for mut client in clients(server) {
        let mut values = |reference, typed| {
            let mut values = complete(&mut client, reference, typed).unwrap()["values"].take();
            values.as_array_mut().unwrap().sort_by_key(Value::to_string);
            values
        };
        let references = references();
        for reference in &references {
            assert_eq!(values(reference, ("language", "")), json!(["go", "ruby", "rust"]));
            assert_eq!(values(reference, ("language", "RU")), json!(["ruby", "rust"]));
            assert_eq!(values(reference, ("language", "z")), json!([]));
            assert_eq!(values(reference, ("unknown", "")), json!([]));
        }
        assert_eq!(values(&references[0], ("brief", "t")), json!(["true"]));
        assert_eq!(values(&references[0], ("notes", "")), json!([]));
    }
}

#[test]
fn a_completer_gets_what_is_typed_and_filled_and_is_cut_at_100_values() {
    for mut client in clients(server) {
        for reference in references() {
            let few = json!({ "values": ["file0.go", "file1.go"], "total": 2, "hasMore": false });
            assert_eq!(complete(&mut client, &reference, ("file", "2")).unwrap(), few);
            for total in [100, 101] {
                let many = complete(&mut client, &reference, ("file", &total.to_string())).unwrap();
                assert_eq!(many["values"].as_array().unwrap().len(), 100);
                assert_eq!(json!([many["total"], many["hasMore"]]), json!([total, total > 100]));
            }
        }
    }
}

#[test]
fn an_unknown_reference_is_refused_and_a_completers_crash_is_masked() {
    let unknown = [
        (json!({ "type": "ref/prompt", "name": "nope" }), "nope"),
        (json!({ "type": "ref/resource", "uri": "code://{other}" }), "code://{other}"),
        (json!({ "type": "ref/tool", "name": "explain" }), "ref/tool"),
    ];
    for mut client in clients(server) {
        for (reference, cause) in &unknown {
            assert_refused(complete(&mut client, reference, ("file", "1")), -32602, &[cause]);
        }
        let crash = complete(&mut client, &references()[0], ("file", "no number")).unwrap_err();
        assert_eq!(crash, RpcError::internal("Error completing explain"));
    }
}
