//! An outline finds the same values as a parser that builds a tree.

use callboard_protocol::{Node, Outline, tree_size, typed_size};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;

use crate::seeded;
use crate::spelling::value;

fn rebuilt(node: Node<'_>) -> Value {
    match node.json().as_bytes()[0] {
        b'[' => node.items().map(rebuilt).collect(),
        b'{' => node.members().map(|(key, value)| (key.text().unwrap(), rebuilt(value))).collect(),
        _ => node.json().parse().unwrap(),
    }
}

fn count(node: Node<'_>) -> usize {
    1 + node.items().map(count).sum::<usize>()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn it_finds_every_value_however_it_is_spaced(values in vec(value(), 0..12)) {
        let whole = Value::from(values);
        for json in [whole.to_string(), format!(" {whole:#}\n")] {
            prop_assert_eq!(&rebuilt(Outline::new(&json).root()), &whole);
            prop_assert!(typed_size(&json) <= tree_size(&json));
        }
    }

    #[test]
    fn a_tree_is_never_put_at_less_than_its_values(values in vec(any::<u8>(), 0..300)) {
        let json = Value::from(values).to_string();
        prop_assert!(tree_size(&json) >= count(Outline::new(&json).root()) * size_of::<Value>());
    }

    #[test]
    fn text_that_is_not_json_has_no_more_values_than_bytes(text in r#"[\[\]{}",:\\ 1é]{0,400}"#) {
        prop_assert!(count(Outline::new(&text).root()) <= text.len() + 1);
    }
}
