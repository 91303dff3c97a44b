//! What is converted, what is left alone and what is refused.

use callboard::Revision;
use callboard::prelude::*;
use callboard::testing::TestClient;

use super::server;
use crate::support::assert_has;
use crate::support::memory::*;
use crate::support::messages::text_of;

/// An argument's name, a value of the wrong JSON type, and what it stands for.
fn convertible() -> Vec<(&'static str, Value, Value)> {
    let range = json!([{ "low": -1, "high_end": 2 }]);
    vec![
        ("count", json!("7"), json!(7)),
        ("count", json!(" 7\n"), json!(7)),
        ("count", json!("12.0"), json!(12)),
        ("count", json!("1e3"), json!(1000)),
        ("big", json!("-9223372036854775807"), json!(-i64::MAX)),
        ("ratio", json!("0.5"), json!(0.5)),
        ("dry_run", json!("true"), json!(true)),
        ("dry_run", json!("True"), json!(true)),
        ("tags", json!(r#"["x","7"]"#), json!(["x", "7"])),
        ("ranges", json!(range.to_string()), range.clone()),
        ("ranges", json!([{ "low": "-1", "high_end": 2.0 }]), range.clone()),
        ("ranges", json!(json!([r#"{"low":"-1","high_end":"2"}"#]).to_string()), range),
        ("flags", json!({ "a": "false" }), json!({ "a": false })),
        ("pair", json!(["1", "2"]), json!([1, "2"])),
        ("figure", json!({ "kind": "square", "side": "2" }), json!({ "side": 2 })),
        ("figure", json!(r#"{"kind":"circle","radius":"1.5"}"#), json!({ "radius": 1.5 })),
        (
            "tree",
            json!({ "size": 1, "children": [{ "size": 2, "children": r#"[{"size":"3"}]"# }] }),
            json!({ "children": [{ "children": [{ "size": 3 }] }] }),
        ),
    ]
}

#[track_caller]
fn taken(client: &mut TestClient, arguments: Value) -> Value {
    let result = client.call("take", arguments.clone());
    assert!(!result.is_error, "{arguments} gave {}", result.text());
    result.structured()
}

#[test]
fn a_value_of_the_wrong_json_type_is_converted_at_any_depth() {
    for mut client in clients(server) {
        for (name, sent, meant) in convertible() {
            assert_has(&taken(&mut client, json!({ name: sent }))[name], meant);
        }
        assert_eq!(client.call("need", json!(r#"{"count":"1","label":"x"}"#)).text(), "1 x");
    }
}

#[test]
fn strict_mode_converts_nothing() {
    let mut client = TestClient::new(server().strict_arguments(true));
    for (name, sent, _) in convertible() {
        assert_fails(&client.call("take", json!({ name: sent })), &[&format!("`{name}")]);
    }
    assert_eq!(taken(&mut client, json!({ "count": 7, "page": null }))["count"], 7);
}

#[test]
fn a_whole_number_is_an_integer_in_any_json_spelling() {
    let mut client = client(server(), Revision::LEGACY);
    client.server_description();
    for spelling in ["12", "12.0", "1.2e1", "120E-1", "12.000"] {
        let params = format!(r#"{{"name":"need","arguments":{{"count":{spelling},"label":""}}}}"#);
        client.send_line(format!(
            r#"{{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{params}}}"#
        ));
        assert_eq!(text_of(&client.receive()), "12 ", "{spelling}");
    }
}

#[test]
fn what_would_lose_something_is_refused_with_what_is_allowed() {
    let cases = [
        ("count", json!(12.5), "`count` must be an integer"),
        ("count", json!("12.5"), "`count` must be an integer"),
        ("count", json!(-1), "at least 0"),
        ("count", json!(true), "an integer"),
        ("count", json!(""), "an integer"),
        ("count", json!([1]), "an integer"),
        ("count", json!(1u64 << 32), "4294967295"),
        ("big", json!(u64::MAX), "9223372036854775807"),
        // Its neighbours are the same float, so what was meant is not known.
        ("big", json!(9007199254740994.0), "`big`"),
        ("big", json!("9007199254740993.0"), "`big`"),
        ("ratio", json!(1e300), "`ratio`"),
        ("ratio", json!("NaN"), "a number"),
        ("ratio", json!(true), "a number"),
        ("dry_run", json!(1), "true or false"),
        ("dry_run", json!("yes"), "true or false"),
        ("label", json!(7), "a string"),
        ("tags", json!("x"), "a list"),
        ("tags", json!(["x", null]), "`tags[1]` must be a string"),
        ("ranges", json!([{ "low": 1 }, {}]), "`ranges[1].low` is missing"),
        ("ranges", json!([[1, 2]]), "an object with `low`"),
        ("pair", json!([1]), "exactly 2 items"),
        ("figure", json!({ "kind": "oval" }), "\"circle\""),
        ("figure", json!({ "kind": "square" }), "`figure.side` is missing"),
    ];
    let mut client = TestClient::new(server());
    for (name, sent, allowed) in cases {
        println!("{name}: {sent}");
        assert_fails(&client.call("take", json!({ name: sent })), &[allowed]);
    }
}

#[test]
fn a_string_where_a_string_is_allowed_is_never_reinterpreted() {
    let mut client = TestClient::new(server());
    for text in ["7", "true", "null", "[1]", "{}", "\"quoted\"", " padded ", ""] {
        let strings = json!({ "label": text, "key": text, "extra": text, "tags": [text] });
        assert_has(&taken(&mut client, strings.clone()), strings.clone());
        // A neighbour that needs converting sends the whole call down the slow path.
        let mut mixed = strings.clone();
        mixed["count"] = json!("1");
        assert_has(&taken(&mut client, mixed), strings);
    }
}

#[test]
fn null_is_absent_and_missing_arguments_are_an_empty_object() {
    for mut client in clients(server) {
        let defaults = taken(&mut client, json!({}));
        assert_has(&defaults, json!({ "page": 1, "dry_run": false, "count": null }));
        let names = defaults.as_object().unwrap().keys();
        let nulls: Value = names.map(|name| (name.clone(), Value::Null)).collect();
        for arguments in [nulls, Value::Null, json!({ "count": "null", "page": "null" })] {
            assert_eq!(taken(&mut client, arguments), defaults);
        }
        let bare = client.request("tools/call", json!({ "name": "take" })).unwrap();
        assert_eq!(bare["structuredContent"], defaults);

        let nested = taken(&mut client, json!({ "tree": { "size": 1, "children": null } }));
        assert_eq!(nested["tree"]["children"], json!([]));
        assert_fails(&client.call("need", json!({ "count": null, "label": "" })), &["`count`"]);
    }
}

#[test]
fn a_stray_argument_is_ignored_at_any_depth() {
    let mut client = TestClient::new(server());
    let plain = taken(&mut client, json!({ "ranges": [{ "low": 1 }] }));
    let with_strays = json!({ "ranges": [{ "low": 1, "why": [] }], "toolCallId": "x", "": {} });
    assert_eq!(taken(&mut client, with_strays), plain);
}

#[test]
fn a_misspelt_argument_is_refused_with_the_right_spelling() {
    let cases = [
        (json!({ "dryRun": true }), "`dryRun`", "`dry_run`"),
        (json!({ "dry-run": true }), "`dry-run`", "`dry_run`"),
        (json!({ "DRY_RUN": true }), "`DRY_RUN`", "`dry_run`"),
        (json!({ "dryRun": true, "dry_run": null }), "`dryRun`", "`dry_run`"),
        (json!({ "tag": ["x"] }), "`tag`", "`tags`"),
        (json!({ "ranges": [{ "low": 1, "highEnd": 2 }] }), "`ranges[0].highEnd`", "`high_end`"),
    ];
    for is_strict in [false, true] {
        let mut client = TestClient::new(server().strict_arguments(is_strict));
        for (arguments, sent, right) in &cases {
            assert_fails(&client.call("take", arguments.clone()), &[sent, right]);
        }
        // Beside the right spelling it is only a stray.
        let both = json!({ "dryRun": false, "dry_run": true });
        assert_eq!(taken(&mut client, both)["dry_run"], true);
    }
}

#[test]
fn every_bad_argument_is_named_and_the_reply_stays_brief() {
    let mut client = TestClient::new(server());
    assert_fails(&client.call("need", json!({})), &["`count` is missing", "`label` is missing"]);
    let arguments = json!({ "tags": vec![0; 5000], "count": "x".repeat(50_000), "page": -1 });
    let result = client.call("take", arguments);
    assert_fails(&result, &["`tags[0]`", "`count`", "`page`", "more"]);
    assert!(result.text().len() < 1000, "{}", result.text());
}

#[test]
fn arguments_that_are_no_object_are_refused() {
    let mut client = TestClient::new(server());
    for arguments in [json!([1, "x"]), json!(7), json!("text"), json!(true)] {
        assert_fails(&client.call("need", arguments), &["`arguments` must be an object"]);
    }
}
