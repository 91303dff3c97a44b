//! Checks every reply, at the price of a byte comparison for nearly all of them.

use std::cell::OnceCell;

use anyhow::{Context, Result};

use crate::call::Call;
use crate::template::Template;
use crate::verify;

/// How much of a wrong reply an error quotes.
const EXCERPT_BYTES: usize = 300;

/// Returns the id of a correct reply.
type FullCheck = dyn Fn(&[u8]) -> Result<u64>;

pub struct Checker {
    full_check: Box<FullCheck>,
    /// The first reply, once it has passed the full check.
    known_good: OnceCell<Template>,
}

impl Checker {
    pub fn new(call: Call) -> Self {
        Self::with(move |reply| verify::reply(call, reply))
    }

    pub fn with(full_check: impl Fn(&[u8]) -> Result<u64> + 'static) -> Self {
        Self { full_check: Box::new(full_check), known_good: OnceCell::new() }
    }

    /// Returns the id of a correct reply. One that differs from the first in more than its id
    /// may still be right, so it gets the full check too.
    pub fn check(&self, reply: &[u8]) -> Result<u64> {
        if let Some(id) = self.known_good.get().and_then(|good| good.id_in(reply)) {
            return Ok(id);
        }
        let id =
            (self.full_check)(reply).with_context(|| format!("bad reply `{}`", excerpt(reply)))?;
        self.known_good.get_or_init(|| Template::new(reply.to_vec(), id));
        Ok(id)
    }
}

pub fn excerpt(reply: &[u8]) -> String {
    String::from_utf8_lossy(&reply[..reply.len().min(EXCERPT_BYTES)]).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::FIRST_ID;

    const SECOND_ID: u64 = FIRST_ID + 1;

    fn counted(id: u64, tokens: &[u64], text: &str) -> Vec<u8> {
        let update = |(step, token)| {
            let params = json!({"progressToken": token, "progress": step});
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
                .to_string()
        };
        let updates: String = (1..).zip(tokens).map(update).collect();
        let result = json!({"content": [{"type": "text", "text": text}]});
        let response = json!({"jsonrpc": "2.0", "id": id, "result": result});
        format!("{updates}{response}").into_bytes()
    }

    fn checker_after_one_reply() -> Checker {
        let checker = Checker::new(Call::Count { to: 2 });
        let first = counted(FIRST_ID, &[FIRST_ID; 2], "done");
        assert_eq!(checker.check(&first).unwrap(), FIRST_ID);
        checker
    }

    #[test]
    fn accepts_the_same_answer_under_another_id_or_layout() {
        let checker = checker_after_one_reply();
        let mut reply = counted(SECOND_ID, &[SECOND_ID; 2], "done");
        assert_eq!(checker.check(&reply).unwrap(), SECOND_ID);
        reply.insert(1, b' ');
        assert_eq!(checker.check(&reply).unwrap(), SECOND_ID);
    }

    #[test]
    fn rejects_wrong_text_a_foreign_token_and_a_lost_update() {
        let checker = checker_after_one_reply();
        for reply in [
            counted(SECOND_ID, &[SECOND_ID; 2], "dune"),
            counted(SECOND_ID, &[SECOND_ID, FIRST_ID], "done"),
            counted(SECOND_ID, &[SECOND_ID], "done"),
        ] {
            assert!(checker.check(&reply).is_err());
        }
    }
}
