//! JSON values, and the many texts that spell each one.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

/// Text that is rich in what JSON must escape and a scanner might take for structure.
pub(crate) fn text() -> impl Strategy<Value = String> {
    let awkward = select("\"\\/{}[]:,\n\t\0é😀\u{feff}\u{2028}".chars().collect::<Vec<_>>());
    vec(prop_oneof![awkward, any::<char>()], 0..8).prop_map(String::from_iter)
}

pub(crate) fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// Writes JSON, taking each choice of white space, escape and order from a list. All zeros give
/// the plainest spelling, so that a failure shrinks towards it.
#[derive(Debug)]
pub(crate) struct Speller {
    choices: Vec<u8>,
    taken: usize,
}

pub(crate) fn speller() -> impl Strategy<Value = Speller> {
    vec(any::<u8>(), 1..64).prop_map(|choices| Speller { choices, taken: 0 })
}

impl Speller {
    pub(crate) fn spell(&mut self, value: &Value) -> String {
        let bare = match value {
            Value::String(text) => self.string(text),
            Value::Number(number) if number.is_f64() => {
                let float = number.as_f64().unwrap();
                [number.to_string(), format!("{float:e}"), format!("{float:E}")][self.choose(3)]
                    .clone()
            }
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(|item| self.spell(item)).collect();
                format!("[{}{}]", items.join(","), self.space())
            }
            Value::Object(members) => {
                let mut spelled = Vec::new();
                for (name, member) in members {
                    let pair = [self.spell(&name.as_str().into()), self.spell(member)].join(":");
                    spelled.insert(spelled.len() - self.choose(spelled.len() + 1), pair);
                }
                format!("{{{}{}}}", spelled.join(","), self.space())
            }
            other => other.to_string(),
        };
        format!("{}{bare}{}", self.space(), self.space())
    }

    fn string(&mut self, text: &str) -> String {
        let mut spelled = String::from('"');
        for character in text.chars() {
            let mut units = [0; 2];
            let units = character.encode_utf16(&mut units).iter();
            match self.choose(8) {
                5 if character == '/' => spelled += "\\/",
                6 => spelled.extend(units.map(|unit| format!("\\u{unit:04x}"))),
                7 => spelled.extend(units.map(|unit| format!("\\u{unit:04X}"))),
                _ => {
                    let quoted = Value::from(character.to_string()).to_string();
                    spelled += &quoted[1..quoted.len() - 1];
                }
            }
        }
        spelled + "\""
    }

    fn space(&mut self) -> &'static str {
        ["", "", " ", "\t", "\r\n", " \n "][self.choose(6)]
    }

    fn choose(&mut self, among: usize) -> usize {
        self.taken += 1;
        usize::from(self.choices[self.taken % self.choices.len()]) % among
    }
}
