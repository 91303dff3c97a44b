//! The schemas of forms.

use callboard::Revision;
use callboard::prelude::*;

use super::*;
use crate::support::ERAS;
use crate::support::memory::*;

#[data]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

fn one() -> u32 {
    1
}

#[data]
struct Order {
    /// How many.
    #[serde(default = "one")]
    #[schemars(range(max = 9))]
    count: u32,
    size: Size,
    note: Option<String>,
}

#[data]
struct Choices {
    sizes: Vec<Size>,
}

#[data]
struct Nested {
    order: Order,
}

#[tool]
async fn order(context: Context) -> Result<Order, ToolError> {
    context.elicit("Order?").await?.accepted()
}

#[tool]
async fn choose(context: Context) -> Result<Choices, ToolError> {
    context.elicit("Which?").await?.accepted()
}

#[tool]
async fn nest(context: Context) -> Result<Nested, ToolError> {
    context.elicit("What?").await?.accepted()
}

fn shop() -> Server {
    Server::new("shop").tool(order).tool(choose).tool(nest)
}

#[test]
fn a_form_is_flat_in_its_revisions_terms_and_its_answer_is_converted() {
    for revision in [Revision::V2025_06_18, Revision::LEGACY, Revision::MODERN] {
        let mut client = client(shop(), revision).on_elicit(move |asked| {
            let mut count =
                json!({ "type": "integer", "description": "How many.", "minimum": 0, "maximum": 9 });
            if revision >= Revision::V2025_11_25 {
                count["default"] = json!(1);
            }
            let size = json!({ "type": "string", "enum": ["small", "large"] });
            let fields = json!({ "count": count, "size": size, "note": { "type": "string" } });
            let form = json!({ "type": "object", "properties": fields, "required": ["size"] });
            assert_eq!(asked["requestedSchema"], form);
            accept(json!({ "count": "2", "size": "large" }))
        });
        let expected = json!({ "count": 2, "size": "large", "note": null });
        assert_eq!(client.call("order", json!({})).structured(), expected);
    }
}

#[test]
fn an_answer_is_held_to_the_forms_bounds() {
    for era in ERAS {
        let mut client = answering(shop(), era, accept(json!({ "count": 10, "size": "huge" })));
        assert_fails(&client.call("order", json!({})), &["`count`", "from 0 to 9", "`size`"]);
    }
}

#[test]
fn a_multiple_choice_is_put_only_to_a_client_that_can_show_one() {
    let chosen = json!({ "sizes": ["small", "large"] });
    for era in ERAS {
        let mut client = answering(shop(), era, accept(chosen.clone()));
        assert_eq!(client.call("choose", json!({})).structured(), chosen);
    }
    let mut too_old = by_hand(shop(), Revision::V2025_06_18);
    assert_fails(&too_old.call("choose", json!({})), &["cannot show", "`sizes`"]);
}

#[test]
fn a_type_that_is_no_form_is_the_authors_bug_and_is_never_sent() {
    for era in ERAS {
        assert_eq!(
            by_hand(shop(), era).call("nest", json!({})).text(),
            "Error executing tool nest"
        );
    }
}
