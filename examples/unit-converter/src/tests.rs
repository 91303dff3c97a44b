use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::{ResourceBody, Revision};

use super::server;

#[test]
fn converts_in_both_eras() {
    for revision in [Revision::MODERN, Revision::LEGACY] {
        let mut client = TestClient::with_revision(server(), revision);
        let result =
            client.call("convert", json!({ "value": 5, "from_unit": "mi", "to_unit": "km" }));
        assert_eq!(result.text(), "8.04672");
        assert_eq!(result.structured(), json!({ "result": 8.04672 }));
    }
}

#[test]
fn every_unit_has_its_own_row_of_the_table() {
    let mut client = TestClient::new(server());
    let schema = client.tools().remove(0).input_schema;
    for unit in schema["properties"]["from_unit"]["enum"].as_array().unwrap() {
        let refusal = ["m", "g"]
            .map(|to| {
                client.call("convert", json!({ "value": 1, "from_unit": unit, "to_unit": to }))
            })
            .into_iter()
            .find(|result| result.is_error);
        assert!(refusal.unwrap().text().contains(&format!("({}) to", unit.as_str().unwrap())));
    }
}

#[test]
fn tells_the_model_why_a_mass_is_no_length() {
    let result = TestClient::new(server())
        .call("convert", json!({ "value": 5, "from_unit": "kg", "to_unit": "m" }));
    assert!(result.is_error);
    assert_eq!(
        result.text(),
        "Error executing tool convert: cannot convert mass (kg) to length (m)"
    );
}

#[test]
fn an_overflow_is_an_error_and_a_huge_value_is_not() {
    let mut client = TestClient::new(server());
    let mut to_mm =
        |km| client.call("convert", json!({ "value": km, "from_unit": "km", "to_unit": "mm" }));
    assert!(to_mm(1e308).is_error);
    assert!(!to_mm(1e300).is_error);
}

#[test]
fn lists_the_units_and_makes_the_prompt() {
    let mut client = TestClient::new(server());
    let units = "length: mm, cm, m, km, in, ft, mi\nmass: g, kg, oz, lb";
    assert_eq!(client.read("units://all").unwrap()[0].body, ResourceBody::Text(units.into()));
    let messages = client.prompt("recipe_to_metric", json!({ "recipe": "1 lb flour" })).unwrap();
    assert!(messages[0].content.as_text().unwrap().ends_with("\n\n1 lb flour"));
}
