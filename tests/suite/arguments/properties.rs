//! Seeded properties of argument conversion.

use std::cell::RefCell;

use callboard::prelude::*;
use callboard::testing::TestClient;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::server;

/// Checks a property of what `take` answers, on the same cases in every run.
fn check<S: Strategy>(cases: S, property: impl Fn(&mut TestClient, S::Value)) {
    let client = RefCell::new(TestClient::new(server()));
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    let config = Config { cases: 300, rng_seed, failure_persistence, ..Config::default() };
    let verdict = TestRunner::new(config).run(&cases, |case| {
        property(&mut client.borrow_mut(), case);
        Ok(())
    });
    verdict.unwrap();
}

/// Strings, many of which look like JSON.
fn text() -> impl Strategy<Value = String> {
    let lookalikes =
        select(vec!["7", "-1", "1.0", "true", "null", "[]", "{}", "[\"x\"]", "\"", ""]);
    prop_oneof![
        lookalikes.prop_map(String::from),
        vec(any::<char>(), 0..5).prop_map(String::from_iter),
    ]
}

fn valid_arguments() -> impl Strategy<Value = Value> {
    let range = any::<(i64, u8)>().prop_map(|(low, high)| json!({ "low": low, "high_end": high }));
    let scalars = any::<(u32, i64, bool, u8)>();
    let flags = btree_map(text(), any::<bool>(), 0..3);
    (scalars, text(), vec(text(), 0..3), vec(range, 0..3), flags).prop_map(
        |((count, big, dry_run, small), label, tags, ranges, flags)| {
            json!({
                "count": count, "big": big, "dry_run": dry_run, "label": label, "tags": tags,
                "ranges": ranges, "flags": flags, "pair": [small, label],
                "figure": { "kind": "square", "side": count },
                "tree": { "size": small, "children": [{ "size": count, "children": [] }] },
            })
        },
    )
}

/// The value as a careless model might send it, with some parts as strings or floats.
fn garbled(value: &Value, choices: &mut impl Iterator<Item = u8>) -> Value {
    let inner = match value {
        Value::String(_) => return value.clone(),
        Value::Array(items) => items.iter().map(|item| garbled(item, choices)).collect(),
        Value::Object(members) => {
            members.iter().map(|(name, member)| (name.clone(), garbled(member, choices))).collect()
        }
        _ => value.clone(),
    };
    let small = inner.as_u64().and_then(|number| u32::try_from(number).ok());
    match (choices.next(), small) {
        (Some(1), _) => json!(inner.to_string()),
        (Some(2), Some(number)) => json!(f64::from(number)),
        _ => inner,
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-2..300).prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    let name = || select(vec!["low", "high_end", "kind", "side", "size", "children", "Low"]);
    leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((name(), inner.clone()), 0..3).prop_map(Value::from_iter),
            inner.prop_map(|value| json!(value.to_string())),
        ]
    })
}

#[test]
fn valid_arguments_survive_any_mix_of_wrong_json_types() {
    check((valid_arguments(), vec(0..3u8, 1..20)), |client, (meant, choices)| {
        let sent = garbled(&meant, &mut choices.into_iter().cycle());
        let result = client.call("take", sent.clone());
        let got = result.structured();
        for (name, value) in meant.as_object().unwrap() {
            assert_eq!(got[name], *value, "{sent} gave {}", result.text());
        }
    });
}

#[test]
fn a_number_is_taken_as_an_integer_only_if_it_is_one_in_range() {
    let edge = f64::from(u32::MAX);
    let near =
        (select(vec![0.0, 1000.0, edge]), -8..8).prop_map(|(at, by)| at + f64::from(by) / 4.0);
    check((prop_oneof![near, any::<f64>()], any::<bool>()), |client, (number, is_quoted)| {
        let sent = if is_quoted { json!(number.to_string()) } else { json!(number) };
        let got = client.call("take", json!({ "count": sent })).structured()["count"].as_f64();
        let fits = number.fract() == 0.0 && (0.0..=edge).contains(&number);
        assert_eq!(got, fits.then_some(number), "{sent}");
    });
}

#[test]
fn any_value_is_refused_by_name_or_read_as_one_that_needs_no_conversion() {
    let names = ["count", "ratio", "tags", "ranges", "flags", "pair", "figure", "key", "tree"];
    let strict = RefCell::new(TestClient::new(server().strict_arguments(true)));
    check((select(names.to_vec()), any_json()), |client, (name, sent)| {
        let result = client.call("take", json!({ name: sent }));
        if result.is_error {
            return crate::support::assert_mentions(&result.text(), &[&format!("`{name}")]);
        }
        let again = strict.borrow_mut().call("take", result.structured());
        assert_eq!(again.text(), result.text());
    });
}
